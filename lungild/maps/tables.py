"""A cohort's tables, from the records of its maps."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from common.errors import abridged
from common.files import to_csv
from lungild.maps import records
from lungild.maps.changes import changes_of
from lungild.maps.cohort_folder import CohortRecord
from lungild.maps.records import Record

ACQUISITION = ("thickness_mm", "kernel", "maker", "contrast")
INDICES = ("mean_hu", "haa_percent", "laa950_percent", "perc15_hu", "laa950_smoothed_percent", "perc15_smoothed_hu")


@dataclass(frozen=True)
class Cohort:
    """What a folder of maps holds. Each table has the columns of the CSV file of its name.

    Attributes:
        quantities: A row per scan, region and class.
        densities: A row per scan and region.
        failures: The reason for each scan that is not mapped, by its name.
        scans: A row per scan.
        changes: A row per patient, pair of successive visits, region and class.
        cautions: What the model says of its limits.
        notes: What is left out of the tables, or out of date.
    """

    quantities: pd.DataFrame
    densities: pd.DataFrame
    failures: dict[str, str]
    scans: pd.DataFrame
    changes: pd.DataFrame
    cautions: list[str]
    notes: list[str]
    maps: dict[str, Record] = field(repr=False)

    def csv_files(self) -> dict[str, str]:
        tables = {
            "scans.csv": self.scans,
            "quantities.csv": self.quantities,
            "densities.csv": self.densities,
            "changes.csv": self.changes,
            "failures.csv": pd.DataFrame(self.failures.items(), columns=["scan", "reason"]),
        }
        return {name: to_csv(table) for name, table in tables.items() if not table.empty}


def gather(out: Path, record: CohortRecord) -> Cohort:
    """The finished maps in a folder, of the record's model and step."""
    found, failures, maps = records.read_records(out), dict(record.failures), {}
    unreadable = [path.parent.name for path in sorted(out.glob(f"*/{records.RECORD}")) if path.parent.name not in found]
    others, edited = [], []
    for name, one in found.items():
        if (one.model, one.step) != (record.model, record.step):
            others.append(name)
        elif lost := records.lost_files(out / name, one):
            failures.setdefault(name, f"its map has lost {', '.join(lost)}. Map the scan again.")
        else:
            maps[name] = one
            if one.source and records.edited_files(out / name, one):
                edited.append(name)

    subjects = {
        "Left out of the tables, as made with another model or step": others,
        f"Left out of the tables, as {records.RECORD} is damaged or was written by another program": unreadable,
        "Edited by hand, so run `lungild quantify` to update the tables": edited,
        "Mapped by 0.2.0, and without flags until given to `map` again": [n for n in maps if not maps[n].source],
        "The same scan under several names": _copies(maps),
    }
    notes = [f"{subject}: {abridged(names, 8)}." for subject, names in subjects.items() if names]
    quantities, densities = _long_table(maps, "quantities"), _long_table(maps, "densities")
    scans = _wide_table(maps)
    changes, change_notes = changes_of(maps)
    cautions = list(dict.fromkeys(caution for one in maps.values() for caution in one.model_cautions))
    return Cohort(quantities, densities, failures, scans, changes, cautions, notes + change_notes, maps)


def _copies(maps: Mapping[str, Record]) -> list[str]:
    names = defaultdict(list)
    for name, record in maps.items():
        names[record.key].append(name)
    return [" = ".join(alike) for alike in names.values() if len(alike) > 1]


def _long_table(maps: Mapping[str, Record], kind: str) -> pd.DataFrame:
    rows = [
        {"scan": name} | {key: float("nan") if value is None else value for key, value in row.items()}
        for name, record in maps.items()
        for row in getattr(record, kind)
    ]
    table = pd.DataFrame(rows)
    if rows:
        table["estimate"] = table.pop("estimate")
        table["synthetic"] = [maps[name].synthetic for name in table["scan"]]
    return table


def _wide_table(maps: Mapping[str, Record]) -> pd.DataFrame:
    if not maps:
        return pd.DataFrame()
    classes = list(dict.fromkeys(name for record in maps.values() for name in record.classes))
    measured = pd.DataFrame([_measures(record, classes) for record in maps.values()])
    listed = pd.DataFrame([{"patient": ""} | record.columns for record in maps.values()]).fillna("")
    listed = listed.rename(columns={name: f"manifest_{name}" for name in ("scan", *measured)})
    return pd.concat([pd.DataFrame({"scan": list(maps)}), listed, measured], axis=1)


def _measures(record: Record, classes: list[str]) -> dict[str, Any]:
    densities = {row["region"]: row for row in record.densities}
    percent = {row["class"]: row["percent"] for row in record.quantities if row["region"] == "lung"}
    numbers = {f"{region}_ml": densities.get(region, {}).get("ml") for region in ("lung", "right", "left")}
    numbers |= {f"{name}_percent": percent.get(name, 0 if name == records.UNLABELLED else None) for name in classes}
    numbers |= {name: densities.get("lung", {}).get(name) for name in INDICES}
    return {
        **{name: record.acquisition.get(name) for name in ACQUISITION},
        **{name: float("nan") if value is None else value for name, value in numbers.items()},
        "flags": " ".join(record.flags),
        "estimate": record.quantities[0]["estimate"],
        "corrected": bool(record.corrected),
        "synthetic": record.synthetic,
        "cautions": " ".join(record.model_cautions),
    }
