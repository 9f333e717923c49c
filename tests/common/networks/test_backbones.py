"""Each network against NumPy, on made-up weights in PyTorch's layout. Maps here are (channel, row, column)."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from safetensors.numpy import save_file

from common.errors import InputError
from common.networks import backbones, inference, pretrained
from common.runtime import keras


def made_up(rng, name, shape):
    """A layer's weight and bias, scaled so that activations neither vanish nor explode."""
    weight = rng.random(shape, np.float32)
    weight -= 0.5
    weight *= 5 / np.prod(shape[1:]) ** 0.5
    return {f"{name}.weight": weight, f"{name}.bias": rng.normal(0, 0.2, shape[0]).astype(np.float32)}


def windows(x, size, stride, padding):
    return sliding_window_view(np.pad(x, ((0, 0), padding, padding)), (size, size), (1, 2))[:, ::stride, ::stride]


def convolve(x, kernel, stride, padding):
    return np.einsum("crsij,ocij->ors", windows(x, kernel.shape[-1], stride, padding), kernel, optimize=True)


def max_pool(x, size, stride, padding=(0, 0)):
    return windows(x, size, stride, padding).max(axis=(3, 4))  # after a ReLU, padding with 0 changes no maximum


def relu(x):
    return x.clip(0)


def conv_and_relu(x, stored, name, stride, padding):
    return relu(convolve(x, stored[f"{name}.weight"], stride, padding) + stored[f"{name}.bias"][:, None, None])


def hidden_layers(x, stored, names, side):
    nearest = np.arange(side) * x.shape[1] // side
    x = x[:, nearest][:, :, nearest].ravel()
    for name in names:
        x = relu(stored[f"{name}.weight"].reshape(4096, -1) @ x + stored[f"{name}.bias"])
    return x


def assert_gives(wanted, build, pixels):
    image = keras.Input((*pixels.shape[1:], len(pixels)))
    (found,) = inference.in_slices(keras.Model(image, build(image)), pixels.transpose(1, 2, 0)[None])
    assert wanted.std() > 0.1
    np.testing.assert_allclose(np.moveaxis(found, -1, 0), wanted, atol=1e-3 * wanted.max())


def resnet_weights(rng, blocks):
    def conv_and_norm(conv, norm, shape):
        ranges = {"weight": (0.5, 1), "bias": (-0.3, 0.3), "running_mean": (-0.3, 0.3), "running_var": (0.5, 2)}
        arrays = {f"{norm}.{part}": rng.uniform(*limits, shape[0]).astype("f4") for part, limits in ranges.items()}
        return arrays | {f"{conv}.weight": made_up(rng, conv, shape)[f"{conv}.weight"]}

    stored, channels = conv_and_norm("conv1", "bn1", (64, 3, 7, 7)), 64
    for stage, filters in ((1, 64), (2, 128), (3, 256)):
        for block in range(blocks[stage - 1]):
            at = f"layer{stage}.{block}"
            stored |= conv_and_norm(f"{at}.conv1", f"{at}.bn1", (filters, channels, 3, 3))
            stored |= conv_and_norm(f"{at}.conv2", f"{at}.bn2", (filters, filters, 3, 3))
            if channels != filters:
                stored |= conv_and_norm(f"{at}.downsample.0", f"{at}.downsample.1", (filters, channels, 1, 1))
            channels = filters
    return stored


