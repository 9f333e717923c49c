"""The facts of Hizukuri and Nakayama (2018)."""

import numpy as np

from breastus import api
from breastus.classifier import networks
from breastus.classifier.preparing import prepare
from breastus.recipes import PAPER
from tests.builders import manifest_of, saved, sets


def test_the_network():
    model = networks.build(PAPER, 4)
    convolutions = [model.get_layer(f"conv{number}") for number in range(1, 5)]
    assert [layer.output.shape[1:] for layer in convolutions] == [
        (112, 112, 64),
        (55, 55, 192),
        (27, 27, 256),
        (13, 13, 256),
    ]
    assert [layer.kernel_size[0] for layer in convolutions] == [7, 5, 3, 3]
    order = [layer.name[:4] for layer in model.layers if layer.name.startswith(("conv", "norm", "pool", "dense"))]
    assert order == ["conv", "norm", "pool"] * 3 + ["conv", "pool", "dens", "dens"]
    assert model.get_layer("pool4").output.shape[1:] == (6, 6, 256)
    assert (PAPER.batch_size, PAPER.learning_rate, PAPER.epochs, PAPER.dropout, PAPER.monitor) == (
        128,
        1e-3,
        15,
        0.5,
        "loss",
    )


def test_each_class_is_brought_to_2000_and_nothing_is_turned_upside_down(breast_data):
    (task,) = prepare(breast_data, [PAPER], None)
    regions = task.lesions.regions
    regions[:] = 0
    regions[:, : regions.shape[1] // 2, : regions.shape[1] // 2] = 128  # the top left
    feed = task.feed(task.splits(3, 0)[0], 0)
    images = next(feed.batches(128, np.random.default_rng(0)))[0][..., 0]
    assert feed.quotas.tolist() == [2000, 2000, 2000, 2000, 0] and images.shape == (128, 224, 224)
    assert not images[:, -1].any() and 40 < (images[:, 0, -1] > 0).sum() < 88  # about half are mirrored
    assert len(np.unique(images.max(axis=(1, 2)))) > 100 and len(np.unique((images > 0).sum(axis=(1, 2)))) > 100


def test_a_short_paper_run(command, breast_data, tmp_path):
    data = saved(manifest_of(breast_data)[:40], tmp_path / "data")
    short = sets({"epochs": 1, "per_class": 6, "batch_size": 8})
    status, output, errors = command("breastus", "train", data, "--out", tmp_path / "run", "--recipe", "paper", *short)
    assert status == 0 and "estimated time" in errors and "SYNTHETIC" in output


def test_cross_validation_tests_everyone_once_and_learns(breast_run):
    assert breast_run.predictions["id"].is_unique and len(breast_run.predictions) == 120
    assert (breast_run.predictions.groupby("patient")["fold"].nunique() == 1).all()
    assert breast_run.metrics["accuracy"] > 0.8 and breast_run.metrics["auc"] > 0.95
    assert "## Limits" in (breast_run.folder / "model-card.md").read_text()


def test_bus_bra_is_read_as_published(real_data):
    histology = api.load(real_data / "BUSBRA")
    assert histology.counts[["samples", "patients"]].to_numpy().tolist() == [[574, 322], [8, 4], [835, 481], [142, 78]]
    assert histology.counts["too_few"].tolist() == [False, True, False, False]
    assert len(histology.table) == 1875 and not histology.problems and "device" in histology.subgroups
    assert histology.targets[:, :2].any(axis=1).sum() == 607
