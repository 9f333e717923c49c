"""How far a percentage moves when only the scanning differs, as `benchmarks/repeatability.py` measures it."""

import json
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

MEASURED = Path(__file__).parents[1] / "builtin" / "repeatability.json"
LARGE_VOLUME_CHANGE_PERCENT = 10
LEAST_VOLUME_CHANGE_PERCENT = 5  # two breaths of one volume still fill the lungs differently
# By the size of region, then the class: the 95th percentile of change for a `scale` of 1, in points, from another
# "acquisition", and from a "breath" that changes the lungs' volume by 10%.
Limits = dict[str, dict[str, dict[str, float]]]


@cache
def measured_limits() -> Limits:
    return json.loads(MEASURED.read_bytes())["limits"]


def size_of(region: str) -> str:
    return "lung" if region == "lung" else "part"


def scale(percent: ArrayLike) -> np.ndarray:
    """Noise grows with the amount of a pattern, as its border does, until it fills half the region."""
    percent = np.asarray(percent)
    return np.sqrt(1 + percent * (100 - percent) / 100)


def noise_points(name: str, region: str, percent: float, volume_change_percent: float, limits: Limits) -> float:
    """The largest change that scanning explains. `percent` is the mean of both visits.

    A class that was not measured gets the limits of ground glass, which rests on small differences of density.
    """
    of_size = limits[size_of(region)]
    limit = of_size.get(name, of_size["ground_glass"])
    breath = np.fmax(abs(volume_change_percent), LEAST_VOLUME_CHANGE_PERCENT) / 10
    return float(scale(percent) * np.hypot(limit["acquisition"], limit["breath"] * breath))
