"""The pictures that `predict` writes: their names, and which files they may replace."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from PIL import Image, PngImagePlugin

from breastus.classifier.examiner import Examiner, Finding
from common import outputs
from common.errors import InputError, reading
from common.files import atomic, digest, file_name

if TYPE_CHECKING:
    from breastus.prediction.explain import Explainer

# By option: what a file is, and how its name ends. A second lesion's picture has its number before `.png`.
KINDS = {"outlines": ("outline", ""), "sheets": ("sheet", "-sheet"), "heatmaps": ("heat map", "-heatmap")}


class PictureFiles:
    """Making one refuses what it may not write. An image's earlier pictures go when its new ones are written."""

    def __init__(
        self, examiner: Examiner, folders: Mapping[str, Path], ids: pd.Series, inputs: list[Path], overwrite: bool
    ) -> None:
        self.examiner, self.folders, self.ids = examiner, folders, ids
        self.names = _unique_names(ids)
        self.earlier: dict[int, list[Path]] = defaultdict(list)
        for option, folder in folders.items():
            if folder.is_file():
                raise InputError(f"{folder} is a file; --{option} needs a folder.")
            purpose, ending = KINDS[option]
            number_of = {f"{name}{ending}".casefold(): number for number, name in self.names.items()}
            for path in folder.glob("*.[pP][nN][gG]"):
                stem = re.sub(r"-\d+$", "", path.stem) if ending else path.stem
                if (number := number_of.get(stem.casefold())) is not None:
                    self.earlier[number].append(path)
                    outputs.require_file(path, purpose, partial(_is_ours, purpose), overwrite=overwrite)
        outputs.require_apart([path for paths in self.earlier.values() for path in paths], inputs)

    @cached_property
    def _explainer(self) -> Explainer:
        from breastus.prediction.explain import Explainer

        return Explainer(self.examiner)

    def write(self, number: int, findings: Sequence[Finding], answers: Sequence[dict[str, Any]]) -> None:
        """For the image in one row."""
        if not self.folders:
            return
        written = set()
        if "outlines" in self.folders:
            written.add(self._write("outlines", number, 1, Image.fromarray(_numbered(findings))))
        for order, (finding, answer) in enumerate(zip(findings, answers, strict=True), start=1):
            if finding.number is None or self.folders.keys() <= {"outlines"}:
                continue
            from breastus.prediction import sheet  # which imports Matplotlib for its font

            heat = None if answer["flag"] else self._explainer.heat(finding.classified, answer["prediction"])
            model = self.examiner.model
            if "sheets" in self.folders:
                page = sheet.sheet(self.ids[number], finding, answer, heat, model)
                written.add(self._write("sheets", number, order, page))
            if "heatmaps" in self.folders:
                written.add(self._write("heatmaps", number, order, sheet.heat_map(finding, answer, heat, model)))
        for path in self.earlier[number]:
            if not any(path.exists() and path.samefile(new) for new in written):
                path.unlink(missing_ok=True)

    def _write(self, option: str, number: int, order: int, picture: Image.Image) -> Path:
        purpose, ending = KINDS[option]
        path = self.folders[option] / f"{self.names[number]}{ending}{f'-{order}' if order > 1 else ''}.png"
        text = PngImagePlugin.PngInfo()
        text.add_text("Title", f"breastus {purpose}")
        if option == "outlines":
            text.add_text("Description", "Model-labelled, unless a mask was given to a model that does not outline.")
            text.add_text("Pixels", digest(np.asarray(picture)))
        with atomic(path) as partial_file:
            picture.save(partial_file, pnginfo=text, compress_level=1)
        return path


def _unique_names(ids: pd.Series) -> dict[int, str]:
    """By row number. Ids such as `a/1` and `A_1` would share a file, so those get their row number."""
    names = ids.map(file_name)
    uses = Counter(names.str.casefold())
    return {
        number: name if uses[name.casefold()] == 1 else f"{name}#{number}" for number, name in names.to_dict().items()
    }


def _numbered(findings: Sequence[Finding]) -> np.ndarray:
    """Where two outlines meet, the lower number has the pixel."""
    numbers = np.zeros(findings[0].given.picture.grey.shape, np.uint8)
    for finding in reversed(findings):
        if finding.number is not None:
            numbers[finding.shown.area()] = finding.number
    return numbers


def _is_ours(purpose: str, path: Path) -> bool:
    """An outline that someone has corrected is theirs, even if their editor kept its title."""
    with reading(path, "picture"), Image.open(path) as image:
        is_unchanged = "Pixels" not in image.info or image.info["Pixels"] == digest(np.asarray(image))
        return image.info.get("Title") == f"breastus {purpose}" and is_unchanged
