"""Model files: stock Keras in float32, whose archive also holds `about.json` and the training images' signatures.

Reading those two does not import Keras. An archive may also hold companions: further networks that prepare the main
one's input, each a model file itself.
"""

import json
import tempfile
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from common.data import signatures
from common.errors import InputError, reading
from common.files import atomic, to_json

if TYPE_CHECKING:
    from keras import Model

ABOUT = "about.json"
SIGNATURES = "signatures.npy"
COMPANIONS = "companions/"
CODE_CARRIERS = ("Lambda", "__lambda__", "TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer")


def save(
    network: Model,
    path: Path,
    about: dict[str, Any],
    seen: np.ndarray = signatures.NONE,
    companions: Mapping[str, bytes] | None = None,
) -> None:
    from common import runtime

    plain = runtime.keras.Model(network.input, network.output, name=network.name)  # without the optimiser
    with atomic(path) as partial:
        runtime.tune(plain, "float32").save(partial)
        with zipfile.ZipFile(partial, "a") as archive:
            archive.writestr(ABOUT, to_json(about))
            with archive.open(SIGNATURES, "w") as file:
                np.save(file, seen)
            for name, contents in (companions or {}).items():
                archive.writestr(f"{COMPANIONS}{name}.keras", contents)


def as_companion(network: Model) -> bytes:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "companion.keras"
        save(network, path, {})
        return path.read_bytes()


def read_companions(path: Path) -> dict[str, bytes]:
    with reading(path, "model"), zipfile.ZipFile(path) as archive:
        return {Path(name).stem: archive.read(name) for name in archive.namelist() if name.startswith(COMPANIONS)}


def load_companion(contents: bytes, precision: str = "auto") -> Model:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "companion.keras"
        path.write_bytes(contents)
        return load(path, precision)


def read_about(path: Path) -> dict[str, Any]:
    with reading(path, "model"), zipfile.ZipFile(path) as archive:
        if ABOUT not in archive.namelist():
            raise InputError(f"{path} is no model of ours: it does not say what its classes and inputs are.")
        return dict(json.loads(archive.read(ABOUT)))


def read_signatures(path: Path) -> np.ndarray:
    """None are in a file of 0.2.0."""
    with reading(path, "model"), zipfile.ZipFile(path) as archive:
        if SIGNATURES not in archive.namelist():
            return signatures.NONE
        with archive.open(SIGNATURES) as file:
            return np.load(file, allow_pickle=False)


def load(path: Path, precision: str = "auto") -> Model:
    """The network, set to compute in the precision that suits this machine."""
    from common import runtime

    with reading(path, "model"):
        with zipfile.ZipFile(path) as archive:
            config = json.loads(archive.read("config.json"))
        # Safe mode still imports the modules that a file names, and lets layers load other files.
        for kind in _foreign_objects(config):
            raise InputError(f"{path} holds a {kind}, which could run code. It was not opened.")
        network = runtime.keras.saving.load_model(path, compile=False, safe_mode=True)
    return runtime.tune(network, runtime.precision(precision))


def load_members(path: Path, precision: str = "auto") -> list[Model]:
    """The network, or each of those in an exported ensemble."""
    from common import runtime

    network = load(path, precision)
    members = [layer for layer in network.layers if isinstance(layer, runtime.keras.Model)]
    return [runtime.tune(member, runtime.precision(precision)) for member in members] or [network]


def _foreign_objects(config: Any) -> Iterator[str]:
    if isinstance(config, dict):
        module, kind = config.get("module") or "keras", str(config.get("class_name"))
        if module.split(".")[0] != "keras" or kind in CODE_CARRIERS:
            yield f"{module}.{kind}"
        config = list(config.values())
    if isinstance(config, list):
        for child in config:
            yield from _foreign_objects(child)
