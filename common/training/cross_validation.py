"""Training, cross-validation and evaluation into run folders."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np

from common import console, parallel, run_writer, runs
from common.data import duplicates
from common.data.splits import Split, shortfalls
from common.errors import InputError
from common.files import digest, exclusive, read_arrays, write_arrays
from common.runs import Run
from common.training.one_fold import Fold, FoldResult, tested
from common.training.task import Task

BASELINE_SECONDS_A_SAMPLE = 0.0004
COMPILE_SECONDS = 4


def fit(
    application: str,
    tasks: Mapping[Path, Task[Any]],
    *,
    folds: int | None,
    seed: int,
    overwrite: bool = False,
    cluster: str | None = None,
) -> list[Run]:
    """Run each task into its folder: cross-validated, or on one split with `folds=None`.

    All their folds are independent jobs. Work that a folder already holds is not done again.
    """
    if not 0 <= seed < 2**31:
        raise InputError(f"--seed is {seed}; it must be from 0 to {2**31 - 1}.")
    said: set[str] = set()
    pending: dict[Path, list[Fold]] = {}
    with ExitStack() as held:
        for folder, task in tasks.items():
            plan = _plan(folder, task, folds, seed)
            splits = [fold.split for fold in plan]
            info: dict[str, Any] = {"application": application, "command": "cv" if folds else "train", "seed": seed}
            info |= run_writer.describe(task, splits, shortfalls(task.samples, splits))
            info |= {
                "folds": len(plan),
                "models": [f.model_file.relative_to(folder.resolve()).as_posix() for f in plan],
            }
            held.enter_context(exclusive(folder))
            runs.begin(folder, info, task.recipe, overwrite)
            if runs.is_finished(folder):
                console.say(f"{folder} already holds this run. --overwrite trains it again.")
                continue
            for note in info["notes"]:
                if note not in said:
                    said.add(note)
                    console.say(f"Note: {note}")
            _keep_prints(folder, task, splits)
            pending[folder] = plan

        jobs = [(folder, fold) for folder, plan in pending.items() for fold in plan]
        left = {folder: len(plan) for folder, plan in pending.items()}
        for index, _ in parallel.completed([fold for _, fold in jobs], cluster):
            folder = jobs[index][0]
            left[folder] -= 1
            if not left[folder]:
                outcomes = [FoldResult.read(fold.result_file) for fold in pending[folder]]
                run_writer.finish(folder, tasks[folder], [fold.split for fold in pending[folder]], outcomes)
    return [Run.open(folder) for folder in tasks]


def _plan(folder: Path, task: Task[Any], folds: int | None, seed: int) -> list[Fold]:
    samples = task.samples
    samples.require_sound()
    present = samples.counts.index[samples.counts["samples"] > 0]
    if len(present) < 2:
        raise InputError(f"{samples.name} has only the class {', '.join(present)}; training needs at least two.")
    splits = task.splits(folds, seed)
    root = folder.resolve()  # a cluster's workers have another working directory
    return [
        Fold(
            task,
            split,
            seed,
            (root / f"fold-{number}" if folds else root) / runs.MODEL,
            root / runs.PROGRESS / str(number),
            f"{root.name}, fold {number} of {len(splits)}" if folds else root.name,
        )
        for number, split in enumerate(splits, start=1)
    ]


def _keep_prints(folder: Path, task: Task[Any], splits: list[Split]) -> None:
    """Remember every image that a model learns from or is chosen on, for `evaluate` to refuse."""
    table, prints = task.samples.table, task.samples.prints
    only_tested = set.intersection(
        *(set(table["row"].iloc[s.test]) - set(table["row"].iloc[np.r_[s.train, s.validation]]) for s in splits)
    )
    write_arrays(folder / "prints.npz", {"codes": prints.codes[~np.isin(prints.rows, list(only_tested))]})


def evaluate(run: Run, task: Task[Any], out: Path, *, overwrite: bool = False) -> Run:
    """A run's frozen models on every sample of other data."""
    samples = task.samples
    samples.require_sound()
    files = run.model_files
    if out.resolve() == run.folder.resolve():
        raise InputError(f"--out is the model's own folder, {out}. Choose another.")
    known = read_arrays(run.folder / "prints.npz")["codes"]
    if seen := sorted(
        {int(samples.prints.rows[index]) for index, _ in duplicates.matches(samples.prints.codes, known)}
    ):
        listing = ", ".join(map(str, seen[:20])) + f" and {len(seen) - 20} more" * (len(seen) > 20)
        raise InputError(
            f"{run.folder} was trained on the images in rows {listing} of {samples.name}, so they cannot test it. "
            "Remove those patients."
        )
    nothing = np.empty(0, int)
    split = Split("1", nothing, nothing, np.flatnonzero(samples.labels >= 0))
    if not len(split.test):
        raise InputError(f"{samples.name} has no sample of the model's classes: {', '.join(run.classes)}.")
    notes = []
    learned = {patient for own in run.info["splits"] for patient in own["train"] + own["validation"]}
    if shared := learned & set(samples.table["patient"]):
        notes.append(
            f"{len(shared)} patient ids, such as {min(shared)}, are also in the training data. "
            "If they are the same people, these figures are optimistic."
        )
    if run.info["synthetic"]:
        notes.append("The model was trained on synthetic phantoms.")
    info: dict[str, Any] = run_writer.describe(task, [split], notes) | {
        "application": run.info["application"],
        "command": "evaluate",
        "seed": run.info["seed"],
        "folds": 1,
        "models": [],
        "trained_on": run.info["data"]["name"],
        "model_fingerprint": digest(*files),
        "synthetic": samples.synthetic or run.info["synthetic"],
    }
    with exclusive(out):
        runs.begin(out, info, task.recipe, overwrite)
        if not runs.is_finished(out):
            from common.networks import models

            ensemble, abouts = zip(*(models.load(file, task.recipe.precision) for file in files), strict=True)
            run_writer.finish(out, task, [split], [tested(task, list(ensemble), list(abouts), split)])
    return Run.open(out)


def estimate(task: Task[Any], folds: int | None, seed: int) -> float:
    """Seconds that all folds will take at least, from timing a few steps on this machine."""
    plan = _plan(Path(), task, folds, seed)
    if task.is_baseline:
        return len(plan) * len(task.samples.table) * BASELINE_SECONDS_A_SAMPLE
    from common.training import loop

    total = 0.0
    for candidate in filter(None, [*task.candidates(), task.partner()]):
        recipe, feed = candidate.recipe, candidate.feed(plan[0].split, seed)
        steps = feed.steps(recipe.batch_size) * min(recipe.epochs, recipe.patience + 1)
        total += steps * loop.step_seconds(candidate.network(), feed, recipe) + COMPILE_SECONDS
    return total * len(plan)
