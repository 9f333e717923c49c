"""Mistakes that the user can mend."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path


class InputError(Exception):
    """A file, value or setting is wrong. The message names it and says how to mend it."""


def unknown(kind: str, value: str, known: Iterable[str]) -> InputError:
    """The error for a wrong name: it gives the nearest valid one and, if they are few, all of them."""
    options = list(known)
    message = f"unknown {kind} {value!r}."
    if nearest := get_close_matches(value.lower(), options, n=1, cutoff=0.3):
        message += f" Did you mean {nearest[0]!r}?"
    if len(options) <= 40:
        message += f" Known: {', '.join(options)}."
    return InputError(message)


def require_no_problems(data: str, problems: Sequence[str]) -> None:
    if problems:
        listing = "\n  ".join(problems[:10])
        if len(problems) > 10:
            listing += f"\n  and {len(problems) - 10} more, which `check` lists"
        raise InputError(f"{data} cannot be used as it is:\n  {listing}")


def abridged(items: Sequence[object], most: int) -> str:
    """The first few, and how many more there are."""
    listing = ", ".join(map(str, items[:most]))
    return f"{listing} and {len(items) - most} more" if len(items) > most else listing


@contextmanager
def reading(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a decoder raises into an error naming the file.

    The decoder's own words are left out: they may quote a header, and so a patient's name.
    """
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if path.is_dir():
        raise InputError(f"{path} is a folder; give the {kind} file itself.")
    try:
        yield
    except InputError, MemoryError:
        raise
    except PermissionError as error:
        raise InputError(f"{path} may not be read. Check its permissions.") from error
    except Exception as error:
        raise InputError(f"{path} is incomplete, damaged or no {kind} file. Copy or export it again.") from error
