"""A map for the eye: an overlay picture, and a page for stepping through the slices."""

import cv2
import numpy as np
import pandas as pd

from common.report import style
from lungild.maps.mapped import Map
from lungild.slices import lung_box, to_grey

DISPLAY_WINDOW_HU = (-1200, 250)
MOST_PAGE_SLICES = 400
TILE_PX = 400


def _layers(result: Map, most: int) -> list[tuple[int, np.ndarray, np.ndarray]]:
    """For up to `most` evenly spread slices with lung, from the head down: index, grey, and BGRA map."""
    present = np.flatnonzero(result.lungs.any(axis=(1, 2)))[::-1]
    if len(present) > most:
        present = present[((np.arange(most) + 0.5) * len(present) / most).astype(int)]
    spacing = result.scan.grid.spacing_mm
    box = lung_box(result.lungs.max(axis=0), round(20 / spacing[0]))
    tints = [
        (*style.bgr(own), 45 if name == "healthy" else 130)
        for name, own in zip(result.classes, result.colours, strict=True)
    ]
    palette = np.array([(0, 0, 0, 0), *tints], np.uint8)

    def square_pixels(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image[box], None, fx=1, fy=spacing[0] / spacing[1], interpolation=cv2.INTER_NEAREST)

    return [
        (int(i), square_pixels(to_grey(result.scan.hu[i], DISPLAY_WINDOW_HU)), palette[square_pixels(result.labels[i])])
        for i in present
    ]


def picture(result: Map) -> bytes:
    """A PNG of up to twelve slices, with a legend."""
    tiles = []
    for index, grey, tint in _layers(result, 12):
        alpha = tint[..., 3:] / 255
        blend = (grey[..., None] * (1 - alpha) + tint[..., :3] * alpha).astype(np.uint8)
        tile = cv2.resize(blend, (TILE_PX, round(TILE_PX * len(grey) / grey.shape[1])), interpolation=cv2.INTER_AREA)
        tile[:22, :130] = 0
        _write(tile, f"R   z {result.scan.grid.origins_mm[index, 2]:.0f} mm", 4, 16)
        tiles.append(tile)
    across = 4 if len(tiles) > 6 else 3
    tiles += [np.zeros_like(tiles[0])] * (-len(tiles) % across)
    sheet = np.vstack([np.hstack(tiles[start : start + across]) for start in range(0, len(tiles), across)])

    legend = np.zeros((26 * (-(-len(result.classes) // 4) + len(result.cautions)) + 8, *sheet.shape[1:]), np.uint8)
    for index, (name, colour) in enumerate(zip(result.classes, result.colours, strict=True)):
        x, y = 8 + index % 4 * sheet.shape[1] // 4, 22 + index // 4 * 26
        cv2.rectangle(legend, (x, y - 14), (x + 16, y + 2), style.bgr(colour), cv2.FILLED)
        _write(legend, name, x + 24, y)
    for index, caution in enumerate(reversed(result.cautions)):
        _write(legend, caution, 8, len(legend) - 12 - 26 * index)
    return style.encoded(np.vstack([sheet, legend]))


def _write(image: np.ndarray, text: str, x: int, y: int) -> None:
    cv2.putText(image, text, (x, y), cv2.FONT_HERSHEY_SIMPLEX, 0.55, (255, 255, 255), 1, cv2.LINE_AA)


def thumbnails(result: Map) -> dict[str, bytes]:
    """A "coronal" and an "axial" JPEG."""
    row = int(result.lungs.any(axis=0).sum(axis=1).argmax())
    views = {"coronal": result.scan.hu[::-1, row], "axial": result.scan.hu[result.lungs.sum(axis=(1, 2)).argmax()]}
    return {
        name: style.encoded(cv2.resize(to_grey(hu, DISPLAY_WINDOW_HU), (256, 192)), ".jpg")
        for name, hu in views.items()
    }


def page(result: Map, name: str = "", quantities: pd.DataFrame | None = None) -> str:
    quantities = result.quantities if quantities is None else quantities
    slices = [
        {
            "z": round(float(result.scan.grid.origins_mm[index, 2]), 1),
            "ct": style.data_url("image/jpeg", style.encoded(grey, ".jpg")),
            "map": style.data_url("image/png", style.encoded(tint)),
        }
        for index, grey, tint in _layers(result, MOST_PAGE_SLICES)
    ]
    regions = [
        (region, own["ml"].sum(min_count=1), own["percent"].tolist())
        for region, own in (() if quantities is None else quantities.groupby("region", sort=False))
    ]
    legend = list(zip(result.classes, result.colours, strict=True))
    return style.render(
        "lungild.maps",
        "viewer.html.jinja",
        name=name or result.name,
        slices=slices,
        regions=regions,
        legend=legend,
        cautions=result.cautions,
    )
