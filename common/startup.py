"""Shortening a command's start and end, of which most is importing Keras. A Python program's process is left alone."""

import atexit
import gc
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# Keras and TensorFlow import these if they can, for audio, plots and converters that no command uses.
UNUSED_BY_KERAS = ("jax", "matplotlib", "scipy.signal", "sklearn")
ALLOCATIONS_BETWEEN_COLLECTIONS = 50_000
_is_command = threading.Event()


def as_command() -> None:
    """Imports make a million lasting objects, which the garbage collector would search again and again."""
    _is_command.set()
    gc.set_threshold(ALLOCATIONS_BETWEEN_COLLECTIONS)
    atexit.register(gc.freeze)


class _Hiding:
    """An import hook that acts on the thread that made it alone: another may be reading files meanwhile."""

    def __init__(self, names: set[str]) -> None:
        self.names, self.thread = names, threading.get_ident()

    def find_spec(self, name: str, *_: object, **__: object) -> None:
        if name in self.names and threading.get_ident() == self.thread:
            raise ModuleNotFoundError(name, name=name)


@contextmanager
def without_unused_imports(backend: str) -> Iterator[None]:
    hiding = _Hiding(set(UNUSED_BY_KERAS) - {backend} if _is_command.is_set() else set())
    sys.meta_path = [hiding, *sys.meta_path]
    try:
        yield
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not hiding]
