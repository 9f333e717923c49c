"""Whether two methods' AUCs on the same cases differ by more than chance."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import stats

from common.errors import InputError
from common.evaluation import metrics
from common.runs import Run

RESAMPLES = 10_000


class Difference(NamedTuple):
    auc_a: float
    auc_b: float
    standard_error: float
    statistic: float
    p: float


def _tested(auc_a: float, auc_b: float, variance: float, freedom: float = np.inf) -> Difference:
    error = float(np.sqrt(max(variance, 0)))
    statistic = 0.0 if auc_a == auc_b else float(metrics.ratio(np.array(auc_a - auc_b), np.array(error)))
    return Difference(float(auc_a), float(auc_b), error, statistic, float(2 * stats.t.sf(abs(statistic), freedom)))


def _placements(positive: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For (method, case) scores: the share of negatives that each positive beats, and the reverse."""
    ranks = stats.rankdata(scores, axis=1)
    hits, misses = (ranks[:, side] - stats.rankdata(scores[:, side], axis=1) for side in (positive, ~positive))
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


def bootstrap(findings: Sequence[tuple[np.ndarray, np.ndarray, np.ndarray]], patient: np.ndarray) -> list[Difference]:
    """The lung paper's paired test, resampling patients: for each (positive, a, b), and last for their mean."""
    weights = metrics.patient_weights(patient.max() + 1, RESAMPLES)
    aucs = np.array(
        [[metrics.PatientAuc(truth, score, patient)(weights) for score in both] for truth, *both in findings]
    )
    return [_tested(a[0], b[0], np.nanvar((a - b)[1:], ddof=1)) for a, b in [*aucs, aucs.mean(axis=0)]]


def _in_order(run: Run) -> pd.DataFrame:
    return run.predictions.sort_values("id", ignore_index=True)


def comparable(first: Run, second: Run) -> bool:
    """Whether they were tested on the same cases and classes."""
    cases = ["id", "patient", "truth"]
    return set(first.classes) == set(second.classes) and _in_order(first)[cases].equals(_in_order(second)[cases])


def compare(first: Run, second: Run) -> pd.DataFrame:
    """All three tests of the positive finding's AUC, or else of each class's and of their mean."""
    if not comparable(first, second):
        raise InputError(
            f"{first.folder} and {second.folder} were not tested on the same cases and classes. "
            "Compare runs of one data set and task, by `cv` or with one seed."
        )
    a, b = _in_order(first), _in_order(second)
    finding = first.info["positive_classes"]
    groups = {"+".join(finding): finding} if finding else {name: [name] for name in first.classes}
    findings = {}
    for name, classes in groups.items():
        positive = a["truth"].isin(classes).to_numpy()
        if min(positive.sum(), (~positive).sum()) >= 2:
            columns = [f"p_{member}" for member in classes]
            findings[name] = positive, a[columns].to_numpy().sum(axis=1), b[columns].to_numpy().sum(axis=1)
    if not findings:
        raise InputError("an AUC test needs at least two positive and two negative cases.")
    *resampled, mean = bootstrap(list(findings.values()), pd.factorize(a["patient"])[0])
    rows = [
        (name, own.auc_a, own.auc_b, own.p, delong(*scores).p, dorfman_berbaum_metz(*scores).p)
        for (name, scores), own in zip(findings.items(), resampled, strict=True)
    ]
    if len(rows) > 1:
        rows.append(("mean", mean.auc_a, mean.auc_b, mean.p, np.nan, np.nan))
    return pd.DataFrame(rows, columns=["class", "auc_a", "auc_b", "p_bootstrap", "p_delong", "p_dbm"])
