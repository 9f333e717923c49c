"""Early stopping."""

import math
from dataclasses import dataclass


@dataclass
class Stopping:
    """Tracks the best epoch, and the last one that improved by `least_gain`, relative to the one before it.

    Both matter: the weights kept are the best seen, while patience runs from the last gain that counted.
    """

    patience: int
    least_gain: float
    higher_is_better: bool
    best: float = -math.inf
    best_epoch: int = 0
    mark: float = -math.inf
    mark_epoch: int = 0

    def record(self, epoch: int, value: float) -> bool:
        """Whether this epoch is the best so far."""
        score = value if self.higher_is_better else -value
        if score > self.mark and (math.isinf(self.mark) or score - self.mark >= self.least_gain * abs(self.mark)):
            self.mark, self.mark_epoch = score, epoch
        if improved := score > self.best:
            self.best, self.best_epoch = score, epoch
        return improved

    def exhausted(self, epoch: int) -> bool:
        return self.mark_epoch > 0 and epoch - self.mark_epoch >= self.patience
