"""A process has one backend, so the JAX side of this test is this file run as a program."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from breastus import api
from common import runtime
from common.runs import Run
from common.runtime import keras

TINY = {"epochs": 1, "epoch_size": 64, "input_px": 64, "width": 0.1, "dense_units": 16}


def probabilities_and_gradient(folder):
    """Of a run's saved model. The gradient is the one that Grad-CAM takes: of a class's score, at the last maps."""
    model = runtime.tune(keras.saving.load_model(Run.open(folder).model_files[0], compile=False), "float32")
    images = np.random.default_rng(0).uniform(0, 255, (4, *model.input.shape[1:])).astype(np.float32)
    maps = [layer.output for layer in model.layers if len(layer.output.shape) == 4][-1]
    body, head = keras.Model(model.input, maps), keras.Model(maps, model.output)
    gradient = runtime.gradient(lambda features, contrast: keras.ops.sum(head(features) * contrast))
    first_class = np.eye(model.output.shape[1], dtype=np.float32)[0]
    return model.predict_on_batch(images), np.asarray(gradient(body.predict_on_batch(images), first_class))


def losses_and_variables(train):
    """After two epochs of a network with moving statistics and dropout."""
    runtime.start_afresh(0)
    layers = keras.layers
    model = keras.Sequential([keras.Input((5,)), layers.BatchNormalization(), layers.Dropout(0.3), layers.Dense(1)])
    model.compile("adam", "mse")
    model.optimizer.build(model.trainable_variables)
    batches = [(rows[:, :5], rows[:, 5:]) for rows in np.random.default_rng(0).normal(size=(3, 8, 6)).astype("f")]
    losses = [*train(model, batches), *train(model, batches)]
    return np.concatenate([losses, *map(np.ravel, [*model.variables, *model.optimizer.variables])])


def stock_steps(model, batches):
    return [model.train_on_batch(*batch) for batch in batches]


def outputs_in_threads():
    """As a map calls its network. Every row is of the same input."""
    inputs = keras.Input((64,))
    model = runtime.tune(keras.Model(inputs, keras.layers.Dense(3)(keras.layers.Dense(512)(inputs))), "float32")
    with ThreadPoolExecutor(4) as pool:
        return np.concatenate(list(pool.map(model.predict_on_batch, np.ones((200, 1, 64), np.float32))))


@pytest.fixture(scope="module")
def jax_folder(breast_data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("jax")
    line = [sys.executable, "-m", "tests.test_jax", breast_data, folder]
    subprocess.run(line, cwd=Path(__file__).parents[1], env=os.environ | {"KERAS_BACKEND": "jax"}, check=True)
    return folder


@pytest.mark.slow
def test_our_steps_in_jax_give_the_losses_and_weights_of_stock_keras(jax_folder):
    with_jax = np.load(jax_folder / "answers.npz")
    assert len(set(with_jax["ours"][:6])) == 6
    np.testing.assert_array_equal(with_jax["ours"], with_jax["stock"])


@pytest.mark.slow
def test_threads_can_share_a_network_in_jax(jax_folder):
    outputs = np.load(jax_folder / "answers.npz")["threads"]
    assert outputs.shape == (200, 3) and outputs.any() and (outputs == outputs[0]).all()


@pytest.mark.slow
def test_a_model_trained_with_jax_answers_the_same_in_tensorflow(jax_folder):
    with_jax = np.load(jax_folder / "answers.npz")
    assert with_jax["backend"] == "jax"
    probabilities, gradient = probabilities_and_gradient(jax_folder / "run")
    assert np.ptp(probabilities, axis=0).max() > 1e-4 and gradient.any()
    np.testing.assert_allclose(with_jax["probabilities"], probabilities, atol=1e-5)
    np.testing.assert_allclose(with_jax["gradient"], gradient, atol=1e-3 * np.abs(gradient).max())


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    api.train(data, out / "run", settings=TINY)
    probabilities, gradient = probabilities_and_gradient(out / "run")
    answers = {"backend": keras.backend.backend(), "probabilities": probabilities, "gradient": gradient}
    steps = {"ours": losses_and_variables(runtime.train_on), "stock": losses_and_variables(stock_steps)}
    np.savez(out / "answers.npz", **answers, **steps, threads=outputs_in_threads())
