"""Model files, and running a model over many samples.

A model file is stock Keras in float32. Its archive also holds `about.json`: classes, recipe and calibration.
"""

import json
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from common import runtime
from common.errors import InputError, reading
from common.files import atomic, to_json
from common.runtime import keras

ABOUT = "about.json"
CODE_CARRIERS = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer")
IMPOSSIBLE = -1e30  # a logit. Minus infinity would make gradients NaN
Inputs = np.ndarray | tuple[np.ndarray, ...]


def probabilities(logits: Any, temperature: float = 1) -> Any:
    """The end of every network: calibration, then softmax."""
    tempered = keras.layers.Rescaling(1 / temperature, name="exact_temperature")(logits)
    return keras.layers.Softmax(name="exact_probabilities")(tempered)


def logits_of(model: keras.Model) -> Any:
    return model.get_layer("exact_temperature").input


def with_temperature(model: keras.Model, temperature: float) -> keras.Model:
    return part(model.input, probabilities(logits_of(model), temperature), model.name)


def averaged(model: keras.Model, partner: keras.Model) -> keras.Model:
    """One flat model whose logits are the mean of both's."""

    def renamed(layer: Any) -> Any:
        return type(layer).from_config(layer.get_config() | {"name": f"{layer.name}_partner"})

    partner = part(partner.input, logits_of(partner))
    copy = keras.models.clone_model(partner, model.input, renamed)
    copy.set_weights(partner.get_weights())
    logits = keras.layers.Average(name="exact_mean_logits")([logits_of(model), copy.output])
    return part(model.input, probabilities(logits), model.name)


def part(inputs: Any, outputs: Any, name: str | None = None) -> keras.Model:
    """A stretch of a tuned model, sharing its layers."""
    model = keras.Model(inputs, outputs, name=name)
    model.jit_compile = runtime.JIT
    return model


def save(model: keras.Model, path: Path, about: dict[str, Any]) -> None:
    plain = keras.Model(model.input, model.output, name=model.name)  # without the optimiser
    with atomic(path) as partial:
        runtime.tune(plain, "float32").save(partial)
        with zipfile.ZipFile(partial, "a") as archive:
            archive.writestr(ABOUT, to_json(about))


def load(path: Path, precision: str = "auto") -> tuple[keras.Model, dict[str, Any]]:
    with reading(path, "model"):
        with zipfile.ZipFile(path) as archive:
            about = json.loads(archive.read(ABOUT))
            config = json.loads(archive.read("config.json"))
        # Safe mode still imports the modules that a file names, and lets layers load other files.
        for kind in _foreign_objects(config):
            raise InputError(f"{path} holds a {kind}, which could run code. It was not opened.")
        model = keras.saving.load_model(path, compile=False, safe_mode=True)
    return runtime.tune(model, runtime.precision(precision)), about


def _foreign_objects(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        module, kind = config.get("module") or "keras", str(config.get("class_name"))
        if module.split(".")[0] != "keras" or kind in CODE_CARRIERS:
            yield f"{module}.{kind}"
    for child in config.values() if isinstance(config, dict) else config if isinstance(config, list) else ():
        yield from _foreign_objects(child)


def in_batches(
    model: keras.Model, inputs_of: Callable[[Any], Inputs], items: Sequence[Any] | np.ndarray, size: int
) -> np.ndarray:
    """The model's float32 output for `inputs_of(items)`. All batches have one shape, so one compilation."""
    outputs = []
    for start in range(0, len(items), size):
        chunk = items[start : start + size]
        batch = keras.tree.map_structure(lambda array: _filled(array, size), inputs_of(chunk))
        outputs.append(np.asarray(model.predict_on_batch(batch)[: len(chunk)], np.float32))
    return outputs[0] if len(outputs) == 1 else np.concatenate(outputs)


def _filled(array: np.ndarray, size: int) -> np.ndarray:
    if len(array) == size:
        return array
    return np.concatenate([array, np.zeros((size - len(array), *array.shape[1:]), array.dtype)])


def first_kernels(model: keras.Model) -> np.ndarray:
    """The first convolution's kernels on the first input channel, as (kernel, row, column)."""
    first = next(layer for layer in model.layers if isinstance(layer, keras.layers.Conv2D))
    return np.moveaxis(first.get_weights()[0][:, :, 0], -1, 0)
