"""The ending that every network has, and new models made from the layers of trained ones."""

from typing import Any

import numpy as np

from common import runtime
from common.runtime import keras

IMPOSSIBLE = -1e30  # a logit. Minus infinity would make gradients NaN


def probabilities(logits: Any, temperature: float = 1) -> Any:
    """The end of every network: calibration, then softmax."""
    tempered = keras.layers.Rescaling(1 / temperature, name="exact_temperature")(logits)
    return keras.layers.Softmax(name="exact_probabilities")(tempered)


def logits_of(network: keras.Model) -> Any:
    return network.get_layer("exact_temperature").input


def with_temperature(network: keras.Model, temperature: float) -> keras.Model:
    return submodel(network.input, probabilities(logits_of(network), temperature), network.name)


def averaged(network: keras.Model, partner: keras.Model) -> keras.Model:
    """One flat model whose logits are the mean of the two networks'."""

    def renamed(layer: Any) -> Any:
        return type(layer).from_config(layer.get_config() | {"name": f"{layer.name}_partner"})

    partner = submodel(partner.input, logits_of(partner))
    copy = keras.models.clone_model(partner, network.input, renamed)
    copy.set_weights(partner.get_weights())
    logits = keras.layers.Average(name="exact_mean_logits")([logits_of(network), copy.output])
    return submodel(network.input, probabilities(logits), network.name)


def submodel(inputs: Any, outputs: Any, name: str | None = None) -> keras.Model:
    """A model that shares these layers, and so their weights and precision."""
    model = keras.Model(inputs, outputs, name=name)
    model.jit_compile = runtime.JIT
    return model


def first_kernels(network: keras.Model) -> np.ndarray:
    """The first convolution's kernels on the first input channel, as (kernel, row, column)."""
    first = next(layer for layer in network.layers if isinstance(layer, keras.layers.Conv2D))
    return np.moveaxis(first.get_weights()[0][:, :, 0], -1, 0)
