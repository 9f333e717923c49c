import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from sklearn.metrics import f1_score, roc_auc_score

from common import significance
from common.evaluation import calibration, metrics


def predictions(truth, probabilities, patients, classes):
    table = pd.DataFrame(probabilities, columns=[f"p_{name}" for name in classes])
    return table.assign(truth=np.array(classes)[truth], patient=patients)


def test_the_breast_papers_table_2():
    table = np.array([[190, 10, 13, 4], [7, 60, 2, 1], [13, 6, 151, 10], [1, 0, 15, 95]])
    truth, called = np.divmod(np.repeat(np.arange(16), table.ravel()), 4)
    classes = ("invasive", "noninvasive", "fibroadenoma", "cyst")
    figures = metrics.summarise(predictions(truth, np.eye(4)[called], range(578), classes), classes, classes[:2])
    found = [figures[key] for key in ("sensitivity", "specificity", "ppv", "npv", "accuracy")]
    assert found == pytest.approx([267 / 287, 271 / 291, 267 / 287, 271 / 291, 496 / 578])
    assert figures["per_class"]["cyst"]["accuracy"] == pytest.approx(95 / 111)
    assert figures["f_avg"] == pytest.approx(f1_score(truth, called, average="macro"))


@given(st.integers(0, 999), st.sampled_from([12, 1600]))
def test_weighted_auc_with_ties_matches_scikit_learn(seed, patients):
    rng = np.random.default_rng(seed)
    positive, score, patient = np.arange(1700) % 3 == 0, rng.integers(0, 9, 1700), np.arange(1700) % patients
    weights = rng.integers(1, 4, (1, patients))
    found = metrics.PatientAuc(positive, score, patient)(weights)[0]
    assert found == pytest.approx(roc_auc_score(positive, score, sample_weight=weights[0][patient]))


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


def test_temperature_undoes_overconfidence():
    rng = np.random.default_rng(0)
    logits = rng.normal(0, 1.5, (5000, 3))
    truth = (logits + rng.gumbel(size=logits.shape)).argmax(axis=1)
    assert calibration.temperature(truth, softmax(2.5 * logits, axis=1)) == pytest.approx(2.5, rel=0.06)
    errors = [metrics.calibration_error(truth, softmax(scale * logits, axis=1)) for scale in (1, 2.5)]
    assert errors[0] < 0.025 < 0.15 < errors[1]


def test_the_operating_point_reaches_its_sensitivity_on_new_cases():
    rng = np.random.default_rng(0)
    reached = [1 - calibration.threshold(rng.random(40), 0.9) for _ in range(500)]
    assert np.mean(reached) == pytest.approx(0.9, abs=0.006)


def test_the_three_tests_agree_on_independent_cases():
    rng = np.random.default_rng(0)
    positive = np.arange(300) % 2 == 0
    a, b = (positive * gain + rng.normal(size=300) for gain in (1.5, 1))
    tests = [significance.delong(positive, a, b), significance.dorfman_berbaum_metz(positive, a, b)]
    tests.append(significance.bootstrap([(positive, a, b)], np.arange(300))[0])
    assert [own.statistic for own in tests] == pytest.approx([tests[0].statistic] * 3, rel=0.03)
    assert tests[0].auc_a == pytest.approx(roc_auc_score(positive, a))
    assert significance.delong(positive, a, a).p == 1


def test_delong_matches_the_published_results(real_data):
    cases = pd.read_csv(real_data / "auc-reference/asah.csv")
    for row in pd.read_csv(real_data / "auc-reference/asah_expected.csv").itertuples():
        found = significance.delong(cases["truth"].to_numpy() == 1, cases[row.a], cases[row.b])
        wanted = row.auc_a, row.auc_b, (row.var_a + row.var_b - 2 * row.cov) ** 0.5, row.z, row.p
        assert found == pytest.approx(wanted, abs=1e-6)


def test_the_jackknife_matches_the_published_results(real_data):
    ratings = pd.read_csv(real_data / "auc-reference/vandyke.csv").sort_values("case")
    for row in pd.read_csv(real_data / "auc-reference/vandyke_expected.csv").itertuples():
        a, b = (ratings[(ratings["reader"] == row.reader) & (ratings["treatment"] == own)] for own in (1, 2))
        found = significance.dorfman_berbaum_metz(a["truth"].to_numpy() == 1, a["rating"], b["rating"])
        assert found == pytest.approx((row.auc_1, row.auc_2, row.std_err, row.statistic, row.p_t113_computed), abs=1e-6)
