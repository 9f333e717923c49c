"""The cache of rows that have been read. It holds patients' slices, so it is private, and bounded in size and age."""

import ast
import os
import re
import threading
import time
import zipfile
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np
import platformdirs

from common.errors import InputError
from common.files import PARTIAL, atomic, digest, read_arrays

MOST_BYTES = 5_000_000_000
MOST_DAYS_UNUSED = 30
_DAY = 24 * 3600
_ROOT = Path(__file__).parents[2]
_READER = "lungild.data.annotated"
_LUNG_MODEL = "lungild/builtin/lungs.keras"
_ENTRY = re.compile(rf"({re.escape(PARTIAL)}[0-9a-f]{{8}}-)?lungild-([0-9a-f]{{32}})-[0-9a-f]{{32}}\.npz")
# Release 0.2.0 named its entries by a bare hash, as other programs do, so those are known by what they hold.
_BARE_ENTRY = re.compile(r"[0-9a-f]{32}\.npz")
_BARE_ARRAYS = {"contexts.npy", "slice_indices.npy", "corners.npy", "prints.npy", "text.npy"}

_lock = threading.Lock()
_room_bytes: dict[Path, int] = {}  # for each folder that this process has pruned: what may still be stored


def folder() -> Path:
    return Path(os.environ.get("LUNGILD_CACHE") or platformdirs.user_cache_dir("lungild"))


def load(key: str) -> dict[str, np.ndarray] | None:
    """The arrays stored under a key from `digest`, or None if they are absent or damaged."""
    _account(0)
    try:
        arrays = read_arrays(_path(key))
        os.utime(_path(key))  # marks it as used
    except InputError, OSError:
        return None
    return arrays


def store(key: str, arrays: dict[str, np.ndarray]) -> None:
    with suppress(OSError):  # a full or read-only cache costs only time
        folder().mkdir(mode=0o700, parents=True, exist_ok=True)
        with atomic(_path(key)) as partial:
            partial.touch(mode=0o600)
            np.savez(partial, allow_pickle=False, **arrays)
        _account(_path(key).stat().st_size)


@cache
def code_version(root: Path = _ROOT) -> str:
    """A hash of the lung model and of every module of ours that reading a row imports, directly or not."""
    files, waiting = set(), [_READER]
    while waiting:
        module = root.joinpath(*waiting.pop().split("."))
        for file in (module.with_suffix(".py"), module / "__init__.py"):
            if file.is_file() and file not in files:
                files.add(file)
                waiting += [name for name in _imports(file) if name.split(".")[0] in ("lungild", "common")]
    return digest(*sorted(files), root / _LUNG_MODEL)


def _imports(file: Path) -> list[str]:
    """Every name that may be a module, also those imported inside functions."""
    names = []
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module:
            names += [node.module, *(f"{node.module}.{alias.name}" for alias in node.names)]
    return names


def _path(key: str) -> Path:
    return folder() / f"lungild-{code_version()}-{key}.npz"


def _account(stored_bytes: int) -> None:
    """Prune on a process's first use, and again whenever the cache is full."""
    with _lock:
        room = _room_bytes.get(folder(), -1) - stored_bytes
        _room_bytes[folder()] = room if room >= 0 else MOST_BYTES - prune()


def prune() -> int:
    """Delete entries of other code and old ones, then the least recently used. Returns the bytes that are left."""
    kept = []
    for path in folder().glob("*.npz"):
        with suppress(OSError, zipfile.BadZipFile):  # another process took it first, or it is another user's
            if match := _ENTRY.fullmatch(path.name):
                status = path.stat()
                days = (time.time() - status.st_mtime) / _DAY
                if match[1]:  # being written, or left by a killed process
                    if days > 1:
                        path.unlink()
                elif match[2] != code_version() or days > MOST_DAYS_UNUSED:
                    path.unlink()
                else:
                    kept.append((status.st_mtime, status.st_size, path))
            elif _BARE_ENTRY.fullmatch(path.name) and _holds_a_row(path):
                path.unlink()
    total = sum(size for _, size, _ in kept)
    target = 0.9 * MOST_BYTES if total > MOST_BYTES else total  # with room, so as not to prune at every entry
    for _, size, path in sorted(kept):
        if total > target:
            with suppress(OSError):
                path.unlink()
            total -= size
    return total


def _holds_a_row(path: Path) -> bool:
    with zipfile.ZipFile(path) as archive:
        return set(archive.namelist()) >= _BARE_ARRAYS
