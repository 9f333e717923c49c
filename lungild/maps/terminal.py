"""A cohort, as the commands print it."""

from pathlib import Path

from common import console
from lungild.maps.cohort_folder import INDEX
from lungild.maps.tables import Cohort

MOST_ROWS = 30


def show(cohort: Cohort, out: Path) -> None:
    notes = list(cohort.notes)
    if not cohort.scans.empty:
        scans = cohort.scans.head(MOST_ROWS)
        classes = cohort.quantities["class"].unique()
        table = scans[["scan"]].assign(**{"lung ml": scans["lung_ml"].map("{:,.0f}".format, na_action="ignore")})
        percentages = {name: f"{name}_percent" for name in classes} | {"emphysema": "laa950_smoothed_percent"}
        for heading, column in percentages.items():
            table.insert(table.shape[1], heading, scans[column].map("{:.1f}%".format, na_action="ignore"), True)
        table.insert(table.shape[1], "flags", scans["flags"], allow_duplicates=True)
        console.show(table)
        if len(cohort.scans) > MOST_ROWS:
            print(f"and {len(cohort.scans) - MOST_ROWS} more")
        if cohort.scans["estimate"].any():
            notes.append("Volumes from scans with gaps between slices are estimates, and marked so.")
    if not cohort.changes.empty and (count := cohort.changes.query("large_volume_change")["patient"].nunique()):
        notes.append(f"Lung volume differs widely between visits in {count} of the patients. See changes.csv.")
    for caution in cohort.cautions:
        print(f"Caution: {caution}")
    for note in notes:
        print(f"Note: {note}")
    if not cohort.scans.empty:
        print(f"Maps and tables: {out}. Check them in {out / INDEX}")
