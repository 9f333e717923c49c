"""DINOv2 against NumPy, on made-up weights in Hugging Face's layout; and compact model files."""

import numpy as np
from scipy.special import erf, softmax

from breastus import api
from breastus.recipes import PAPER
from common import recipes
from common.networks import graphs, model_files, transformer
from common.networks.compact import compact
from common.runtime import keras

WIDTH = 128


def made_up(rng):
    shapes = {
        "embeddings.cls_token": (1, 1, WIDTH),
        "embeddings.position_embeddings": (1, 5, WIDTH),
        "embeddings.patch_embeddings.projection.weight": (WIDTH, 3, 14, 14),
        "embeddings.patch_embeddings.projection.bias": (WIDTH,),
    }
    dense = {f"attention.attention.{name}": (WIDTH, WIDTH) for name in ("query", "key", "value")}
    dense |= {"attention.output.dense": (WIDTH, WIDTH), "mlp.fc1": (4 * WIDTH, WIDTH), "mlp.fc2": (WIDTH, 4 * WIDTH)}
    for name, shape in (dense | {"norm1": (WIDTH,), "norm2": (WIDTH,)}).items():
        shapes |= {f"encoder.layer.0.{name}.weight": shape, f"encoder.layer.0.{name}.bias": shape[:1]}
    shapes |= {f"encoder.layer.0.layer_scale{number}.lambda1": (WIDTH,) for number in (1, 2)}
    return {name: rng.normal(0, 0.1 if len(shape) > 1 else 1, shape).astype("f4") for name, shape in shapes.items()}


def in_numpy(pixels, stored):
    def dense(x, name):
        return x @ stored[f"encoder.layer.0.{name}.weight"].T + stored[f"encoder.layer.0.{name}.bias"]

    def standard(x):
        return (x - x.mean(axis=-1, keepdims=True)) / x.std(axis=-1, keepdims=True)

    def norm(x, name):
        return standard(x) * stored[f"encoder.layer.0.{name}.weight"] + stored[f"encoder.layer.0.{name}.bias"]

    kernel, bias = (stored[f"embeddings.patch_embeddings.projection.{part}"] for part in ("weight", "bias"))
    patches = [(pixels[y : y + 14, x : x + 14] * kernel).sum(axis=(1, 2, 3)) + bias for y in (0, 14) for x in (0, 14)]
    x = np.r_[stored["embeddings.cls_token"][0], patches] + stored["embeddings.position_embeddings"][0]
    heads = (
        np.split(dense(norm(x, "norm1"), f"attention.attention.{name}"), 2, 1) for name in ("query", "key", "value")
    )
    attended = np.hstack([softmax(query @ key.T / 8, axis=1) @ value for query, key, value in zip(*heads, strict=True)])
    x += dense(attended, "attention.output.dense") * stored["encoder.layer.0.layer_scale1.lambda1"]
    hidden = dense(norm(x, "norm2"), "mlp.fc1")
    x += dense(hidden * (1 + erf(hidden / np.sqrt(2))) / 2, "mlp.fc2") * stored["encoder.layer.0.layer_scale2.lambda1"]
    return np.c_[standard(x)[1:], np.tile(standard(x)[0], (4, 1))].reshape(2, 2, -1)


def test_onnx_runtime_runs_a_transformer(tmp_path):
    import onnxruntime

    rng, image = np.random.default_rng(0), keras.Input((32, 32, 1), name="image")
    features = keras.layers.GlobalAveragePooling2D()(transformer.dinov2(image, made_up(rng), 1))
    network = keras.Model(image, graphs.probabilities(keras.layers.Dense(2)(features)))
    about = {"application": "breastus", "recipe": recipes.stored(PAPER), "classes": ["a", "b"], "positive_classes": []}
    model_files.save(network, tmp_path / "a.keras", about | {"trained_on": "", "synthetic": True})
    session = onnxruntime.InferenceSession(api.export(tmp_path / "a.keras", tmp_path / "a.onnx"))
    pixels = rng.normal(size=(3, 32, 32, 1)).astype("f4")
    np.testing.assert_allclose(session.run(None, {"image": pixels})[0], network(pixels), atol=1e-4)


def test_dinov2_and_its_compact_file(tmp_path):
    rng = np.random.default_rng(0)
    stored, pixels, image = made_up(rng), rng.normal(size=(28, 28)).astype("f4"), keras.Input((28, 28, 1))
    network, wanted = keras.Model(image, transformer.dinov2(image, stored, 1)), in_numpy(pixels, stored)
    np.testing.assert_allclose(network(pixels[None, ..., None])[0], wanted, atol=1e-3)

    path = tmp_path / "model.keras"
    model_files.save(network, path, {"kept": 1}, companions={"twin": model_files.as_companion(network)})
    before = path.stat().st_size
    compact(path)
    assert path.stat().st_size < 0.35 * before and model_files.read_about(path) == {"kept": 1}
    twin = model_files.load_companion(model_files.read_companions(path)["twin"], "float32")
    for loaded in (keras.saving.load_model(path), twin):
        assert 0 < np.abs(np.asarray(loaded(pixels[None, ..., None])[0]) - wanted).mean() < 0.05
