"""The methods text of a run, written from what it did."""

from common.evaluation import intervals
from common.runs import Run

OPTIMIZERS = {"adam": "Adam", "sgd": "SGD with momentum 0.95", "adagrad": "AdaGrad"}
LOSSES = {"cross_entropy": "cross-entropy", "cross_entropy_and_dice": "cross-entropy and Dice", "mse": "squared error"}
MONITORS = {"f_avg": "F_avg", "loss": "loss"}


def design(run: Run) -> str:
    """How it was tested, in a few words."""
    command = run.info["command"]
    words = {"cv": f"{run.info['folds']} folds", "train": "hold-out", "evaluate": "other data"}.get(
        command, "recalibrated"
    )
    if run.recipe.fold_by and command in ("train", "cv"):
        words += f" by {run.recipe.fold_by}"
    if run.recipe.fine_tuned and command in ("train", "cv"):
        words += ", fine-tuned"
    return f"{words}, patients shared" if run.recipe.shares_patients else words


def methods(run: Run) -> str:
    info, data = run.info, run.info["data"]
    # After another model, the run may be synthetic through that model alone; the cautions say so.
    kind = "synthetic data set" if info["synthetic"] and "trained_on" not in info else "data set"
    amount = f"{data['samples']:,} {run.sample_noun} of {data['patients']:,} patients"
    classes = f" in {len(run.classes)} classes" if "per_class" in run.metrics else ""  # a segmenter's only stratify
    sentences = [f"The {kind} {data['name']} gave {amount}{classes}."]
    if info["command"] in ("train", "cv"):
        sentences += [_protocol(run), *_training(run)]
    else:
        sentences += _frozen_model(run)
    if "interval_method" in run.metrics:
        sentences.append(intervals.METHOD)
    else:
        sentences.append(
            "Figures are pooled over the test samples, with 95% intervals from 2,000 resamples of patients."
        )
    return " ".join(sentences)


def _frozen_model(run: Run) -> list[str]:
    info, phrase = run.info, run.recipe.model_phrase()
    members = info.get("members")  # which 0.2.0 did not record
    if members is None:
        model = f"Each of its folds' models, if it had several, was {phrase}."
    else:
        model = f"It was {phrase}." if members == 1 else f"It averaged {members} folds' models, each {phrase}."
    if info["command"] == "evaluate":
        return [f"A model trained on {info['trained_on']} was applied to all of them without change.", model]
    fitted = "temperature, class offsets and threshold" if info["positive_classes"] else "temperature"
    return [
        f"A model trained on {info['trained_on']} kept its networks, and had its {fitted} refitted to them.",
        model,
        f"For the figures, each of {info['folds']} folds by patient was calibrated on the others.",
    ]


def _protocol(run: Run) -> str:
    info, recipe, first = run.info, run.recipe, run.info["splits"][0]
    if recipe.shares_patients:
        return f"The {run.sample_noun} were split at random, so patients are shared between training and test."
    if info["command"] == "cv" and recipe.fold_by:
        values = ", ".join(split["fold"] for split in info["splits"])
        tested = f"Each of these values of {recipe.fold_by} was left out in turn for testing: {values}"
    elif recipe.fold_by:
        tested = f"The {len(first['test'])} patients with {recipe.fold_by} {first['fold']} were held out for testing"
    elif info["command"] == "cv" and info["folds"] > 1:
        tested = f"It was cross-validated in {info['folds']} folds by patient"
    else:
        tested = f"{len(first['test'])} patients were held out for testing"
    share = len(first["validation"]) / (len(first["train"]) + len(first["validation"]))
    return f"{tested}. About {share:.0%} of the other patients served for validation (seed {info['seed']})."


def _training(run: Run) -> list[str]:
    info, recipe = run.info, run.recipe
    if not info["parameters"]:
        return [f"The model was {recipe.model_phrase()}, with its settings chosen by validation F_avg."]
    one_cycle = recipe.schedule == "one_cycle"
    rate = "a one-cycle rate peaking at" if one_cycle else "a rate of"
    epochs = "in the last quarter of the cycle " if one_cycle else ""
    sentences = [
        f"The model was {recipe.model_phrase()}, with {info['parameters']:,} parameters in all.",
        f"Training used {OPTIMIZERS[recipe.optimizer]} on {LOSSES[recipe.loss]} at {rate} {recipe.learning_rate:g}, "
        f"in augmented batches of {recipe.batch_size}, for at most {recipe.epochs:,} epochs.",
        f"The epoch {epochs}with the best validation {MONITORS[recipe.monitor]} was kept.",
    ]
    if recipe.fine_tuned:
        sentences.append(f"It was fine-tuned from a model trained on {info['trained_on']}.")
    if sources := recipe.pretrained():
        sentences.append(f"It started from the weights {' and '.join(sources)}.")
    sentences += recipe.training_sentences(info)
    if recipe.calibrate:
        sentences.append("Probabilities were calibrated by temperature scaling on the validation set.")
    return sentences
