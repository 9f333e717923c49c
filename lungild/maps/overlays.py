"""A map for the eye: an overlay picture, and a page for stepping through the slices."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import pandas as pd

from common.loaders.geometry import Scan
from common.report import style
from lungild.data.patches import PATTERNS
from lungild.slices import lung_box, to_grey

DISPLAY_WINDOW_HU = (-1200, 250)
MOST_PAGE_SLICES = 400
TILE_PX = 400


@dataclass(frozen=True, eq=False)
class Map:
    scan: Scan
    lungs: np.ndarray
    labels: np.ndarray  # 1 is the first class
    classes: Sequence[str]
    cautions: Sequence[str]

    @property
    def colours(self) -> list[str]:
        """The paper's patterns keep their colours from model to model."""
        order = [*PATTERNS, *self.classes] if set(self.classes) <= set(PATTERNS) else list(self.classes)
        return [style.colour(order.index(name)) for name in self.classes]

    def layers(self, most: int) -> list[tuple[int, np.ndarray, np.ndarray]]:
        """For up to `most` evenly spread slices with lung, from the head down: index, grey, and BGRA map."""
        present = np.flatnonzero(self.lungs.any(axis=(1, 2)))[::-1]
        if len(present) > most:
            present = present[((np.arange(most) + 0.5) * len(present) / most).astype(int)]
        spacing = self.scan.grid.spacing_mm
        box = lung_box(self.lungs.max(axis=0), round(20 / spacing[0]))
        tints = [
            (*style.bgr(own), 45 if name == "healthy" else 130)
            for name, own in zip(self.classes, self.colours, strict=True)
        ]
        palette = np.array([(0, 0, 0, 0), *tints], np.uint8)

        def square_pixels(image: np.ndarray) -> np.ndarray:
            return cv2.resize(image[box], None, fx=1, fy=spacing[0] / spacing[1], interpolation=cv2.INTER_NEAREST)

        return [
            (int(i), square_pixels(to_grey(self.scan.hu[i], DISPLAY_WINDOW_HU)), palette[square_pixels(self.labels[i])])
            for i in present
        ]


def picture(result: Map) -> bytes:
    """A PNG of up to twelve slices, with a legend."""
    tiles = []
    for index, grey, tint in result.layers(12):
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


def page(result: Map, name: str, quantities: pd.DataFrame) -> str:
    slices = [
        {
            "z": round(float(result.scan.grid.origins_mm[index, 2]), 1),
            "ct": style.data_url("image/jpeg", style.encoded(grey, ".jpg")),
            "map": style.data_url("image/png", style.encoded(tint)),
        }
        for index, grey, tint in result.layers(MOST_PAGE_SLICES)
    ]
    regions = [
        (region, own["ml"].sum(min_count=1), own["percent"].tolist())
        for region, own in quantities.groupby("region", sort=False)
    ]
    legend = list(zip(result.classes, result.colours, strict=True))
    return style.render(
        "lungild.maps",
        "viewer.html.jinja",
        name=name,
        slices=slices,
        regions=regions,
        legend=legend,
        cautions=result.cautions,
    )
