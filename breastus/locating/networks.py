"""The finder and the outliner. Each takes a grey view from 0 to 255, and gives each pixel's probability of lesion."""

from typing import Any

from breastus.locating.views import FINDER, FINDER_PX, OUTLINER, OUTLINER_PX
from common.networks import backbones, pretrained
from common.networks.unet import convolutions, decoder
from common.runtime import keras

layers, ops = keras.layers, keras.ops
GREY_MEAN, GREY_SPREAD = 76.5, 56.1  # typical of B-mode around a lesion


def normalised(image: Any) -> Any:
    return layers.Rescaling(1 / GREY_SPREAD, -GREY_MEAN / GREY_SPREAD, name="exact_normalisation")(image)


def finder(weights: str) -> keras.Model:
    return _segmenter(FINDER, FINDER_PX, weights, stages=3, widths=(96, 48, 24), start_logit=-3)


def outliner(weights: str) -> keras.Model:
    return _segmenter(OUTLINER, OUTLINER_PX, weights, stages=2, widths=(48, 24), start_logit=0)


def _segmenter(
    name: str, size: int, weights: str, stages: int, widths: tuple[int, ...], start_logit: float
) -> keras.Model:
    """A ResNet's first stages, one narrow level below them for context, and a decoder up to a quarter of the size."""
    image = keras.Input((size, size, 1), name="image")
    maps = backbones.resnet(normalised(image), pretrained.fetch(weights), stages)
    maps.append(convolutions(layers.MaxPooling2D(2)(maps[-1]), 96, repeats=2))
    start = keras.initializers.Constant(start_logit)
    logits = layers.Conv2D(1, 1, bias_initializer=start, name="exact_logits")(decoder(maps, widths))
    logits = layers.UpSampling2D(4, interpolation="bilinear", name="exact_enlarged")(logits)
    return keras.Model(image, layers.Activation("sigmoid", name="exact_probabilities")(logits), name=f"breastus_{name}")


def loss(targets: Any, logits: Any) -> Any:
    """Cross-entropy, plus one minus the Dice of each image that has a lesion: small ones count as much as large."""
    found, pixels = ops.sigmoid(logits), (1, 2, 3)
    dice = (2 * ops.sum(found * targets, pixels) + 1) / (ops.sum(found + targets, pixels) + 1)
    has_lesion = ops.cast(ops.max(targets, pixels) > 0.5, dice.dtype)
    return ops.mean(ops.binary_crossentropy(targets, logits, from_logits=True)) + ops.mean(has_lesion * (1 - dice))
