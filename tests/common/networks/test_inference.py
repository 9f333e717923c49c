from types import SimpleNamespace

import numpy as np
import pytest

from common.networks import graphs, inference, model_files
from common.runtime import keras

IMAGES = np.random.default_rng(0).random((5, 3, 4, 1), np.float32)


def network(function):
    return SimpleNamespace(predict_on_batch=function)


def test_an_ensemble_of_classifiers_averages_members_and_mirrors():
    members = [network(lambda batch, k=k: k * batch[0][:, 0, 0] + batch[1]) for k in (1, 3)]
    offsets = np.arange(5, dtype=np.float32)[:, None]
    found = inference.in_batches(members, lambda rows: (IMAGES[rows], offsets[rows]), np.arange(5), 2, inference.MIRROR)
    assert np.allclose(found, IMAGES[:, 0, 0] + IMAGES[:, 0, -1] + offsets)


def test_a_lone_image_never_goes_through_a_network_alone():
    sizes = []
    doubling = network(lambda batch: sizes.append(len(batch)) or 2 * batch)
    assert np.array_equal(inference.in_batches([doubling], np.asarray, IMAGES[:1], 1), 2 * IMAGES[:1])
    assert np.array_equal(inference.in_slices(doubling, IMAGES[:1]), 2 * IMAGES[:1])
    assert sizes == [2, 2]


def test_maps_are_turned_back_before_they_are_averaged():
    ramp = np.arange(4, dtype=np.float32)[:, None]
    found = inference.predict([network(lambda batch: batch + ramp)], IMAGES, inference.HALF_TURN)
    assert np.allclose(found, IMAGES + 1.5)


def test_an_averaged_model_is_flat_and_averages_logits(tmp_path):
    def linear(weight):
        x = keras.Input((1,))
        model = keras.Model(x, graphs.probabilities(keras.layers.Dense(2, use_bias=False, name="exact_logits")(x)))
        model.set_weights([np.array([[0, weight]])])
        return model

    model_files.save(graphs.averaged(linear(1), linear(3)), tmp_path / "model.keras", {})
    probability = model_files.load(tmp_path / "model.keras").predict_on_batch(np.ones((1, 1)))[0, 1]
    assert probability == pytest.approx(1 / (1 + np.exp(-2)), abs=1e-4)
