"""A mapped scan: all that its pictures and its viewer show."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from common.loaders.geometry import Scan
from lungild.maps.colours import class_colours, is_healthy


@dataclass(frozen=True, eq=False)
class Map:
    """The arrays lie on the scan's grid, (slice, row, column)."""

    scan: Scan
    lungs: np.ndarray  # uint8, 0 outside the lungs
    labels: np.ndarray  # uint8, 1 is the first class
    classes: Sequence[str]
    cautions: Sequence[str] = ()
    name: str = ""
    quantities: pd.DataFrame | None = None  # region, class, ml, percent; the whole lung first
    densities: pd.DataFrame | None = None  # a row per region
    emphysema: np.ndarray | None = None  # bool

    @property
    def colours(self) -> list[str]:
        return class_colours(self.classes)

    @property
    def tints(self) -> dict[int, str]:
        """The colour of each label that pictures tint: all but healthy lung."""
        pairs = enumerate(zip(self.classes, self.colours, strict=True), start=1)
        return {label: colour for label, (name, colour) in pairs if not is_healthy(name)}
