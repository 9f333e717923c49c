"""The words and numbers that stand beside a map's pictures."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from lungild.maps.mapped import Map

PURPOSE = "Model-labelled, for research. Not a medical device."
DENSITY_INDICES = {  # column: heading, decimals, unit
    "mean_hu": ("Mean density", 0, " HU"),
    "haa_percent": ("HAA, −600 to −250 HU", 1, "%"),
    "laa950_percent": ("LAA-950", 1, "%"),
    "laa950_smoothed_percent": ("LAA-950, smoothed", 1, "%"),
    "perc15_hu": ("Perc15", 0, " HU"),
    "perc15_smoothed_hu": ("Perc15, smoothed", 0, " HU"),
}


@dataclass(frozen=True)
class LegendEntry:
    name: str
    colour: str | None  # None: untinted
    percent: str  # of the whole lung; empty without quantities
    volume: str


@dataclass(frozen=True)
class RegionRow:
    name: str
    volume: str
    percents: list[str]  # by class


def legend(result: Map) -> list[LegendEntry]:
    rows = next(iter(_by_region(result).values()), None)
    entries = []
    for label, name in enumerate(result.classes, start=1):
        percent = "" if rows is None else _number(rows["percent"][name], 1, "%")
        volume = "" if rows is None else _number(rows["ml"][name], 0, " ml")
        entries.append(LegendEntry(name, result.tints.get(label), percent, volume))
    return entries


def regions(result: Map) -> list[RegionRow]:
    return [
        RegionRow(
            region.replace("_", " "),
            _number(rows["ml"].sum(min_count=1), 0, " ml"),
            [_number(percent, 1, "%") for percent in rows["percent"]],
        )
        for region, rows in _by_region(result).items()
    ]


def whole_lung(result: Map) -> dict[str, str]:
    """The volume and the density indices, by heading."""
    numbers = {}
    if result.quantities is not None:
        numbers["Lung volume"] = regions(result)[0].volume
    if result.densities is not None:
        for column, (heading, decimals, unit) in DENSITY_INDICES.items():
            if column in result.densities:
                numbers[heading] = _number(result.densities[column].iloc[0], decimals, unit)
    return numbers


def slice_caption(result: Map, index: int) -> str:
    """Slices are counted from the head."""
    origins_mm = result.scan.grid.origins_mm
    if len(origins_mm) == 1:
        return "One slice"
    return f"Slice {len(origins_mm) - index} of {len(origins_mm)}, z = {_number(origins_mm[index, 2], 1, ' mm')}"


def _by_region(result: Map) -> dict[str, pd.DataFrame]:
    if result.quantities is None:
        return {}
    groups = result.quantities.groupby("region", sort=False)
    return {str(region): rows.set_index("class").reindex(list(result.classes)) for region, rows in groups}


def _number(value: float | None, decimals: int, unit: str) -> str:
    if value is None or np.isnan(value):
        return "–"
    return f"{value:z,.{decimals}f}{unit}".replace("-", "−")
