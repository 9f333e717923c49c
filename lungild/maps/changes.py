"""The change between each patient's successive visits, and whether scanning alone could explain it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from common.errors import abridged
from lungild.maps.records import UNLABELLED, Record
from lungild.maps.repeatability import LARGE_VOLUME_CHANGE_PERCENT, measured_limits, noise_points
from lungild.maps.visits import in_order

EMPHYSEMA = "laa950_smoothed"  # listed beside the classes, which it overlaps


def visits_by_patient(maps: Mapping[str, Record]) -> tuple[dict[str, dict[str, str]], list[str]]:
    """For each patient with several visits, the scan of each in their order; and those with two scans of a visit."""
    listed: dict[str, list[tuple[str, str]]] = defaultdict(list)
    for name, record in sorted(maps.items(), key=lambda item: item[1].row):
        if record.columns.get("patient") and record.columns.get("visit"):
            listed[record.columns["patient"]].append((record.columns["visit"], name))
    of_cohort = {visit for pairs in listed.values() for visit, _ in pairs}
    patients, ambiguous = {}, []
    for patient, pairs in listed.items():
        scans = dict(pairs)
        if len(scans) > 1 and len(scans) < len(pairs):
            ambiguous.append(patient)
        elif len(scans) > 1:
            patients[patient] = {visit: scans[visit] for visit in in_order(list(scans), of_cohort)}
    return patients, ambiguous


def changes_of(maps: Mapping[str, Record]) -> tuple[pd.DataFrame, list[str]]:
    """Each later visit less the one before it, and notes on the patients who are left out."""
    patients, ambiguous = visits_by_patient(maps)
    rows = [
        {"patient": patient, "from": first, "to": second, **row, "from_scan": scans[first], "to_scan": scans[second]}
        for patient, scans in patients.items()
        for first, second in pairwise(scans)
        for row in _differences(maps[scans[first]], maps[scans[second]])
    ]
    note = f"No changes are given for patients with two scans of one visit: {abridged(ambiguous, 8)}."
    return pd.DataFrame(rows), [note] if ambiguous else []


def amounts(record: Record) -> dict[tuple[str, str], np.ndarray]:
    """The ml and percent of each region and class, and of emphysema. NaN where unknown."""
    found = {(row["region"], row["class"]): np.array([row["ml"], row["percent"]], float) for row in record.quantities}
    for row in record.densities:
        if "laa950_smoothed_percent" in row:
            ml, percent = np.array([row.get("ml"), row["laa950_smoothed_percent"]], float)
            found[row["region"], EMPHYSEMA] = np.array([ml * percent / 100, percent])
    return found


def lung_ml(record: Record) -> float:
    return float(np.array([row["ml"] for row in record.quantities if row["region"] == "lung"], float).sum())


def _differences(before: Record, after: Record) -> Iterator[dict[str, Any]]:
    change_ml = lung_ml(after) - lung_ml(before)
    lung_percent = 100 * change_ml / lung_ml(before) if lung_ml(before) else np.nan
    flags = sorted({*before.flags, *after.flags})
    large_change = bool(abs(lung_percent) >= LARGE_VOLUME_CHANGE_PERCENT)
    # A part of the lungs cannot be compared with the whole, or with another part.
    same_part = not (large_change and "truncated" in flags)
    earlier, later = amounts(before), amounts(after)
    regions = list(dict.fromkeys(region for region, _ in earlier))
    for region, name in sorted(filter(later.__contains__, earlier), key=lambda key: regions.index(key[0])):
        if name == UNLABELLED:
            continue
        ml, percent = later[region, name] - earlier[region, name]
        noise = noise_points(name, region, earlier[region, name][1] + percent / 2, lung_percent, measured_limits())
        yield {
            "region": region,
            "class": name,
            "ml": round(ml, 2),
            "percent": round(percent, 3),
            "beyond_noise": bool(abs(percent) > noise) if same_part and np.isfinite(percent + noise) else None,
            "noise_percent": round(noise, 2),
            "lung_ml_change": round(change_ml, 2),
            "lung_percent_change": round(lung_percent, 2),
            "large_volume_change": large_change,
            "flags": " ".join(flags),
        }
