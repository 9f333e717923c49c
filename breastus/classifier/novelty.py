"""Telling an input that is unlike the training images, by the Mahalanobis distance of its mid-level textures."""

from typing import Any

import numpy as np

from breastus.classifier import networks
from common.data.splits import Split
from common.networks import graphs, inference
from common.runtime import keras

LIMIT = 1.7  # times the validation images' median distance
MOST_TRAINING_IMAGES = 3000


def texture_layer(model: keras.Model, largest: float) -> str:
    """The name of the last map that is about an eighth of the image, and no larger than `largest`."""
    side = model.inputs[0].shape[1]
    maps = [
        layer for layer in networks.branches(model)[0].layers if layer.name.startswith(("stage", "pool", "max_pool"))
    ]
    maps = [layer for layer in maps if layer.name.startswith("stage")] or maps
    eighth = [layer for layer in maps if side / 10 <= layer.output.shape[1] <= largest]
    return (eighth or maps)[-1].name


def textures(model: keras.Model, layer: str) -> Any:
    """Each channel's mean: a symbolic tensor."""
    return keras.layers.GlobalAveragePooling2D(name="exact_textures")(model.get_layer(layer).output)


def with_textures(model: keras.Model, fitted: dict[str, Any]) -> keras.Model:
    """A model whose output is the probabilities, followed by the `textures`."""
    layer = fitted.get("layer") or texture_layer(model, model.inputs[0].shape[1] / 8)  # 0.2.0 stored no name
    both = keras.layers.Concatenate(name="exact_with_textures")([model.output, textures(model, layer)])
    return graphs.submodel(model.input, both)


def fit(model: keras.Model, images: np.ndarray, split: Split) -> dict[str, Any]:
    from sklearn.covariance import LedoitWolf

    layer = texture_layer(model, np.ceil(model.inputs[0].shape[1] / 8))
    describe = graphs.submodel(model.inputs[0], textures(model, layer))
    train, validation = (
        inference.in_batches([describe], lambda batch: images[batch, ..., None].astype(np.float32), indices, 16)
        for indices in (split.train[:: 1 + len(split.train) // MOST_TRAINING_IMAGES], split.validation)
    )
    mean, spread = _compressed(train).mean(axis=0), _compressed(train).std(axis=0) + 1e-3
    covariance = LedoitWolf().fit((_compressed(train) - mean) / spread).covariance_
    variances, axes = np.linalg.eigh(covariance)
    fitted = {"mean": mean, "whitening": axes / np.sqrt(variances.clip(1e-3)) / spread[:, None]}
    fitted["whitening"] /= LIMIT * np.median(strangeness(fitted, validation)) + 1e-9
    return fitted | {"layer": layer}


def strangeness(fitted: dict[str, Any], features: np.ndarray) -> np.ndarray:
    """Above 1 is unlike the training images."""
    return np.linalg.norm((_compressed(features) - fitted["mean"]) @ np.asarray(fitted["whitening"]), axis=-1)


def _compressed(features: np.ndarray) -> np.ndarray:
    return np.sign(features) * np.sqrt(np.abs(features))
