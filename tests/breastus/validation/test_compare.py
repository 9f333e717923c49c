import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

from breastus.api import compare_reader
from common.errors import InputError
from common.evaluation import calibration
from common.report.page import write_report
from common.significance import delong
from tests.made_up_runs import made_up_run, noisy, predictions

CLASSES = ("benign", "malignant")
# Rating, whether it is a cancer, and the model's risk. The stored threshold is 0.2.
CASES = [
    *[("1", 0, 0.01), ("2", 0, 0.05), ("2", 0, 0.3), ("3", 0, 0.1), ("3", 1, 0.6)],
    *[("4a", 0, 0.1), ("4A", 0, 0.15), ("4a", 0, 0.4), ("4 a", 1, 0.19), ("4b", 0, 0.02), ("4b", 1, 0.2)],
    *[("4c", 1, 0.12), ("BI-RADS 4c", 1, 0.9), ("5", 0, 0.03), ("V", 1, 0.11), ("5", 1, 0.99)],
    *[("0", 1, 0.0), ("6", 1, 0.0), ("", 0, 1.0), ("NA", 1, 0.0)],
]
RANKS = [1, 2, 2, 3, 3, 4, 4, 4, 4, 5, 5, 6, 6, 7, 7, 7]
RATINGS, CANCER, RISK = (np.array(values) for values in zip(*CASES, strict=True))


def rated_run(folder, ratings=RATINGS, column="birads"):
    table = predictions(CANCER, np.c_[1 - RISK, RISK], range(len(CASES)), CLASSES).assign(**{column: ratings})
    point = calibration.reached(CANCER, RISK >= 0.2, table["patient"]) | {"threshold": 0.2, "set_on": "the model"}
    options = {"info": {"threshold": 0.2}, "figures": {"operating_point": point}}
    return made_up_run(folder / "run", table, positive=["malignant"], subgroups=[column], **options)


def test_a_worked_example(tmp_path):
    found = compare_reader(rated_run(tmp_path), "BI-RADS")
    (aucs,) = found.aucs.to_dict("records")
    assert aucs["Images"] == 16 and aucs["Reader AUC low"] < aucs["Reader AUC"] < aucs["Reader AUC high"]
    assert aucs["Reader AUC"] == pytest.approx(roc_auc_score(CANCER[:16], RANKS))
    assert aucs["Model AUC"] == pytest.approx(roc_auc_score(CANCER[:16], RISK[:16]))
    assert found.points["Rating"].tolist() == ["1", "2", "3", "4a", "4b", "4c", "5"]
    assert (found.points["Sensitivity"] * 7).tolist() == pytest.approx([7, 7, 7, 6, 5, 4, 2])
    assert (found.points["Specificity"] * 9).tolist() == pytest.approx([0, 1, 3, 4, 7, 8, 8])
    counts = found.biopsies[["Biopsies", "Biopsies avoided", "Cancers missed"]].to_numpy().tolist()
    assert counts == [[11, 4, 1], [6, 7, 3], [8, 6, 2], [6, 7, 3]]
    notes = " ".join(found.notes)
    assert "2 of the images without a rating, 1 with cancer" in notes and "rated 0" in notes and "rated 6" in notes


def test_a_plain_4_is_ranked_with_4b_and_the_merged_result_is_given_too(tmp_path):
    found = compare_reader(rated_run(tmp_path, np.char.replace(RATINGS, "4A", "4")))
    ranked, merged = [*RANKS[:6], 5, *RANKS[7:]], [*RANKS[:5], *[4] * 8, 5, 5, 5]
    assert found.aucs["Reader AUC"].tolist() == pytest.approx([roc_auc_score(CANCER[:16], r) for r in (ranked, merged)])
    assert "4b or 4" in found.points["Rating"].tolist()


