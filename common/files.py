"""Writing files whole or not at all, and reading our own back."""

import hashlib
import json
import os
import re
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from filelock import FileLock, Timeout

from common.errors import InputError, reading

PARTIAL = ".partial-"
FLOAT_FORMAT = "%.8g"
_FORMULA = re.compile(r"^(?=[=+\-@\t\r'])")


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a name to write to, which becomes `path` only once it is complete and on disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{PARTIAL}{uuid.uuid4().hex[:8]}-{path.name}")
    try:
        yield partial
        with partial.open("rb+") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def exclusive(folder: Path) -> Iterator[None]:
    """Hold a folder against other processes. The system frees it if this one dies."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        held = FileLock(folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise InputError(f"{folder} is in use by another process. Wait, or choose another --out.") from None
    with held:
        yield


def write_bytes(path: Path, data: bytes) -> None:
    with atomic(path) as partial:
        partial.write_bytes(data)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode(errors="backslashreplace"))  # a file name that is not UTF-8 may be in it


def to_json(value: Any) -> str:
    """Strict JSON: NumPy values become plain ones and NaN becomes null."""
    loose = json.dumps(value, default=lambda array: array.tolist())
    return json.dumps(json.loads(loose, parse_constant=lambda _: None), indent=1, ensure_ascii=False) + "\n"


def write_json(path: Path, value: Any) -> None:
    write_text(path, to_json(value))


def read_json(path: Path) -> Any:
    with reading(path, "JSON"):
        return json.loads(path.read_bytes())


def to_csv(table: pd.DataFrame) -> str:
    """CSV in which text that a spreadsheet would run as a formula is led by an apostrophe."""

    def inert(cell: Any) -> Any:
        return _FORMULA.sub("'", cell) if isinstance(cell, str) else cell

    return table.map(inert).rename(columns=inert).to_csv(index=False, lineterminator="\n", float_format=FLOAT_FORMAT)


def write_csv(path: Path, table: pd.DataFrame) -> None:
    write_text(path, to_csv(table))


def read_csv(path: Path) -> pd.DataFrame:
    """A table from `write_csv`, every cell as text."""
    with reading(path, "CSV"):
        table = pd.read_csv(path, dtype=str, keep_default_na=False)
    return table.apply(lambda cells: cells.str.removeprefix("'")).rename(columns=lambda c: c.removeprefix("'"))


def write_arrays(path: Path, arrays: Mapping[str, Any]) -> None:
    with atomic(path) as partial:
        np.savez(partial, allow_pickle=False, **arrays)


def read_arrays(path: Path) -> dict[str, np.ndarray]:
    with reading(path, "array"), np.load(path, allow_pickle=False) as archive:
        return dict(archive)


def digest(*parts: Any) -> str:
    """A hash of values, arrays and the contents of files and folders."""
    total = hashlib.sha256()
    for part in parts:
        if isinstance(part, Path):
            for file in sorted(part.rglob("*")) if part.is_dir() else [part]:
                if file.is_file():
                    with file.open("rb") as stream:
                        total.update(file.name.encode(errors="replace"))
                        total.update(hashlib.file_digest(stream, "sha256").digest())
        elif isinstance(part, np.ndarray):
            total.update(repr(part.shape).encode())
            total.update(np.ascontiguousarray(part).data)
        else:
            total.update(repr(part).encode())
    return total.hexdigest()[:32]


def file_name(text: str) -> str:
    """Users' text as one harmless part of a path."""
    return re.sub(r'[\\/:*?"<>|\x00-\x1f]+', "_", text).strip(". ")[:100] or "_"
