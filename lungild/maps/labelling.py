"""A model's pattern for every lung voxel of a scan."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np

from common import console
from common.loaders.geometry import Scan
from common.networks.trained import TrainedModel
from lungild.recipes import LungRecipe

if TYPE_CHECKING:
    from lungild.patterns.mappers import Mapper


@dataclass(frozen=True)
class Model:
    """A trained model with the step of its windows. A worker loads its networks once for all its scans."""

    trained: TrainedModel[LungRecipe]
    step: int

    @property
    def cautions(self) -> list[str]:
        synthetic = ["SYNTHETIC: the model was trained on phantoms."] if self.trained.synthetic else []
        return [*synthetic, *self.trained.cautions]

    def load(self) -> None:
        _mapper(self)

    def label(self, scan: Scan, lungs: np.ndarray, keep_probabilities: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Labels from 1 on the scan's grid; and, if kept, probabilities (lung voxel, class) from 0 to 255."""
        mapper, labels = _mapper(self), np.zeros(lungs.shape, np.uint8)
        present = np.flatnonzero(lungs.any(axis=(1, 2)))

        def one(index: int) -> np.ndarray:
            inside = lungs[index] > 0
            probabilities = mapper(scan.hu[index], inside, scan.grid.spacing_mm)
            labels[index][inside] = probabilities.argmax(axis=1) + 1
            return np.rint(probabilities[: None if keep_probabilities else 0] * 255).astype(np.uint8)

        kept = [one(present[0])]  # alone, as it compiles the networks
        with ThreadPoolExecutor(2) as pool:  # one slice's NumPy work overlaps another's convolutions
            kept += console.track(pool.map(one, present[1:]), "Mapping", len(present) - 1)
        return labels, np.concatenate(kept)


@lru_cache(maxsize=1)
def _mapper(model: Model) -> Mapper:
    from lungild.patterns import mappers

    return mappers.mapper(model.trained.networks, model.trained.recipe, model.step)
