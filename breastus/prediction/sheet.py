"""A lesion's sheet and its heat map, as pictures. They show only the scan around the lesion, and never the banner."""

import textwrap
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from breastus import birads
from breastus.classifier.examiner import Finding
from breastus.lesions.description import describe
from breastus.lesions.lesion import Lesion, centre
from breastus.recipes import BreastRecipe
from common.networks.trained import TrainedModel

PANEL_PX, HEAT_MAP_PANEL_PX, GAP_PX = 440, 320, 20
SHOWN_MARGIN = 2.0  # a sheet's panels over the lesion, where the scan is that large
WHITE, GREY, YELLOW, ORANGE, GROUND = "#ffffff", "#a8b0b8", (255, 214, 10), "#ff9f6b", "#14181c"
Model = TrainedModel[BreastRecipe]


def sheet(name: str, finding: Finding, answer: dict[str, Any], heat: np.ndarray | None, model: Model) -> Image.Image:
    """`heat` covers the networks' input, and is None where there is no answer."""
    lesion, recipe = _framed(finding), model.recipe
    # A ready crop has no more to show than itself.
    lesion = replace(lesion, box=lesion.bounds(recipe.margin))
    scan_over_lesion = max(cv2.boundingRect(lesion.picture.grey)[2:]) / max(lesion.bounds(1)[2:])
    margin = float(np.clip(scan_over_lesion, 1.1, SHOWN_MARGIN))
    framing = replace(recipe, square=True, margin=margin, input_px=PANEL_PX, fill="black")
    grey = centre(lesion.region(framing), PANEL_PX)
    outlined = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    if finding.shown.is_outlined:
        area = centre(lesion.region(framing, 255 * finding.shown.area()), PANEL_PX) > 127
        contours, _ = cv2.findContours(area.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)
        cv2.drawContours(outlined, contours, -1, YELLOW, 1, cv2.LINE_AA)
    level = None if heat is None else _widened(heat, lesion, recipe, margin)

    left, right = _answer_lines(answer, model), _measure_lines(finding)
    footer = [line for note in _notes(model) for line in textwrap.wrap(note, 125)]
    top = 56 + PANEL_PX + 44
    bottom = top + 28 * max(len(left), len(right)) + 12
    page = Image.new("RGB", (2 * PANEL_PX + 3 * GAP_PX, bottom + 19 * len(footer) + 14), GROUND)
    draw, second = ImageDraw.Draw(page), PANEL_PX + 2 * GAP_PX
    draw.text((GAP_PX, 16), f"{' '.join(name.split())[:55]}, finding {finding.number}", WHITE, _font(21))
    page.paste(Image.fromarray(outlined), (GAP_PX, 56))
    page.paste(Image.fromarray(_under_heat(grey, level)), (second, 56))
    draw.text((GAP_PX, 62 + PANEL_PX), _outline_caption(finding), GREY, _font(13))
    if level is not None:
        draw.text((second, 62 + PANEL_PX), f"Evidence for {answer['prediction']} (Grad-CAM)", GREY, _font(13))
    for x, lines in ((GAP_PX, left), (second, right)):
        for index, (label, value) in enumerate(lines):
            colour = ORANGE if value.startswith("suspicious") else WHITE
            draw.text((x, top + 28 * index), label[:32], GREY, _font(15))
            draw.text((x + PANEL_PX - 16, top + 28 * index), value, colour, _font(15), anchor="ra")
    draw.multiline_text((GAP_PX, bottom), "\n".join(footer), GREY, _font(13), spacing=6)
    return page


def heat_map(finding: Finding, answer: dict[str, Any], heat: np.ndarray | None, model: Model) -> Image.Image:
    """What the networks saw, the same under its heat, and a caption."""
    side = HEAT_MAP_PANEL_PX
    grey = centre(_framed(finding).region(replace(model.recipe, input_px=side, fill="black")), side)
    level = None if heat is None else cv2.resize(heat, (side, side))
    name = answer["prediction"]
    caption = f"No answer: {answer['flag']}" if name is None else f"{name} {answer[f'p_{name}']:.0%}"
    if name not in (None, "malignant") and "malignancy" in answer:
        caption += f", likelihood of malignancy {_percent(answer['malignancy'])}"
    page = Image.new("RGB", (2 * side, side + 58))
    page.paste(Image.fromarray(np.hstack([_under_heat(grey, None), _under_heat(grey, level)])))
    ImageDraw.Draw(page).multiline_text((8, side + 8), f"{caption}\n{_notes(model)[-1]}", WHITE, _font(14), spacing=8)
    return page


