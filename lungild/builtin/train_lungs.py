"""Train the shipped lung segmenter from public data: `python -m lungild.builtin.train_lungs FOLDER`."""

from pathlib import Path

import typer

from common.networks.trained import TrainedModel
from common.training import cross_validation
from lungild.builtin.lung_slices import held_out, read_slices
from lungild.builtin.lung_task import SegmenterTask
from lungild.lungs.recipe import CLASSES, REFINEMENT, SEGMENTER, SegmenterRecipe


def train(data: Path, runs: Path = Path("runs/builtin-lungs"), out: Path = SegmenterRecipe.BUILTIN) -> None:
    """Train in two stages into the folder RUNS, going on from where it stopped, and write the model to OUT."""
    slices = read_slices(data)
    fold_of: dict[str, str] = {}
    for source in ("lctsc", "medseg", "tcga"):
        fold_of |= held_out(source, {example.patient for example in slices if example.source == source})
    task = SegmenterTask.of(SEGMENTER, slices, fold_of)
    (first,) = cross_validation.fit({runs / "first": task}, folds=None, seed=0)
    refinement = task.continued(TrainedModel.open(first, SegmenterRecipe), REFINEMENT)
    (refined,) = cross_validation.fit({runs / "refined": refinement}, folds=None, seed=1)
    TrainedModel.open(refined, SegmenterRecipe).save_as(out, classes=CLASSES)


if __name__ == "__main__":
    typer.run(train)
