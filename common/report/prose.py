"""A run's figures and cautions, in words."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from common.console import figure
from common.evaluation import intervals
from common.evaluation.metrics import confusion, unpack
from common.report.blocks import Number
from common.runs import Run

MEASURES = {
    "f_avg": "F_avg",
    "f_avg_judged": "F_avg of the classes with enough patients",
    "accuracy": "Accuracy",
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
}
SET_ON = {
    "out-of-fold predictions": "set on out-of-fold predictions",
    "validation patients": "set on validation patients",
    "the model": "stored in the model",
}
Interval = Sequence[float | None]


def _is_known(value: float | None) -> bool:
    """What is withheld is NaN in memory and null in a file."""
    return value is not None and value == value


def _is_range(interval: Interval) -> bool:
    """0.2.0 stored intervals of no width, which are none."""
    return bool(interval) and all(map(_is_known, interval)) and interval[0] != interval[1]


def _as_float(value: float | None) -> float:
    return np.nan if value is None else float(value)


def _number(value: float | None, interval: Interval | None, written: Callable[[float], str]) -> Number:
    value, withheld = _as_float(value), (np.nan, np.nan)
    if np.isnan(value):
        return Number(figure(None), value, None if interval is None else withheld)
    if interval is None or not _is_range(interval):
        return Number(written(value), value, None if interval is None else withheld)
    low, high = map(_as_float, interval)
    return Number(f"{written(value)} ({written(low)} to {written(high)})", value, (low, high))


def stated(value: float | None, interval: Interval | None = None) -> Number:
    """A figure with its 95% interval, if it has one."""
    return _number(value, interval, lambda number: f"{number:z.3f}".replace("-", "−"))


def points(value: float | None, interval: Interval | None = None) -> Number:
    """The same for a difference in percentage points."""
    return _number(value, interval, lambda number: f"{number:z.1f}".replace("-", "−"))


def p_value(p: float | None) -> Number:
    """Smaller values than 0.001 lie beyond what the tests' approximations can tell."""
    return _number(p, None, lambda number: "<0.001" if number < 0.001 else f"{number:.3f}")


def headline(run: Run) -> dict[str, str]:
    """The main figures as text, by their names."""
    return {name: number.text for name, number in measures(run).items()}


def measures(run: Run) -> dict[str, Number]:
    """The main figures, by their names."""
    metrics = run.metrics
    lines = _operating_point(run)
    if "per_class" in metrics:
        lines |= _classification(run)
    for name, dice in metrics.get("dice", {}).items():
        lines[f"Pixel Dice, {name}"] = stated(dice, metrics["dice_intervals"][name])
    for name, errors in metrics.get("agreement", {}).items():
        bias = points(errors["bias"], errors["bias_interval"])
        if _is_range(errors["limits_of_agreement"]):
            low, high = map(points, errors["limits_of_agreement"])
            bias = replace(bias, text=f"{bias}, limits of agreement {low} to {high}")
        lines[f"Bias in percentage points, {name}"] = bias
    return lines


def _classification(run: Run) -> dict[str, Number]:
    metrics = run.metrics
    auc_of = run.recipe.FINDING.name.capitalize() if run.info["positive_classes"] else "Mean"
    names = MEASURES | {"auc": f"{auc_of} AUC"}
    if not any(counts["too_few"] and counts["samples"] for counts in metrics["per_class"].values()):
        del names["f_avg_judged"]
    if metrics.get("operating_point"):
        names |= {key: f"{names[key]}, by the likeliest class" for key in ("sensitivity", "specificity", "ppv", "npv")}
    lines = {name: stated(metrics[key], metrics["intervals"][key]) for key, name in names.items() if key in metrics}
    lines["Calibration error"] = stated(metrics["ece"])
    for name, figures in metrics.get("less_input", {}).items():
        lines[f"AUC with {name}"] = stated(figures["auc"], figures["intervals"]["auc"])
    for further in metrics.get("further", {}).values():
        lines[further["name"]] = stated(further["value"], further["interval"])
    return lines


