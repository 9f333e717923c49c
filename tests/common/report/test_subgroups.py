import numpy as np
import pandas as pd

from common.report import subgroups
from tests.made_up_runs import made_up_run, noisy


def sizes(name, cells):
    groups = subgroups.grouped(pd.Series(list(map(str, cells)), name=name), pd.Series(range(len(cells))))
    return [(value, count) for value, count in groups.value_counts(sort=False).items() if count]


def test_many_numbers_are_banded_in_order_and_a_few_are_kept():
    ages = [*range(5, 44), "044Y", ">89", ""]
    bands = [("5 to 14", 10), ("15 to 24", 10), ("25 to 34", 10), ("35 to 44", 10), (">89", 1), ("not given", 1)]
    assert sizes("age", ages) == bands
    assert sizes("visit", [10, 2, 2, 1]) == [("1", 1), ("2", 2), ("10", 1)]


def test_many_names_are_pooled_and_identifiers_are_skipped():
    assert sizes("site", [*range(100, 130), *[7] * 5, *[8] * 3]) == [("7", 5), ("8", 3), ("30 other values", 30)]
    assert sizes("accession", [f"A{number}" for number in range(30)]) == []
    assert sizes("sex", ["", ""]) == [("not given", 2)]


def test_a_subgroup_shows_only_what_it_can_estimate(tmp_path):
    truth = np.r_[np.arange(20) % 2, np.zeros(10, int), 0, 1]
    table = noisy(truth, range(32), ("b", "m"), 2, 0).assign(
        device=np.repeat(["both", "one class", "two"], [20, 10, 2])
    )
    run = made_up_run(tmp_path / "run", table, positive=["m"], subgroups=["device"])
    found = subgroups.table(run).set_index("Value")
    assert found["Patients with cancer"].tolist() == [10, 0, 1]
    shown = found[["F_avg", "Accuracy", "AUC"]].map(lambda cell: "interval" if " to " in cell.text else cell.text)
    assert shown.to_numpy().tolist() == [["interval"] * 3, ["–", "interval", "–"], ["–"] * 3]
