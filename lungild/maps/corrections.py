"""Taking back labels and lungs that were edited by hand, with no network."""

import re
from collections.abc import Collection, Sequence
from fnmatch import fnmatch
from pathlib import Path

import numpy as np

from common.errors import InputError
from common.loaders.geometry import Scan
from common.loaders.outlines import read_regions
from common.loaders.tables import canonical
from lungild.lungs.masks import LEFT, RIGHT, read_lungs
from lungild.maps import records
from lungild.maps.colours import is_healthy
from lungild.maps.quantify import Lobes, quantify
from lungild.maps.records import LABELS, LOBES, LUNGS, PROBABILITIES, SLICER, UNLABELLED, Record
from lungild.maps.results import Labelled, write_results


def needs_model(lost: Collection[str]) -> bool:
    """Whether some of these files cannot be made from the others."""
    return any(name in (LABELS, LUNGS, LOBES) or fnmatch(name, PROBABILITIES) for name in lost)


def is_due(folder: Path, record: Record) -> bool:
    """Whether `requantify` has something to do, and can do it."""
    lost = records.lost_files(folder, record)
    return bool(lost or records.edited_files(folder, record)) and not needs_model(lost)


def requantify(folder: Path, scan: Scan, record: Record, previous: Record, *, lungs_are_input: bool = False) -> None:
    """Write a map again from the labels and lungs that its folder holds. `record` is `previous`, brought up to date.

    Edited lungs say what is lung. Otherwise the labels do: what was painted is lung, and what was erased is not.
    """
    edited = records.edited_files(folder, previous)
    classes = previous.classes
    saved = {LABELS: read_values(folder / LABELS, scan, classes)}
    if SLICER in edited:
        saved[SLICER], classes = _read_segments(folder / SLICER, scan, classes, saved[LABELS])
        if LABELS in edited and not np.array_equal(saved[LABELS], saved[SLICER]):
            raise InputError(f"{folder / LABELS} and {SLICER} were both edited, and differ. Remove one of them.")
    labels = saved.get(SLICER, saved[LABELS])

    lungs_rule = LUNGS in edited or lungs_are_input
    if LUNGS in (*edited, *previous.corrected):
        lungs = read_lungs(folder / LUNGS, scan)
    else:
        lungs = read_values(folder / LUNGS, scan, ("right", "left"))
    untouched = [name for name in (LUNGS, LOBES) if (folder / name).exists()]
    untouched += [path.name for path in folder.glob(PROBABILITIES)]
    if lungs_rule:
        labels, classes = _within(lungs, labels, classes)
    elif not np.array_equal(labels > 0, lungs > 0):
        lungs = _sides_of(labels, lungs, scan, folder)
        untouched.remove(LUNGS)
    if classes[-1] == UNLABELLED and labels.max() < len(classes):
        classes = classes[:-1]
    untouched += [name for name, values in saved.items() if np.array_equal(values, labels)]
    if LABELS in untouched and not {LABELS, SLICER} & set(edited) and (folder / SLICER).exists():
        untouched.append(SLICER)

    if not previous.source:  # its files' times may be a copy's
        same = _same_numbers(Labelled(scan, lungs, labels, classes), previous)
        edited = [] if same else edited or [LABELS, LUNGS]
    lobes = Lobes(previous.lobes, read_values(folder / LOBES, scan, previous.lobes)) if previous.lobes else None
    record = record.model_copy(update={"corrected": sorted({*previous.corrected, *edited})})
    write_results(folder, Labelled(scan, lungs, labels, classes, lobes), record, previous, untouched)


def read_values(path: Path, scan: Scan, names: Sequence[str]) -> np.ndarray:
    """A volume of the values 1 to `len(names)`, on the scan's grid."""
    values = np.zeros(scan.hu.shape, np.uint8)
    for value, mask in read_regions(path, scan):
        if not isinstance(value, int) or not 1 <= value <= len(names):
            legend = ", ".join(f"{number} {name}" for number, name in enumerate(names, start=1))
            raise InputError(f"{path} holds the value {value}, which is none of {legend}. Paint it as one of those.")
        values[mask] = value
    return values


def _read_segments(path: Path, scan: Scan, classes: list[str], before: np.ndarray) -> tuple[np.ndarray, list[str]]:
    """Segments are known by name, as Slicer may number them anew. A new name is a new class."""
    classes, labels = list(classes), np.zeros_like(before)
    painted = np.zeros(before.shape, bool)
    for name, mask in read_regions(path, scan):
        if not mask.any():
            continue
        if re.fullmatch(r"(segment_?)?\d*", canonical(str(name))):
            raise InputError(
                f"{path} has a segment with no pattern's name: {name}. "
                f"Rename it after the pattern that it marks, such as {classes[-1]}."
            )
        if canonical(str(name)) not in map(canonical, classes):
            classes.append(canonical(str(name)))
        value = [canonical(known) for known in classes].index(canonical(str(name))) + 1
        # Where segments overlap, the one that was painted over the other counts.
        new = mask & (before != value)
        if (new & painted & (labels != value)).any():
            raise InputError(f"{path}: {name} and another pattern were painted on the same lung. Erase one of them.")
        labels[new | (mask & ~painted)] = value
        painted |= new
    for value, name in enumerate(classes, start=1):
        if is_healthy(name) and (before == value).any() and not ((before == value) & (labels > 0)).any():
            raise InputError(
                f"{path} has lost its segment {name}, so healthy lung would not be counted. "
                "Save it again with all its segments."
            )
    return labels, classes


def _within(lungs: np.ndarray, labels: np.ndarray, classes: list[str]) -> tuple[np.ndarray, list[str]]:
    inside = lungs > 0
    labels = np.where(inside, labels, np.uint8(0))
    if (added := inside & (labels == 0)).any():
        classes = classes if UNLABELLED in classes else [*classes, UNLABELLED]
        labels[added] = classes.index(UNLABELLED) + 1
    return labels, classes


def _sides_of(labels: np.ndarray, lungs: np.ndarray, scan: Scan, folder: Path) -> np.ndarray:
    """All that is labelled, as right and left lung. What was added takes the side of the nearest lung."""
    from scipy.spatial import KDTree

    if not labels.any():
        raise InputError(f"the labels in {folder} are empty. Save them again, or map the scan with --overwrite.")
    sides = np.where(labels > 0, lungs, np.uint8(0))
    added = np.argwhere((labels > 0) & (lungs == 0))
    if len(added):
        stride = (1, 2, 2)
        known = np.argwhere(np.isin(lungs[:, ::2, ::2], (RIGHT, LEFT))) * stride
        step_mm = np.linalg.norm(scan.grid.affine[:3, :3], axis=0)
        nearest = known[KDTree(known * step_mm, balanced_tree=False).query(added * step_mm)[1]]
        sides[tuple(added.T)] = lungs[tuple(nearest.T)]
    return sides


def _same_numbers(labelled: Labelled, record: Record) -> bool:
    table = quantify(labelled.scan, labelled.lungs, labelled.labels, labelled.classes)[0]
    before = [row["percent"] for row in record.quantities if row["region"] == "lung"]
    return table.loc[table["region"] == "lung", "percent"].tolist() == before
