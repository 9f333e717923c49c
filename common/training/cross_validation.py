"""Running tasks into run folders: on one split, cross-validated, or with a frozen model."""

from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from common import console, parallel, run_writer, runs
from common.arguments import as_whole_number
from common.data.splits import Split, shortfalls
from common.errors import InputError
from common.evaluation import frozen
from common.evaluation.scoring import Outcome
from common.files import write_arrays
from common.networks import pretrained
from common.networks.trained import TrainedModel
from common.runs import Run
from common.training.fine_tuning import Start
from common.training.one_fold import Fold, seen_prints, tested
from common.training.task import NetworkTask, Task

BASELINE_SECONDS_A_SAMPLE = 0.0004
COMPILE_SECONDS = 4


def fit(
    tasks: Mapping[Path, Task[Any]],
    *,
    folds: int | None,
    seed: int,
    overwrite: bool = False,
    cluster: str | None = None,
    source: TrainedModel[Any] | None = None,
) -> list[Run]:
    """Run each task into its folder: cross-validated, or on one split with `folds=None`.

    All their folds are independent jobs. Work that a folder already holds is not done again.
    With a `source`, its networks are fine-tuned.
    """
    seed = as_whole_number(seed, "--seed", 0, 2**31 - 1)
    pending: dict[Path, list[Fold]] = {}
    notes: list[str] = []
    with ExitStack() as held:
        for folder, task in tasks.items():
            plan = _plan(folder, task, folds, seed, source)
            splits = [fold.split for fold in plan]
            info = _record(task, splits, source)
            info |= {"command": "cv" if folds else "train", "seed": seed}
            models = [fold.model_file.relative_to(folder.resolve()).as_posix() for fold in plan]
            info["models"] = models if isinstance(task, NetworkTask) else []
            inputs = [*task.samples.inputs, *map(Path, task.recipe.pretrained()), *(source.inputs if source else ())]
            if not cluster and (overwrite or not runs.is_finished(folder)):
                for weights in task.recipe.pretrained():  # missing ones must not stop a run halfway, or cost an old one
                    pretrained.fetch(weights)
            held.enter_context(run_writer.claimed(folder, info, task.recipe, inputs=inputs, overwrite=overwrite))
            if runs.is_finished(folder):
                console.say(f"{folder} already holds this run. --overwrite trains it again.")
                continue
            write_arrays(folder / "prints.npz", {"codes": seen_prints(task, splits)})
            pending[folder] = plan
            notes += info["notes"]
        for note in dict.fromkeys(notes):
            console.say(f"Note: {note}")
        _run_folds(pending, cluster)
    return [Run.open(folder) for folder in tasks]


def _record(task: Task[Any], splits: list[Split], source: TrainedModel[Any] | None) -> dict[str, Any]:
    samples, notes = task.samples, shortfalls(task.samples, splits)
    if source is None:
        return run_writer.describe(task, splits, notes)
    frozen.require_unseen(source, samples)
    info = run_writer.describe(task, splits, notes + frozen.notes(source, samples))
    return info | frozen.provenance(source, samples) | {"cautions": frozen.cautions(source, samples)}


def _run_folds(plans: Mapping[Path, list[Fold]], cluster: str | None) -> None:
    """Each run is finished as soon as its last fold ends."""
    jobs = [(folder, fold) for folder, plan in plans.items() for fold in plan]
    unfinished = {folder: len(plan) for folder, plan in plans.items()}
    for index, _ in parallel.completed([fold for _, fold in jobs], cluster):
        folder, fold = jobs[index]
        unfinished[folder] -= 1
        if not unfinished[folder]:
            outcomes = [Outcome.read(each.outcome_file) for each in plans[folder]]
            run_writer.finish(folder, fold.task, [each.split for each in plans[folder]], outcomes)


def _plan(
    folder: Path, task: Task[Any], folds: int | None, seed: int, source: TrainedModel[Any] | None = None
) -> list[Fold]:
    samples = task.samples
    samples.require_sound()
    present = samples.counts.index[samples.counts["samples"] > 0]
    if len(present) < 2:
        raise InputError(f"{samples.name} has only the class {', '.join(present)}; training needs at least two.")
    splits = task.splits(folds, seed)
    for split in splits:
        if len(set(samples.labels[split.train]) - {-1}) < 2:
            raise InputError(
                f"{samples.name} has too few patients: with some held out for validation and for testing in fold "
                f"{split.fold}, only one class is left to train on."
            )
    root = folder.resolve()  # a cluster's workers have another working directory
    return [
        Fold(
            task,
            split,
            seed,
            (root / f"fold-{number}" if folds else root) / runs.MODEL,
            root / runs.PROGRESS / str(number),
            f"{root.name}, fold {number} of {len(splits)}" if folds else root.name,
            Start(source, (number - 1) % len(source.abouts)) if source else None,
        )
        for number, split in enumerate(splits, start=1)
    ]


def evaluate(model: TrainedModel[Any], task: NetworkTask[Any], out: Path, *, overwrite: bool = False) -> Run:
    """A frozen model on every sample of other data."""
    samples, split = task.samples, task.test_only()
    samples.require_sound()
    frozen.require_unseen(model, samples)
    if not len(split.test):
        raise InputError(f"{samples.name} has no sample of the model's classes: {', '.join(model.classes)}.")
    info = run_writer.describe(task, [split], frozen.notes(model, samples)) | frozen.provenance(model, samples)
    seed = runs.read_record(model.run_folder)["seed"] if model.run_folder else None
    info |= {"command": "evaluate", "seed": seed, "models": []}
    with run_writer.claimed(out, info, task.recipe, inputs=[*samples.inputs, *model.inputs], overwrite=overwrite):
        if not runs.is_finished(out):
            run_writer.finish(out, task, [split], [tested(task, model, split)])
    return Run.open(out)


def estimate(task: Task[Any], folds: int | None, seed: int) -> float:
    """Seconds that all folds will take at least, from timing a few steps on this machine."""
    plan = _plan(Path(), task, folds, seed)
    if not isinstance(task, NetworkTask):
        return len(plan) * len(task.samples.table) * BASELINE_SECONDS_A_SAMPLE
    from common.training import loop

    recipe, feed = task.recipe, task.feed(plan[0].split, seed)
    steps = feed.steps(recipe.batch_size) * min(recipe.epochs, recipe.patience + 1)
    one_network = steps * loop.step_seconds(task.network(), feed, recipe) + COMPILE_SECONDS
    return one_network * recipe.trainings * len(plan)
