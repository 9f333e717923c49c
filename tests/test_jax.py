"""A process has one backend, so the JAX side of this test is this file run as a program."""

import os
import subprocess
import sys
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


@pytest.mark.slow
def test_a_model_trained_with_jax_answers_the_same_in_tensorflow(breast_data, tmp_path):
    line = [sys.executable, "-m", "tests.test_jax", breast_data, tmp_path]
    subprocess.run(line, cwd=Path(__file__).parents[1], env=os.environ | {"KERAS_BACKEND": "jax"}, check=True)
    with_jax = np.load(tmp_path / "answers.npz")
    assert with_jax["backend"] == "jax"
    probabilities, gradient = probabilities_and_gradient(tmp_path / "run")
    assert np.ptp(probabilities, axis=0).max() > 1e-4 and gradient.any()
    np.testing.assert_allclose(with_jax["probabilities"], probabilities, atol=1e-5)
    np.testing.assert_allclose(with_jax["gradient"], gradient, atol=1e-3 * np.abs(gradient).max())


if __name__ == "__main__":
    data, out = map(Path, sys.argv[1:])
    api.train(data, out / "run", settings=TINY)
    probabilities, gradient = probabilities_and_gradient(out / "run")
    np.savez(out / "answers.npz", backend=keras.backend.backend(), probabilities=probabilities, gradient=gradient)
