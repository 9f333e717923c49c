"""A manifest of lesions as samples for one task."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from breastus import birads, labels
from breastus.data import targets
from breastus.data.conflicts import Appearance, find_conflicts
from breastus.data.manifests import COLUMNS, kept_columns, open_lesion_manifest, sample_ids
from breastus.labels import NORMAL, Diagnosis
from breastus.lesions.boxes import has_box
from breastus.lesions.lesion import Lesion, stored_px
from breastus.lesions.reading import lesions_of_row, takes_crops
from breastus.lesions.scenes import Scene
from breastus.recipes import BreastRecipe
from common.data.duplicates import Prints, image_print
from common.data.samples import Samples, gather
from common.errors import InputError
from common.files import digest
from common.loaders.manifests import Manifest, Row, row_list
from common.loaders.tables import canonical
from common.networks.trained import TrainedModel


@dataclass(frozen=True, eq=False)
class Lesions:
    """Per sample. A row gives a sample for each area of its mask."""

    regions: np.ndarray  # (n, side, side) uint8, with slack
    masks: np.ndarray  # like `regions`, for the hand-crafted features and for painting calipers; otherwise empty
    scenes: list[Scene | None]  # for training an outliner or a finder
    further_targets: list[np.ndarray]  # (n, class) for each further head that helps training
    sides: np.ndarray  # benign, malignant, normal, or empty
    markings: np.ndarray  # mask, box, cropped or nothing
    malignant_classes: list[str]
    manifest: Manifest
    sources: list[tuple[int, int]]  # the row's number, and which of its lesions from 0

    @property
    def are_crops(self) -> bool:
        return bool((self.markings[self.sides != NORMAL] == "cropped").all())

    def read_again(self, indices: Sequence[int] | np.ndarray) -> Iterator[Lesion]:
        """From their files, as `predict` would."""
        for index in indices:
            number, area = self.sources[index]
            row = self.manifest.rows.loc[number].to_dict()
            yield lesions_of_row(self.manifest, row, cropped=self.markings[index] == "cropped")[area]


@dataclass(frozen=True, eq=False)
class _Sample:
    region: np.ndarray
    mask: np.ndarray | None
    scene: Scene | None
    marking: str
    appearance: Appearance


def read_data_set(
    data: Path, recipe: BreastRecipe, model: TrainedModel[BreastRecipe] | None = None, keep: Sequence[str] = ()
) -> tuple[Samples, Lesions]:
    """To train on, or to test a trained `model` on. `keep` names further columns."""
    manifest = open_lesion_manifest(data, ("patient", "image", "label"))
    kept_columns(manifest, keep)  # a mistyped column is refused before the images are read
    if birads.COLUMN in manifest.rows:  # so that 4A and BI-RADS 4a are one subgroup
        manifest.rows[birads.COLUMN] = manifest.rows[birads.COLUMN].map(lambda text: birads.category(text) or text)
    user_classes = _user_classes(manifest) | set(model.classes if model else ())
    are_crops = takes_crops(model) if model else not any(map(_is_marked, _records(manifest)))
    if are_crops:
        manifest.notes.append("Each image with no mask or box is taken as already cropped to its lesion.")
    readings = manifest.read_each(lambda row: _read_row(manifest, row, recipe, user_classes, are_crops, not model))
    diagnoses = {number: diagnosis for number, (diagnosis, _) in readings.items()}
    appearances = {number: found[0].appearance for number, (_, found) in readings.items()}
    manifest.problems += find_conflicts(manifest.rows, diagnoses, appearances)

    if model:
        classes = targets.classes_to_test(manifest, diagnoses.values(), model.classes, model.positive_classes)
    else:
        classes = targets.choose_classes(manifest, diagnoses.values(), recipe.task)
    if model and model.positive_classes and classes == model.classes:
        malignant: list[str] | None = list(model.positive_classes)  # its threshold is for these, whatever the data says
        diagnoses_used = {
            number: found for number, found in diagnoses.items() if found.side or found.histology in classes
        }
    else:
        malignant, diagnoses_used = targets.malignant_classes(manifest, diagnoses, classes), diagnoses
    truths, allowed = targets.assign(
        diagnoses_used,
        classes,
        malignant,
        coarse=bool(model) or recipe.coarse_labels,
        normal=bool(model) or recipe.finder,
    )
    details = [_markings(manifest), *_classless(manifest, diagnoses, truths, len(classes), not model)]

    sources = [(number, area) for number in truths for area in range(len(readings[number][1]))]
    numbers, found = [number for number, _ in sources], [readings[number][1][area] for number, area in sources]
    rows, further_targets = manifest.rows.loc[numbers], []
    if not model and recipe.histology_head:
        further_targets.append(
            targets.histology_targets([diagnoses[number] for number in numbers], list(rows["label"]))
        )
    if not model and recipe.birads_head and birads.COLUMN in rows:
        further_targets.append(targets.birads_targets(list(rows[birads.COLUMN])))
    lesions = Lesions(
        np.array([sample.region for sample in found], np.uint8).reshape(-1, stored_px(recipe), stored_px(recipe)),
        np.array([sample.mask for sample in found if sample.mask is not None], bool),
        [sample.scene for sample in found],
        [allowed for allowed in further_targets if allowed.size],
        np.array([diagnoses[number].side for number in numbers], str),
        np.array([sample.marking for sample in found], str),
        malignant if malignant and len(malignant) < len(classes) else [],
        replace(manifest, path=manifest.path.resolve(), inputs=set()),  # a cluster's workers start elsewhere
        sources,
    )
    ids = sample_ids(manifest)
    table = {
        "id": [f"{ids[number]}#{area + 1}" if area else ids[number] for number, area in sources],
        "truth": [truths[number] for number in numbers],
        "row": numbers,
    }
    hashes = {number: [appearances[number].image_hash, appearances[number].lesion_hash] for number in truths}
    samples = gather(
        manifest,
        pd.DataFrame(table),
        classes,
        Prints.of(hashes),
        fingerprint=digest(lesions.regions, lesions.masks, lesions.markings, *further_targets),
        used_columns=COLUMNS,
        targets=allowed[pd.Index(truths).get_indexer(numbers)],
        keep=keep,
        details=details,
        why_left_out="the label fits no class",
    )
    return samples, lesions


def _records(manifest: Manifest) -> list[Row]:
    return manifest.rows.to_dict("records")


def _is_marked(row: Row) -> bool:
    return bool(row.get("mask")) or has_box(row)


def _user_classes(manifest: Manifest) -> set[str]:
    if found := manifest.table_beside("classes", ("name",)):
        _, table = found
        return set(table["name"].map(canonical))
    return labels.user_vocabulary(manifest.rows["label"])


def _read_row(
    manifest: Manifest, row: Row, recipe: BreastRecipe, user_classes: Collection[str], are_crops: bool, trains: bool
) -> tuple[Diagnosis, list[_Sample]]:
    """A fault of the label and one of the files are reported together."""
    faults = []
    is_normal = labels.is_normal(row["label"]) and canonical(row["label"]) not in user_classes
    try:
        diagnosis = labels.diagnose(row["label"], row.get("pathology", ""), user_classes)
        if recipe.task == "malignancy" and not diagnosis.side:
            raise InputError(f"label {row['label']!r} needs a pathology column saying benign or malignant.")
    except InputError as error:
        faults.append(error)
    try:
        lesions = lesions_of_row(manifest, row, cropped=are_crops)
        _require_usable(lesions[0], row, recipe, is_normal, trains)
    except InputError as error:
        faults.append(error)
    if faults:
        raise InputError(" Also, ".join(map(str, faults)))
    return diagnosis, [_sample(lesion, recipe, trains) for lesion in lesions]


def _require_usable(lesion: Lesion, row: Row, recipe: BreastRecipe, is_normal: bool, trains: bool) -> None:
    if lesion.picture.looks_like_mask:
        raise InputError(f"image {row['image']} has two tones, like a mask. Are image and mask swapped?")
    if is_normal:
        if lesion.box:
            raise InputError(f"label {row['label']!r} means no lesion, but the row marks one. Correct one of the two.")
    elif recipe.network == "features" and lesion.mask is None:
        raise InputError("the nine features need a mask.")
    elif trains and not lesion.is_placed:
        raise InputError(
            "it has no mask or box, though other rows have. Mark its lesion; or if the image is already cropped to "
            "the lesion, write yes in a column named cropped."
        )


def _sample(lesion: Lesion, recipe: BreastRecipe, trains: bool) -> _Sample:
    marking = "mask" if lesion.mask is not None else "box" if lesion.box else "cropped" if lesion.cropped else "nothing"
    appearance, scene, mask = _appearance(lesion), None, None
    if trains and (recipe.outliner or recipe.finder) and not lesion.cropped:
        field = lesion.field()
        scene = None if recipe.fine_tuned else Scene.of(lesion, field)
        lesion = lesion.without_banner(field) if recipe.outliner else lesion
    if recipe.network == "features" or (trains and recipe.calipers):
        mask = lesion.region(recipe, lesion.area())
    return _Sample(lesion.region(recipe), mask, scene, marking, appearance)


def _appearance(lesion: Lesion) -> Appearance:
    """The whole image's hash finds a copy with another box; the lesion's finds one that was cropped."""
    grey = lesion.picture.grey
    rows, columns = grey.shape
    x, y, width, height = map(round, lesion.bounds(1))
    box = (x / columns, y / rows, width / columns, height / rows)
    return Appearance(image_print(grey), image_print(grey[y : y + height, x : x + width]), box)


def _markings(manifest: Manifest) -> str:
    counts = Counter("mask" if row.get("mask") else "box" if has_box(row) else "neither" for row in _records(manifest))
    return f"Rows with a mask: {counts['mask']:,}; with a box: {counts['box']:,}; with neither: {counts['neither']:,}"


def _classless(
    manifest: Manifest, diagnoses: dict[int, Diagnosis], truths: dict[int, str], classes: int, trains: bool
) -> list[str]:
    """Note the labels that are in no class, and return a line for each that names its rows."""
    normal = [number for number, diagnosis in diagnoses.items() if diagnosis.side == NORMAL]
    if normal and normal[0] not in truths:
        manifest.notes.append(f"{len(normal)} normal images train no class. `evaluate` counts the findings on them.")
    numbers = [number for number, found in diagnoses.items() if not truths.get(number) and found.side != NORMAL]
    if not numbers:
        return []
    written = manifest.rows["label"][numbers]
    rows_of = {label: written.index[written == label] for label in written.value_counts().index}
    named = [f"{label!r} ({row_list(rows, 3)})" for label, rows in rows_of.items()]
    if len(named) > 5:
        named[5:] = [f"and {len(named) - 5} more, which `check` lists"]
    use = "They are left out"
    if used := len(set(numbers) & set(truths)):
        use = "They" if used == len(numbers) else f"{used} of them"
        use += " help training as benign or malignant, and" if trains else ""
        use += " count only in the figures that name other histology"
    manifest.notes.append(
        f"{len(numbers)} images have a label outside the {classes} classes: {', '.join(named)}. {use}."
    )
    return [f"In no class: {label!r}, {row_list(rows, len(rows))}" for label, rows in rows_of.items()]
