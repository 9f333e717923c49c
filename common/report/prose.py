"""Sentences written from a run's actual settings and figures."""

import re
from collections.abc import Sequence
from typing import Any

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
NETWORKS = {
    "unet": "A U-Net on whole slices",
    "resnet": "A ResNet",
    "li": "The network of Li et al. (2014)",
    "lenet": "LeNet",
    "alexnet": "AlexNet",
    "vgg16": "VGG-16",
    "gangeh": "Intensity textons with an RBF support vector machine (after Gangeh et al.)",
    "sorensen": "Joint histograms of LBP and intensity with k nearest neighbours (after Sørensen et al.)",
    "dct": "Local DCT responses and a grey histogram with a random forest (after Anthimopoulos et al., 2014)",
    "features": "Nine lesion features with discriminant analysis (after Hizukuri et al., 2013)",
}
PAPERS = {"lungild": "Anthimopoulos et al. (2016)", "breastus": "Hizukuri and Nakayama (2018)"}
OPTIMIZERS = {"adam": "Adam", "sgd": "SGD with momentum 0.95", "adagrad": "AdaGrad"}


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
        names |= {key: f"{names[key]} of the likeliest class" for key in ("sensitivity", "specificity", "ppv", "npv")}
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


def methods(run: Run) -> str:
    info, recipe, data = run.info, run.info["recipe"], run.info["data"]
    unit = "patches" if info["application"] == "lungild" else "images"
    network = NETWORKS.get(recipe["network"], f"The network of {PAPERS[info['application']]}")
    parts = [
        f"The {'synthetic ' * info['synthetic']}data set {data['name']} gave {data['samples']:,} {unit} of "
        f"{data['patients']:,} patients in {len(run.classes)} classes."
    ]
    if info["command"] == "evaluate":
        parts.append(f"{network}, trained on {info['trained_on']}, was applied to all of them without change.")
    else:
        parts += [_protocol(info), *_training(info, network)]
    bootstrap = "Figures are pooled over the test samples, with 95% intervals from 2,000 resamples of patients."
    parts.append(intervals.METHOD if "interval_method" in run.metrics else bootstrap)
    return " ".join(parts)


def _protocol(info: dict[str, Any]) -> str:
    recipe = info["recipe"]
    if recipe.get("split") == "patch":
        return "Patches were split at random, so patients are shared between training and test."
    if recipe["fold_by"]:
        design = f"Each value of {recipe['fold_by']} was left out in turn for testing"
    elif info["command"] == "cv":
        design = f"It was cross-validated in {info['folds']} folds by patient"
    else:
        design = f"{len(info['splits'][0]['test'])} patients were held out for testing"
    share = len(info["splits"][0]["validation"]) / sum(len(info["splits"][0][k]) for k in ("train", "validation"))
    return f"{design} (seed {info['seed']}), and about {share:.0%} of the other patients served for validation."


def _training(info: dict[str, Any], network: str) -> list[str]:
    recipe = info["recipe"]
    if not info["parameters"]:
        return [f"{network} was fitted, with its settings chosen by validation F_avg."]
    start = f", starting from the weights {recipe['weights']}," if recipe["weights"] else ""
    one_cycle = recipe["schedule"] == "one_cycle"
    parts = [
        f"{network}{start} was trained with {OPTIMIZERS[recipe['optimizer']]} on "
        f"{recipe['loss'].replace('_', ' ').replace('mse', 'squared error')} at a "
        f"{'one-cycle rate peaking at' if one_cycle else 'rate of'} {recipe['learning_rate']:g}, in augmented batches "
        f"of {recipe['batch_size']}, for at most {recipe['epochs']:,} epochs.",
        f"The epoch with the best validation {MEASURES.get(recipe['monitor'], 'loss')} was kept"
        f"{', from the last quarter of the cycle' * one_cycle}.",
    ]
    if partner := recipe.get("partner_weights"):
        rate = recipe["partner_learning_rate"]
        parts.append(f"Its logits were averaged with those of a second one, trained from {partner} at {rate:g}.")
    if recipe.get("twin"):
        parts.append("Its logits were averaged with those of a second one, trained from another seed.")
    if recipe.get("search"):
        parts.append("Rate, batch size, epochs and dropout were varied around these, and chosen inside each fold.")
    if coarse := info["data"]["coarsely_labelled"]:
        parts.append(f"{coarse} images known only as benign or malignant helped training, within their patient's fold.")
    if recipe.get("histology_head") and recipe["task"] == "malignancy":
        parts.append("Where the labels gave three histologies or more, a second head learned them during training.")
    if recipe.get("lift") and len(info["classes"]) > 2:
        parts.append(f"Rare classes' logits were raised by {recipe['lift']:g} times the logarithm of their rarity.")
    if recipe.get("outline"):
        parts.append("Where a lesion had an outline, a logistic model of its shape added to the network's logits.")
    parts.append(f"The model has {info['parameters']:,} parameters.")
    if recipe["calibrate"]:
        parts.append("Probabilities were calibrated by temperature scaling on the validation set.")
    return parts


def model_card(run: Run) -> str:
    def text(value: object) -> str:
        return re.sub(r"([\\`*\[\]<>|&#])", r"\\\1", str(value))

    info = run.info
    limits = [
        "Research software, not a medical device. Do not base patient care on it.",
        "The figures hold for patients and scanners like those in the data. `evaluate` tests it on others.",
        "It answers with one of its classes, also for a finding that is none of them.",
    ]
    lines = [
        f"# Model card: {info['application']}, recipe {info['recipe']['name']}{', synthetic' * info['synthetic']}",
        "\n## Data\n\n| Class | Samples | Patients |\n|---|---|---|",
        *(
            f"| {text(name)} | {own['samples']} | {own['patients']} |"
            for name, own in info["data"]["per_class"].items()
        ),
        f"\n## Protocol\n\n{text(methods(run))} It ran on {text(info['device'])}, in {info['precision']}.",
        "\n## Figures\n\n| Measure | Value (95% interval) |\n|---|---|",
        *(f"| {text(name)} | {value} |" for name, value in headline(run).items()),
        "\n## Limits\n",
        *(f"- {line}" for line in [*map(text, cautions(run)), *limits]),
    ]
    return "\n".join(lines) + "\n"
