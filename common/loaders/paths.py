"""Finding files by names that were written on another computer."""

import os
import unicodedata
from pathlib import Path, PureWindowsPath

from common.errors import InputError


def readable(path: str) -> str:
    """A path as text that can be written out. A name that is not UTF-8 is taken for Windows-1252."""
    names = []
    for name in path.encode(errors="surrogateescape").split(b"/"):
        try:
            names.append(name.decode())
        except UnicodeDecodeError:
            names.append(name.decode("cp1252", "replace"))
    return "/".join(names)


def find(folder: Path, *parts: str) -> Path | None:
    """The one path under a folder with these parts, ignoring letter case, encoding and Unicode form."""

    def folded(name: str) -> str:
        return unicodedata.normalize("NFC", readable(name)).casefold()

    for part in parts:
        if _exists(folder / part):
            folder /= part
            continue
        alike = [path for path in folder.glob("*") if folded(path.name) == folded(part)]
        if len(alike) != 1:
            return None
        folder = alike[0]
    return folder


def is_foreign(text: str) -> bool:
    """Whether a path starts with a Windows drive or share."""
    return bool(PureWindowsPath(text.strip('"')).drive)


def locate(folder: Path, text: str) -> Path | None:
    """The file that a cell names. A foreign path is looked for in its longest tail of folders that exists here."""
    if _exists(folder / text):
        return folder / text
    parts = PureWindowsPath(text.strip('"')).parts
    if is_foreign(text) and len(parts) > 1:
        parents = (find(folder, *parts[start:-1]) for start in range(1, len(parts)))
        return find(next(filter(None, parents)), parts[-1])
    if text.startswith("/"):
        return find(Path("/"), *parts[1:])
    return find(folder, *parts) if parts else None


def find_table(folder: Path, stem: str) -> Path | None:
    tables = [path for suffix in (".csv", ".xlsx") if (path := find(folder, stem + suffix))]
    if len(tables) > 1:
        raise InputError(f"{folder} holds both {stem}.csv and {stem}.xlsx. Remove the one that is out of date.")
    return tables[0] if tables else None


def _exists(path: Path) -> bool:
    return os.path.exists(path)  # noqa: PTH110  Path.exists raises for text that is too long to be a name
