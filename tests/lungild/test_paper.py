"""The facts of Anthimopoulos et al. (2016)."""

import numpy as np
import pytest

from lungild import api
from lungild.data import patches
from lungild.patterns import networks
from lungild.patterns.preparing import prepare
from lungild.recipes import PAPER
from lungild.slices import Slice
from tests.builders import sets


def test_the_network():
    model = networks.patch_classifier(PAPER, 7)
    assert model.count_params() == 471_567
    shapes = [model.get_layer(f"conv{number}").output.shape[1:] for number in range(1, 6)]
    assert shapes == [(31, 31, 16), (30, 30, 36), (29, 29, 64), (28, 28, 100), (27, 27, 144)]
    assert [model.get_layer(f"dense{number}").units for number in (1, 2)] == [864, 288]
    assert [layer.rate for layer in model.layers if hasattr(layer, "rate")] == [0.5] * 3
    assert model.get_layer("leaky1").negative_slope == 0.3
    kernel = model.get_layer("conv3").get_weights()[0].reshape(-1, 64)
    assert np.allclose(kernel.T @ kernel, 1.1**2 * np.eye(64), atol=1e-4)
    hu = np.array([-1200, -1000, -400, 200, 900], np.float32)
    assert np.allclose(
        model.get_layer("exact_clip1")(model.get_layer("exact_window1")(hu)), [0, 0, 0.5, 1, 1], atol=1e-6
    )


def test_the_training_settings():
    assert (PAPER.batch_size, PAPER.learning_rate, PAPER.optimizer, PAPER.schedule) == (128, 1e-3, "adam", "constant")
    assert (PAPER.monitor, PAPER.patience, PAPER.least_gain, PAPER.hu_jitter) == ("f_avg", 200, 0.005, 0)


@pytest.mark.parametrize(("other_rows", "hole", "kept"), [(6, False, 4), (7, False, 2), (0, True, 3)])
def test_the_patch_rule(other_rows, hole, kept):
    labels, lung = np.ones((64, 64), np.uint8), np.ones((64, 64), bool)
    labels[:other_rows] = 0  # 26 of 32 rows are 81%, and 25 are 78%
    lung[40, 40] = not hole
    assert len(patches.cut(Slice(np.zeros((64, 64), np.int16), lung, labels, (0.4, 0.4)))[0]) == kept


def test_patches_are_cut_at_0_4_mm_and_their_context_holds_no_chest_wall():
    lung = np.zeros((48, 64), bool)
    lung[16:32, :] = True
    hu = np.where(lung, -800, 900).astype(np.int16)
    hu[15], hu[32] = -800, -800
    contexts, _, boxes = patches.cut(Slice(hu, lung, lung.view(np.uint8), (0.8, 0.4)))
    assert boxes.tolist() == [[16, 0, 32, 32], [16, 32, 32, 64]] and (contexts == -800).all()


def test_a_training_context_shows_no_held_out_pixel():
    hu = np.kron(np.arange(9).reshape(3, 3), np.ones((32, 32))).astype(np.int16)
    contexts, _, boxes = patches.cut(Slice(hu, hu >= 0, np.ones(hu.shape, np.uint8), (0.4, 0.4)))
    hidden = patches.hide_neighbours(contexts, np.zeros(9, int), boxes, np.array([0, 5]))
    assert set(np.unique(contexts[4])) == set(range(9)) and set(np.unique(hidden[4])) == set(range(9)) - {0, 5}


def test_every_class_is_brought_to_sixteen_times_the_rarest(lung_data):
    (task,) = prepare(lung_data, [PAPER], None)
    (split,) = task.splits(None, 0)
    rarest = np.bincount(task.samples.labels[split.train]).min()
    assert task.feed(split, 0).quotas.tolist() == [16 * rarest] * 7


def test_a_short_paper_run_gives_its_estimate_and_says_when_patients_are_shared(command, lung_data, tmp_path):
    short = sets({"epochs": 2, "epoch_size": 256, "split": "patch", "held_out_per_class": 10})
    status, output, errors = command("lungild", "train", lung_data, "--out", tmp_path, "--recipe", "paper", *short)
    assert status == 0 and "estimated time" in errors and "patients are shared" in output
    assert len((tmp_path / "predictions.csv").read_text().splitlines()) == 1 + 70


def test_the_patch_counts_of_medseg(real_data):
    samples = api.load(real_data / "medseg")
    assert samples.counts["samples"].tolist() == pytest.approx([7150, 870, 450], rel=0.01)
    assert not samples.problems and not samples.group_of