def threshold_text(threshold: float) -> str:
    """With enough digits to tell it from 1."""
    return f"{threshold:.3g}" if threshold < 0.99 else f"{threshold:.7g}"


def _operating_point(run: Run) -> dict[str, Number]:
    point = run.metrics.get("operating_point")
    if not point:
        return {}
    goal = f"for a sensitivity of {run.info['recipe']['sensitivity']:g}"
    lines, where = {}, f"at the threshold {goal}"  # 0.2.0 stored only what was reached
    if _is_known(threshold := point.get("threshold")):
        lines[f"Threshold {goal}"] = Number(f"{threshold_text(threshold)}, {SET_ON[point['set_on']]}", threshold)
        where = "at the other folds' threshold" if point["set_on"] == "out-of-fold predictions" else "at that threshold"
    for key in ("sensitivity", "specificity"):
        lines[f"{MEASURES[key]} {where}"] = stated(point[key], point.get("intervals", {}).get(key))
    return lines


def commonest_confusion(run: Run) -> str:
    truth, probabilities, patient = unpack(run.scored, run.classes)
    called = probabilities.argmax(axis=1)
    wrong = confusion(truth, called, len(run.classes))
    np.fill_diagonal(wrong, 0)
    if not wrong.any():
        return f"All {run.sample_noun} were given their true class."
    actual, answer = divmod(int(wrong.argmax()), len(run.classes))
    confused, total = (truth == actual) & (called == answer), (truth == actual).sum()
    return (
        f"The commonest confusion is {run.classes[actual]} called {run.classes[answer]}: {confused.sum():,} of that "
        f"class’s {total:,} {run.sample_noun} ({confused.sum() / total:.0%}), in "
        f"{_patients(len(set(patient[confused])))}. That is {confused.sum() / wrong.sum():.0%} of all mistakes."
    )


def cautions(run: Run) -> list[str]:
    """What a reader must know before trusting the figures."""
    metrics, lines = run.metrics, list(run.info["notes"])
    if run.info["synthetic"]:
        lines.insert(0, "SYNTHETIC: these figures come from phantoms and say nothing about patients.")
    if unanswered := metrics.get("unanswered"):
        reasons = "; ".join(f"{reason}: {count:,}" for reason, count in metrics.get("withheld", {}).items())
        lines.append(
            f"{unanswered:,} of {unanswered + metrics['samples']:,} {run.sample_noun} got no answer"
            f"{f' ({reasons})' if reasons else ''}. The figures leave them out, except where a figure's name says so."
        )
    has_withheld_intervals = False
    for name, counts in metrics.get("per_class", {}).items():
        if counts["too_few"]:
            lines.append(f"Class {name} has {_patients(counts['patients'])}: too few to judge.")
        elif counts["patients"] < intervals.FEWEST_PATIENTS:
            has_withheld_intervals = True
    if "per_class" not in metrics:
        has_withheld_intervals = not all(map(_is_range, metrics["dice_intervals"].values()))
    if "interval_method" not in metrics:
        lines.append("This run's stored intervals come from a bootstrap, which is too narrow with few patients.")
    elif has_withheld_intervals:
        lines.append(
            f"A figure without an interval rests on fewer than {intervals.FEWEST_PATIENTS} test patients, "
            "and may be far from the truth."
        )
    if (point := metrics.get("operating_point") or {}).get("too_few"):
        count = f" ({_patients(point['positives'])})" if point.get("positives") else ""
        lines.append(
            f"The threshold was set on too few {run.recipe.FINDING.cases}{count} for a sensitivity of "
            f"{run.info['recipe']['sensitivity']:g}. Expect it to miss more."
        )
    return lines


def _patients(count: int) -> str:
    return "1 patient" if count == 1 else f"{count} patients"
