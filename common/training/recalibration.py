"""A frozen model's networks, with their calibration and threshold refitted to another site's data."""

from pathlib import Path
from typing import Any

import numpy as np

from common import run_writer, runs
from common.data import signatures, splits
from common.data.splits import Split
from common.errors import InputError
from common.evaluation import frozen, scaling
from common.evaluation.scoring import Outcome
from common.files import write_arrays
from common.networks import model_files
from common.networks.trained import TrainedModel
from common.runs import Run
from common.training.one_fold import runtime_details
from common.training.task import ClassifierTask

FOLDS = 5


def recalibrate(model: TrainedModel[Any], task: ClassifierTask[Any], out: Path, *, overwrite: bool = False) -> Run:
    """The stored models are calibrated on all the data. For the figures, each fold is calibrated on the others."""
    samples = task.samples
    samples.require_sound()
    frozen.require_unseen(model, samples)
    labelled = np.flatnonzero(samples.labels >= 0)
    if len(set(samples.groups[labelled])) < FOLDS or len(set(samples.labels[labelled])) < 2:
        raise InputError(
            f"calibration needs at least {FOLDS} patients, and two of the model's classes: {', '.join(model.classes)}."
        )
    parts = splits.deal(samples.groups[labelled], samples.labels[labelled], [1] * FOLDS, np.random.default_rng(0))
    folds = [
        Split(str(part + 1), labelled[parts != part], np.empty(0, int), labelled[parts == part])
        for part in np.unique(parts)
    ]
    members = len(model.abouts)
    files = [f"fold-{number + 1}/{runs.MODEL}" for number in range(members)] if members > 1 else [runs.MODEL]
    info = run_writer.describe(task, folds, frozen.notes(model, samples)) | frozen.provenance(model, samples)
    info |= {"command": "calibrate", "seed": 0, "models": files, "cautions": model.cautions}
    info["model"] = {"classes": model.classes, "positive_classes": model.positive_classes}
    with run_writer.claimed(out, info, task.recipe, inputs=[*samples.inputs, *model.inputs], overwrite=overwrite):
        if not runs.is_finished(out):
            _write(model, task, folds, [out / file for file in files], out)
    return Run.open(out)


def _write(
    model: TrainedModel[Any], task: ClassifierTask[Any], folds: list[Split], files: list[Path], out: Path
) -> None:
    from common.networks import graphs

    samples = task.samples
    of_members, merging = task.of_members(model), task.merging(model)
    answered = np.isfinite(of_members).all(axis=(0, 2))

    def fitted(indices: np.ndarray) -> scaling.Scaling:
        indices = indices[answered[indices]]
        if not len(indices):
            raise InputError(
                f"the model gives too few of {samples.name} an answer to calibrate on. `predict` says why."
            )
        # Offsets follow a site's prevalence. Without a positive finding they would only move a map's borders.
        offsets = bool(task.positive_classes)
        return scaling.fit(samples.labels[indices], of_members[:, indices], offsets=offsets, merging=merging)

    details = runtime_details(model) | {"threshold": None}
    outcomes = [
        Outcome({"probabilities": fitted(fold.train)(of_members[:, fold.test]) @ merging}, details) for fold in folds
    ]
    temperature, offsets = fitted(np.concatenate([fold.test for fold in folds]))
    changes = {"threshold": task.score(folds, outcomes).threshold, "trained_on": frozen.lineage(model, samples)}
    changes["synthetic"] = model.synthetic or samples.synthetic
    seen = np.concatenate([model.signatures(), signatures.of(samples.prints.codes)])
    for network, about, file in zip(model.in_float32(), model.abouts, files, strict=True):
        calibrated = graphs.rescaled(network, temperature, offsets)
        model_files.save(calibrated, file, about | model.about() | changes, seen, model.companions)
    write_arrays(out / "prints.npz", {"codes": samples.prints.codes})
    run_writer.finish(out, task, folds, outcomes)
