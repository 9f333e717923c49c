"""A reading as a part of the report, and as a page of its own."""

from pathlib import Path

from breastus import birads
from breastus.validation.figure import roc_with_reader
from breastus.validation.reader import Reading
from common.errors import InputError
from common.report import document, prose
from common.report.blocks import Chapter, Part, Plot, Table
from common.report.decisions import operating_point_sentence
from common.report.methods import methods
from common.report.terms import ALWAYS, CLASSIFYING
from common.runs import Run

PURPOSE = "comparison with a reader"
TITLE = "Against the reader"


def tables(reading: Reading) -> list[Table]:
    about_aucs = "Report p, from a paired jackknife over patients. DeLong’s test needs one image a patient, and ten "
    about_aucs += "patients on each side."
    about_points = "Sensitivity and specificity are the reader’s if that rating and all above it count as positive."
    about_biopsies = "Biopsies avoided are those of benign findings, against a biopsy for all. "
    about_biopsies += f"{operating_point_sentence(reading.run, reading.risks)} {reading.trade_off()}"
    found = [
        Table("reader-auc", reading.aucs, about_aucs),
        Table("reader-points", reading.points, about_points),
        Table("reader-biopsies", reading.biopsies, about_biopsies.strip()),
    ]
    return [table for table in found if len(table.cells)]


def _part(reading: Reading) -> Part:
    caption = (
        "ROC curves on the rated images, with 95% intervals. The reader’s AUC is the area under the dashed line, "
        "which few ratings tend to lower: also compare the points with the model’s curve."
    )
    return Part(
        TITLE, [" ".join(reading.notes())], tables(reading), [Plot("reader-roc", roc_with_reader(reading), caption)]
    )


def report_parts(run: Run) -> list[Part]:
    """For a run that kept BI-RADS categories. If they cannot be compared, the part says why."""
    if birads.COLUMN not in run.info["data"]["subgroups"] or not run.info["positive_classes"]:
        return []
    try:
        reading = Reading.of(run, birads.COLUMN)
    except InputError as error:
        return [Part(TITLE, [f"No comparison was made: {error}"])]
    return [_part(reading)]


def write_page(reading: Reading, out: Path) -> None:
    run, name = reading.run, reading.run.folder.resolve().name
    parts = [_part(reading), Part("The run’s methods", [methods(run)])]
    opening = Chapter(
        f"{name} against {reading.ratings.column}", name, parts, run.info["synthetic"], prose.cautions(run)
    )
    terms = {term: CLASSIFYING[term] for term in ("Sensitivity", "Specificity", "ROC curve", "AUC")}
    document.write_page(out, PURPOSE, opening, [], terms | ALWAYS)
