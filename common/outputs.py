"""The one rule for whether a path may be written.

A command replaces what this product wrote for the same purpose. Anything else is refused without `--overwrite`,
and an input is refused always.
"""

from collections.abc import Callable, Iterable
from pathlib import Path

from common.errors import InputError

Recogniser = Callable[[Path], bool]  # an InputError from it counts as False


def require_file(
    path: Path, purpose: str, is_ours: Recogniser, *, inputs: Iterable[Path] = (), overwrite: bool = False
) -> None:
    """Refuse unless `path` may be written as, for example, the `purpose` "table of predictions"."""
    require_apart([path], inputs)
    if path.is_dir():
        raise InputError(f"{path} is a folder; give a file name.")
    if path.exists():
        _require_replaceable(path, f"exists and is no {purpose} that this command wrote", is_ours, overwrite)


def require_folder(
    folder: Path,
    purpose: str,
    is_ours: Recogniser,
    *,
    replaces: Iterable[str],
    inputs: Iterable[Path] = (),
    overwrite: bool = False,
) -> None:
    """Refuse unless `folder` may be written as a `purpose`. `replaces` are glob patterns of all that is written."""
    require_apart([folder, *(path for pattern in replaces for path in folder.glob(pattern))], inputs)
    if folder.is_file():
        raise InputError(f"{folder} is a file; --out needs a folder.")
    if any(folder.glob("[!.]*")):
        _require_replaceable(folder, f"holds files and is no {purpose}", is_ours, overwrite)


def require_apart(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    """Refuse a target that is an input under any name, or lies in an input folder, such as a DICOM series."""
    by_identity = {_identity(path): path for path in inputs if path.exists()}
    for target in targets:
        resolved = target.resolve()
        for place in (resolved, *resolved.parents):
            if place.exists() and (source := by_identity.get(_identity(place))):
                relation = "is" if place == resolved else "lies inside"
                raise InputError(f"{target} {relation} the input {source}, which is never written. Choose another.")


def _identity(path: Path) -> tuple[int, int]:
    """The same for links to a file, and for its name in another letter case."""
    status = path.stat()
    return status.st_dev, status.st_ino


def _require_replaceable(path: Path, objection: str, is_ours: Recogniser, overwrite: bool) -> None:
    try:
        replaceable = overwrite or is_ours(path)
    except InputError:
        replaceable = False
    if not replaceable:
        raise InputError(f"{path} {objection}. Choose another name, or add --overwrite.")
