"""Recognising a scan, and finding it again, from a record that holds no path: folders may be named after patients."""

import hashlib
from collections.abc import Iterator
from pathlib import Path

from common.errors import InputError, reading
from common.files import digest
from common.loaders.manifests import visible_files
from common.loaders.volumes import voxel_files


def content_digest(path: Path) -> str:
    """Of a scan's or a mask's files, whatever their names."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    found = []
    for part in voxel_files(path):
        for file in visible_files(part) if part.is_dir() else [part]:
            with reading(file, "scan"), file.open("rb") as stream:
                found.append(hashlib.file_digest(stream, "sha256").digest())
    return digest(*sorted(found))


def route_of(path: Path) -> list[str]:
    return [_short_digest(part) for part in path.parts[1:]]


def find_scan(route: list[str], content: str, near: Path) -> Path | None:
    """Where it was, or where it lies after moving along with the folder `near`, or beside it."""
    for start in near.resolve().parents:
        for skipped in range(len(route)):
            for path in _follow(start, route[skipped:]):
                try:
                    if content_digest(path) == content:
                        return path
                except InputError:
                    continue
    return None


def _follow(start: Path, route: list[str]) -> Iterator[Path]:
    if not route:
        yield start
        return
    try:
        children = list(start.iterdir())
    except OSError:
        return
    for child in children:
        if _short_digest(child.name) == route[0]:
            yield from _follow(child, route[1:])


def _short_digest(name: str) -> str:
    """So short that countless names share it, and it gives none away."""
    return digest(name)[:4]
