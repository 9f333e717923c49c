"""Arguments of the Python interface, checked so that a wrong type is an `InputError`."""

import operator
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from common.errors import InputError

Location = str | os.PathLike[str]  # a `Run` is one too: it stands for its folder


def as_path(value: Any, name: str) -> Path:
    if not isinstance(value, str | os.PathLike):
        raise InputError(f"{name} is of type {type(value).__name__}; it must be a path.")
    return Path(value)


def as_paths(values: Any, name: str) -> list[Path]:
    """One path, or any number of them."""
    if isinstance(values, str | bytes | os.PathLike) or not isinstance(values, Iterable):
        return [as_path(values, name)]
    return [as_path(value, name) for value in values]


def as_names(values: str | Iterable[str]) -> list[str]:
    """One name, or any number of them."""
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [str(values)]
    return [str(value) for value in values]


def as_whole_number(value: Any, name: str, least: int, most: int | None = None) -> int:
    try:
        number = operator.index(value)
    except TypeError:
        raise InputError(f"{name} is {value!r}; it must be a whole number.") from None
    if number < least or (most is not None and number > most):
        bounds = f"at least {least}" if most is None else f"from {least} to {most}"
        raise InputError(f"{name} is {number}; it must be {bounds}.")
    return number
