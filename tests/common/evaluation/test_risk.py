import shutil

import numpy as np
import pytest
from scipy import stats
from scipy.optimize import brentq
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss

from benchmarks import coverage_of_risk
from common.evaluation.risk import Risks, calibration_figures, calibration_groups
from common.runs import Run
from tests.made_up_runs import RELEASED


def risks_of(positive, risk, patient=None):
    patient = np.arange(len(risk)) if patient is None else patient
    return Risks(np.array(positive, bool), np.array(risk, float), patient, np.full(len(risk), np.nan))


def overconfident(count):
    rng = np.random.default_rng(0)
    log_odds = rng.normal(-0.5, 1.5, count)
    return risks_of(rng.random(count) < expit(log_odds), expit(2 * log_odds + 1))


def test_calibration_equals_independent_fits():
    risks = overconfident(2000)
    logits, figures = logit(risks.risk), calibration_figures(risks)
    line = LogisticRegression(alpha=0, tol=1e-10).fit(logits[:, None], risks.positive)
    assert figures["line"] == pytest.approx([line.intercept_[0], line.coef_[0, 0]], abs=1e-4)
    assert figures["slope"] == pytest.approx(0.5, abs=0.05)
    shift = brentq(lambda shift: expit(logits + shift).mean() - risks.positive.mean(), -5, 5)
    assert figures["intercept"] == pytest.approx(shift, abs=1e-5) and shift < 0
    assert figures["brier"] == pytest.approx(brier_score_loss(risks.positive, risks.risk))
    design, fitted = np.c_[np.ones(2000), logits], line.predict_proba(logits[:, None])[:, 1]
    wald_error = np.sqrt(np.linalg.inv(design.T * fitted * (1 - fitted) @ design)[1, 1])
    assert np.ptp(figures["intervals"]["slope"]) == pytest.approx(2 * stats.norm.ppf(0.975) * wald_error, rel=0.1)


def test_copies_of_a_patients_sample_do_not_narrow_the_intervals():
    once = overconfident(80)
    thrice = risks_of(*(np.repeat(values, 3) for values in (once.positive, once.risk, once.patient)))
    for name, limits in calibration_figures(once)["intervals"].items():
        assert calibration_figures(thrice)["intervals"][name] == pytest.approx(limits, abs=1e-4)


@pytest.mark.parametrize("risk", [[0, 0.2, 0.8, 1], [0.5] * 4, [0.1, 0.5, 0.5, 0.9], [1, 0.8, 0.2, 0]])
def test_there_is_no_slope_without_overlap_and_no_interval_from_a_few(risk):
    figures = calibration_figures(risks_of([0, 0, 1, 1], risk))
    assert np.isnan(figures["slope"]) and np.isfinite(figures["intercept"])
    assert np.isnan(list(figures["intervals"].values())).all()


def test_groups_hold_every_sample_and_never_part_equal_risks():
    risks = overconfident(200)
    groups, ordered = calibration_groups(risks), risks.positive[np.argsort(risks.risk)]
    assert groups["observed"].tolist() == pytest.approx(ordered.reshape(10, 20).mean(axis=1))
    assert calibration_groups(risks_of([0, 1] * 50, [0.3] * 100))["samples"].tolist() == [100]


def test_rates_and_net_benefit_of_a_worked_example():
    risks = risks_of([1, 1, 1, 1, 0, 0, 0, 0, 0, 0], [0.9, 0.6, 0.2, 0.1, 0.7, 0.3, 0.1, 0.1, 0, 0])
    rates = risks.rates(risks.risk >= 0.2)
    assert rates["counts"].tolist() == [[4, 2], [1, 3]]
    assert [rates[key] for key in ("sensitivity", "specificity", "ppv", "npv")] == [3 / 4, 4 / 6, 3 / 5, 4 / 5]
    assert risks.net_benefit(risks.risk >= 0.2, 0.2) == pytest.approx(0.3 - 0.2 / 4)


def test_a_released_run_is_judged_at_the_thresholds_that_it_used(tmp_path):
    shutil.unpack_archive(RELEASED, tmp_path)
    run = Run.open(tmp_path / "breast")
    rates = Risks.of(run).rates_at_operating_point()
    for key in ("sensitivity", "specificity"):
        assert rates[key] == pytest.approx(run.metrics["operating_point"][key])


def test_the_intervals_hold_their_level_in_a_short_simulation(monkeypatch):
    monkeypatch.setattr(coverage_of_risk, "POPULATION", 2000)
    rng = np.random.default_rng(1)
    found = coverage_of_risk.simulate(*coverage_of_risk.population(rng, 1.5), 70, 100, rng)
    assert float(found.pop("Test against a reader")) <= 8
    assert len(found) == 4 and min(map(float, found.values())) >= 90
