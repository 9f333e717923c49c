"""The report's parts on a predicted risk: whether it is calibrated, and what acting on it would do."""

from typing import Any

import numpy as np
import pandas as pd

from common.evaluation.risk import FEWEST_FOR_CALIBRATION, RATES, Risks, calibration_figures, calibration_groups
from common.report import risk_figures
from common.report.blocks import Number, Part, Plot, Table
from common.report.prose import MEASURES, stated, threshold_text
from common.runs import Run

THRESHOLDS = (0.02, 0.05, 0.1, 0.2, 0.3, 0.5)
CURVE_THRESHOLDS = np.arange(1, 51) / 100


def parts(run: Run) -> list[Part]:
    """None for a run without positive classes."""
    if not run.info["positive_classes"]:
        return []
    risks = Risks.of(run)
    return [_calibration(run, risks), _decisions(run, risks)]


def _calibration(run: Run, risks: Risks) -> Part:
    finding, figures, groups = run.recipe.FINDING, calibration_figures(risks), calibration_groups(risks)
    names = {"intercept": "Calibration intercept", "slope": "Calibration slope", "brier": "Brier score"}
    share = risks.positive.mean()
    rows = [(name, stated(figures[key], figures["intervals"][key])) for key, name in names.items()]
    rows += [
        ("Brier score of the observed share as everyone’s risk", stated(share * (1 - share))),
        ("Mean predicted risk", stated(risks.risk.mean())),
        (f"Observed share with {finding.case}", stated(share)),
    ]
    caption = "A calibrated risk has an intercept of 0 and a slope of 1. Both have jackknife t intervals."
    if np.isnan(figures["intervals"]["brier"]).any():
        caption += f" Intervals need {FEWEST_FOR_CALIBRATION} patients with {finding.case}, and as many without."
    if risks.has_both_sides and np.isnan(figures["slope"]):
        caption += " There is no slope where the risks of the two sides do not overlap."
    curve = risk_figures.calibration(groups, figures["line"], finding, run.info["synthetic"])
    explained = f"Groups of {run.sample_noun} of about equal size by risk, with 95% intervals, and the logistic fit."
    return Part(
        f"Calibration of the risk of {finding.name}",
        tables=[Table("risk-calibration", pd.DataFrame(rows, columns=["Measure", "Value"]), caption)],
        plots=[Plot("risk-calibration", curve, explained, Table("risk-groups", groups))],
    )


def _decisions(run: Run, risks: Risks) -> Part:
    finding, positives = run.recipe.FINDING, int(risks.positive.sum())
    text = (
        f"What would follow from a {finding.action} wherever the risk reaches a threshold, among {positives:,} "
        f"{run.sample_noun} with {finding.case} and {len(risks.risk) - positives:,} without. Only those without count "
        f"as {finding.actions} avoided. A threshold that is picked from this table needs new patients to test it."
    )
    benefits = net_benefits(run, risks)
    caption = f"Decision curve. A threshold of 0.1 accepts nine needless {finding.actions} for one {finding.case}."
    curve = risk_figures.decision_curve(benefits, finding, run.info["synthetic"])
    return Part(
        "Thresholds and net benefit",
        [text],
        [Table("thresholds", thresholds(run, risks), operating_point_sentence(run, risks), naming_columns=2)],
        [Plot("decision-curve", curve, caption, Table("decision-curve", benefits))],
    )


def thresholds(run: Run, risks: Risks) -> pd.DataFrame:
    rows = []
    for threshold in THRESHOLDS:
        fixed = {"Threshold": Number(f"{threshold:g}", threshold), "Kind": ""}
        rows.append(fixed | consequences(run, risks.rates(risks.risk >= threshold), RATES))
    if run.threshold is not None and risks.has_threshold.any():
        stored = {"Threshold": Number(threshold_text(run.threshold), run.threshold), "Kind": "stored"}
        rows.append(stored | consequences(run, risks.rates_at_operating_point(), RATES))
    return pd.DataFrame(rows)


def consequences(run: Run, rates: dict[str, Any], keys: tuple[str, ...]) -> dict[str, object]:
    """A table's cells for one way of deciding, from `Risks.rates`."""
    finding = run.recipe.FINDING
    avoided, missed = rates["counts"][:, 0].tolist()
    counts = {f"{finding.actions.capitalize()} avoided": avoided, f"{finding.cases.capitalize()} missed": missed}
    return counts | {MEASURES[key]: stated(rates[key], rates["intervals"][key]) for key in keys}


def operating_point_sentence(run: Run, risks: Risks) -> str:
    if run.threshold is None or not risks.has_threshold.any():
        return "The run stores no threshold."
    stored = f"The stored threshold is {threshold_text(run.threshold)}."
    if risks.pooled_threshold is not None:
        stored += f" These {run.sample_noun} set it, so each fold is judged at the threshold of the other folds."
    elif run.info["folds"] > 1:
        stored += " It is the mean of the folds’, and each fold is judged at that of its own validation patients."
    else:
        stored += " It was set before this test."
    if lacking := int((~risks.has_threshold).sum()):
        stored += f" That leaves out {lacking:,} {run.sample_noun}, whose fold has none."
    return stored


def net_benefits(run: Run, risks: Risks) -> pd.DataFrame:
    """Of acting on the model, and of acting on everyone."""
    everyone = np.ones(len(risks.risk), bool)
    rows = [
        (threshold, risks.net_benefit(risks.risk >= threshold, threshold), risks.net_benefit(everyone, threshold))
        for threshold in CURVE_THRESHOLDS
    ]
    return pd.DataFrame(rows, columns=["Threshold", "Model", f"{run.recipe.FINDING.action.capitalize()} for all"])