def resnet_in_numpy(x, stored, blocks):
    def conv_and_norm(x, conv, norm, stride):
        kernel = stored[f"{conv}.weight"]
        parts = ("weight", "bias", "running_mean", "running_var")
        scale, shift, mean, variance = (stored[f"{norm}.{part}"][:, None, None] for part in parts)
        x = convolve(x, kernel, stride, (kernel.shape[-1] // 2,) * 2)
        return (x - mean) / np.sqrt(variance + 1e-5) * scale + shift

    x = max_pool(relu(conv_and_norm(x, "conv1", "bn1", 2)), 3, 2, (1, 1))
    for stage, count in enumerate(blocks, start=1):
        for block in range(count):
            at = f"layer{stage}.{block}"
            halves = f"{at}.downsample.0.weight" in stored
            inner = relu(conv_and_norm(x, f"{at}.conv1", f"{at}.bn1", 2 if halves else 1))
            shortcut = conv_and_norm(x, f"{at}.downsample.0", f"{at}.downsample.1", 2) if halves else x
            x = relu(shortcut + conv_and_norm(inner, f"{at}.conv2", f"{at}.bn2", 1))
    return x


@pytest.mark.parametrize(("blocks", "channels"), [((2, 2, 2), 1), ((3, 4, 6), 3)], ids=["18, grey", "34, colour"])
def test_resnet(blocks, channels, tmp_path):
    rng = np.random.default_rng(0)
    stored = resnet_weights(rng, blocks)
    save_file(stored, tmp_path / "model.safetensors")
    pixels = rng.normal(size=(channels, 48, 48)).astype(np.float32)
    wanted = resnet_in_numpy(np.broadcast_to(pixels, (3, 48, 48)), stored, blocks)
    assert_gives(wanted, lambda image: backbones.resnet(image, pretrained.fetch(str(tmp_path)), stages=3)[-1], pixels)


def test_weights_of_another_network_are_refused():
    stored = made_up(np.random.default_rng(0), "features.0", (64, 3, 11, 11))
    with pytest.raises(InputError, match=r"conv1\.weight"):
        backbones.resnet(keras.Input((32, 32, 1)), stored, 1)
    with pytest.raises(InputError, match=r"features\.0\.weight"):
        backbones.vgg16(keras.Input((32, 32, 1)), stored, 0.5)


@pytest.mark.slow
def test_vgg16_in_torchvisions_and_timms_naming():
    rng = np.random.default_rng(0)
    filters = {0: 64, 2: 64, 5: 128, 7: 128, 10: 256, 12: 256, 14: 256} | dict.fromkeys((17, 19, 21, 24, 26, 28), 512)
    x = pixels = rng.normal(size=(3, 64, 64)).astype(np.float32)
    features = {}
    for index, count in filters.items():
        features |= made_up(rng, f"features.{index}", (count, len(x), 3, 3))
        x = conv_and_relu(x, features, f"features.{index}", 1, (1, 1))
        if index in (2, 7, 14, 21, 28):
            x = max_pool(x, 2, 2)
    timm = made_up(rng, "pre_logits.fc1", (4096, 512, 7, 7)) | made_up(rng, "pre_logits.fc2", (4096, 4096, 1, 1))
    torchvision = {}
    for name, timm_name in (("classifier.0", "pre_logits.fc1"), ("classifier.3", "pre_logits.fc2")):
        torchvision[f"{name}.weight"] = timm[f"{timm_name}.weight"].reshape(4096, -1)
        torchvision[f"{name}.bias"] = timm[f"{timm_name}.bias"]
    wanted = hidden_layers(x, torchvision, ("classifier.0", "classifier.3"), side=7)
    assert_gives(wanted, lambda image: backbones.vgg16(image, features | torchvision, 0.5), pixels)
    assert_gives(wanted, lambda image: backbones.vgg16(image, features | timm, 0.5), pixels)


@pytest.mark.slow
def test_alexnet():
    rng = np.random.default_rng(0)
    x = pixels = rng.normal(size=(3, 127, 127)).astype(np.float32)
    stored = {}
    for index, filters, size in ((0, 64, 11), (3, 192, 5), (6, 384, 3), (8, 256, 3), (10, 256, 3)):
        stored |= made_up(rng, f"features.{index}", (filters, len(x), size, size))
        x = conv_and_relu(x, stored, f"features.{index}", 4 if index == 0 else 1, (1, 1) if size == 3 else (2, 2))
        if index in (0, 3, 10):
            x = max_pool(x, 3, 2)
    stored |= made_up(rng, "classifier.1", (4096, 9216)) | made_up(rng, "classifier.4", (4096, 4096))
    wanted = hidden_layers(x, stored, ("classifier.1", "classifier.4"), side=6)
    assert_gives(wanted, lambda image: backbones.alexnet(image, stored, 0.5), pixels)
