"""DINOv2's vision transformer (Oquab et al., 2024) in stock Keras layers, with weights in Hugging Face's naming."""

from typing import Any

import numpy as np
from scipy.ndimage import zoom

from common.networks.backbones import with_weights
from common.networks.pretrained import Weights
from common.runtime import keras

layers = keras.layers
PATCH_PX = 14
HEAD_WIDTH = 64


def is_dinov2(weights: Weights) -> bool:
    return "encoder.layer.0.layer_scale1.lambda1" in weights


def dinov2(image: Any, weights: Weights, blocks: int, frozen_blocks: int = 0) -> Any:
    """The first blocks, for a square grey image: a map of each patch's features, with the class token's."""
    side = round(image.shape[1] / PATCH_PX)
    x = layers.Resizing(side * PATCH_PX, side * PATCH_PX)(image) if image.shape[1] % PATCH_PX else image
    x = _tokens(x, weights, side)
    for block in range(blocks):
        x = _block(x, weights, f"encoder.layer.{block}.")
        if block + 1 == frozen_blocks:
            keras.Model(image, x).trainable = False
    x = layers.LayerNormalization(epsilon=1e-6)(x)
    patches = layers.Cropping1D((1, 0))(x)
    class_token = layers.RepeatVector(side**2)(layers.Flatten()(layers.Cropping1D((0, side**2))(x)))
    return layers.Reshape((side, side, -1))(layers.Concatenate()([patches, class_token]))


def _tokens(image: Any, weights: Weights, side: int) -> Any:
    """The class token, then a token per patch. The layer's bias holds the class token and the positions."""
    x = layers.Permute((1, 3, 2, 4))(layers.Reshape((side, PATCH_PX, side, PATCH_PX))(image))
    x = layers.ZeroPadding1D((1, 0))(layers.Reshape((side**2, PATCH_PX**2))(x))
    positions = weights["embeddings.position_embeddings"][0]
    stored_side, width = round(np.sqrt(len(positions) - 1)), positions.shape[1]
    grid = positions[1:].reshape(stored_side, stored_side, width)
    grid = zoom(grid, (side / stored_side, side / stored_side, 1), order=1, mode="nearest", grid_mode=True)
    first = positions[:1] + weights["embeddings.cls_token"][0]
    others = grid.reshape(-1, width) + weights["embeddings.patch_embeddings.projection.bias"]
    kernel = weights["embeddings.patch_embeddings.projection.weight"].sum(axis=1).reshape(width, -1).T
    embedding = layers.EinsumDense("bnp,pd->bnd", (side**2 + 1, width), bias_axes="nd")
    x = embedding(x)
    embedding.set_weights([kernel, np.concatenate([first, others])])
    return x


def _block(x: Any, weights: Weights, prefix: str) -> Any:
    width = x.shape[-1]

    def normalised(x: Any, name: str) -> Any:
        return with_weights(layers.LayerNormalization(epsilon=1e-6), x, weights, prefix + name)

    def added(x: Any, change: Any, name: str) -> Any:
        return layers.Add()([x, layers.Rescaling(weights[f"{prefix}{name}.lambda1"].tolist())(change)])

    attention = layers.MultiHeadAttention(width // HEAD_WIDTH, HEAD_WIDTH)
    inner = normalised(x, "norm1")
    inner = attention(inner, inner)
    names = ("attention.query", "attention.key", "attention.value", "output.dense")
    stored = [weights[f"{prefix}attention.{name}.{part}"].T for name in names for part in ("weight", "bias")]
    attention.set_weights([new.reshape(old.shape) for new, old in zip(stored, attention.weights, strict=True)])
    x = added(x, inner, "layer_scale1")

    inner = with_weights(layers.Dense(4 * width, "gelu"), normalised(x, "norm2"), weights, prefix + "mlp.fc1")
    return added(x, with_weights(layers.Dense(width), inner, weights, prefix + "mlp.fc2"), "layer_scale2")
