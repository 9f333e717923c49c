"""The ending that every network has, and new models made from the layers of trained ones."""

from collections.abc import Sequence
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


def rescaled(network: keras.Model, temperature: float, offsets: np.ndarray) -> keras.Model:
    """Calibrated once more: its calibrated logits are divided by `temperature`, and `offsets` are added."""
    before = network.get_layer("exact_temperature")
    offsets = np.divide(before.offset, temperature) + offsets
    layer = keras.layers.Rescaling(before.scale / temperature, offsets.tolist(), name="exact_temperature")
    return submodel(network.input, keras.layers.Softmax(name="exact_probabilities")(layer(before.input)), network.name)


def heads(network: keras.Model) -> list[Any]:
    """The last layer of its network, and of that one's partner if it is an average of two."""
    found = [layer for layer in network.layers if layer.name.startswith(("logits", "exact_logits"))]
    return sorted(found, key=lambda layer: layer.name)


def with_new_head(network: keras.Model, head: Any, known: Sequence[int | None]) -> keras.Model:
    """The layers below one of its `heads`, under a new one. `known` is each class's index in the old head, if any."""
    size = {"units" if "units" in head.get_config() else "filters": len(known)}
    new_head = type(head).from_config(head.get_config() | size | {"name": head.name.removesuffix("_partner")})
    logits = new_head(head.input)
    # A new class starts as the mean of the old ones: neither favoured nor ruled out.
    new_head.set_weights(
        [
            np.stack([old.mean(axis=-1) if index is None else old[..., index] for index in known], axis=-1)
            for old in head.get_weights()
        ]
    )
    images = [tensor for tensor in network.inputs if len(tensor.shape) == 4]
    return submodel(images if len(images) > 1 else images[0], probabilities(logits), network.name)


def ensemble(members: Sequence[keras.Model], flip: tuple[int, ...] = ()) -> keras.Model:
    """`inference.predict` as a model, in which the members stay whole. It takes the inputs of the one with the most."""
    widest = max(members, key=lambda member: len(member.inputs))
    inputs = [keras.Input(tensor.shape[1:], name=tensor.name) for tensor in widest.inputs]

    def flipped(tensor: Any) -> Any:
        return keras.ops.flip(tensor, flip) if len(tensor.shape) == 4 else tensor

    outputs = []
    for number, member in enumerate(members, start=1):
        nested = keras.Model(member.input, member.output, name=f"member_{number}")
        taken = keras.tree.pack_sequence_as(member.input, inputs[: len(member.inputs)])
        outputs.append(nested(taken))
        if flip:
            outputs.append(flipped(nested(keras.tree.map_structure(flipped, taken))))
    mean = keras.layers.Average(name="probabilities")(outputs) if len(outputs) > 1 else outputs[0]
    return keras.Model(inputs if len(inputs) > 1 else inputs[0], mean, name=widest.name)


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
    return runtime.compiled_anew(keras.Model(inputs, outputs, name=name))


def first_kernels(network: keras.Model) -> np.ndarray:
    """The first convolution's kernels on the first input channel, as (kernel, row, column)."""
    first = next(layer for layer in network.layers if isinstance(layer, keras.layers.Conv2D))
    return np.moveaxis(first.get_weights()[0][:, :, 0], -1, 0)
