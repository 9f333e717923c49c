import numpy as np
import pandas as pd
import pytest
from scipy import special, stats
from sklearn.metrics import roc_auc_score

from common import significance
from common.errors import InputError
from common.evaluation.intervals import PRIOR_SPREAD
from common.report.comparison import show_comparison
from tests.made_up_runs import made_up_run, noisy

TESTS = ["p", "p_bootstrap", "p_delong", "p_dbm"]


def two_runs(folder, truth, patients, classes="bm", positive=("m",), skills=(1.4, 0.9)):
    tables = [noisy(truth, patients, tuple(classes), skill, seed) for seed, skill in enumerate(skills)]
    tables[1] = tables[1][::-1]  # rows are matched by id
    return [made_up_run(folder / name, table, positive=positive) for name, table in zip("ab", tables, strict=True)]


def wins_of(run):
    """(positive, negative): whether the positive case scores higher."""
    table = run.predictions.sort_values("id")
    positive, score = (table["truth"] == "m").to_numpy(), table["p_m"].to_numpy()
    return (score[positive, None] > score[~positive]).astype(float)


def test_compare_matches_calculations_from_the_definitions(tmp_path):
    runs = two_runs(tmp_path, np.repeat([1, 0], [30, 50]), range(80))
    (row,) = significance.compare(*runs).to_dict("records")
    a, b = map(wins_of, runs)
    assert (row["class"], row["auc_a"], row["auc_b"]) == ("m", pytest.approx(a.mean()), pytest.approx(b.mean()))
    gain = a - b

    variance = gain.mean(axis=1).var(ddof=1) / 30 + gain.mean(axis=0).var(ddof=1) / 50
    assert row["p_delong"] == pytest.approx(2 * stats.norm.sf(abs(gain.mean()) / variance**0.5))

    left_a, left_b = (
        np.array([np.delete(wins, case, axis).mean() for axis in (0, 1) for case in range(wins.shape[axis])])
        for wins in (a, b)
    )
    assert row["p_dbm"] == pytest.approx(stats.ttest_1samp(80 * gain.mean() - 79 * (left_a - left_b), 0).pvalue)

    drawn = np.random.default_rng(7).integers(80, size=(4000, 80))
    resampled = [gain[np.ix_(cases[cases < 30], cases[cases >= 30] - 30)].mean() for cases in drawn]
    assert stats.norm.isf(row["p_bootstrap"] / 2) == pytest.approx(abs(gain.mean()) / np.std(resampled), rel=0.04)

    logits = left_a / (a.mean() * (1 - a.mean())) - left_b / (b.mean() * (1 - b.mean()))
    of_difference, *of_each = 80 / (stats.kurtosis([logits, left_a, left_b], axis=1, fisher=False) - 1)
    freedom = min(29, of_difference, max(of_each))
    prior = 2 * (1 - stats.pearsonr(left_a, left_b).statistic) * PRIOR_SPREAD**2 / 30
    error = ((freedom * 79 * logits.var() + prior) / (freedom + 1)) ** 0.5
    statistic = (special.logit(a.mean()) - special.logit(b.mean())) / error
    assert row["p"] == pytest.approx(2 * stats.t.sf(abs(statistic), freedom))
    assert significance.p_of_auc(*runs) == row["p"] == pytest.approx(significance.p_of_auc(*runs[::-1]))


def test_copies_of_a_case_are_no_evidence(tmp_path):
    runs = two_runs(tmp_path, np.arange(60) % 2, range(60))
    copied = []
    for run in runs:
        table = pd.concat([run.predictions.assign(id=run.predictions["id"] + copy) for copy in "wxyz"])
        copied.append(made_up_run(tmp_path / "copied" / run.folder.name, table, positive=("m",)))
    once, repeated = significance.compare(*runs).iloc[0], significance.compare(*copied).iloc[0]
    assert repeated[TESTS[:2]].tolist() == pytest.approx(once[TESTS[:2]].tolist())
    assert once[TESTS].notna().all() and repeated[TESTS[2:]].isna().all()


@pytest.mark.parametrize(("patients", "given"), [(1, []), (2, []), (7, ["p"]), (25, ["p", "p_bootstrap"])])
def test_a_p_value_needs_enough_patients(patients, given, tmp_path, capsys):
    samples = np.arange(patients * 60)
    runs = two_runs(tmp_path, samples % 3, samples // 60, "abc", ())
    table = significance.compare(*runs)
    assert table["class"].tolist() == ["a", "b", "c", "mean"]
    assert table["auc_a"].iloc[-1] == pytest.approx(runs[0].metrics["auc"])
    assert list(table[TESTS].dropna(axis=1, how="all")) == given
    show_comparison(*runs)
    assert "A dash is a test that would not hold" in capsys.readouterr().out


def test_a_bootstrap_that_alone_is_significant_is_withheld(tmp_path):
    samples = np.arange(12 * 40)
    first, second = two_runs(tmp_path, samples % 2, samples // 40, skills=(1.4, 1.2))
    (row,) = significance.compare(first, second).to_dict("records")
    scores = [run.predictions.sort_values("id")["p_m"].to_numpy() for run in (first, second)]
    assert significance.bootstrap([(samples % 2 == 1, *scores)], samples // 40)[0].p < 0.05 < row["p"]
    assert np.isnan(row["p_bootstrap"])


def test_runs_of_other_cases_are_refused(tmp_path):
    first, _ = two_runs(tmp_path / "one", np.arange(20) % 2, range(20))
    second, _ = two_runs(tmp_path / "other", np.arange(22) % 2, range(22))
    with pytest.raises(InputError, match="same cases"):
        significance.compare(first, second)


@pytest.mark.parametrize("patients", [12, 150])
def test_the_bootstrap_weighs_tied_samples_as_scikit_learn_does(patients, monkeypatch):
    monkeypatch.setattr(significance, "RESAMPLES", significance.BLOCK)
    positive, score = np.arange(200) % 3 == 0, np.random.default_rng(0).integers(0, 9, 200)
    patient = np.arange(200) % patients
    weights = np.random.default_rng(0).multinomial(patients, np.full(patients, 1 / patients), 3)
    wanted = [roc_auc_score(positive, score, sample_weight=draw[patient]) for draw in weights]
    assert significance._resampled_aucs(positive, score, patient)[:3] == pytest.approx(wanted)


def test_the_three_tests_agree_on_independent_cases():
    rng = np.random.default_rng(0)
    positive = np.arange(300) % 2 == 0
    a, b = (positive * gain + rng.normal(size=300) for gain in (1.5, 1))
    tests = [significance.delong(positive, a, b), significance.dorfman_berbaum_metz(positive, a, b)]
    tests.append(significance.bootstrap([(positive, a, b)], np.arange(300))[0])
    assert [test.statistic for test in tests] == pytest.approx([tests[0].statistic] * 3, rel=0.03)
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
        a, b = (
            ratings[(ratings["reader"] == row.reader) & (ratings["treatment"] == treatment)] for treatment in (1, 2)
        )
        found = significance.dorfman_berbaum_metz(a["truth"].to_numpy() == 1, a["rating"], b["rating"])
        assert found == pytest.approx((row.auc_1, row.auc_2, row.std_err, row.statistic, row.p_t113_computed), abs=1e-6)
