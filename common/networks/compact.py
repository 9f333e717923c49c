"""Making a model file a quarter of its size. It stays a stock Keras file, which loads into float32."""

import io
import zipfile
from pathlib import Path

import numpy as np

from common.files import write_bytes

WEIGHTS = "model.weights.h5"
SMALLEST_KERNEL = 10_000  # weights. Smaller arrays stay as they are
LEVELS = 10  # at least, to a standard deviation of the weights that feed one unit


def compact(path: Path) -> None:
    """Round the large kernels of a model and its companions, and store them compressed."""
    write_bytes(path, _compact_archive(path.read_bytes()))


def _compact_archive(contents: bytes) -> bytes:
    result = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(contents)) as source, zipfile.ZipFile(result, "w") as target:
        for name in source.namelist():
            if name == WEIGHTS:
                target.writestr(name, _compact_weights(source.read(name)), zipfile.ZIP_DEFLATED)
            elif name.endswith(".keras"):
                target.writestr(name, _compact_archive(source.read(name)))
            else:
                target.writestr(name, source.read(name), zipfile.ZIP_DEFLATED)
    return result.getvalue()


def _compact_weights(contents: bytes) -> bytes:
    import h5py

    result = io.BytesIO()
    with h5py.File(io.BytesIO(contents)) as source, h5py.File(result, "w") as target:

        def copy(name: str, item: h5py.Group | h5py.Dataset) -> None:
            if isinstance(item, h5py.Group):
                target.require_group(name).attrs.update(item.attrs)
            elif item.ndim > 1 and item.size >= SMALLEST_KERNEL:
                target.create_dataset(name, data=_rounded(item[()]), chunks=item.shape, shuffle=True, compression=9)
            else:
                source.copy(item, target, name)

        source.visititems(copy)
    return result.getvalue()


def _rounded(kernel: np.ndarray) -> np.ndarray:
    """To steps that are powers of two, which float16 holds exactly and with many zero bits."""
    spread = kernel.std(axis=tuple(range(kernel.ndim - 1))) + 1e-12
    step = 2 ** np.floor(np.log2(spread / LEVELS))
    return (np.rint(kernel / step) * step + 0.0).astype(np.float16)