def test_a_fold_is_judged_at_the_threshold_of_the_others(tmp_path):
    cancer, fold = np.arange(120) % 2 == 1, np.arange(120) // 40
    table = noisy(cancer.astype(int), range(120), CLASSES, 1, 0).assign(
        fold=fold, score=np.sin(np.arange(120)) + cancer
    )
    risk = table["p_malignant"].to_numpy()
    point = calibration.operating_point(cancer, risk, table["patient"], fold, 0.95)
    options = {"figures": {"operating_point": point | {"set_on": "out-of-fold predictions"}}, "subgroups": ["score"]}
    found = compare_reader(made_up_run(tmp_path / "run", table, positive=["malignant"], **options), "score")
    of_others = np.array([np.quantile(risk[cancer & (fold != k)], 0.05, method="weibull") for k in fold])
    (model,) = found.biopsies.to_dict("records")
    assert model["Biopsies avoided"] == (risk < of_others)[~cancer].sum() != (risk < point["threshold"])[~cancer].sum()
    assert model["Cancers missed"] == (risk < of_others)[cancer].sum()
    assert [model["Specificity low"], model["Specificity high"]] == pytest.approx(point["intervals"]["specificity"])
    assert found.aucs["DeLong p"][0] == pytest.approx(delong(cancer, risk, table["score"].to_numpy()).p)
    assert found.aucs["p"][0] == pytest.approx(found.aucs["DeLong p"][0], abs=0.05) and found.points.empty


@pytest.mark.parametrize(
    ("values", "scale", "images"),
    [
        (["0", "1"], None, 20),
        (["0", "3", "6", "2"], "score", 20),
        (["0", "3", "6", "2", "4"], "birads", 12),
        (["0", "4a", "5", "2"], None, 15),
        (["0", "12,5 %", "80%", ""], None, 15),
    ],
)
def test_scores_keep_their_0_and_6(values, scale, images, tmp_path):
    run = rated_run(tmp_path, np.resize(values, 20), "second")
    assert compare_reader(run, "Second", scale=scale).aucs["Images"][0] == images


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("birads", ["2", "3/4"], r"'3/4' \(image sample00001\)"),
        ("birads", ["2", "7"], "one BI-RADS category"),
        ("birads", ["", "6"], "needs both"),
        ("second", ["0", "3", "6"], "--scale birads"),
        ("second", ["10", "high"], "a number"),
        ("second", ["85%", "0.85"], "mixes"),
    ],
)
def test_what_is_ambiguous_is_refused(column, values, message, tmp_path):
    with pytest.raises(InputError, match=message):
        compare_reader(rated_run(tmp_path, np.resize(values, 20), column), column)


def test_the_report_says_why_it_cannot_compare(tmp_path):
    run = rated_run(tmp_path, np.resize(["2", "<b>3/4"], 20))
    page = write_report(run, tmp_path / "report.html").read_text()
    assert "No comparison was made" in page and "<b>" not in page


def test_the_command_and_its_page(command, tmp_path):
    run, page = rated_run(tmp_path).folder, tmp_path / "page.html"
    page.write_text("mine")
    for arguments, message in (
        ([], "--reader COLUMN"),
        ([run, "--reader", "birads"], "either"),
        ([run, "--out", page], "go with --reader"),
        (["--reader", "Dr X"], "--keep dr_x"),
        (["--reader", "birads", "--out", page], "--overwrite"),
        (["--reader", "birads", "--out", tmp_path / "page.png"], ".html"),
    ):
        status, _, errors = command("breastus", "compare", run, *arguments)
        assert status == 2 and message in errors and page.read_text() == "mine"
    for overwrite in (["--overwrite"], []):
        status, output, _ = command("breastus", "compare", run, "--reader", "birads", "--out", page, *overwrite)
        assert status == 0 and "3 more biopsies and misses 2 more cancers" in output and "synthetic" in output
    assert "run-reader-roc.svg" in page.read_text() and "SYNTHETIC" in page.read_text()
    assert "p_bootstrap" in command("breastus", "compare", run, run)[1]


def test_a_run_without_a_threshold_gives_the_reader_alone(tmp_path):
    table = pd.read_csv(rated_run(tmp_path).folder / "predictions.csv", keep_default_na=False).assign(fold="x")
    run = made_up_run(tmp_path / "bare", table, positive=["malignant"], subgroups=["birads"])
    assert compare_reader(run).biopsies["Biopsy if"].tolist() == ["Reader: 4 or above"]
