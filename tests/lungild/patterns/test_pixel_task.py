from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from common.networks import inference
from common.training.task import Learned
from lungild.data.splits import TissueSplit
from lungild.patterns import networks
from lungild.patterns.pixel_task import PixelTask
from lungild.recipes import BEST
from lungild.slices import Slice


def test_the_unet_is_blind_to_what_lies_far_from_the_lung():
    network = networks.pixel_classifier(replace(BEST, unet_width=4), 2)
    hu, lung = np.zeros((2, 3, 64, 64, 1), np.float32)
    lung[:, :, :16] = 1
    far = 16 + round(BEST.surround_mm / BEST.pixel_mm)
    hu[1, :, far:] = hu[2, :, far - 1 :] = -900
    plain, changed_far_away, changed_nearby = inference.predict([network], (hu, lung))
    assert np.allclose(plain, changed_far_away, atol=1e-6) and not np.allclose(plain, changed_nearby, atol=1e-4)


@pytest.mark.parametrize(("train_slices", "odds"), [([0, 1], BEST.disease_odds), ([0], 1)])
def test_the_odds_of_disease_are_raised_only_after_training_on_healthy_scans(train_slices, odds):
    recipe = replace(BEST, unet_width=1, calibrate=False)
    image = Slice(np.zeros((1, 1)), np.ones((1, 1), bool), np.full((1, 1), 2), (1, 1))  # the second class is healthy
    task = PixelTask(recipe, None, SimpleNamespace(slices=[image, image], of_healthy_scan=np.array([False, True])))

    def untrained(*_):
        network = networks.pixel_classifier(recipe, 3)
        network.set_weights([np.zeros_like(array) for array in network.get_weights()])
        return Learned(network, [])

    network = task.learn(untrained, TissueSplit("1", *[[]] * 3, np.array(train_slices), []), 0).network
    found = inference.predict([network], (np.zeros((1, 8, 8, 1), np.float32),) * 2)[0, 0, 0]
    assert found / found[1] == pytest.approx([odds, 1, odds], abs=0.01)
