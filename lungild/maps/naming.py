"""The name of each scan's folder. A scan keeps the name that it has, whichever others are mapped with it."""

from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import cache

from common.errors import InputError
from common.files import file_name
from common.loaders.volumes import SUFFIXES
from lungild.maps.listing import Entry, readable
from lungild.maps.records import Record


def names_of(entries: Sequence[Entry], records: Mapping[str, Record], reserved: Collection[str]) -> list[str]:
    """`records` are those that the folder holds, and no scan gets a `reserved` name."""
    known = _recognised(entries, records)
    # A record of 0.2.0 does not say where its scan lay, so it may be of a scan that has changed since.
    taken = {*reserved, *known.values(), *(name for name, record in records.items() if record.source)}
    taken = {name.casefold() for name in taken}

    places = [entry.place for entry in entries]
    places += [record.source.place for name, record in records.items() if record.source and name not in known.values()]
    candidates = [_candidates(entry, with_series=places.count(entry.place) > 1) for entry in entries]
    chosen = [0] * len(entries)
    while True:
        names = [options[at] for options, at in zip(candidates, chosen, strict=True)]
        uses = Counter(name.casefold() for name in names)
        clashing = [
            index
            for index, name in enumerate(names)
            if chosen[index] < len(candidates[index]) - 1
            and (uses[name.casefold()] > 1 or (index not in known and name.casefold() in taken))
        ]
        if not clashing:
            return [known.get(index, name) for index, name in enumerate(names)]
        for index in clashing:
            chosen[index] += 1


def _candidates(entry: Entry, with_series: bool) -> list[str]:
    """The file or folder name, then with one and two of its parent folders, and last with a digest of its path."""
    *parents, name = [readable(part) for part in entry.image.parts[1:]] or ["scan"]
    suffix = next((suffix for suffix in (*SUFFIXES, ".dcm", ".png", ".zip") if name.lower().endswith(suffix)), "")
    name = name[: len(name) - len(suffix)]
    if with_series and entry.series:
        name += f"-series-{entry.series}"
    parts = [*parents, name]
    depths = range(1, max(2, len(parts)))  # never the whole path
    return [*(file_name("-".join(parts[-depth:])) for depth in depths), f"{file_name(name)[:90]}-{entry.place[:6]}"]


def _recognised(entries: Sequence[Entry], records: Mapping[str, Record]) -> dict[int, str]:
    """The name of each entry's record, by the entry's index."""

    def same_place_and_series(index: int, record: Record) -> bool:
        return same_place(index, record) and _series(record) == entries[index].series

    def same_place_with_one_series(index: int, record: Record) -> bool:
        return same_place(index, record) and not (_series(record) and entries[index].series)

    def same_place(index: int, record: Record) -> bool:
        return record.source is not None and record.source.place == places[index]

    def moved(index: int, record: Record) -> bool:
        try:
            if record.source is None:
                return record.key == first_key(index, record.model, record.step)
            source = entries[index].source
        except InputError, OSError:  # its job will say what is wrong
            return False
        return (record.source.content, record.source.settings) == (source.content, source.settings)

    places = [entry.place for entry in entries]
    first_key = cache(lambda index, model, step: entries[index].key_of_first_release(model, step))
    known: dict[int, str] = {}
    unclaimed = dict(records)
    tests: list[Callable[[int, Record], bool]] = [same_place_and_series, same_place_with_one_series, moved]
    for matches in tests:
        for index, entry in enumerate(entries):
            if index not in known and (found := [name for name in unclaimed if matches(index, unclaimed[name])]):
                known[index] = next((name for name in _candidates(entry, False) if name in found), found[0])
                del unclaimed[known[index]]
    return known


def _series(record: Record) -> str:
    return record.source.settings.get("series", "") if record.source else ""
