"""The scans that one command is given: as paths, or as the rows of manifests."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PureWindowsPath

from common.errors import InputError
from common.files import digest
from common.loaders.manifests import Manifest, Row, open_manifest
from common.loaders.volumes import voxel_files
from lungild.data.annotated import PICTURE_COLUMNS
from lungild.maps.records import Source
from lungild.maps.sources import content_digest, route_of

TABLE_SUFFIXES = (".csv", ".xlsx")


@dataclass(frozen=True)
class Entry:
    """One scan to map."""

    image: Path  # absolute
    settings: Row  # its series, or a picture's spacing and window
    lungs: Path | None
    columns: Row | None = None  # the manifest's patient and kept columns
    row: int = field(default=0, compare=False)

    @property
    def place(self) -> str:
        return digest(str(self.image))

    @property
    def series(self) -> str:
        return self.settings["series"]

    @cached_property
    def source(self) -> Source:
        content = content_digest(self.image)
        return Source(content=content, place=self.place, route=route_of(self.image), settings=self.settings)

    @property
    def files(self) -> list[Path]:
        return [part for path in (self.image, self.lungs) if path and path.exists() for part in voxel_files(path)]

    def key_of_first_release(self, model: str, step: int) -> str:
        """What 0.2.0 wrote as `key`."""
        return digest(model, step, self.settings, self.lungs is None, *self.files)


@dataclass(frozen=True)
class Failure:
    reason: str
    paths: Sequence[Path | str] = ()  # that the reason may name

    @property
    def without_folders(self) -> str:
        """For files that get passed on."""
        folders = {str(path)[: -len(PureWindowsPath(path).name)] for path in self.paths}
        text = self.reason
        for folder in sorted(folders, key=len, reverse=True):
            if len(folder) > 1:
                text = text.replace(folder, "")
            if len(folder) > 1 and Path(folder).is_absolute():
                text = text.replace(folder[:-1], "its folder")
        return readable(text)


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    failures: dict[str, Failure] = field(default_factory=dict)  # manifest rows that name no file
    manifests: list[Path] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def inputs(self) -> list[Path]:
        return [*self.manifests, *(file for entry in self.entries for file in entry.files)]


def list_scans(paths: Iterable[Path], lungs: Path | None, series: str, keep: Sequence[str]) -> Listing:
    listing, lungs = Listing(), _absolute(lungs) if lungs else None
    for path in dict.fromkeys(map(_absolute, paths)):
        if path.suffix.lower() in TABLE_SUFFIXES:
            _add_rows(listing, open_manifest(path, ("image",)), lungs, series, keep)
        else:
            listing.entries.append(Entry(path, {"series": series}, lungs))
    if keep and not listing.manifests:
        raise InputError("--keep names a manifest's column, and no manifest was given.")
    if not listing.entries and not listing.failures:
        raise InputError("no scan was given.")

    distinct: dict[tuple[Path, str], Entry] = {}
    for entry in listing.entries:
        if distinct.setdefault((entry.image, entry.series), entry) != entry:
            raise InputError(f"{entry.image} is listed twice, with different masks or columns. Give it once.")
    listing.entries = list(distinct.values())
    if lungs and len(listing.entries) > 1:
        raise InputError("--lungs is for one scan. For several, list them in a CSV with image and lungs columns.")
    return listing


def _add_rows(listing: Listing, manifest: Manifest, lungs: Path | None, series: str, keep: Sequence[str]) -> None:
    kept = manifest.kept(keep)
    listing.manifests.append(manifest.path)
    listing.notes += manifest.notes
    for number, row in manifest.rows.to_dict("index").items():
        settings = {"series": series} | {key: row[key] for key in ("series", *PICTURE_COLUMNS) if row.get(key)}
        columns = {"patient": row.get("patient", "")} | {name: row[name] for name in kept}
        try:
            mask = _absolute(manifest.file(row, "lungs")) if row.get("lungs") else lungs
            listing.entries.append(Entry(_absolute(manifest.file(row, "image")), settings, mask, columns, number))
        except InputError as error:
            name = f"row {number}" if len(listing.manifests) == 1 else f"{readable(manifest.path.name)} row {number}"
            listing.failures[name] = Failure(str(error), [manifest.path, row["image"], row.get("lungs", "")])


def _absolute(path: Path) -> Path:
    """Links keep their names, by which the user knows the scans."""
    return path.resolve() if ".." in path.parts else path.absolute()


def readable(text: str) -> str:
    """With the bytes of a file name that is not UTF-8 read as Latin-1."""
    return "".join(
        os.fsencode(letter).decode("latin-1") if "\udc80" <= letter <= "\udcff" else letter for letter in text
    )
