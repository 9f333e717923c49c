"""An epoch of class-balanced batches."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from common.data import augment

Batch = tuple[Any, np.ndarray]  # inputs, targets


@dataclass(frozen=True, eq=False)
class Feed:
    """Only indices are held; `make` augments each batch as it is needed."""

    labels: np.ndarray  # of the things that can be drawn
    quotas: np.ndarray  # per label and epoch
    make: Callable[[np.ndarray, np.ndarray, np.random.Generator], Batch]  # positions, transformations
    fixed_seed: int | None = None  # draws one augmented set for all epochs
    loss: Callable[[Any, Any], Any] | None = None  # of targets and logits, where the recipe's does not fit the targets

    def steps(self, batch_size: int) -> int:
        return max(1, round(self.quotas.sum() / batch_size))

    def batches(self, batch_size: int, rng: np.random.Generator) -> Iterator[Batch]:
        source = rng if self.fixed_seed is None else np.random.default_rng(self.fixed_seed)
        positions, variants = augment.draw(self.labels, self.quotas, source)
        # Every batch is full, so that one compiled step serves them all.
        for chosen in np.resize(rng.permutation(len(positions)), (self.steps(batch_size), batch_size)):
            yield self.make(positions[chosen], variants[chosen], rng)
