"""The networks. Each takes a grey region from 0 to 255, and gives class probabilities."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from breastus.locating.networks import normalised
from breastus.recipes import BreastRecipe
from common.errors import InputError
from common.networks import backbones, graphs, inference, pretrained, transformer
from common.runtime import keras

layers = keras.layers
IMAGE_LOGITS = "exact_logits"
# Chosen on validation. Freezing the first blocks makes a step a quarter shorter.
TRANSFORMER_BLOCKS, FROZEN_BLOCKS = 9, 3
HEAD_GAIN = 15  # makes a new head learn this much faster than the pretrained transformer below it


def build(recipe: BreastRecipe, classes: int) -> keras.Model:
    image = keras.Input((recipe.input_px, recipe.input_px, 1), name="image")
    x = normalised(image)
    if recipe.network == "paper":
        x = hizukuri(x, recipe)
    elif recipe.network == "alexnet":
        x = backbones.alexnet(x, pretrained.fetch(recipe.weights), recipe.dropout)
    else:
        x = layers.Dropout(recipe.dropout)(pretrained_features(x, pretrained.fetch(recipe.weights)))
    # A random head would jolt pretrained layers.
    start = "zeros" if recipe.weights and recipe.network != "paper" else "glorot_uniform"
    logits = layers.Dense(classes, kernel_initializer=start, name=IMAGE_LOGITS)(x)
    return keras.Model(image, graphs.probabilities(logits), name=f"breastus_{recipe.network}")


def pretrained_features(x: Any, weights: pretrained.Weights) -> Any:
    """Of a ResNet, or of DINOv2 where the weights are that network's."""
    if transformer.is_dinov2(weights):
        x = transformer.dinov2(x, weights, TRANSFORMER_BLOCKS, FROZEN_BLOCKS)
        return layers.Rescaling(HEAD_GAIN)(layers.GlobalAveragePooling2D()(x))
    # The fourth stage holds three quarters of the weights, and added nothing on validation.
    return layers.GlobalAveragePooling2D()(backbones.resnet(x, weights, stages=3)[-1])


def with_further_heads(model: keras.Model, sizes: Sequence[int]) -> keras.Model:
    """For training: probabilities (sample, head, class), the model's own first. Shorter heads are padded with zeros."""
    features = model.get_layer(IMAGE_LOGITS).input
    logits = [model.layers[-1].input]
    for number, size in enumerate(sizes, start=1):
        logits.append(layers.Dense(size, kernel_initializer="zeros", name=f"exact_further_head_{number}")(features))
    widest = max(head.shape[1] for head in logits)
    padded = [
        keras.ops.pad(head, ((0, 0), (0, widest - head.shape[1])), constant_values=graphs.IMPOSSIBLE) for head in logits
    ]
    return keras.Model(
        model.input, layers.Softmax(name="exact_probabilities")(keras.ops.stack(padded, axis=1)), name=model.name
    )


def add_to_logits(model: keras.Model, offsets: np.ndarray) -> None:
    for head in graphs.heads(model):
        head.bias.assign_add(offsets.astype(np.float32))


def branches(model: keras.Model) -> list[keras.Model]:
    """Each network in a model, from the image to its own logits."""
    return [graphs.submodel(model.inputs[0], head.output) for head in graphs.heads(model)]


def hizukuri(x: Any, recipe: BreastRecipe) -> Any:
    """Hizukuri and Nakayama, Diagnostics 8(3), 2018, Fig. 2: maps of 112, 55, 27 and 13 from 224 pixels.

    With three convolutions the last is dropped; with five, one more like it comes before the last pooling.
    """
    plan = [(64, 7), (192, 5), (256, 3), (256, 3), (256, 3)][: recipe.convolutions]
    for number, (filters, size) in enumerate(plan, start=1):
        stride = 2 if number == 1 else 1
        filters = max(1, round(filters * recipe.width))
        x = layers.Conv2D(filters, size, stride, "same", activation="relu", name=f"conv{number}")(x)
        if number <= 3:
            x = layers.BatchNormalization(momentum=0.9, name=f"norm{number}")(x)
        if number <= 3 or number == len(plan):
            if x.shape[1] < 3:
                raise InputError(f"input_px is {recipe.input_px}; the paper's network needs at least 61.")
            x = layers.MaxPooling2D(3, 2, name=f"pool{number}")(x)
    x = layers.Flatten()(x)
    for number in (1, 2):
        x = layers.Dense(recipe.dense_units, activation="relu", name=f"dense{number}")(x)
        x = layers.Dropout(recipe.dropout)(x)
    return x


def outline_input(measures: np.ndarray) -> np.ndarray:
    """The measures and a 1; all zeros without an outline, so that the image alone decides."""
    known = np.isfinite(measures).all(axis=1, keepdims=True)
    return np.where(known, np.c_[measures, np.ones(len(measures))], 0).astype(np.float32)


def inputs(model: keras.Model, images: np.ndarray, measures: np.ndarray) -> inference.Inputs:
    """A stored model whose recipe has `outline` may take the measures of the shape as a second input."""
    images = images[..., None].astype(np.float32)
    return (images, outline_input(measures)) if len(model.inputs) == 2 else images
