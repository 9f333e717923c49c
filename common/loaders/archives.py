"""The files in a ZIP archive, read in place so that no copy of a patient's images is left on disk."""

import zipfile
from pathlib import Path

from common.errors import InputError, reading
from common.loaders.limits import require_within

File = Path | zipfile.Path
_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
_ENCRYPTED_FLAG = 1


def is_zip(path: Path) -> bool:
    return path.suffix.lower() == ".zip"


def members(path: Path) -> list[zipfile.Path]:
    """Every file, less the hidden ones that desktops leave."""
    with reading(path, "ZIP"):
        archive = zipfile.ZipFile(path)
    entries = [
        entry
        for entry in archive.infolist()
        if not entry.is_dir() and not any(part.startswith((".", "__MACOSX")) for part in Path(entry.filename).parts)
    ]
    require_within(path, "bytes when unpacked", sum(entry.file_size for entry in entries))
    if any(entry.flag_bits & _ENCRYPTED_FLAG for entry in entries):
        raise InputError(f"{path} is a ZIP archive with a password. Unpack it and give the folder.")
    if any(entry.compress_type not in _METHODS for entry in entries):
        raise InputError(
            f"{path} is a ZIP archive with an unusual compression, like Deflate64. Unpack it and give the folder."
        )
    return [zipfile.Path(archive, name) for name in sorted(entry.filename for entry in entries)]
