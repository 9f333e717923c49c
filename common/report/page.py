"""One self-contained HTML page for any set of runs and studies."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from common import console, recipes
from common.arguments import Location, as_path, as_paths
from common.errors import InputError
from common.files import read_json
from common.report import document, figures, style, tables
from common.report.blocks import Chapter, Part, Plot, Table
from common.report.section import Section
from common.report.terms import terms
from common.runs import find_runs

PURPOSE = "run report"
OPENING_OF_0_2 = '<h1>Classification report</h1>\n<p class="quiet">Research software, not a medical device.'
SYNTHETIC = "Runs marked synthetic used phantoms. They show that the software works, and nothing about patients."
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
    document.require_page(out, PURPOSE, overwrite, OPENING_OF_0_2)
    found = {run.folder.resolve(): run for run in find_runs(paths)}
    records = sorted({record.resolve() for path in paths for record in path.rglob("study.json") if _is_study(record)})
    uses = Counter(folder.name for folder in found)
    sections = {}
    # Real data first: a phantom's figures are never the headline.
    for folder in sorted(found, key=lambda folder: found[folder].info["synthetic"]):
        needs_parent = uses[folder.name] > 1 or (folder.parent / "study.json").exists()
        name = f"{folder.parent.name}/{folder.name}" if needs_parent else folder.name
        sections[folder] = Section(name, found[folder])
    chapters = [_study(record, sections) for record in records]
    chapters += [section.chapter() for section in console.track(sections.values(), "Drawing", len(sections))]
    document.write_page(out, PURPOSE, _opening(list(sections.values()), out.stem), chapters, terms(found.values()))
    return out


def _opening(sections: list[Section], page_name: str) -> Chapter:
    runs = [section.run for section in sections]
    classifies = any("per_class" in run.metrics for run in runs)
    sentences = ["F_avg is the mean of the classes’ F-scores."] if classifies else []
    for name in dict.fromkeys(run.recipe.FINDING.name for run in runs if run.info["positive_classes"]):
        sentences.append(f"AUC is that of {name} where a run’s classes tell it, and else the mean of the classes.")
    for paper in dict.fromkeys(run.paper for run in runs if run.paper):
        sentences.append(
            f"For context only, {paper.citation} report {paper.figures}; their data is private, so these are not "
            "comparable."
        )
    summary = Table(
        "summary", tables.summary([(section.name, section.run) for section in sections]), " ".join(sentences)
    )
    return Chapter(
        "Classification report" if classifies else "Segmentation report",
        sections[0].name if len(sections) == 1 else page_name,
        [Part("", tables=[summary])],
        cautions=[SYNTHETIC] if any(section.synthetic for section in sections) else [],
    )


def _is_study(record: Path) -> bool:
    try:
        study = read_json(record)
    except InputError:
        return False
    return isinstance(study, dict) and study.keys() >= _STUDY_KEYS


def _study(record: Path, sections: dict[Path, Section]) -> Chapter:
    """Its table beside the paper's, and its rows' curves together."""
    study = read_json(record)
    tabled = [row["row"] for row in study["rows"] if row["status"] in ("run", "synthetic")]
    rows = {name: sections[record.parent / name] for name in tabled if record.parent / name in sections}
    table, paper = pd.DataFrame(study["rows"]), recipes.recipe_class(study["application"]).SOURCE
    assert paper  # a study redoes one of its tables
    caption = (
        f"The paper’s columns are from {paper.citation}, on other data and hardware: compare the order of the rows, "
        "not the values. "
    )
    if "test" in study:
        caption += (
            f"“p of AUC” tests a row’s AUC against that of {study['reference']} by a paired jackknife over patients, "
            "with no correction for the number of rows. It needs three test patients in each class."
        )
    else:  # written by 0.2.0
        table = table.drop(columns="p_auc", errors="ignore")
        caption += (
            "This table’s stored p-values come from a test that rejects too often, and are left out. "
            "Run its command again to get valid ones."
        )
    plots = _study_plots(rows, study["synthetic"]) if 0 < len(rows) <= len(style.COLOURS) else []
    part = Part("", tables=[Table("study", tables.study(table), caption)], plots=plots)
    return Chapter(f"Study: {study['title']}", record.parent.name, [part], study["synthetic"])


def _study_plots(rows: dict[str, Section], synthetic: bool) -> list[Plot]:
    plots = []
    for finding in next(iter(rows.values())).bands:
        bands = {name: row.bands[finding] for name, row in rows.items() if finding in row.bands}
        caption = f"ROC curves of {finding}, with pointwise 95% bands where there are enough patients."
        plots.append(Plot(f"roc-{finding}", figures.roc(bands, synthetic), caption))
    histories = {name: row.run.history for name, row in rows.items() if len(row.run.history)}
    if len(histories) > 1:
        first_folds = {name: epochs[epochs["fold"] == epochs["fold"].iloc[0]] for name, epochs in histories.items()}
        loss = figures.curves(first_folds, ("val_loss",), "Validation cross-entropy", synthetic)
        plots.append(Plot("convergence", loss, "Convergence in the first fold."))
    return plots
