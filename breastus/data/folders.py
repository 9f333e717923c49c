"""A data set without a table: a folder for each class, perhaps inside folders for training and test."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from breastus.labels import is_normal
from common.loaders import dicom
from common.loaders.manifests import Manifest, Row, listed, visible_files
from common.loaders.paths import readable
from common.loaders.pictures import SUFFIXES
from common.loaders.tables import canonical
from common.loaders.video import VIDEO_SUFFIXES
from common.loaders.volumes import is_volume

NO_PATIENT_IDS = (
    "The data has no patient ids, so each image counts as a patient. One person's images may be on both sides "
    "of a split, which makes the figures optimistic."
)
_SPLIT_FOLDER = re.compile(r"(train|val|test)(?:ing|id|idation)?(?:_?(?:set|data))?")
_IMAGE_FOLDER = re.compile(r"images?|imgs?|originals?")
_MASK_FOLDER = re.compile(r"masks?|gt|ground_?truths?|labels?|annotations?|segmentations?")
_MASK_ENDING = re.compile(r"(?i)[_-](?:mask|gt|seg|segmentation)(_\d+)?$")
_BOX_FILE = re.compile(rb"<bndbox>|\A\d+( [01]\.\d+){4}")  # Pascal VOC, YOLO


@dataclass(frozen=True)
class _File:
    path: Path  # relative to the data set's folder
    label: str
    fold: str
    key: tuple[str, ...]  # fold, folders and last the name, which an image and its mask share
    role: str  # image, mask, further mask, box or video


def class_folders(folder: Path) -> Manifest | None:
    """Masks are `<image>_mask` files, as BUSI has them, or LabelMe files, or lie in a `masks` folder."""
    files = [file for path in visible_files(folder) if (file := _placed(folder, path))]
    normal = [file for file in files if is_normal(file.label) and file.role == "image"]
    files = [file for file in files if not is_normal(file.label)]
    images = [file for file in files if file.role == "image"]
    if len({image.label for image in images}) < 2:
        return None
    masks = _masks_by_key(files, images)
    folds, notes = _folds({image.fold for image in images})
    rows: list[Row] = []
    for image in [*images, *normal]:
        row = {"patient": f"image-{len(rows) + 1}", "image": image.path.as_posix(), "label": image.label, "mask": ""}
        if masks and not is_normal(
            image.label
        ):  # among images with masks, one without has lost it, and is no ready crop
            row["mask"] = masks.get(image.key, image.path.with_name(f"{image.path.stem}_mask.png")).as_posix()
        if folds:
            row["fold"] = folds.get(image.fold, "train")
        rows.append(row)
    row_of = {image.key: row for image, row in zip(images, rows, strict=False)}
    further = [file for file in files if file.role == "further mask" and file.key in row_of]
    rows += [row_of[file.key] | {"mask": file.path.as_posix()} for file in further]

    if videos := sum(file.role == "video" for file in files):
        notes.append(f"{videos} videos are left out. A manifest can name the frame of each.")
    manifest = listed(folder, rows, [NO_PATIENT_IDS, *notes])
    boxes = [file.path for file in files if file.role == "box"]
    if manifest and boxes and not masks:
        manifest.problems.append(
            f"{len(boxes)} files such as {readable(str(boxes[0]))} hold YOLO or Pascal VOC boxes, which are not read. "
            "List the images in a manifest with xmin, ymin, xmax and ymax."
        )
    return manifest


def _masks_by_key(files: list[_File], images: list[_File]) -> dict[tuple[str, ...], Path]:
    # A picture comes last, and so takes precedence over the LabelMe file that it was made from.
    in_order = sorted(files, key=lambda file: file.path.suffix.lower() in SUFFIXES)
    masks = {file.key: file.path for file in in_order if file.role == "mask"}
    # One folder of masks may serve all classes, for the images whose names are unique.
    classless = {file.key[-1]: file.path for file in in_order if file.role == "mask" and not file.label}
    uses = Counter(image.key[-1] for image in images)
    for image in images:
        if uses[image.key[-1]] == 1 and image.key[-1] in classless:
            masks.setdefault(image.key, classless[image.key[-1]])
    return masks


def _placed(folder: Path, path: Path) -> _File | None:
    """What a file's folders and name say of it. None for a file of no class, or of no use."""
    relative = path.relative_to(folder)
    fold, in_mask_folder, others = "", False, []
    for name in relative.parts[:-1]:
        if split := _SPLIT_FOLDER.fullmatch(canonical(name)):
            fold = split[1]
        elif _MASK_FOLDER.fullmatch(canonical(name)):
            in_mask_folder = True
        elif not _IMAGE_FOLDER.fullmatch(canonical(name)):
            others.append(name)
    stem = re.sub(r"(?i)\.nii$|\.seg$", "", path.stem)
    ending = _MASK_ENDING.search(stem)
    role = _role(path, is_marking=in_mask_folder or bool(ending)) if others or in_mask_folder else None
    if role is None:
        return None
    if role == "mask" and ending and ending[1]:
        role = "further mask"
    key = (fold, *others, _MASK_ENDING.sub("", stem).lower())
    return _File(relative, others[0] if others else "", fold, key, role)


def _role(path: Path, *, is_marking: bool) -> str | None:
    suffix = path.suffix.lower()
    if suffix in VIDEO_SUFFIXES:
        return "video"
    if suffix == ".json":
        return "mask" if b'"shapes"' in _start(path) else None
    if suffix in (".xml", ".txt"):
        return "box" if _BOX_FILE.search(_start(path)) else None
    if is_volume(path):
        return "mask" if is_marking or ".seg." in path.name.lower() else None
    if suffix in SUFFIXES or (path.name != "DICOMDIR" and dicom.is_dicom(path)):
        return "mask" if is_marking else "image"
    return None


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4096)


def _folds(found: set[str]) -> tuple[dict[str, str], list[str]]:
    """The fold for each split folder, or none if they do not divide the images; and a note."""
    if len(found) < 2:
        return {}, []
    folds = {name: name for name in found}
    if "test" not in found and "val" in found:
        return folds | {"val": "test"}, ["There is no test folder, so the validation folder is the test set."]
    return folds, ["The folders fix which images train and which test."]
