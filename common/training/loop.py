"""The one training loop: seeded, resumable after any epoch, keeping the best epoch's weights."""

import json
import math
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from common import console, runtime
from common.errors import InputError
from common.files import read_arrays, write_arrays
from common.networks import graphs
from common.recipes import Recipe
from common.runtime import keras
from common.training.feed import Feed
from common.training.stopping import Stopping

ops = keras.ops
History = list[dict[str, float]]


def cross_entropy(targets: Any, logits: Any) -> Any:
    """Targets mark the classes that a sample or pixel may be. Several make a coarse label; none, no label."""
    labelled = ops.max(targets, axis=-1)
    allowed = ops.where(targets > 0, logits, graphs.IMPOSSIBLE)
    losses = labelled * (ops.logsumexp(logits, axis=-1) - ops.logsumexp(allowed, axis=-1))
    return ops.sum(losses) / ops.maximum(ops.sum(labelled), 1)


def cross_entropy_and_dice(targets: Any, logits: Any) -> Any:
    """For (batch, row, column, class) maps. Dice is pooled over the batch's labelled pixels."""
    seen = ops.softmax(logits) * ops.max(targets, axis=-1, keepdims=True)
    dice = (2 * ops.sum(targets * seen, (0, 1, 2)) + 10) / (ops.sum(targets + seen, (0, 1, 2)) + 10)
    return cross_entropy(targets, logits) + 1 - ops.mean(dice)


def mse(targets: Any, logits: Any) -> Any:
    return keras.losses.mean_squared_error(targets, ops.softmax(logits))


LOSSES = {loss.__name__: loss for loss in (cross_entropy, cross_entropy_and_dice, mse)}


def trainer_of(model: keras.Model, recipe: Recipe, steps: int, loss: Callable[..., Any] | None = None) -> keras.Model:
    """The model without its final softmax, compiled for a schedule of `steps`. The two share their weights.

    Losses take logits, as a probability that has rounded to zero has no gradient: one large step would end learning.
    """
    if recipe.loss == "cross_entropy_and_dice" and not recipe.labels_pixels:
        raise InputError("the Dice loss needs a network that labels pixels. Add --set loss=cross_entropy.")
    rate: Any = recipe.learning_rate
    if recipe.schedule == "one_cycle":
        rise = steps // 6
        rate = keras.optimizers.schedules.CosineDecay(rate / 25, steps - rise, warmup_target=rate, warmup_steps=rise)
    settings = {"learning_rate": rate, "weight_decay": recipe.weight_decay or None}
    optimizer = {
        "adam": lambda: keras.optimizers.Adam(epsilon=1e-8, **settings),
        "sgd": lambda: keras.optimizers.SGD(momentum=0.95, **settings),
        "adagrad": lambda: keras.optimizers.Adagrad(initial_accumulator_value=0, epsilon=1e-6, **settings),
    }[recipe.optimizer]()
    policy = runtime.precision(recipe.precision)
    if policy == "mixed_float16":
        optimizer = keras.optimizers.LossScaleOptimizer(optimizer)
    trainer = graphs.submodel(model.input, runtime.tune(model, policy).layers[-1].input)
    trainer.compile(optimizer, loss or LOSSES[recipe.loss], jit_compile=runtime.JIT)
    optimizer.build(trainer.trainable_variables)
    return trainer


def step_seconds(model: keras.Model, feed: Feed, recipe: Recipe) -> float:
    """The time of one step, once compiled. It spoils the model."""
    trainer = trainer_of(model, recipe, 100, feed.loss)
    batch = next(feed.batches(recipe.batch_size, np.random.default_rng(0)))
    return min(timeit.repeat(lambda: list(runtime.train_on(trainer, [batch])), number=1, repeat=3))


