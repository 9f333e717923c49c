"""Sentences written from a run's actual settings and figures."""

import re
from typing import Any

from common.console import figure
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


def stated(value: float | None, interval: list[float | None] | None = None) -> str:
    """A figure with its 95% interval."""
    if value is None or not interval or figure(interval[0]) == figure(None):
        return figure(value)
    return f"{figure(value)} ({figure(interval[0])} to {figure(interval[1])})"


def headline(run: Run) -> dict[str, str]:
    metrics = run.metrics
    too_few = any(own["too_few"] and own["samples"] for own in metrics["per_class"].values())
    names = MEASURES | {"auc": "Malignancy AUC" if run.info["positive_classes"] else "Mean AUC"}
    lines = {
        name: stated(metrics[key], metrics["intervals"][key])
        for key, name in names.items()
        if key in metrics and (too_few or key != "f_avg_judged")
    }
    lines["Calibration error"] = figure(metrics["ece"])
    for name, own in metrics.get("less_input", {}).items():
        lines[f"AUC with {name}"] = stated(own["auc"], own["intervals"]["auc"])
    if point := metrics.get("operating_point"):
        reached = f"{figure(point['sensitivity'])}, {figure(point['specificity'])}"
        lines[f"Sensitivity, specificity at the threshold set for {run.info['recipe']['sensitivity']:g}"] = reached
    for name, dice in metrics.get("dice", {}).items():
        lines[f"Pixel Dice, {name}"] = stated(dice, metrics["dice_intervals"][name])
    return lines


def cautions(run: Run) -> list[str]:
    synthetic = ["SYNTHETIC: these figures come from phantoms and say nothing about patients."] * run.info["synthetic"]
    few = [
        f"Class {name} has {own['patients']} patients: too few to judge."
        for name, own in run.metrics["per_class"].items()
        if own["too_few"]
    ]
    return [*synthetic, *run.info["notes"], *few]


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
    parts.append("Figures are pooled over the test samples, with 95% intervals from 2,000 resamples of patients.")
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
