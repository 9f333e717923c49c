"""A run's figures and cautions, in words."""

from collections.abc import Sequence

from common.console import figure
from common.evaluation import intervals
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


def stated(value: float | None, interval: Interval = ()) -> str:
    """A figure with its 95% interval, if it has one."""
    if not _is_known(value) or not _is_range(interval):
        return figure(value)
    return f"{figure(value)} ({figure(interval[0])} to {figure(interval[1])})"


def points(value: float, interval: Interval) -> str:
    """A signed difference in percentage points with its 95% interval, if it has one."""
    return f"{_signed(value)} ({points_range(interval)})" if _is_range(interval) else _signed(value)


def points_range(interval: Interval) -> str:
    return " to ".join(map(_signed, interval)) if _is_range(interval) else figure(None)


def _signed(value: float | None) -> str:
    """With a true minus and no plus, so that a spreadsheet does not take the text for a formula."""
    return f"{value:z.1f}".replace("-", "−")


def p_value(p: float | None) -> str:
    """Smaller values than 0.001 lie beyond what the tests' approximations can tell."""
    if p is None or not _is_known(p):
        return figure(None)
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def headline(run: Run) -> dict[str, str]:
    """The main figures, by their names."""
    metrics = run.metrics
    lines = _operating_point(run)
    if "per_class" in metrics:
        lines |= _classification(run)
    for name, dice in metrics.get("dice", {}).items():
        lines[f"Pixel Dice, {name}"] = stated(dice, metrics["dice_intervals"][name])
    for name, errors in metrics.get("agreement", {}).items():
        bias, limits = points(errors["bias"], errors["bias_interval"]), errors["limits_of_agreement"]
        if _is_range(limits):
            bias += f", limits of agreement {points_range(limits)}"
        lines[f"Bias in percentage points, {name}"] = bias
    return lines


def _classification(run: Run) -> dict[str, str]:
    metrics = run.metrics
    names = MEASURES | {"auc": "Malignancy AUC" if run.info["positive_classes"] else "Mean AUC"}
    if not any(counts["too_few"] and counts["samples"] for counts in metrics["per_class"].values()):
        del names["f_avg_judged"]
    if metrics.get("operating_point"):
        names |= {key: f"{names[key]}, by the likeliest class" for key in ("sensitivity", "specificity", "ppv", "npv")}
    lines = {name: stated(metrics[key], metrics["intervals"][key]) for key, name in names.items() if key in metrics}
    lines["Calibration error"] = figure(metrics["ece"])
    for name, figures in metrics.get("less_input", {}).items():
        lines[f"AUC with {name}"] = stated(figures["auc"], figures["intervals"]["auc"])
    return lines


def _operating_point(run: Run) -> dict[str, str]:
    point = run.metrics.get("operating_point")
    if not point:
        return {}
    goal = f"for a sensitivity of {run.info['recipe']['sensitivity']:g}"
    lines, where = {}, f"at the threshold {goal}"  # 0.2.0 stored only what was reached
    if _is_known(threshold := point.get("threshold")):
        digits = 3 if threshold < 0.99 else 7
        lines[f"Threshold {goal}"] = f"{threshold:.{digits}g}, {SET_ON[point['set_on']]}"
        where = "at the other folds' threshold" if point["set_on"] == "out-of-fold predictions" else "at that threshold"
    for key in ("sensitivity", "specificity"):
        lines[f"{MEASURES[key]} {where}"] = stated(point[key], point.get("intervals", {}).get(key, ()))
    return lines


def cautions(run: Run) -> list[str]:
    """What a reader must know before trusting the figures."""
    metrics, lines = run.metrics, list(run.info["notes"])
    if run.info["synthetic"]:
        lines.insert(0, "SYNTHETIC: these figures come from phantoms and say nothing about patients.")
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
            f"The threshold was set on too few cancers{count} for a sensitivity of "
            f"{run.info['recipe']['sensitivity']:g}. Expect it to miss more."
        )
    return lines


def _patients(count: int) -> str:
    return "1 patient" if count == 1 else f"{count} patients"
