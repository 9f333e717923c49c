import random
import runpy

import numpy as np
import pytest

from common import hardware, runtime
from common.runtime import keras


def test_fused_batch_normalisation_equals_that_of_keras():
    data = np.random.default_rng(0).normal(3, 2, (8, 20, 20, 4)).astype(np.float32)
    inputs = keras.Input(data.shape[1:])
    stock, fused = (keras.Model(inputs, keras.layers.BatchNormalization(momentum=0.5)(inputs)) for _ in range(2))
    runtime.tune(fused, "float32")
    for training in (True, False):
        assert np.allclose(stock(data, training=training), fused(data, training=training), atol=2e-3)


def kernel_and_dropout(seed, draws_by_other_threads):
    runtime.start_afresh(seed)
    for _ in range(draws_by_other_threads):
        random.random()
    dense, dropout = keras.layers.Dense(8), keras.layers.Dropout(0.5)
    dense.build((None, 8))
    return np.stack([dense.kernel.numpy(), dropout(np.ones((8, 8), np.float32), training=True)])


def test_a_seed_fixes_weights_and_dropout_whoever_else_draws_random_numbers():
    """`start_afresh` reaches into a private module of Keras for this. If it fails, that module has changed."""
    undisturbed = kernel_and_dropout(seed=1, draws_by_other_threads=0)
    assert np.array_equal(undisturbed, kernel_and_dropout(seed=1, draws_by_other_threads=3))
    for first, second in zip(undisturbed, kernel_and_dropout(seed=2, draws_by_other_threads=0), strict=True):
        assert not np.array_equal(first, second)


@pytest.mark.parametrize("offered", [True, False])
def test_a_card_that_cannot_be_used_is_mentioned(offered, monkeypatch, capsys):
    if "cores" not in runtime.device():
        pytest.skip("this machine's GPU can be used")
    monkeypatch.setattr(hardware, "offers_gpu", lambda: offered)
    runpy.run_path(runtime.__file__)
    assert ("runs on the CPU" in capsys.readouterr().err) == offered
