import numpy as np
import pytest
from safetensors.numpy import save_file
from scipy.signal import correlate

from common import runtime
from common.errors import InputError
from common.networks import backbones, models
from common.runtime import keras


def test_fused_batch_normalisation_equals_keras_own():
    data = np.random.default_rng(0).normal(3, 2, (8, 20, 20, 4)).astype(np.float32)
    inputs = keras.Input(data.shape[1:])
    stock, fused = (keras.Model(inputs, keras.layers.BatchNormalization(momentum=0.5)(inputs)) for _ in range(2))
    runtime.tune(fused, "float32")
    for training in (True, False):
        assert np.allclose(stock(data, training=training), fused(data, training=training), atol=2e-3)


def test_an_averaged_model_is_flat_and_averages_logits(tmp_path):
    def linear(weight):
        x = keras.Input((1,))
        model = keras.Model(x, models.probabilities(keras.layers.Dense(2, use_bias=False, name="exact_logits")(x)))
        model.set_weights([np.array([[0, weight]])])
        return model

    models.save(models.averaged(linear(1), linear(3)), tmp_path / "model.keras", {})
    assert models.load(tmp_path / "model.keras")[0].predict_on_batch(np.ones((1, 1)))[0, 1] == pytest.approx(
        0.8808, abs=1e-4
    )


def test_alexnet_weights_in_torchvisions_naming_and_layout(tmp_path):
    rng = np.random.default_rng(0)
    shapes = {0: (64, 3, 11, 11), 3: (192, 64, 5, 5), 6: (384, 192, 3, 3), 8: (256, 384, 3, 3), 10: (256, 256, 3, 3)}
    shapes = {f"features.{index}": shape for index, shape in shapes.items()}
    shapes |= {"classifier.1": (4096, 9216), "classifier.4": (4096, 4096)}
    stored = {}
    for name, shape in shapes.items():
        stored[f"{name}.weight"] = (rng.random(shape, np.float32) - 0.5) * np.float32(5 / np.prod(shape[1:]) ** 0.5)
        stored[f"{name}.bias"] = rng.random(shape[0], np.float32)
    save_file(stored, tmp_path / "model.safetensors")
    image = keras.Input((127, 127, 3))
    hidden = backbones.alexnet(image, backbones.fetch(str(tmp_path)), 0.5)
    layers = keras.Model(image, hidden).layers
    flat = next(index for index, layer in enumerate(layers) if isinstance(layer, keras.layers.Flatten))
    pixels = rng.random((1, 127, 127, 3), np.float32)
    first, last, dense = map(
        np.asarray, keras.Model(image, [layers[i].output for i in (2, flat - 1, flat + 1)])(pixels)
    )

    padded = np.pad(pixels[0].transpose(2, 0, 1), ((0, 0), (2, 2), (2, 2)))
    wanted = correlate(padded, stored["features.0.weight"][7], "valid")[0, ::4, ::4] + stored["features.0.bias"][7]
    assert np.allclose(first[0, ..., 7], wanted.clip(0), atol=1e-4)
    stretched = last[0].transpose(2, 0, 1).repeat(2, axis=1).repeat(2, axis=2).ravel()
    assert np.allclose(
        dense[0], (stored["classifier.1.weight"] @ stretched + stored["classifier.1.bias"]).clip(0), atol=1e-2
    )
    with pytest.raises(InputError, match=r"conv1\.weight"):
        backbones.resnet(image, stored, 1)
    with pytest.raises(InputError, match="does not exist"):
        backbones.fetch(str(tmp_path / "absent.safetensors"))
