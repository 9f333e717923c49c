import numpy as np
import pytest

from common import significance
from common.errors import InputError
from common.files import write_json
from common.report.page import write_report
from common.training.studies import Row, Study, tabulate
from lungild.recipes import RECIPES
from tests.made_up_runs import made_up_run, noisy

STUDY = Study("Two rows", {"first": Row(), "second": Row(), "third": Row(published={"auc": 0.9})}, "first")
CLASSES = ("a", "b", "rare")
TRUTH = np.repeat([0, 1, 2], [50, 50, 3])


def row_run(folder, skill=1, **options):
    return made_up_run(folder, noisy(TRUTH, range(103), CLASSES, skill, skill), **options)


def test_the_p_value_leaves_out_the_rare_classes_that_the_auc_leaves_out(tmp_path):
    first = row_run(tmp_path / "first", skill=3)
    second = made_up_run(tmp_path / "second", first.predictions.assign(p_rare=1 - first.predictions["p_rare"]))
    table = tabulate(STUDY, {"first": first, "second": second}, "second").table
    assert table["auc"][0] == table["auc"][1] and table["p_auc"][1] == 1
    assert significance.compare(first, second)["class"].tolist() == ["a", "b", "mean"]


def test_a_better_row_is_found(tmp_path):
    finished = {"first": row_run(tmp_path / "first"), "second": row_run(tmp_path / "second", skill=4)}
    table = tabulate(STUDY, finished, "first").table
    assert table["p_auc"][1] == significance.compare(finished["second"], finished["first"])["p"].iloc[-1] < 0.01
    assert table["status"].tolist() == ["synthetic", "synthetic", "not run"] and table["paper_auc"][2] == 0.9


@pytest.mark.parametrize("difference", ["fold_by", "patients", "seed"])
def test_a_row_from_other_splits_is_not_tabled(difference, tmp_path):
    first = row_run(tmp_path / "first")
    other = {
        "fold_by": {"recipe": first.info["recipe"] | {"fold_by": "device"}},
        "patients": {"splits": [first.info["splits"][0] | {"test": ["someone else"]}]},
        "seed": {"seed": 1},
    }
    result = tabulate(STUDY, {"first": first, "second": row_run(tmp_path / "second", info=other[difference])}, "second")
    assert result.table["status"].tolist() == ["other data or splits", "synthetic", "not run"]
    assert list(result.runs) == ["second"] and np.isnan(result.table["auc"][0]) and "p_auc" not in result.table


def test_a_study_of_splits_tables_its_rows_together(tmp_path):
    leakage = Study("Leakage", {"patch": Row({"split": "patch"}), "patient": Row({"split": "patient"})}, "patient")
    by_patient = row_run(tmp_path / "patient")
    other = {"recipe": by_patient.info["recipe"] | {"split": "patch"}, "splits": []}
    assert (
        len(tabulate(leakage, {"patch": row_run(tmp_path / "patch", info=other), "patient": by_patient}, "patch").runs)
        == 2
    )


def test_one_row_cannot_be_given_other_splits():
    with pytest.raises(InputError, match="Set fold_by for all rows"):
        STUDY.recipes(RECIPES, "fast", {"second.fold_by": "device"}, ())


@pytest.mark.parametrize(("test", "shown"), [({}, False), ({"test": "patient jackknife"}, True)])
def test_the_report_leaves_out_the_p_values_of_0_2_0(test, shown, tmp_path):
    record = {"application": "lungild", "name": "s", "title": "T", "reference": "first", "synthetic": True}
    row_run(tmp_path / "first")
    rows = [{"row": "first", "status": "other data or splits"}, {"row": "second", "status": "run", "p_auc": 0.0123}]
    write_json(tmp_path / "study.json", record | {"rows": rows} | test)
    assert ("<td>0.012</td>" in write_report(tmp_path, tmp_path / "report.html").read_text()) == shown
