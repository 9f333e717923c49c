"""Whether two methods' AUCs on the same cases differ by more than chance."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from common.errors import InputError
from common.evaluation import intervals, roc
from common.evaluation.intervals import ratio
from common.runs import Run

RESAMPLES = 10_000
BLOCK = 100  # resamples held in memory at once
# The papers' tests are withheld below this many effective patients with a finding, or without it.
FEWEST_FOR_PAPERS_TESTS = 10
LEVEL = 0.05
COLUMNS = ("class", "auc_a", "auc_b", "p", "p_bootstrap", "p_delong", "p_dbm")
# Which samples are positive, and each method's scores.
Finding = tuple[np.ndarray, np.ndarray, np.ndarray]


class Difference(NamedTuple):
    auc_a: float
    auc_b: float
    standard_error: float
    statistic: float
    p: float


def _tested(auc_a: float, auc_b: float, variance: float, freedom: float = np.inf) -> Difference:
    """Unequal AUCs with no variance cannot be tested: the statistic and p are NaN."""
    error = float(np.sqrt(max(variance, 0)))
    if abs(auc_a - auc_b) < intervals.NEGLIGIBLE:
        statistic = 0.0
    else:
        statistic = float((auc_a - auc_b) / error) if error > intervals.NEGLIGIBLE else np.nan
    return Difference(
        float(auc_a), float(auc_b), error, statistic, float(2 * scipy.stats.t.sf(abs(statistic), freedom))
    )


def _placements(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (method, case) scores: the share of negatives that each positive beats, and the reverse."""
    ranks = scipy.stats.rankdata(scores, axis=1)
    hits, misses = (ranks[:, side] - scipy.stats.rankdata(scores[:, side], axis=1) for side in (positive, ~positive))
    return hits / (~positive).sum(), 1 - misses / positive.sum()


def delong(positive: np.ndarray, a: np.ndarray, b: np.ndarray) -> Difference:
    """DeLong, DeLong and Clarke-Pearson (1988). It takes cases as independent."""
    sides = _placements(positive, np.stack([a, b]))
    variance = sum(np.var(side[0] - side[1], ddof=1) / side.shape[1] for side in sides)
    auc_a, auc_b = sides[0].mean(axis=1)
    return _tested(auc_a, auc_b, variance)


def dorfman_berbaum_metz(positive: np.ndarray, a: np.ndarray, b: np.ndarray) -> Difference:
    """For one reader: a paired t-test of jackknife pseudovalues. It takes cases as independent."""
    sides = _placements(positive, np.stack([a, b]))
    aucs, cases = sides[0].mean(axis=1, keepdims=True), len(positive)
    left_out = np.hstack([(aucs * side.shape[1] - side) / (side.shape[1] - 1) for side in sides])
    pseudovalues = cases * aucs - (cases - 1) * left_out
    return _tested(aucs[0, 0], aucs[1, 0], np.var(pseudovalues[0] - pseudovalues[1], ddof=1) / cases, cases - 1)


