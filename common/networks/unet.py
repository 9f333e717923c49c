"""The U-Net, after Ronneberger et al. (2015)."""

from collections.abc import Sequence
from typing import Any

from common.runtime import keras

layers = keras.layers


def unet(x: Any, width: int, levels: int, dropout: float = 0) -> Any:
    """A map of `width` features at the input's size, whose sides must be multiples of 2 ** (levels - 1).

    Each level has twice the filters of the one above. Skips are added, not concatenated, which halves the decoder.
    """
    skips = []
    for level in range(levels - 1):
        skips.append(convolutions(x, width * 2**level, repeats=2))
        x = layers.MaxPooling2D(2)(skips[-1])
    x = convolutions(x, width * 2 ** (levels - 1), repeats=2)
    if dropout:
        x = layers.SpatialDropout2D(dropout)(x)
    for skip in reversed(skips):
        filters = skip.shape[-1]
        x = layers.Add()([layers.Conv2DTranspose(filters, 2, 2)(x), skip])
        x = convolutions(x, filters, repeats=1)
    return x


def decoder(maps: Sequence[Any], widths: Sequence[int]) -> Any:
    """A light way back up through an encoder's maps, finest first. Each of `widths` doubles the size once."""
    x = maps[-1]
    for skip, filters in zip(reversed(maps[:-1]), widths, strict=False):
        x = layers.Add()([layers.Conv2DTranspose(filters, 2, 2)(x), layers.Conv2D(filters, 1)(skip)])
        x = convolutions(x, filters, repeats=1)
    return x


def convolutions(x: Any, filters: int, repeats: int) -> Any:
    for _ in range(repeats):
        x = layers.Conv2D(filters, 3, padding="same", use_bias=False)(x)
        x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    return x
