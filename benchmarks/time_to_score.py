"""How soon `fast` reaches the validation score that the paper's schedule has after an hour in stock Keras.

Stock Keras is timed on a few steps. The paper's schedule then runs, on the tuned path, for as many epochs as that
rate allows in an hour. That favours stock Keras, whose hour pays for no augmentation or validation.

    python benchmarks/time_to_score.py lung|breast DATA OUT [MINUTES]
"""

import importlib
import sys
from pathlib import Path

from training import rates

from common.recipes import choose

# The package, its paper's measure, and what gives `fast` the same images and split as `paper`.
CASES = {"lung": ("lungild", "val_f_avg", {}), "breast": ("breastus", "val_accuracy", {"coarse_labels": False})}


def main(name, data, out, minutes="60"):
    package, measure, alike = CASES[name]
    stock = rates(name, ["stock"])["stock"]
    api = importlib.import_module(f"{package}.api")
    paper = choose(api.APPLICATION.recipes, "paper")
    (task,) = api.APPLICATION.prepare(Path(data), [paper], None, ())
    samples = task.feed(task.splits(None, 0)[0], 0).steps(paper.batch_size) * paper.batch_size
    epochs = min(paper.epochs, max(1, round(float(minutes) * 60 * stock / samples)))

    slow = api.train(data, Path(out, "paper"), recipe="paper", settings={"epochs": epochs}, overwrite=True)
    fast = api.train(data, Path(out, "fast"), settings=alike, overwrite=True)
    assert [split["validation"] for split in slow.info["splits"]] == [
        split["validation"] for split in fast.info["splits"]
    ]
    stock_seconds, elapsed = len(slow.history) * samples / stock, fast.history["seconds"].cumsum()
    print(f"stock: {stock:.0f} samples/s, so {len(slow.history)} epochs of the paper's in {stock_seconds / 60:.0f} min")
    print(f"fast: at best {fast.history[measure].max():.3f} in {len(elapsed)} epochs, {elapsed.iloc[-1]:.0f} s")
    for which, rows in (("kept", slow.history.query("best == 1")), ("last", slow.history.tail(1))):
        score = rows[measure].item()
        reached = elapsed[fast.history[measure] >= score]
        verdict = f"after {reached.iloc[0]:.0f} s, 1/{stock_seconds / reached.iloc[0]:.0f}" if len(reached) else "never"
        print(
            f"the paper's {which} epoch, {rows['epoch'].item():.0f}: {measure} {score:.3f}; fast gets there {verdict}"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
