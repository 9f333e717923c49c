"""A map as still pictures: a sheet of slices with its numbers, and thumbnails for the cohort's page."""

import io
import math

import numpy as np
from PIL import Image, ImageDraw

from lungild.maps import captions, painting
from lungild.maps.colours import LUNG_OUTLINE_COLOUR
from lungild.maps.lettering import lettered
from lungild.maps.mapped import Map
from lungild.maps.planes import choose_planes, slices_with_lung, spread

THUMBNAIL_PX = (256, 192)
THUMBNAIL_VEIL = 0.3  # at this size an outline alone would let lung that the mask has missed pass for healthy lung
SHEET_PX = 1600
MOST_TILES = 12
MARGIN_PX, TEXT_PX, TITLE_PX, SWATCH_PX = 12, 20, 30, 22
LEGEND_COLUMNS = 3
QUIET, CAUTION = "#bbbbbb", "#ffc04d"


def thumbnails(result: Map) -> dict[str, bytes]:
    """A "coronal" and an "axial" JPEG of `THUMBNAIL_PX`. A single slice has no coronal one."""
    planes = choose_planes(result)
    views = {}
    if len(result.labels) > 1:
        views["coronal"] = painting.coronal(result, planes, THUMBNAIL_PX, THUMBNAIL_VEIL)
    views["axial"] = painting.axial(result, planes.axial, planes.box, THUMBNAIL_PX, THUMBNAIL_VEIL)
    return {name: _encoded(Image.fromarray(view), "JPEG", quality=80, subsampling=0) for name, view in views.items()}


def picture(result: Map) -> bytes:
    """A PNG of the name, cautions and numbers, above a coronal view and up to eleven slices spread over the lungs."""
    blocks = [_text(result.name, size_px=TITLE_PX), _text(captions.PURPOSE, QUIET)]
    blocks += [_text(caution, CAUTION) for caution in result.cautions]
    blocks += _rows(_legend(result), LEGEND_COLUMNS)
    numbers = [f"{heading}: {value}" for heading, value in captions.whole_lung(result).items()]
    blocks += _rows([_text(number, QUIET, width_px=SHEET_PX // 4) for number in numbers], 4)
    tiles = _tiles(result)
    blocks += _rows(tiles, SHEET_PX // tiles[0].width)

    sheet = Image.new("RGB", (SHEET_PX, MARGIN_PX + sum(block.height for block in blocks)))
    top = MARGIN_PX
    for block in blocks:
        sheet.paste(block, (0, top))
        top += block.height
    return _encoded(sheet, "PNG", compress_level=2)


def _tiles(result: Map) -> list[Image.Image]:
    planes = choose_planes(result)
    indices = spread(slices_with_lung(result), MOST_TILES - 1)[::-1]
    has_coronal = len(result.labels) > 1
    count = len(indices) + 1 if has_coronal else 1
    width = SHEET_PX // math.ceil(math.sqrt(count))
    size_px = (width - MARGIN_PX, round(0.75 * width))
    views = [(captions.slice_caption(result, i), painting.axial(result, i, planes.box, size_px)) for i in indices]
    if has_coronal:
        views.insert(0, ("Coronal", painting.coronal(result, planes, size_px)))
    return [_tile(caption, view) for caption, view in views]


def _tile(caption: str, view: np.ndarray) -> Image.Image:
    """The view under a line that holds its caption, between R and L."""
    heading_px, width = 2 * TEXT_PX, view.shape[1] + MARGIN_PX
    tile = Image.fromarray(np.pad(view, ((heading_px, 0), (MARGIN_PX // 2, MARGIN_PX // 2), (0, 0))))
    _, font = lettered(caption, 17, width)
    for text, x in (("R", 3 * MARGIN_PX), (caption, width / 2), ("L", width - 3 * MARGIN_PX)):
        ImageDraw.Draw(tile).text((x, heading_px - 6), text, "white", font, anchor="ms")
    return tile


def _legend(result: Map) -> list[Image.Image]:
    entries = []
    for entry in captions.legend(result):
        name = entry.name if entry.colour else f"{entry.name} (untinted)"
        numbers = ", ".join(number for number in (entry.percent, entry.volume) if number not in ("", "–"))
        entries.append(_with_swatch(f"{name}: {numbers}" if numbers else name, entry.colour, entry.colour or QUIET))
    return [*entries, _with_swatch("lung outline", None, LUNG_OUTLINE_COLOUR)]


def _with_swatch(text: str, fill: str | None, outline: str) -> Image.Image:
    width, indent = SHEET_PX // LEGEND_COLUMNS, MARGIN_PX + SWATCH_PX
    words = _text(text, width_px=width - indent)
    entry = Image.new("RGB", (width, words.height))
    entry.paste(words, (indent, 0))
    ImageDraw.Draw(entry).rectangle((MARGIN_PX, 0, indent - 1, SWATCH_PX - 1), fill, outline, width=2)
    return entry


def _text(text: str, colour: str = "white", size_px: int = TEXT_PX, width_px: int = SHEET_PX) -> Image.Image:
    """As tall as its lines need."""
    lines, font = lettered(text, size_px, width_px - 2 * MARGIN_PX)
    line_px = round(1.3 * size_px)
    block = Image.new("RGB", (width_px, len(lines) * line_px + MARGIN_PX // 2))
    for number, line in enumerate(lines):
        ImageDraw.Draw(block).text((MARGIN_PX, number * line_px), line, colour, font)
    return block


def _rows(cells: list[Image.Image], across: int) -> list[Image.Image]:
    rows = []
    for start in range(0, len(cells), across):
        in_row = cells[start : start + across]
        row = Image.new("RGB", (SHEET_PX, max(cell.height for cell in in_row)))
        for column, cell in enumerate(in_row):
            row.paste(cell, (column * cell.width, 0))
        rows.append(row)
    return rows


def _encoded(image: Image.Image, kind: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()
