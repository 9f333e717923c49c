"""ImageNet networks in stock Keras layers, with weights from safetensors files in torchvision's naming."""

from typing import Any

import numpy as np

from common.errors import InputError
from common.networks.pretrained import Weights
from common.runtime import keras

layers = keras.layers


def with_weights(layer: Any, x: Any, weights: Weights, name: str, parts: tuple[str, ...] = ("weight", "bias")) -> Any:
    """A layer called on `x`, and given the weights stored under `name` if there are any."""
    x = layer(x)
    if not weights:
        return x
    for variable, part in zip(layer.weights, parts, strict=False):
        stored = weights.get(f"{name}.{part}", np.empty(0))
        # PyTorch keeps kernels as (output, input, row, column), and Keras as (row, column, input, output).
        stored = stored.transpose(2, 3, 1, 0) if stored.ndim == 4 else stored.T
        if stored.ndim == 4 and variable.shape[2] == 1:  # a grey image is the same in all three channels
            stored = stored.sum(axis=2, keepdims=True)
        if stored.shape != tuple(variable.shape):
            raise InputError(f"the weights have no {name}.{part} of this network's shape. Check --set weights.")
        variable.assign(stored.astype(np.float32))
    return x


def resnet(x: Any, weights: Weights, stages: int) -> list[Any]:
    """The last map of each of the first stages of ResNet-18 or -34 (He et al., 2016), from a quarter of the size.

    Layers that halve the map are padded on both sides, as they were in pretraining. Keras' "same" pads one side.
    """

    def conv_and_norm(x: Any, conv: str, norm: str, filters: int, size: int, stride: int) -> Any:
        if stride == 2 and size > 1:
            x = layers.ZeroPadding2D(size // 2)(x)
        padding = "valid" if stride == 2 else "same"
        x = with_weights(layers.Conv2D(filters, size, stride, padding, use_bias=False), x, weights, conv)
        statistics = ("weight", "bias", "running_mean", "running_var")
        return with_weights(layers.BatchNormalization(momentum=0.9, epsilon=1e-5), x, weights, norm, statistics)

    x = layers.ReLU()(conv_and_norm(x, "conv1", "bn1", 64, 7, 2))
    x = layers.MaxPooling2D(3, 2)(layers.ZeroPadding2D(1)(x))
    maps = []
    for stage in range(1, stages + 1):
        filters = 64 * 2 ** (stage - 1)
        stored_blocks = {key.split(".")[1] for key in weights if key.startswith(f"layer{stage}.")}
        for block in range(max(2, len(stored_blocks))):
            prefix = f"layer{stage}.{block}."
            stride = 2 if stage > 1 and block == 0 else 1
            inner = layers.ReLU()(conv_and_norm(x, prefix + "conv1", prefix + "bn1", filters, 3, stride))
            inner = conv_and_norm(inner, prefix + "conv2", prefix + "bn2", filters, 3, 1)
            if stride == 2:
                x = conv_and_norm(x, prefix + "downsample.0", prefix + "downsample.1", filters, 1, 2)
            x = layers.ReLU(name=f"stage{stage}_block{block + 1}")(layers.Add()([x, inner]))
        maps.append(x)
    return maps


def alexnet(x: Any, weights: Weights, dropout: float) -> Any:
    """AlexNet (Krizhevsky et al., 2012) in its one-GPU form, up to the last hidden layer."""
    plan = {0: (64, 11, 4, 2), 3: (192, 5, 1, 2), 6: (384, 3, 1, 1), 8: (256, 3, 1, 1), 10: (256, 3, 1, 1)}
    if x.shape[1] < 63:
        raise InputError(f"AlexNet needs at least 63 pixels, not {x.shape[1]}. Raise --set input_px.")
    for index, (filters, size, stride, padding) in plan.items():
        conv = layers.Conv2D(filters, size, stride, activation="relu", kernel_initializer="he_normal")
        x = with_weights(conv, layers.ZeroPadding2D(padding)(x), weights, f"features.{index}")
        if index in (0, 3, 10):
            x = layers.MaxPooling2D(3, 2)(x)
    return _hidden_layers(x, weights, 6, ("classifier.1", "classifier.4"), dropout)


def vgg16(x: Any, weights: Weights, dropout: float) -> Any:
    """VGG-16 (Simonyan and Zisserman, 2015), up to the last hidden layer."""
    index = 0
    for filters, repeats in ((64, 2), (128, 2), (256, 3), (512, 3), (512, 3)):
        for _ in range(repeats):
            conv = layers.Conv2D(filters, 3, padding="same", activation="relu", kernel_initializer="he_normal")
            x = with_weights(conv, x, weights, f"features.{index}")
            index += 2
        x = layers.MaxPooling2D(2)(x)
        index += 1
    timm_naming = "pre_logits.fc1.weight" in weights
    names = ("pre_logits.fc1", "pre_logits.fc2") if timm_naming else ("classifier.0", "classifier.3")
    return _hidden_layers(x, weights, 7, names, dropout)


def _hidden_layers(x: Any, weights: Weights, side: int, names: tuple[str, str], dropout: float) -> Any:
    """Two layers of 4096 units, which were trained on a map of `side` × `side`.

    For a smaller input, each cell takes the summed weights of the cells that it covers. That equals
    stretching the map to `side`, with a fraction of the parameters.
    """
    _, rows, _, channels = x.shape
    first, second = (f"{name}.weight" for name in names)
    if first in weights and second in weights and weights[first].size == 4096 * channels * side**2:
        covers = np.eye(rows, dtype=np.float32)[np.arange(side) * rows // side]
        kernel = weights[first].reshape(4096, channels, side, side)
        kernel = np.einsum("ucij,ir,js->ursc", kernel, covers, covers, optimize=True)
        weights = weights | {first: kernel.reshape(4096, -1), second: weights[second].reshape(4096, -1)}
    x = layers.Flatten()(x)
    for name in names:
        x = layers.Dropout(dropout)(with_weights(layers.Dense(4096, activation="relu"), x, weights, name))
    return x
