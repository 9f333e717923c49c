import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import common
from common.evaluation import calibration
from common.files import read_json, write_arrays, write_json
from common.report import cases, prose
from common.report.blocks import as_numbers
from common.report.terminal import show_run
from common.runs import Run
from tests.common.report.test_page import downloads, page_of, small_run
from tests.made_up_runs import made_up_run, noisy, predictions


def test_downloads_carry_the_name_of_the_run_and_hold_numbers(tmp_path):
    table = noisy(np.arange(60) % 2, range(60), ("b", "m"), 2, 0).assign(device=["x", "y", "z"] * 20)
    run = made_up_run(tmp_path / "my run (2)", table, positive=["m"], subgroups=["device"])
    page = page_of(run, tmp_path)
    names = [name for name, _ in downloads(page)]
    assert len(set(names)) == len(names) and all(name.startswith("my-run-2-") for name in names)
    tables = {name[9:-4]: pd.read_csv(io.StringIO(text)) for name, text in downloads(page) if name.endswith(".csv")}
    words = {"Run", "Data", "Test", "Recipe", "Measure", "Step", "Class", "Characteristic", "Subgroup", "Kind"}
    for name, found in tables.items():
        text_columns = set(found.select_dtypes(exclude="number")) - words - {"Patient", "Classes"}
        assert text_columns == ({"Value"} if name in ("cohort", "subgroups") else set()), name
    summary = tables["summary"].loc[0, ["AUC", "AUC low", "AUC high"]].tolist()
    assert summary == pytest.approx([run.metrics["auc"], *run.metrics["intervals"]["auc"]])
    at_a_fifth, called = tables["thresholds"].set_index("Threshold").loc[0.2], table["p_m"] >= 0.2
    true, false = called[1::2].sum(), called[::2].sum()
    assert [at_a_fifth["Cancers missed"], at_a_fifth["Biopsies avoided"]] == [30 - true, 30 - false]
    benefits = tables["decision-curve"].set_index("Threshold").loc[0.2]
    assert [benefits["Model"], benefits["Biopsy for all"]] == pytest.approx([(true - false / 4) / 60, 0.375])
    assert {"F_avg", "Brier score", "Net benefit"} <= {term.text for term in page.select("dt")}
    assert all(grid.thead and grid.select("tbody th[scope=row]") for grid in page.select("table"))


def test_the_cohort_counts_patients_and_not_their_samples(tmp_path):
    table = noisy(np.array([0, 0, 0, 0, 1, 1, 0]), [1, 1, 1, 2, 3, 4, 4], ("b", "m"), 2, 0)
    table = table.assign(age=["030Y", "30", "30", "50", "", "70", "70"], sex=["F", "F", "F", "f", "M", "", ""])
    run = made_up_run(tmp_path / "run", table, positive=["m"], subgroups=["age", "sex"])
    found = as_numbers(cases.characteristics(run)).set_index("Value")
    assert found[["All", "With cancer", "Without cancer"]].T.to_dict("list") == {
        "": [4, 2, 3],
        "median (quartiles)": [50, 70, 50],
        "no number given": [1, 1, 0],
        "F": [2, 0, 2],
        "M": [1, 1, 0],
        "not given": [1, 1, 1],
    }
    assert found.loc["median (quartiles)", ["All low", "All high"]].tolist() == [40, 60]


def test_the_commonest_confusion_and_the_place_of_a_mistake_are_named(tmp_path):
    truth, called = np.array([0, 0, 0, 0, 1, 1, 2, 2]), [0, 0, 0, 1, 2, 2, 2, 2]
    run = made_up_run(tmp_path / "run", predictions(truth, np.eye(3)[called], [1, 2, 3, 4, 5, 5, 6, 7], "abc"))
    assert "is b called c: 2 of that class’s 2 patches (100%), in 1 patient. That is 67%" in prose.commonest_confusion(
        run
    )
    pictures = {"ids": ["sample00004"], "mistakes": np.zeros((1, 8, 8), np.uint8), "kernels": [], "places": ["row 7"]}
    write_arrays(run.folder / "pictures.npz", pictures)
    assert "b, called c (100%). Patient p5, sample00004: row 7." in page_of(run, tmp_path).text


@pytest.mark.parametrize("cancers", [0, 3, 12])
def test_a_run_is_reported_whose_cancers_are_none_in_one_fold_or_all(cancers, tmp_path):
    cancer, fold = np.arange(12) < cancers, np.arange(12) // 4
    table = noisy(cancer.astype(int), range(12), ("b", "m"), 1, 0).assign(fold=fold, birads=["2", "4", "5"] * 4)
    point = calibration.operating_point(cancer, table["p_m"], table["patient"], fold, 0.95)
    figures = {"operating_point": point | {"set_on": "out-of-fold predictions"}} if cancers else {}
    options = {"info": {"folds": 3, "threshold": point["threshold"]}, "figures": figures, "subgroups": ["birads"]}
    text = page_of(made_up_run(tmp_path / "run", table, positive=["m"], **options), tmp_path).text
    assert ("No comparison was made" in text) == (cancers != 3)
    assert ("That leaves out 4 images" in text) == (cancers == 3)
    assert not re.search(r"\bnan\b", text)


def test_the_terminal_shows_a_run_without_classes(tmp_path, capsys):
    folder = small_run(tmp_path).folder
    dice = {"dice": {"hazy": 0.9}, "dice_intervals": {"hazy": [0.8, 0.95]}, "synthetic": True}
    write_json(
        folder / "metrics.json", dice | {"interval_method": read_json(folder / "metrics.json")["interval_method"]}
    )
    show_run(Run.open(folder))
    assert "Pixel Dice, hazy: 0.900 (0.800 to 0.950)" in capsys.readouterr().out


def test_the_report_has_no_word_of_either_application():
    files = [path for path in (Path(common.__file__).parent / "report").iterdir() if path.is_file()]
    pattern = re.compile(r"(?i)malignan|cancer|biops|bi-?rads|lung|breast")
    assert [path.name for path in files if pattern.search(path.read_text(encoding="utf-8"))] == []
