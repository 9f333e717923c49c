import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import f1_score

from common.evaluation import metrics
from tests.made_up_runs import noisy, predictions


def test_the_breast_papers_table_2():
    table = np.array([[190, 10, 13, 4], [7, 60, 2, 1], [13, 6, 151, 10], [1, 0, 15, 95]])
    truth, called = np.divmod(np.repeat(np.arange(16), table.ravel()), 4)
    classes = ("invasive", "noninvasive", "fibroadenoma", "cyst")
    figures = metrics.summarise(predictions(truth, np.eye(4)[called], range(578), classes), classes, classes[:2])
    found = [figures[key] for key in ("sensitivity", "specificity", "ppv", "npv", "accuracy")]
    assert found == pytest.approx([267 / 287, 271 / 291, 267 / 287, 271 / 291, 496 / 578])
    assert figures["per_class"]["cyst"]["accuracy"] == pytest.approx(95 / 111)
    assert figures["f_avg"] == pytest.approx(f1_score(truth, called, average="macro"))


def test_copies_of_a_patients_samples_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    once = predictions(np.arange(40) % 2, rng.dirichlet([1, 1], 40), range(40), ("a", "b"))
    single, repeated = (metrics.summarise(table, ("a", "b")) for table in (once, pd.concat([once] * 20)))
    low, high = single["intervals"]["accuracy"]
    assert repeated["intervals"]["accuracy"] == pytest.approx([low, high]) and high - low > 0.2


def test_a_rare_class_keeps_its_count_and_stays_out_of_the_judged_mean():
    truth = np.repeat([0, 1, 2], [60, 60, 2])
    figures = metrics.summarise(predictions(truth, np.eye(3)[truth % 2], range(122), tuple("abc")), tuple("abc"))
    assert figures["per_class"]["c"]["samples"] == 2 and figures["per_class"]["c"]["too_few"]
    assert figures["f_avg_judged"] > 0.99 > 0.67 > figures["f_avg"]


def all_intervals(figures):
    return [interval for part in (figures, *figures["per_class"].values()) for interval in part["intervals"].values()]


@pytest.mark.parametrize("patients", [1, 2])
def test_one_or_two_patients_give_figures_but_no_interval(patients):
    truth = np.arange(600) % 3
    figures = metrics.summarise(noisy(truth, np.arange(600) % patients, "abc", 3, 0), tuple("abc"))
    assert figures["auc"] > 0.95 and np.isnan(all_intervals(figures)).all()
    dice = metrics.summarise_dice(np.full((patients, 2, 2), 50), ("a", "b"))
    assert dice["dice"]["a"] == 0.5 and np.isnan(dice["dice_intervals"]["a"]).all()


def test_a_class_in_two_patients_has_no_interval_and_neither_has_a_mean_over_it():
    patient = np.arange(400) % 10
    truth = np.where((patient < 2) & (np.arange(400) < 200), 2, np.arange(400) // 10 % 2)
    figures = metrics.summarise(noisy(truth, patient, "abc", 2, 0), tuple("abc"))
    rare = figures["per_class"]["c"]["intervals"]
    assert np.isnan([rare["sensitivity"], rare["f"], rare["auc"], figures["intervals"]["f_avg"]]).all()
    assert np.isfinite([rare["specificity"], figures["intervals"]["accuracy"]]).all()


def test_dice_is_pooled_and_undefined_for_an_absent_class():
    counts = np.zeros((4, 3, 3), int)
    counts[:, 0, 0], counts[:, 1, 1], counts[:, 1, 0], counts[:, 0, 2] = 4e9, [1e9, 2e9, 3e9, 4e9], 1e9, 7
    dice = metrics.summarise_dice(counts, tuple("abc"))
    low, high = dice["dice_intervals"]["b"]
    assert 0.2 < low < dice["dice"]["b"] == pytest.approx(20 / 24) and 20 / 24 < high < 1
    assert np.isnan([dice["dice"]["c"], *dice["dice_intervals"]["c"]]).all()


@pytest.mark.filterwarnings("error")
@given(st.integers(0, 9999), st.integers(1, 12), st.integers(1, 60), st.sampled_from([-9, 0, 2, 9]))
def test_an_interval_holds_its_figure_and_has_a_width_or_is_withheld(seed, patients, samples, skill):
    rng = np.random.default_rng(seed)
    table = noisy(rng.integers(3, size=samples), rng.integers(patients, size=samples), "abc", skill, seed)
    figures = metrics.summarise(table, tuple("abc"), ["a"] if seed % 2 else [])
    for part in (figures, *figures["per_class"].values()):
        for key, (low, high) in part["intervals"].items():
            assert np.isnan([low, high]).all() or (0 <= low <= part[key] <= high <= 1 and low < high)
