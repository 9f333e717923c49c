"""A manifest of annotated scans as patches, with the slices that they were cut from."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from common.data.duplicates import Prints
from common.data.samples import Samples, gather
from common.errors import InputError
from common.files import digest
from common.loaders.manifests import Manifest, row_list
from common.loaders.tables import canonical, whole_number
from common.loaders.volumes import voxel_files
from lungild.data import geneva, healthy
from lungild.data.annotated import Annotated, read_row
from lungild.data.manifests import COLUMNS, open_scan_manifest
from lungild.data.patches import CONTEXT_PX
from lungild.recipes import HEALTHY_SCANS_NOTE
from lungild.slices import Slice


@dataclass(frozen=True, eq=False)
class Tissue:
    contexts: np.ndarray  # per sample: (n, 46, 46) in HU
    slice_indices: np.ndarray
    boxes: np.ndarray  # (top, left, bottom, right) in the whole slice's pixels
    slices: list[Slice]  # per slice: cropped to the lungs
    slice_names: list[str]  # where to find it in the data
    corners: np.ndarray  # (top, left) of the crop
    patients: np.ndarray
    of_healthy_scan: np.ndarray  # whether its manifest row says `healthy` in place of labels
    kept: pd.DataFrame  # the kept columns of its manifest row


def read_tissue(data: Path, classes: tuple[str, ...] | None = None, keep: Sequence[str] = ()) -> tuple[Samples, Tissue]:
    """`classes` are a trained model's; without them they come from the data. `keep` names further columns."""
    manifest = open_scan_manifest(data, ("patient", "image", "labels"), (geneva.database, geneva.talisman))
    manifest.kept(keep)  # a mistyped column is refused before the scans are read
    class_names = _class_names(manifest)
    rows = manifest.read_each(lambda row: read_row(manifest, row, class_names))
    manifest.inputs.update([part for path in manifest.inputs for part in voxel_files(path)])
    manifest.notes += sorted({note for annotated in rows.values() for note in annotated.notes})
    healthy_rows = [number for number in rows if healthy.is_healthy_row(manifest.rows.loc[number].to_dict())]
    if healthy_rows:
        name = _healthy_class(manifest, [*(classes or ()), *(class_names or {}).values()], rows, healthy_rows)
        rows |= {number: replace(rows[number], names=[name]) for number in healthy_rows}
        manifest.notes.append(HEALTHY_SCANS_NOTE)
    marked = {name for annotated in rows.values() for name in annotated.names}
    if class_names is None and any(name.startswith("class_") for name in marked):
        manifest.notes.append("The classes have numbers for names. To name them, add a classes.csv (value,name).")
    if classes is None:
        order = list(dict.fromkeys((class_names or {}).values()))
        classes = (*(name for name in order if name in marked), *sorted(marked - set(order)))
    if others := sorted(marked - set(classes)):
        manifest.notes.append(f"Left out: {', '.join(others)}. The model's classes are {', '.join(classes)}.")

    slices: list[Slice] = []
    records, patients, corners = [], [], [np.empty((0, 2))]
    contexts, indices, boxes = [np.empty((0, CONTEXT_PX, CONTEXT_PX), np.int16)], [np.empty(0, int)], [np.empty((0, 4))]
    for number, annotated in rows.items():
        new_labels = [classes.index(name) + 1 if name in classes else 0 for name in annotated.names]
        relabel = np.array([0, *new_labels], np.uint8)
        kept = np.flatnonzero(relabel[annotated.labels])
        records += [(f"row{number}-patch{i + 1}", annotated.names[annotated.labels[i] - 1], number) for i in kept]
        contexts.append(annotated.contexts[kept])
        indices.append(annotated.slice_indices[kept] + len(slices))
        boxes.append(annotated.boxes[kept])
        slices += [replace(image, labels=relabel[image.labels]) for image in annotated.slices]
        corners.append(annotated.corners)
        patients += [manifest.rows.loc[number, "patient"]] * len(annotated.slices)
    if barren := [number for number, annotated in rows.items() if annotated.slices and not len(annotated.labels)]:
        manifest.notes.append(
            f"No patch comes from {row_list(barren)}: no region there fills 80% of a 12.8 mm square inside the lung."
        )
    slice_rows = [number for number in rows for _ in rows[number].slices]
    tissue = Tissue(
        np.concatenate(contexts),
        np.concatenate(indices),
        np.concatenate(boxes),
        slices,
        [_slice_name(manifest, row, number) for row in rows for number in rows[row].slice_numbers],
        np.concatenate(corners),
        np.array(patients),
        np.isin(slice_rows, healthy_rows),
        manifest.kept(keep).loc[slice_rows],
    )
    samples = gather(
        manifest,
        pd.DataFrame(records, columns=["id", "truth", "row"]),
        classes,
        Prints.of({number: annotated.prints for number, annotated in rows.items()}),
        fingerprint=digest(
            tissue.contexts,
            *(layer for image in slices for layer in vars(image).values() if isinstance(layer, np.ndarray)),
        ),
        used_columns=COLUMNS,
        keep=keep,
    )
    return samples, tissue


def _healthy_class(manifest: Manifest, known: list[str], rows: dict[int, Annotated], healthy_rows: list[int]) -> str:
    """The class that healthy scans join, so that healthy lung is never learned under two names."""
    names = [*known, *(name for number in rows if number not in healthy_rows for name in rows[number].names)]
    found = next((name for name in names if name in healthy.HEALTHY_NAMES), None)
    if found is None and any(name.startswith("class_") for name in names):
        manifest.problems.append(
            f"{row_list(healthy_rows)}: healthy scans need named classes, as any label value could be healthy lung. "
            "Add a classes.csv (value,name), and call that value healthy if there is one."
        )
    return found or healthy.HEALTHY


def _class_names(manifest: Manifest) -> dict[int, str] | None:
    found = manifest.table_beside("classes", ("value", "name"))
    if found is None:
        return None
    path, table = found
    names: dict[int, str] = {}
    for number, row in table.iterrows():
        value, name = whole_number(row["value"], f"{path}, row {number}: value"), canonical(row["name"])
        if not name or names.setdefault(value, name) != name:
            raise InputError(f"{path}, row {number}: the value {value} needs exactly one name.")
    names.pop(0, None)  # unlabelled, whatever it is called
    return dict(sorted(names.items()))


def _slice_name(manifest: Manifest, row: int, slice_number: int) -> str:
    """A user's table is cited by row, as its paths may hold patients' names. A published layout is cited by file."""
    cells = manifest.rows.loc[row]
    file = "/".join(Path(cells.get("image") or cells.get("patch", "")).parts[-2:])
    source = f"row {row}" if manifest.path.is_file() else file
    return f"{source}, slice {slice_number} from the head" if slice_number else source
