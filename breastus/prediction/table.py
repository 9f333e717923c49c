"""Answers for many images, as a table."""

from collections.abc import Callable, Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from breastus.classifier import answers
from breastus.classifier.examiner import Examiner, Finding
from breastus.data.manifests import kept_columns, open_lesion_manifest, sample_ids
from breastus.lesions.boxes import Box
from breastus.lesions.lesion import Lesion, Point
from breastus.lesions.reading import as_box, as_point, lesions_of_row, read_lesions
from breastus.prediction.picture_files import PictureFiles
from breastus.prediction.predictor import row
from breastus.recipes import BreastRecipe
from common import console, outputs
from common.arguments import Location, as_names, as_path, as_paths
from common.errors import InputError, require_no_problems
from common.files import read_csv, write_csv
from common.loaders.manifests import Manifest
from common.networks.trained import TrainedModel

Read = Callable[[int], list[Lesion]]  # of a row's number


def predict(
    run: Location,
    images: Location | Iterable[Location],
    *,
    boxes: Box | Sequence[Box] | np.ndarray = (),
    masks: Location | Iterable[Location] = (),
    points: Point | Sequence[Point] | np.ndarray = (),
    cropped: bool = False,
    frame: int | None = None,
    combine: bool = False,
    outlines: Location | None = None,
    sheets: Location | None = None,
    heatmaps: Location | None = None,
    out: Location | None = None,
    keep: str | Iterable[str] = (),
    overwrite: bool = False,
) -> pd.DataFrame:
    """Each lesion's likelihood of malignancy and class. In an image with nothing marked, it finds the lesions.

    Args:
        run: A `Run`, a run folder, a model file, or "builtin".
        images: Image files, or one manifest or data set folder, which gives its own boxes, masks and frames.
        boxes: One per image: (x, y, width, height) in pixels from the top left. An array is (image, 4).
        masks: One file per image, in place of boxes. Each separate area is a lesion.
        points: One per image, in place of boxes: (x, y) of a pixel in the lesion. An array is (image, 2).
        cropped: Each image with nothing marked is already the region around one lesion.
        frame: The frame of a cine loop, from 1.
        combine: The images, or a manifest's rows that share a `lesion` value, are views of one lesion.
        outlines: A folder for a picture per image, in which a pixel's value is its `finding`.
        sheets: A folder for a sheet per lesion: outline, heat map, measures and answer.
        heatmaps: A folder for a Grad-CAM picture of each lesion.
        out: A CSV file for the table.
        keep: Further manifest columns to copy into the table.
        overwrite: Replace files that `predict` did not write. An input is never replaced.

    Returns:
        A row per lesion. An image without any has one row, whose `flag` is "no lesion found".
    """
    model, paths = TrainedModel.open(run, BreastRecipe), as_paths(images, "images")
    marks: dict[str, list[Any]] = {
        "mask": as_paths(masks, "masks"),
        "box": _each(boxes, as_box),
        "point": _each(points, as_point),
    }
    marks = {option: given for option, given in marks.items() if given}
    if len(paths) == 1 and (paths[0].is_dir() or paths[0].suffix.lower() in (".csv", ".xlsx")):
        if marks or frame:
            raise InputError("a manifest gives its own boxes, masks and frames. Leave those options out.")
        manifest, read = _of_manifest(paths[0], cropped, combine)
    else:
        manifest, read = _of_files(paths, marks, cropped, frame)
    ids = sample_ids(manifest)
    described = manifest.rows.filter(["patient"]).join(kept_columns(manifest, as_names(keep)))
    lesion_keys = _lesion_keys(manifest, ids) if combine else ids
    for note in [*manifest.notes, *model.cautions]:
        console.say(f"Note: {note}")

    inputs = [*manifest.inputs, *model.inputs]
    examiner = Examiner(model, outlines=bool(outlines or sheets))
    asked = {"outlines": outlines, "sheets": sheets, "heatmaps": heatmaps}
    folders = {option: as_path(folder, option) for option, folder in asked.items() if folder}
    pictures = PictureFiles(examiner, folders, ids, inputs, overwrite)
    if out:
        outputs.require_file(as_path(out, "out"), "table of predictions", _is_table, inputs=inputs, overwrite=overwrite)

    groups = [members.index for _, members in ids.groupby(lesion_keys, sort=False)]
    examined = examiner.examine(read(number)[: 1 if combine else None] for numbers in groups for number in numbers)
    rows = []
    for numbers in console.track(groups, "Predicting", len(groups)):
        views: list[list[Finding]] = [next(examined) for _ in numbers]
        if combine:
            views = [[answers.gravest(findings, model)] for findings in views]
        answered = [row(model, lesion) for lesion in zip(*views, strict=True)]
        rows += [{"id": "+".join(ids[numbers]), **described.loc[numbers[0]], **answer} for answer in answered]
        for number, findings in zip(numbers, views, strict=True):
            pictures.write(number, findings, answered)
    table = pd.DataFrame(rows).astype(dict.fromkeys(answers.PLACE, "Int64"))
    if out:
        write_csv(Path(out), table)
    return table


def _each[T](given: Any, parse: Callable[[Any], T]) -> list[T]:
    """One box or point, or any number of them."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if listed and all(isinstance(value, Real) for value in listed):
        return [parse(listed)]
    return [parse(value) for value in listed]


def _of_manifest(data: Path, cropped: bool, combine: bool) -> tuple[Manifest, Read]:
    """Every image is read once beforehand, so that a bad one stops the command before it writes anything."""
    manifest = open_lesion_manifest(data, ["image", "lesion"] if combine else ["image"])
    manifest.read_each(lambda row: len(lesions_of_row(manifest, row, cropped)))
    require_no_problems(manifest.name, manifest.problems)
    rows = manifest.rows.to_dict("index")
    return manifest, lambda number: lesions_of_row(manifest, rows[number], cropped)


def _of_files(
    images: list[Path], marks: dict[str, list[Any]], cropped: bool, frame: int | None
) -> tuple[Manifest, Read]:
    if not images:
        raise InputError("no image was given.")
    if len(marks) + cropped > 1:
        raise InputError("give one of --box, --mask, --point and --cropped, not several.")
    for option, given in marks.items():
        if len(given) != len(images):
            raise InputError(f"there are {len(images)} images and {len(given)} --{option}. Give each image one.")

    def read(number: int) -> list[Lesion]:
        mark = {option: given[number - 1] for option, given in marks.items()}
        return read_lesions(images[number - 1], frame=frame, cropped=cropped, **mark)

    numbers = range(1, len(images) + 1)
    for number in numbers:
        read(number)
    manifest = Manifest(Path(), pd.DataFrame({"image": list(map(str, images)), "lesion": "1"}, numbers))
    manifest.inputs = {*images, *marks.get("mask", ())}
    return manifest, read


def _lesion_keys(manifest: Manifest, ids: pd.Series) -> pd.Series:
    rows = manifest.rows
    if "lesion" not in rows:
        raise InputError("--combine needs a manifest with a lesion column, naming each image's lesion.")
    return (rows.get("patient", "") + "\n" + rows["lesion"]).where(rows["lesion"] != "", ids)


def _is_table(path: Path) -> bool:
    """One to which the user has added a column, before or after the answers, is theirs."""
    columns = list(read_csv(path))
    is_of_a_run = "truth" in columns
    ends_as_ours = columns[-3:] == ["unfamiliar", "flag", "synthetic"]
    return columns[:1] == ["id"] and "prediction" in columns and ends_as_ours and not is_of_a_run