def _resampled_aucs(positive: np.ndarray, score: np.ndarray, patient: np.ndarray) -> np.ndarray:
    """The AUC in `RESAMPLES` draws of patients, which are the same at every call; NaN where a side is missing."""
    level, patients = np.unique(score, return_inverse=True)[1], patient.max() + 1
    positives, negatives = (
        scipy.sparse.csr_array((np.ones(side.sum()), (level[side], patient[side])), (level.max() + 1, patients))
        for side in (positive, ~positive)
    )

    def wins(weights: np.ndarray) -> np.ndarray:
        """How many weighted negatives each patient's positives beat. Both arrays are (patient, resample)."""
        at_level = negatives @ weights
        return positives.T @ (at_level.cumsum(axis=0) - at_level / 2)

    # With many samples per patient, it is quicker to count each pair of patients' wins once.
    pairs = None
    if patients**2 < BLOCK * len(score):
        pairs = np.hstack([wins(np.eye(patients, BLOCK, -start)) for start in range(0, patients, BLOCK)])[:, :patients]
    rng, aucs = np.random.default_rng(0), []
    for _ in range(RESAMPLES // BLOCK):
        weights = rng.multinomial(patients, np.full(patients, 1 / patients), BLOCK).T.astype(float)
        won = (weights * (wins(weights) if pairs is None else pairs @ weights)).sum(axis=0)
        aucs.append(ratio(won, (positives.sum(axis=0) @ weights) * (negatives.sum(axis=0) @ weights)))
    return np.concatenate(aucs)


def bootstrap(findings: Sequence[Finding], patient: np.ndarray) -> list[Difference]:
    """Anthimopoulos et al.'s test, resampling patients: for each (positive, a, b), and last for their mean."""
    aucs = np.array([[roc.auc(positive, score, patient).value for score in both] for positive, *both in findings])
    differences = np.array(
        [_resampled_aucs(positive, a, patient) - _resampled_aucs(positive, b, patient) for positive, a, b in findings]
    )
    pairs = zip([*aucs, aucs.mean(axis=0)], [*differences, differences.mean(axis=0)], strict=True)
    return [_tested(auc_a, auc_b, np.nanvar(resampled, ddof=1)) for (auc_a, auc_b), resampled in pairs]


def _in_order(run: Run) -> pd.DataFrame:
    return run.predictions[run.predictions["truth"].isin(run.classes)].sort_values("id", ignore_index=True)


def comparable(first: Run, second: Run) -> bool:
    """Whether they are classifiers that were tested on the same cases and classes."""
    if "per_class" not in first.metrics or "per_class" not in second.metrics:
        return False
    cases = ["id", "patient", "truth"]
    return set(first.classes) == set(second.classes) and _in_order(first)[cases].equals(_in_order(second)[cases])


def _findings(first: Run, second: Run) -> tuple[dict[str, Finding], np.ndarray]:
    """What the first run's `auc` is made of: its positive classes together, or each judged class. Then the patients."""
    if not comparable(first, second):
        raise InputError(
            f"{first.folder} and {second.folder} are not classifiers tested on the same cases and classes. "
            "Compare runs of one data set and task, by `cv` or with one seed."
        )
    a, b = _in_order(first), _in_order(second)
    answered_by_both = a["id"].isin(first.scored["id"]) & b["id"].isin(second.scored["id"])
    a, b = a[answered_by_both], b[answered_by_both]
    if positive_classes := first.info["positive_classes"]:
        groups = {"+".join(positive_classes): positive_classes}
    else:
        groups = {name: [name] for name, counts in first.metrics["per_class"].items() if not counts["too_few"]}
    findings = {}
    for name, classes in groups.items():
        positive, columns = a["truth"].isin(classes).to_numpy(), [f"p_{member}" for member in classes]
        if positive.any() and not positive.all():
            findings[name] = positive, a[columns].to_numpy().sum(axis=1), b[columns].to_numpy().sum(axis=1)
    return findings, pd.factorize(a["patient"], sort=True)[0]


def _aucs(findings: Sequence[Finding], patient: np.ndarray) -> list[tuple[intervals.Estimate, intervals.Estimate]]:
    """Both methods' AUCs for each finding, and last their means."""
    first = [roc.auc(positive, a, patient) for positive, a, _ in findings]
    second = [roc.auc(positive, b, patient) for positive, _, b in findings]
    means = intervals.mean(first, patient.max() + 1), intervals.mean(second, patient.max() + 1)
    return [*zip(first, second, strict=True), means]


def p_of_auc(first: Run, second: Run) -> float:
    """The last `p` of `compare`, which tests the runs' `auc`, without the papers' tests."""
    findings, patient = _findings(first, second)
    return intervals.p_of_difference(*_aucs(list(findings.values()), patient)[-1])


def compare(first: Run, second: Run) -> pd.DataFrame:
    """Test whether two runs' AUCs differ.

    Args:
        first: A finished run, whose AUCs are `auc_a`.
        second: A run that was tested on the same cases and classes, whose AUCs are `auc_b`.

    Returns:
        A row for the positive classes together, or else for each judged class and for their `mean`. `p` is the
        patient jackknife's two-sided p-value. `p_bootstrap`, `p_delong` and `p_dbm` are those of the papers' tests.
        A p-value is NaN where its test does not hold: with too few patients, and where a patient has several
        cases, the last two always and the bootstrap if it alone is under 0.05.
    """
    findings, patient = _findings(first, second)
    if not findings:
        raise InputError("an AUC test needs both positive and negative cases.")
    return paired_tests(findings, patient)


def paired_tests(findings: Mapping[str, Finding], patient: np.ndarray, *, resample: bool = True) -> pd.DataFrame:
    """The table of `compare` for any paired scores. Without `resample`, its slow `p_bootstrap` is left empty."""
    scores = list(findings.values())
    *aucs, mean = _aucs(scores, patient)
    enough = [intervals.effective_patients(a.weights) > FEWEST_FOR_PAPERS_TESTS - 1e-6 for a, _ in aucs]
    resampled = bootstrap(scores, patient) if resample and any(enough) else []
    independent = len(patient) == patient.max() + 1

    rows = []
    for index, (name, (a, b)) in enumerate(zip(findings, aucs, strict=True)):
        row = {"class": name, "auc_a": a.value, "auc_b": b.value, "p": intervals.p_of_difference(a, b)}
        if enough[index] and resample:
            row["p_bootstrap"] = resampled[index].p
        if enough[index] and independent:
            row |= {"p_delong": delong(*scores[index]).p, "p_dbm": dorfman_berbaum_metz(*scores[index]).p}
        rows.append(row)
    if len(rows) > 1:
        a, b = mean
        row = {"class": "mean", "auc_a": a.value, "auc_b": b.value, "p": intervals.p_of_difference(a, b)}
        rows.append(row | {"p_bootstrap": resampled[-1].p if resample and all(enough) else np.nan})
    table = pd.DataFrame(rows, columns=list(COLUMNS))
    if not independent:  # the bootstrap then rejects too often, even with many patients
        table.loc[(table["p_bootstrap"] < LEVEL) & (table["p"] >= LEVEL), "p_bootstrap"] = np.nan
    return table
