"""One self-contained HTML page for any set of runs and studies."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import pandas as pd

from common import console, outputs, recipes
from common.arguments import Location, as_path, as_paths
from common.errors import InputError, reading
from common.files import read_json, write_text
from common.report import figures, style, tables
from common.report.section import Section, shown_figure, shown_table
from common.runs import find_runs

GENERATOR = '<meta name="generator" content="run report">'
OPENING_OF_0_2 = '<h1>Classification report</h1>\n<p class="quiet">Research software, not a medical device.'
_STUDY_KEYS = {"application", "name", "title", "reference", "synthetic", "rows"}


def write_report(runs: Location | Iterable[Location], out: Location, *, overwrite: bool = False) -> Path:
    """Write one page that holds all its tables and figures.

    Args:
        runs: A `Run`, a run folder or a folder that holds runs or studies; or several of these.
        out: The `.html` file. An earlier report there is replaced.
        overwrite: Whether any other file there may be replaced.

    Returns:
        The path of the page.
    """
    paths, out = as_paths(runs, "runs"), as_path(out, "out")
    if not paths:
        raise InputError("no run is given. Name at least one run folder.")
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out is {out}; it must name an .html file.")
    outputs.require_file(out, "report", _is_report, overwrite=overwrite)
    found = {run.folder.resolve(): run for run in find_runs(paths)}
    records = sorted({record.resolve() for path in paths for record in path.rglob("study.json") if _is_study(record)})
    uses = Counter(folder.name for folder in found)
    sections = {}
    # Real data first: a phantom's figures are never the headline.
    for folder in sorted(found, key=lambda folder: found[folder].info["synthetic"]):
        needs_parent = uses[folder.name] > 1 or (folder.parent / "study.json").exists()
        name = f"{folder.parent.name}/{folder.name}" if needs_parent else folder.name
        sections[folder] = Section(name, found[folder])
    page = style.render(
        "common.report",
        "report.html.jinja",
        generator=GENERATOR,
        summary=shown_table(tables.summary([(section.name, section.run) for section in sections.values()]), "summary"),
        synthetic=any(run.info["synthetic"] for run in found.values()),
        classifies=any("per_class" in run.metrics for run in found.values()),
        papers=list(dict.fromkeys(run.paper for run in found.values() if run.paper)),
        studies=[_study(record, sections) for record in records],
        sections=[section.content() for section in console.track(sections.values(), "Drawing", len(sections))],
    )
    write_text(out, page)
    return out


def _is_report(path: Path) -> bool:
    with reading(path, "HTML"), path.open(encoding="utf-8", errors="replace") as stream:
        opening = stream.read(10_000)
    return GENERATOR in opening or OPENING_OF_0_2 in opening


def _is_study(record: Path) -> bool:
    try:
        study = read_json(record)
    except InputError:
        return False
    return isinstance(study, dict) and study.keys() >= _STUDY_KEYS


def _study(record: Path, sections: dict[Path, Section]) -> dict[str, Any]:
    """Its table beside the paper's, and its rows' curves together."""
    study = read_json(record)
    tabled = [row["row"] for row in study["rows"] if row["status"] in ("run", "synthetic")]
    rows = {name: sections[record.parent / name] for name in tabled if record.parent / name in sections}
    table = pd.DataFrame(study["rows"])
    if "test" not in study:  # 0.2.0's p-values come from a test that rejects too often
        table = table.drop(columns="p_auc", errors="ignore")
    return study | {
        "table": shown_table(tables.study(table), study["name"]),
        "tested": "test" in study,
        "figures": _study_figures(rows, study["synthetic"]) if 0 < len(rows) <= len(style.COLOURS) else [],
        "paper": recipes.recipe_class(study["application"]).SOURCE,
    }


def _study_figures(rows: dict[str, Section], synthetic: bool) -> list[dict[str, str]]:
    drawn = []
    for finding in next(iter(rows.values())).bands:
        bands = {name: row.bands[finding] for name, row in rows.items() if finding in row.bands}
        caption = f"ROC curves of {finding}, with pointwise 95% bands where there are enough patients."
        drawn.append(shown_figure(figures.roc(bands, synthetic), "roc", caption))
    histories = {name: row.run.history for name, row in rows.items() if len(row.run.history)}
    if len(histories) > 1:
        first_folds = {name: epochs[epochs["fold"] == epochs["fold"].iloc[0]] for name, epochs in histories.items()}
        loss = figures.curves(first_folds, ("val_loss",), "Validation cross-entropy", synthetic)
        drawn.append(shown_figure(loss, "convergence", "Convergence in the first fold."))
    return drawn
