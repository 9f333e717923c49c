"""Answers for many images, as a table."""

from collections import Counter
from collections.abc import Iterable, Sequence
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image, PngImagePlugin

from breastus.data.manifests import open_lesion_manifest, sample_ids
from breastus.lesions.regions import Box, as_box, lesion_of_row, read_lesion
from breastus.prediction.predictor import Predictor, View
from common import console, outputs
from common.arguments import Location, as_names, as_path, as_paths
from common.errors import InputError, reading, require_no_problems
from common.files import atomic, file_name, read_csv, write_csv
from common.loaders.manifests import Manifest

HEAT_MAP_TITLE = "breastus heat map"  # in the PNG, to know ours by


def predict(
    run: Location,
    images: Location | Iterable[Location],
    *,
    boxes: Box | Sequence[Box] | np.ndarray = (),
    masks: Location | Iterable[Location] = (),
    frame: int | None = None,
    combine: bool = False,
    heatmaps: Location | None = None,
    out: Location | None = None,
    keep: str | Iterable[str] = (),
    overwrite: bool = False,
) -> pd.DataFrame:
    """Each class's probability, and the likelihood of malignancy.

    Args:
        run: A `Run`, a run folder or a model file.
        images: Image files, or one manifest or data set folder, which gives its own boxes, masks and frames.
        boxes: One per image: (x, y, width, height) in pixels from the top left. An array is (image, 4).
        masks: One file per image, in place of boxes.
        frame: The frame of a cine loop, from 1.
        combine: The images, or a manifest's rows that share a `lesion` value, are views of one lesion.
        heatmaps: A folder for a Grad-CAM picture of each image.
        out: A CSV file for the table.
        keep: Further manifest columns to copy into the table.
        overwrite: Replace files that `predict` did not write. An input is never replaced.

    Returns:
        A row per image, or with `combine` per lesion.
    """
    predictor = Predictor(run)
    paths, listed_boxes, mask_paths = as_paths(images, "images"), _as_boxes(boxes), as_paths(masks, "masks")
    if len(paths) == 1 and (paths[0].is_dir() or paths[0].suffix.lower() in (".csv", ".xlsx")):
        if listed_boxes or mask_paths or frame:
            raise InputError("a manifest gives its own boxes, masks and frames. Leave those options out.")
        manifest, views = _views_of_manifest(predictor, paths[0], combine)
    else:
        manifest, views = _views_of_files(predictor, paths, listed_boxes, mask_paths, frame)
    ids, described = sample_ids(manifest), manifest.rows.filter(["patient"]).join(manifest.kept(as_names(keep)))

    for note in manifest.notes:
        console.say(f"Note: {note}")

    inputs = [*manifest.inputs, *predictor.model.inputs]
    pictures = _heat_map_files(as_path(heatmaps, "heatmaps"), ids, inputs, overwrite) if heatmaps else {}
    if out:
        outputs.require_file(as_path(out, "out"), "table of predictions", _is_table, inputs=inputs, overwrite=overwrite)

    lesions = ids.groupby(_lesion_keys(manifest, ids) if combine else ids, sort=False)
    answers = []
    for _, members in console.track(lesions, "Predicting", lesions.ngroups):
        answer = predictor.answer([views[number] for number in members.index])
        answers.append({"id": "+".join(members), **described.loc[members.index[0]], **answer})
        for number in members.index if pictures else ():
            _write_heat_map(pictures[number], predictor.heat_map(views[number], answer))
    table = pd.DataFrame(answers)
    if out:
        write_csv(Path(out), table)
    return table


def _as_boxes(boxes: Any) -> list[Box]:
    """One box, or any number of them."""
    listed = list(boxes) if isinstance(boxes, Iterable) and not isinstance(boxes, str) else [boxes]
    if len(listed) == 4 and all(isinstance(value, Real) for value in listed):
        return [as_box(listed)]
    return [as_box(box) for box in listed]


def _views_of_manifest(predictor: Predictor, data: Path, combine: bool) -> tuple[Manifest, dict[int, View]]:
    manifest = open_lesion_manifest(data, ["image", "lesion"] if combine else ["image"])
    views = manifest.read_each(lambda row: predictor.view(lesion_of_row(manifest, row)))
    require_no_problems(manifest.name, manifest.problems)
    return manifest, views


def _views_of_files(
    predictor: Predictor, images: list[Path], boxes: list[Box], masks: list[Path], frame: int | None
) -> tuple[Manifest, dict[int, View]]:
    if not images:
        raise InputError("no image was given.")
    for option, given in (("--box", boxes), ("--mask", masks)):
        if given and (len(given) != len(images) or (boxes and masks)):
            raise InputError(
                f"there are {len(images)} images and {len(given)} {option}. Give each one box or one mask."
            )
    views = {}
    for index, image in enumerate(images):
        lesion = read_lesion(image, masks[index] if masks else None, boxes[index] if boxes else None, frame)
        views[index + 1] = predictor.view(lesion)
    manifest = Manifest(Path(), pd.DataFrame({"image": list(map(str, images)), "lesion": "1"}, list(views)))
    manifest.inputs = {*images, *masks}
    return manifest, views


def _lesion_keys(manifest: Manifest, ids: pd.Series) -> pd.Series:
    rows = manifest.rows
    if "lesion" not in rows:
        raise InputError("--combine needs a manifest with a lesion column, naming each image's lesion.")
    return (rows.get("patient", "") + "\n" + rows["lesion"]).where(rows["lesion"] != "", ids)


def _heat_map_files(folder: Path, ids: pd.Series, inputs: list[Path], overwrite: bool) -> dict[int, Path]:
    """By row number. Ids such as `a/1` and `A_1` would share a file, so those get their row number."""
    if folder.is_file():
        raise InputError(f"{folder} is a file; --heatmaps needs a folder.")
    names = ids.map(file_name)
    uses = Counter(names.str.casefold())
    files = {
        number: folder / (f"{name}-heatmap.png" if uses[name.casefold()] == 1 else f"{name}#{number}-heatmap.png")
        for number, name in names.to_dict().items()
    }
    outputs.require_apart(files.values(), inputs)
    for file in files.values():
        outputs.require_file(file, "heat map", _is_heat_map, overwrite=overwrite)
    return files


def _is_table(path: Path) -> bool:
    """One to which the user has added a column, before or after the answers, is theirs."""
    columns = list(read_csv(path))
    return columns[:1] == ["id"] and "prediction" in columns and columns[-3:] == ["unfamiliar", "flag", "synthetic"]


def _is_heat_map(path: Path) -> bool:
    with reading(path, "picture"), Image.open(path) as image:
        return image.info.get("Title") == HEAT_MAP_TITLE


def _write_heat_map(path: Path, bgr: np.ndarray) -> None:
    text = PngImagePlugin.PngInfo()
    text.add_text("Title", HEAT_MAP_TITLE)
    with atomic(path) as partial:
        Image.fromarray(bgr[..., ::-1]).save(partial, pnginfo=text, compress_level=1)
