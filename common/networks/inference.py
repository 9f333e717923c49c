"""Running networks: as an ensemble, on flipped views, and over many samples."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    from keras import Model

Inputs = np.ndarray | tuple[np.ndarray, ...]
Axes = tuple[int, ...]
# Axes of (sample, row, column, channel) to flip.
MIRROR, HALF_TURN = (2,), (1, 2)
# With AVX2, oneDNN has no fast kernel for some convolutions of a single image, and is then 200 times slower.
SMALLEST_BATCH = 2


def predict(networks: Sequence[Model], batch: Inputs, flip: Axes = ()) -> np.ndarray:
    """The ensemble's mean output in float32. With `flip`, also the mean of the images as they are and flipped."""
    views = with_flipped(batch, flip)
    outputs = [np.asarray(network.predict_on_batch(views), np.float32) for network in networks]
    return mean_of_views(outputs[0] if len(outputs) == 1 else np.mean(outputs, axis=0), flip)


def with_flipped(batch: Inputs, flip: Axes) -> Inputs:
    """The batch, followed by its flipped copy. Inputs that are no images are repeated."""
    return _each(lambda array: np.concatenate([array, _flipped(array, flip)]), batch) if flip else batch


def mean_of_views(output: np.ndarray, flip: Axes) -> np.ndarray:
    """From the output for `with_flipped`. Maps are flipped back first."""
    if not flip:
        return output
    plain, flipped = np.split(output, 2)
    return (plain + _flipped(flipped, flip)) / 2


def in_slices(network: Model, inputs: Inputs) -> np.ndarray:
    """Its output for a few samples or for many. Batches have one of two sizes, so at most two are compiled."""
    count = len(inputs[0] if isinstance(inputs, tuple) else inputs)
    size = SMALLEST_BATCH if count <= 6 else 16
    return in_batches([network], lambda batch: _each(lambda array: array[batch], inputs), np.arange(count), size)


def in_batches(
    networks: Sequence[Model],
    inputs_of: Callable[[Any], Inputs],
    items: Sequence[Any] | np.ndarray,
    size: int,
    flip: Axes = (),
) -> np.ndarray:
    """`predict` of `inputs_of(items)`. All batches have one shape, so one compilation."""
    outputs, size = [], max(size, SMALLEST_BATCH)
    for start in range(0, len(items), size):
        chunk = items[start : start + size]
        batch = _each(lambda array: _padded(array, size), inputs_of(chunk))
        outputs.append(predict(networks, batch, flip)[: len(chunk)])
    return outputs[0] if len(outputs) == 1 else np.concatenate(outputs)


def _each(change: Callable[[np.ndarray], np.ndarray], batch: Inputs) -> Inputs:
    return tuple(map(change, batch)) if isinstance(batch, tuple) else change(batch)


def _flipped(array: np.ndarray, flip: Axes) -> np.ndarray:
    return np.flip(array, flip) if array.ndim == 4 else array


def _padded(array: np.ndarray, size: int) -> np.ndarray:
    if len(array) == size:
        return array
    return np.concatenate([array, np.zeros((size - len(array), *array.shape[1:]), array.dtype)])
