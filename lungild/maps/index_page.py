"""The page on which a cohort is checked."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from common import outputs
from common.errors import InputError
from common.files import digest, file_name, write_text
from common.report import style
from lungild.maps import cohort_folder, records
from lungild.maps.changes import EMPHYSEMA, visits_by_patient
from lungild.maps.colours import class_colours, is_healthy
from lungild.maps.tables import Cohort, gather

GENERATOR = '<meta name="generator" content="lungild map">'
Plots = Mapping[str, tuple[str, str]]  # by patient: the file's name and its SVG


def plots(cohort: Cohort) -> Plots:
    if cohort.changes.empty:
        return {}
    from lungild.maps.change_plot import change_plot

    drawn, taken = {}, set()
    for patient, scans in visits_by_patient(cohort.maps)[0].items():
        name = file_name(patient[:50])
        if name.casefold() in taken:
            name += f"-{digest(patient)[:6]}"
        taken.add(name.casefold())
        visits = {visit: cohort.maps[scan] for visit, scan in scans.items()}
        svg = change_plot(patient, visits, cohort.changes[cohort.changes["patient"] == patient])
        drawn[patient] = f"{cohort_folder.PLOTS}/{name}.svg", svg
    return drawn


def page(cohort: Cohort, out: Path, place: Path, drawn: Plots) -> str:
    """For the maps in `out`, as a file in the folder `place`."""
    base = Path(os.path.relpath(out.resolve(), place.resolve()))

    def link(*parts: str) -> str:
        return quote(os.fsencode(base.joinpath(*parts).as_posix()))

    classes = list(dict.fromkeys(name for record in cohort.maps.values() for name in record.classes))
    colours = dict(zip(classes, class_colours(classes), strict=True))
    rows = []
    for values in cohort.scans.to_dict("records"):
        name = values["scan"]
        record = cohort.maps[name]
        files = {view: out / name / file for view, file in records.THUMBNAILS.items() if file in record.files}
        thumbnails = {view: style.data_url("image/jpeg", file.read_bytes()) for view, file in files.items()}
        rows.append({"facts": values, "record": record, "viewer": link(name, records.VIEWER), "thumbnails": thumbnails})
    rows.sort(key=lambda row: (-len(row["record"].flags), row["facts"]["scan"].casefold()))
    return style.render(
        "lungild.maps",
        "index.html.jinja",
        title=out.resolve().name,
        cohort=cohort,
        rows=rows,
        flagged=sum(bool(record.flags) for record in cohort.maps.values()),
        patterns={name: colour for name, colour in colours.items() if not is_healthy(name)},
        listed=list(dict.fromkeys(key for one in cohort.maps.values() for key, text in one.columns.items() if text)),
        tables={name: link(name) for name in cohort.csv_files()},
        patients=[_patient(cohort, patient, link(name), svg) for patient, (name, svg) in drawn.items()],
    )


def _patient(cohort: Cohort, patient: str, link: str, svg: str) -> dict[str, Any]:
    changes = cohort.changes[(cohort.changes["patient"] == patient) & (cohort.changes["region"] == "lung")]
    steps = []
    for _, step in changes.groupby("from", sort=False):
        beyond = step[step["beyond_noise"].eq(True) & ~step["class"].map(is_healthy)]
        names = beyond["class"].replace(EMPHYSEMA, "emphysema")
        judged = bool(step["beyond_noise"].notna().any())
        steps.append(
            step.iloc[0].to_dict() | {"beyond": dict(zip(names, beyond["percent"], strict=True)), "judged": judged}
        )
    return {"name": patient, "link": link, "plot": style.data_url("image/svg+xml", svg), "steps": steps}


def report_of_maps(folders: Sequence[Path], out: Path, overwrite: bool) -> Path | None:
    """Write the page of a folder of maps as `out`. None if no such folder is among `folders`."""
    found = [(folder, record) for folder in folders if (record := cohort_folder.read_record(folder))]
    if not found:
        return None
    folder, record = found[0]
    if len(folders) > 1:
        raise InputError(f"{folder} is a folder of maps, which has a page to itself. Give it alone.")
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out is {out}; it must name an .html file.")
    outputs.require_file(out, "page of maps", is_page, overwrite=overwrite)
    cohort = gather(folder, record)
    write_text(out, page(cohort, folder, out.parent, plots(cohort)))
    return out


def is_page(path: Path) -> bool:
    with path.open("rb") as file:
        return GENERATOR.encode() in file.read(1000)
