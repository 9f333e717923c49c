"""Replacing several files of a folder together, so that a kill loses nothing and leaves no mixture.

The new files are written to a hidden folder, then a plan, and then they are moved. The next command completes a move
that has its plan, and discards the rest.
"""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from common import console
from common.files import digest, read_json, write_json

STAGE, PLAN = ".lungild-staged", ".plan.json"


@contextmanager
def replacing(folder: Path, record_name: str, disposable: Mapping[str, str]) -> Iterator[Path]:
    """Yield a folder to write into, whose files then replace those of `folder`, with `record_name` last.

    `disposable` gives the digests of the files that may go: one that is not written again is deleted.
    Any other file that is in the way is renamed.
    """
    stage = folder / STAGE
    stage.mkdir(parents=True)
    try:
        yield stage
        names = sorted(_files(stage), key=lambda name: name == record_name)
        write_json(stage / PLAN, {"names": names, "disposable": disposable})
    finally:
        complete(folder)


def complete(folder: Path) -> None:
    stage = folder / STAGE
    if not stage.is_dir():
        return
    if (stage / PLAN).exists():
        plan = read_json(stage / PLAN)
        disposable = digests(folder, plan["disposable"]).items() & plan["disposable"].items()
        for name, _ in disposable:
            if name not in plan["names"]:
                (folder / name).unlink()
        for name in plan["names"]:
            new, old = stage / name, folder / name
            if not new.exists():
                continue
            if old.exists() and (name, digest(old)) not in disposable and digest(old) != digest(new):
                _set_aside(old)
            old.parent.mkdir(exist_ok=True)
            new.replace(old)
    shutil.rmtree(stage)
    with suppress(OSError):
        folder.rmdir()  # if it is empty


def digests(folder: Path, names: Mapping[str, str] | list[str] | None = None) -> dict[str, str]:
    """Of those of the named files that exist; by default, of all."""
    names = _files(folder) if names is None else names
    return {name: digest(folder / name) for name in names if (folder / name).is_file()}


def _files(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _set_aside(path: Path) -> None:
    names = (path.with_name(f"kept-{number}-{path.name}") for number in count(1))
    kept = path.rename(next(name for name in names if not name.exists()))
    console.say(f"Note: {path} may hold your work, so it is kept as {kept.name}.")
