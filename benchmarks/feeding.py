"""The share of a training step that is spent waiting for its batch, for every recipe, on phantoms.

Batches are made by a second thread. On a CPU that thread also takes time from the step, so its work is shown too.

    python benchmarks/feeding.py
"""

import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np

import breastus.api
import breastus.phantom
import lungild.api
import lungild.phantom
from common import runtime
from common.recipes import changed
from common.training import loop

SECONDS = 3


def shares(task):
    model, feed, recipe = task.network(), task.feed(task.splits(None, 0)[0], 0), task.recipe
    trainer = loop.trainer_of(model, recipe, 1000)
    batches = loop.prefetched(feed.batches(recipe.batch_size, np.random.default_rng(0)))
    list(runtime.train_on(trainer, [next(batches)]))
    waits, started = [], time.perf_counter()

    def timed_batches():
        while (asked := time.perf_counter()) < started + SECONDS and (batch := next(batches, None)):
            waits.append(time.perf_counter() - asked)
            yield batch

    steps = len(list(runtime.train_on(trainer, timed_batches())))
    total = time.perf_counter() - started
    batches.close()

    alone = feed.batches(recipe.batch_size, np.random.default_rng(0))
    next(alone)
    started = time.perf_counter()
    list(islice(alone, steps))
    return sum(waits) / total, (time.perf_counter() - started) / total


def main():
    for application, phantom in (
        (lungild.api.APPLICATION, lungild.phantom),
        (breastus.api.APPLICATION, breastus.phantom),
    ):
        with tempfile.TemporaryDirectory() as folder:
            data = phantom.write_phantoms(Path(folder), patients=10, seed=100)
            recipes = [
                changed(recipe, {"weights": "", "epoch_size": 100_000}) for recipe in application.recipes.values()
            ]
            for task in application.prepare(data, recipes, None, ()):
                waiting, making = shares(task)
                print(
                    f"{application.kind.APPLICATION:9}{task.recipe.name:6} waiting {waiting:5.1%}, making {making:5.1%}"
                )


if __name__ == "__main__":
    main()
