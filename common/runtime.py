"""Starting Keras on the path that suits the hardware. The only module that speaks to a backend directly.

Import Keras from here (`from common.runtime import keras`): the settings must precede its first import.
"""

import os
import platform
import random
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from common import console, hardware, startup

if os.environ.setdefault("KERAS_BACKEND", "tensorflow") == "tensorflow":
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # TensorFlow leaves it off on some AMD processors
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

hardware.keep_freed_memory()


@contextmanager
def _silenced() -> Iterator[None]:
    """TensorFlow's C++ writes to the descriptor before it reads its log level."""
    sys.stderr.flush()
    saved = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)


with _silenced(), startup.without_unused_imports(os.environ["KERAS_BACKEND"]):
    import keras

    TENSORFLOW = keras.backend.backend() == "tensorflow"
    if TENSORFLOW:
        import tensorflow as tf

        tf.get_logger().setLevel("ERROR")
        _GPUS = [tf.config.experimental.get_device_details(gpu) for gpu in tf.config.list_physical_devices("GPU")]
        if _GPUS:
            tf.config.experimental.enable_op_determinism()
    else:
        import jax

        keras.Input(batch_shape=[None])  # as when it loads a model, Keras imports TensorFlow to look at this shape
        _GPUS = [{"device_name": gpu.device_kind} for gpu in jax.devices() if gpu.platform == "gpu"]

if not _GPUS and hardware.offers_gpu():
    _install = "pip install '.[cuda]' in the clone" if TENSORFLOW else "pip install 'jax[cuda12]'"
    console.say(
        f"Note: an NVIDIA card is present but cannot be used, so this runs on the CPU. Run {_install}; "
        "if that is done, see docs/installing.md."
    )

# Keras 3.16 means to remember these names, but misspells its key, and so builds a layer for each layer that it loads.
_saving = vars(sys.modules["keras.src.saving.saving_lib"])
_saving["get_attr_skipset"] = cache(_saving["get_attr_skipset"])

JIT = not TENSORFLOW  # XLA halves TensorFlow's rate on a CPU, and is not deterministic on a GPU
# Keras' random seed is one per process, so two trainings in one process must take turns.
TRAINING_TURN = threading.Lock()


@cache
def _processor() -> dict[str, Any]:
    """Name and flags, where the system lists them; elsewhere no bfloat16 is assumed."""
    listing = Path("/proc/cpuinfo")
    lines = listing.read_text().splitlines() if listing.exists() else []
    return {key.strip(): value.strip() for key, _, value in (line.partition(":") for line in lines)}


def device() -> str:
    """The name of the GPU or processor that computes, for a run's record."""
    if _GPUS:
        return str(_GPUS[0].get("device_name", "GPU"))
    return f"{_processor().get('model name', platform.machine())}, {os.cpu_count()} cores"


def precision(setting: str = "auto") -> str:
    """The Keras policy to compute in. Half precision pays only where the hardware has it."""
    if setting != "auto":
        return setting
    if _GPUS:
        capability = _GPUS[0].get("compute_capability", (8, 0))
        if capability >= (8, 0):
            return "mixed_bfloat16"
        return "mixed_float16" if capability >= (7, 0) else "float32"
    native = {"avx512_bf16", "amx_bf16"} & set(_processor().get("flags", "").split())
    return "mixed_bfloat16" if native and TENSORFLOW and os.environ["TF_ENABLE_ONEDNN_OPTS"] != "0" else "float32"


def tune(model: keras.Model, policy: str) -> keras.Model:
    """Make a float32 model compute in `policy`, in place. Layers named `exact_…` stay in float32.

    Models are built and saved as plain float32 Keras, so a file opens anywhere and each machine picks its path.
    """
    for layer in model.layers:
        if not isinstance(layer, keras.layers.InputLayer) and not layer.name.startswith("exact_"):
            layer.dtype_policy = policy
        if isinstance(layer, keras.layers.MultiHeadAttention):  # which does not hand its policy down
            for projection in (layer.query_dense, layer.key_dense, layer.value_dense, layer.output_dense):
                projection.dtype_policy = policy
        if TENSORFLOW and isinstance(layer, keras.layers.BatchNormalization) and len(layer.input.shape) == 4:
            layer.call = partial(_fused_batch_norm, layer)
    return compiled_anew(model)