def train(
    model: keras.Model,
    feed: Feed,
    validate: Callable[[keras.Model], dict[str, float]],
    recipe: Recipe,
    *,
    seed: int,
    checkpoint: Path,
    label: str,
) -> History:
    """Train in place, continuing from `checkpoint` if it exists, and return a row per epoch.

    `validate` gives at least `loss` and `f_avg`. Each epoch's batches depend on the seed and the epoch alone,
    so a resumed run ends as an unbroken one would.
    """
    steps = feed.steps(recipe.batch_size)
    trainer = trainer_of(model, recipe, steps * recipe.epochs, feed.loss)
    variables = [*trainer.variables, *trainer.optimizer.variables]  # with the state of the dropout generators
    stopping = Stopping(recipe.patience, recipe.least_gain, recipe.monitor == "f_avg")
    history: History = []
    best: list[np.ndarray] = []
    if checkpoint.exists():
        history, stopping, best = _restore(checkpoint, variables)
        console.say(f"{label}: resuming after epoch {len(history)}")
    # While one cycle's rate is high, a good validation score is luck: only its last quarter competes.
    first_candidate = math.ceil(0.75 * recipe.epochs) if recipe.schedule == "one_cycle" else 1

    with console.progress() as bar:
        task = bar.add_task(label, total=steps * recipe.epochs, completed=steps * len(history))
        estimate = _Estimate(label, steps, recipe, len(history))
        while len(history) < recipe.epochs and not stopping.exhausted(len(history)):
            epoch, started, losses = len(history) + 1, time.perf_counter(), []
            batches = feed.batches(recipe.batch_size, np.random.default_rng([seed, epoch]))
            for loss in runtime.train_on(trainer, prefetched(batches)):
                losses.append(_finite(loss, label, epoch))
                bar.advance(task)
                estimate.step()
            scores = validate(model)
            _finite(scores["loss"], label, epoch)
            if epoch >= first_candidate and stopping.record(epoch, scores[recipe.monitor]):
                best = model.get_weights()
            row = {"epoch": epoch, "loss": float(np.mean(losses))} | {f"val_{k}": v for k, v in scores.items()}
            history.append(row | {"seconds": round(time.perf_counter() - started, 3)})
            _save(checkpoint, variables, history, stopping, best)
            left = min(recipe.epochs, (stopping.mark_epoch or epoch) + recipe.patience) - epoch
            status = f"{label}: epoch {epoch}, loss {row['loss']:.3f}, validation F_avg {scores['f_avg']:.3f}"
            bar.update(task, description=status, total=steps * (epoch + left))
            console.log(f"{status}, {console.duration(left * history[-1]['seconds'])} left")
    model.set_weights(best)
    return [row | {"best": int(row["epoch"] == stopping.best_epoch)} for row in history]


class _Estimate:
    """Says once, after a few steps, how long the training will take."""

    def __init__(self, label: str, steps: int, recipe: Recipe, epochs_done: int) -> None:
        self.label, self.steps = label, steps
        self.most = recipe.epochs - epochs_done
        self.least = max(1, min(recipe.epochs, recipe.patience + 1) - epochs_done)
        self.times: list[float] = []
        self.wanted = min(6, steps * self.most)

    def step(self) -> None:
        if len(self.times) < self.wanted:
            self.times.append(time.perf_counter())
            if len(self.times) == self.wanted > 1:
                epoch = float(np.median(np.diff(self.times))) * self.steps
                total = console.duration(epoch * self.least)
                if self.least < self.most:
                    total += " or more, until validation stops improving"
                console.say(f"{self.label}: estimated time {total} ({console.duration(epoch)} an epoch)")


def _finite(loss: float, label: str, epoch: int) -> float:
    if not math.isfinite(loss):
        raise InputError(
            f"{label}: the loss became NaN in epoch {epoch}, so training stopped. "
            "Try a lower --set learning_rate, or --set precision=float32, with --overwrite."
        )
    return float(loss)


def prefetched(batches: Iterator[Any]) -> Iterator[Any]:
    """Make the next batch while this one trains."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch


def _save(path: Path, variables: list[Any], history: History, stopping: Stopping, best: list[np.ndarray]) -> None:
    state = json.dumps({"history": history, "stopping": asdict(stopping), "best": len(best)})
    arrays = {f"variable_{index}": variable.numpy() for index, variable in enumerate(variables)}
    write_arrays(path, {"state": state} | arrays | {f"best_{index}": array for index, array in enumerate(best)})


def _restore(path: Path, variables: list[Any]) -> tuple[History, Stopping, list[np.ndarray]]:
    arrays = read_arrays(path)
    for index, variable in enumerate(variables):
        variable.assign(arrays[f"variable_{index}"])
    state = json.loads(str(arrays["state"]))
    return state["history"], Stopping(**state["stopping"]), [arrays[f"best_{i}"] for i in range(state["best"])]
