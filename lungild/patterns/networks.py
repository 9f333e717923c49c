"""The networks. Each takes Hounsfield units, windows them itself, and gives class probabilities."""

from typing import Any

from common.networks import backbones, graphs, pretrained, unet
from common.runtime import keras
from lungild.data.patches import PATCH_PX
from lungild.recipes import LungRecipe
from lungild.slices import WINDOW_HU

layers = keras.layers
# The three windows of the paper's AlexNet and VGG rows, and ImageNet's channel statistics.
WIDE_WINDOWS_HU = ((-1400, -950), (-1400, 200), (-160, 240))
IMAGENET_MEAN, IMAGENET_SPREAD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def patch_classifier(recipe: LungRecipe, classes: int) -> keras.Model:
    hu = keras.Input((PATCH_PX, PATCH_PX, 1), name="hu")
    body = {"paper": anthimopoulos, "li": li, "lenet": lenet, "alexnet": imagenet, "vgg16": imagenet}
    start = "zeros" if recipe.pretrained() else "he_uniform"  # a random head would jolt pretrained layers
    logits = layers.Dense(classes, kernel_initializer=start, name="exact_logits")(body[recipe.network](hu, recipe))
    return keras.Model(hu, graphs.probabilities(logits), name=f"lungild_{recipe.network}")


def _window(hu: Any, window: tuple[int, int], number: int = 1) -> Any:
    low, high = window
    scaled = layers.Rescaling(1 / (high - low), -low / (high - low), name=f"exact_window{number}")(hu)
    return layers.ReLU(max_value=1, name=f"exact_clip{number}")(scaled)


def _normalised(hu: Any, recipe: LungRecipe) -> Any:
    x = _window(hu, WINDOW_HU)
    return layers.Rescaling(4, -1.4, name="exact_centring")(x) if recipe.centred else x


def anthimopoulos(hu: Any, recipe: LungRecipe) -> Any:
    """Anthimopoulos et al., IEEE TMI 35(5), 2016, Fig. 3, up to the last dense layer."""
    x = _normalised(hu, recipe)
    if recipe.input_scale != 1:
        x = layers.Resizing(*[round(PATCH_PX * recipe.input_scale)] * 2, name="exact_scale")(x)
    for number in range(1, recipe.convolutions + 1):
        kernels = recipe.k * (recipe.kernels or (number + 1) ** 2)
        start = keras.initializers.Orthogonal(gain=1.1)
        x = layers.Conv2D(kernels, recipe.kernel_px, kernel_initializer=start, name=f"conv{number}")(x)
        x = layers.LeakyReLU(recipe.leak, name=f"leaky{number}")(x)
    pooling = layers.AveragePooling2D if recipe.pooling == "average" else layers.MaxPooling2D
    x = layers.Flatten(name="features")(pooling(x.shape[1] // recipe.pooling_grid, name="pool")(x))
    for number, times in enumerate((6, 2), start=1):
        x = layers.Dropout(recipe.dropout)(x)
        x = layers.Dense(times * kernels, activation="relu", kernel_initializer="he_uniform", name=f"dense{number}")(x)
    return layers.Dropout(recipe.dropout)(x)


def li(hu: Any, recipe: LungRecipe) -> Any:
    """Li et al., 2014: one convolution and three dense layers. The hidden widths are ours."""
    x = layers.Conv2D(16, 7, activation="relu")(_normalised(hu, recipe))
    x = layers.Flatten()(layers.MaxPooling2D(2)(x))
    for units in (100, 50):
        x = layers.Dense(units, activation="relu")(layers.Dropout(recipe.dropout)(x))
    return x


def lenet(hu: Any, recipe: LungRecipe) -> Any:
    """LeCun et al., 1998, with ReLU and max pooling."""
    x = _normalised(hu, recipe)
    for kernels in (6, 16):
        x = layers.MaxPooling2D(2)(layers.Conv2D(kernels, 5, activation="relu")(x))
    x = layers.Flatten()(x)
    for units in (120, 84):
        x = layers.Dense(units, activation="relu")(x)
    return x


def imagenet(hu: Any, recipe: LungRecipe) -> Any:
    """AlexNet or VGG-16 on the enlarged patch, with three windows for its colours."""
    windows = [_window(hu, window, number) for number, window in enumerate(WIDE_WINDOWS_HU, start=1)]
    x = layers.Resizing(recipe.input_px, recipe.input_px, name="exact_scale")(
        layers.Concatenate(name="exact_colours")(windows)
    )
    x = layers.Normalization(mean=IMAGENET_MEAN, variance=[s**2 for s in IMAGENET_SPREAD], name="exact_normalisation")(
        x
    )
    body = backbones.alexnet if recipe.network == "alexnet" else backbones.vgg16
    return body(x, pretrained.fetch(recipe.weights), recipe.dropout)


def pixel_classifier(recipe: LungRecipe, classes: int) -> keras.Model:
    """A U-Net of four levels, on a slice at the recipe's resolution and its lung mask, with sides a multiple of 8."""
    hu, lung = keras.Input((None, None, 1), name="hu"), keras.Input((None, None, 1), name="lung")
    x = _normalised(hu, recipe)
    if recipe.surround_mm:
        # Far from the lung a slice shows whose it is, and which data set it came from, but no pattern.
        side = 2 * round(recipe.surround_mm / recipe.pixel_mm) + 1
        near = layers.MaxPooling2D((side, 1), 1, "same", name="exact_near_rows")(lung)
        near = layers.MaxPooling2D((1, side), 1, "same", name="exact_near_lung")(near)
        x = layers.Multiply(name="exact_blanked")([x, near])
    x = layers.Concatenate()([x, lung])
    x = unet.unet(x, recipe.unet_width, levels=4, dropout=recipe.dropout)
    logits = layers.Conv2D(classes, 1, name="logits")(x)
    return keras.Model([hu, lung], graphs.probabilities(logits), name="lungild_unet")
