"""The definitions that end a report."""

from collections.abc import Collection

from common.runs import Run

ALWAYS = {
    "95% interval": "The range in brackets. It reflects the choice of test patients, and not that of training again.",
    "Dash": "A figure that cannot be estimated, as a rule for want of patients.",
}
CLASSIFYING = {
    "Sensitivity": "The share of a class’s samples that were called that class.",
    "Specificity": "The share of the other samples that were not called that class.",
    "PPV, NPV": "Positive and negative predictive value: the share that is right among the samples that were called "
    "the class, and among those that were not. Both change with how common the class is.",
    "F": "A class’s F-score: the harmonic mean of its sensitivity and PPV, from 0 to 1.",
    "F_avg": "The mean of the classes’ F-scores, in which a rare class counts as much as a common one.",
    "Accuracy": "The share of all samples whose likeliest class is the true one.",
    "ROC curve": "Sensitivity against 1 − specificity, over every threshold of a probability.",
    "AUC": "The area under that curve: the chance that a sample of the class gets a higher probability than one of "
    "another class. Guessing gives 0.5. Mean AUC averages the classes that have enough patients.",
    "Calibration error": "The mean gap between the likeliest class’s probability and the share correct, in ten bins.",
}
DICE = {"Dice": "Twice the pixels that prediction and label share, over the sum of both areas. 1 is a perfect match."}
TRAINING = {
    "Fold": "One division of the patients into training, validation and test. Validation chooses the epoch.",
    "Epoch, loss": "One round of training, and the error that training lowers.",
}
RISK = {
    "Calibration intercept": "The shift of the risks’ log odds that makes their mean equal the observed share. Below "
    "0 the risks are too high, and above 0 too low.",
    "Calibration slope": "The slope of a logistic regression of the truth on the risks’ log odds. Below 1 the risks "
    "are too extreme, and above 1 too timid.",
    "Brier score": "The mean squared difference between the risk and the truth (0 or 1). Lower is better.",
    "Net benefit": "True positives per sample, less false positives times threshold / (1 − threshold). A model is "
    "of use at the thresholds where it beats acting on all, and on none.",
}


def terms(runs: Collection[Run]) -> dict[str, str]:
    """Those that these runs' sections use."""
    found = dict(CLASSIFYING) if any("per_class" in run.metrics for run in runs) else {}
    if any("dice" in run.metrics for run in runs):
        found |= DICE
    for run in runs:
        if run.info["positive_classes"]:
            name = run.recipe.FINDING.name
            found[f"Risk of {name}"] = f"The summed probability of the classes that mean {name}."
            found |= RISK
    return found | TRAINING | ALWAYS