def _framed(finding: Finding) -> Lesion:
    """The networks' box, on the picture without its banner."""
    return replace(finding.classified, picture=finding.shown.picture)


def _widened(heat: np.ndarray, lesion: Lesion, recipe: BreastRecipe, margin: float) -> np.ndarray:
    """The heat of the networks' input, in its place on a sheet's panel."""
    _, _, width, height = lesion.bounds(1)
    sides = np.array([width, height * lesion.aspect])
    shares = np.ones(2) if recipe.square else sides / sides.max()
    scale = PANEL_PX / len(heat) * shares * recipe.margin / margin
    matrix = np.column_stack([np.diag(scale), (PANEL_PX - 1) / 2 - scale * (len(heat) - 1) / 2])
    return cv2.warpAffine(heat, matrix, (PANEL_PX, PANEL_PX))


def _under_heat(grey: np.ndarray, heat: np.ndarray | None) -> np.ndarray:
    plain = cv2.cvtColor(grey, cv2.COLOR_GRAY2RGB)
    if heat is None:
        return plain
    level = heat / (heat.max() + 1e-12)
    colours = cv2.applyColorMap((255 * level).astype(np.uint8), cv2.COLORMAP_INFERNO)[..., ::-1]
    alpha = 0.55 * level[..., None]
    return (plain * (1 - alpha) + colours * alpha).astype(np.uint8)


def _answer_lines(answer: dict[str, Any], model: Model) -> list[tuple[str, str]]:
    if answer["flag"]:
        return [("No answer", answer["flag"])]
    lines = []
    if "malignancy" in answer:
        category, risk = birads.of_likelihood(answer["malignancy"])
        lines.append(("Likelihood of malignancy", _percent(answer["malignancy"])))
        lines.append(("In the risk range of BI-RADS", f"{category} ({risk})"))
    if answer.get("suspicious") is not None:
        verdict = "suspicious" if answer["suspicious"] else "not suspicious"
        lines.append((f"At the threshold of {_percent(answer['threshold'])}", verdict))
    if len(model.classes) > 2 or not lines:
        likeliest = sorted(model.classes, key=lambda name: -answer[f"p_{name}"])[:6]
        lines += [(f"   {name}", _percent(answer[f"p_{name}"])) for name in likeliest]
    return lines


def _measure_lines(finding: Finding) -> list[tuple[str, str]]:
    if not finding.shown.is_outlined:
        return [("Measures", "none without an outline")]
    lesion = describe(finding.shown)
    digits, unit = (1, "mm") if lesion.unit == "mm" else (0, "px (not calibrated)")
    return [
        ("Longest diameter", f"{lesion.longest:.{digits}f} {unit}"),
        ("Width × depth", f"{lesion.width:.{digits}f} × {lesion.depth:.{digits}f} {lesion.unit}"),
        ("Orientation", f"{'parallel' if lesion.is_parallel else 'not parallel'} ({lesion.depth / lesion.width:.2f})"),
        ("Circularity (a circle has 1)", f"{lesion.circularity:.2f}"),
        ("Solidity (a convex shape has 1)", f"{lesion.solidity:.2f}"),
        ("Echo, against tissue around", f"{lesion.echo_level:.2f} ×"),
        ("Echo behind, against beside", f"{lesion.posterior_echo:.2f} ×"),
    ]


def _outline_caption(finding: Finding) -> str:
    if not finding.shown.is_outlined:
        return "No outline could be drawn"
    return "The outline that was given" if finding.shown.mask is finding.given.mask else "Model-labelled outline"


def _notes(model: Model) -> list[str]:
    last = "For research; not a medical device."
    risk = "The likelihood follows the training data's share of cancers. Its risk range is not a BI-RADS assessment."
    return [
        *([risk] if model.positive_classes else []),
        *model.cautions,
        f"Synthetic model. {last}" if model.synthetic else last,
    ]


def _percent(share: float) -> str:
    if not 0.001 <= share <= 0.999:
        return "under 0.1%" if share < 0.5 else "over 99.9%"
    return f"{share:.1%}"


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(Path(matplotlib.get_data_path()) / "fonts/ttf/DejaVuSans.ttf", size)
