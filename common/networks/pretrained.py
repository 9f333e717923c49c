"""Finding pretrained weights, and recording which they were. Nothing here needs Keras.

A source is a safetensors file, a folder holding `model.safetensors`, or the name of a Hugging Face repository.
"""

import hashlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors.numpy import load_file

from common.errors import InputError, reading

FILE = "model.safetensors"
Weights = dict[str, np.ndarray]


class Pin(NamedTuple):
    revision: str
    sha256: str


# The weights that the recipes name. A repository's owner can replace its files, so a name alone does not fix a run.
PINS = {
    "facebook/dinov2-small": Pin(
        "ed25f3a31f01632728cabb09d1542f84ab7b0056", "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"
    ),
    "timm/resnet18.a1_in1k": Pin(
        "491b427b45c94c7fb0e78b5474cc919aff584bbf", "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612"
    ),
    "timm/vgg16.tv_in1k": Pin(
        "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f", "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8"
    ),
}


def fetch(source: str) -> Weights:
    """The source's arrays by name, downloaded if need be. Empty for no source."""
    if not source:
        return {}
    path = _local_file(source) or _hub_file(source)
    with reading(path, "safetensors"):
        return load_file(path)


def weights_record(source: str) -> dict[str, str | None]:
    """The source's `name`, `revision` and `sha256`, for a run's record. Empty for no source.

    A local file has no revision, and is named without its folders, which may hold a person's name. Pinned weights
    need no download, since `fetch` accepts no other file for them.
    """
    if not source:
        return {}
    if path := _local_file(source):
        return {"name": path.name, "revision": None, "sha256": _sha256(path)}
    if pin := PINS.get(source):
        return {"name": source, "revision": pin.revision, "sha256": pin.sha256}
    path = _hub_file(source)
    revision = path.parent.name  # the cache keeps each file in snapshots/<commit>/
    return {"name": source, "revision": revision, "sha256": _sha256(path)}


def _local_file(source: str) -> Path | None:
    path = Path(source).expanduser()
    if path.is_dir():
        return path / FILE
    return path if path.exists() or path.suffix == ".safetensors" else None


def _hub_file(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.utils import logging

    logging.set_verbosity_error()
    pin = PINS.get(name)
    revision = pin.revision if pin else None
    try:
        cached = try_to_load_from_cache(name, FILE, revision=revision)
        path = Path(cached if isinstance(cached, str) else hf_hub_download(name, FILE, revision=revision))
    except Exception as error:
        raise InputError(
            f"the weights {name} are no file here and could not be fetched from Hugging Face. "
            f"Without a network, copy their {FILE} and --set its path in place of this name."
        ) from error
    if pin and _sha256(path) != pin.sha256:
        raise InputError(f"{path.resolve()} is not the published file of {name}. Delete it, and it is fetched again.")
    return path


def _sha256(path: Path) -> str:
    with reading(path, "safetensors"), path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
