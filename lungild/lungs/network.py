"""The lung segmenter's network."""

from common.networks import graphs
from common.networks.unet import unet
from common.runtime import keras
from lungild.lungs.recipe import CLASSES, LEVELS, SegmenterRecipe

layers = keras.layers
WINDOWS_HU = {"wide": (-1000, 500), "soft_tissue": (-160, 240)}


def build(recipe: SegmenterRecipe) -> keras.Model:
    """From Hounsfield units (row, column, 1), sides a multiple of 2 ** LEVELS, to probabilities of `CLASSES`.

    The first layer halves the resolution and the last restores it, which leaves the U-Net a quarter of the work.
    """
    hu = keras.Input((None, None, 1), name="hu")
    windows = []
    for name, (low, high) in WINDOWS_HU.items():
        scaled = layers.Rescaling(1 / (high - low), -low / (high - low), name=f"exact_{name}_window")(hu)
        windows.append(layers.ReLU(max_value=1, name=f"exact_{name}_clip")(scaled))
    x = layers.Rescaling(2, -1, name="centring")(layers.Concatenate(name="windows")(windows))
    x = layers.Conv2D(recipe.unet_width, 4, strides=2, padding="same", use_bias=False, name="stem")(x)
    x = layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))
    x = unet(x, recipe.unet_width, LEVELS, recipe.dropout)
    logits = layers.Conv2DTranspose(len(CLASSES), 4, strides=2, padding="same", name="logits")(x)
    return keras.Model(hu, graphs.probabilities(logits), name="lungild_segmenter")