def compiled_anew(model: keras.Model) -> keras.Model:
    """Have the model compiled for this backend on its next use. Its `predict_on_batch` may then run in threads."""
    model.train_function = model.predict_function = None
    model.jit_compile = JIT
    if not TENSORFLOW:
        forward = jax.jit(lambda *arguments: model.stateless_call(*arguments, training=False)[0])
        model.predict_on_batch = partial(_predict_with_jax, model, forward)
    return model


def _predict_with_jax(model: keras.Model, forward: Callable[..., Any], batch: Any) -> Any:
    """Keras' own call lets JAX reuse the weights' memory, so a second thread would find them deleted."""
    outputs = forward(_values(model.trainable_variables), _values(model.non_trainable_variables), batch)
    return keras.tree.map_structure(np.array, outputs)


def _values(variables: Iterable[keras.Variable]) -> list[Any]:
    return [variable.value for variable in variables]


def _fused_batch_norm(layer: Any, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
    """Keras 3 spells batch normalisation out in float32 arithmetic, at a seventh of this kernel's speed."""
    normalise = partial(tf.compat.v1.nn.fused_batch_norm, inputs, layer.gamma.value, layer.beta.value)
    if not training:
        moving = layer.moving_mean.value, layer.moving_variance.value
        return normalise(*moving, epsilon=layer.epsilon, is_training=False)[0]
    outputs, mean, variance = normalise(epsilon=layer.epsilon)
    for moving, batch in ((layer.moving_mean, mean), (layer.moving_variance, variance)):
        moving.assign(moving * layer.momentum + batch * (1 - layer.momentum))
    return outputs


def start_afresh(seed: int) -> None:
    """Seed the next network's initial weights and dropout."""
    keras.backend.clear_session(free_memory=False)
    keras.utils.set_random_seed(seed)
    # Keras draws layers' seeds from Python's shared generator, which a Dask worker's other threads draw from too.
    # No public call gives it a separate one. tests/common/test_runtime.py fails if this stops having that effect.
    vars(sys.modules["keras.src.random.seed_generator"])["python_random"] = random.Random(seed)


def train_on(trainer: keras.Model, batches: Iterable[tuple[Any, Any]]) -> Iterator[float]:
    """Take a step on each batch of inputs and targets, and give its loss. Read to the end before using the weights."""
    if not TENSORFLOW:
        yield from _train_with_jax(trainer, batches)
        return
    for inputs, targets in batches:
        trainer.reset_metrics()
        yield float(trainer.train_on_batch(inputs, targets))


def _train_with_jax(trainer: keras.Model, batches: Iterable[tuple[Any, Any]]) -> Iterator[float]:
    """`train_on_batch` waits for each step and then assigns every variable, which takes longer than a GPU's step."""
    trainer.make_train_function()
    groups = trainer.trainable_variables, trainer.non_trainable_variables, trainer.optimizer.variables
    state = [_values(group) for group in groups]
    zeroed_metrics = [np.zeros(variable.shape, variable.dtype) for variable in trainer.metrics_variables]
    losses = []
    for batch in batches:
        logs, (*state, _) = trainer.train_function((*state, zeroed_metrics), iter([batch]))
        losses.append(logs["loss"])
        if len(losses) > 1:  # the device has this step queued while we wait for the one before
            yield float(losses.pop(0))
    for variable, value in zip(chain(*groups), chain(*state), strict=True):
        variable.assign(value)
    yield from map(float, losses)


def gradient(score: Callable[[Any, Any], Any]) -> Callable[[np.ndarray, np.ndarray], np.ndarray]:
    """The gradient of a scalar `score(x, other)` with respect to x, which Keras has no portable call for."""
    if not TENSORFLOW:
        return jax.grad(score)

    @tf.function
    def traced_gradient(x: Any, other: Any) -> Any:
        return tf.gradients(score(x, other), x)[0]

    return traced_gradient


def versions() -> dict[str, str]:
    """Of Keras and its backend, for a run's record."""
    backend = sys.modules[keras.backend.backend()]
    return {"keras": keras.__version__, backend.__name__: backend.__version__}
