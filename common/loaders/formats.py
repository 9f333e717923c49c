"""Formats that are not read, each with its name and the way out, so that a whole file is never called damaged."""

from collections.abc import Sequence
from pathlib import Path

from common.errors import InputError
from common.loaders.archives import File
from common.loaders.volumes import SUFFIXES

_UNPACK = "Unpack it and give the folder."
_CONVERT = "Save it as NIfTI or NRRD, with its spacing and orientation."
_OTHER_FORMATS = {
    (".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz"): ("a tar archive", _UNPACK),
    (".7z",): ("a 7-Zip archive", _UNPACK),
    (".rar",): ("a RAR archive", _UNPACK),
    (".iso",): ("a disc image", _UNPACK),
    (".gz", ".bz2", ".xz", ".zst"): ("a compressed file", "Unpack it."),
    (".npy", ".npz"): ("a NumPy array, which has no geometry", _CONVERT),
    (".mat",): ("a MATLAB file", _CONVERT),
    (".h5", ".hdf5"): ("an HDF5 file", _CONVERT),
    (".mgz", ".mgh"): ("a FreeSurfer volume", _CONVERT),
    (".mnc",): ("a MINC volume", _CONVERT),
    (".gipl",): ("a GIPL volume", _CONVERT),
    (".vtk", ".vti"): ("a VTK file", _CONVERT),
    (".stl", ".obj"): ("a surface mesh", "Export it as a label volume."),
    (".mrb", ".mrml"): ("a 3D Slicer scene", "Save the volume or segmentation in it as NRRD."),
    (".raw", ".zraw", ".img"): ("voxels without their header", "Give the .mhd, .nhdr or .hdr file, beside it."),
}


def require_known_format(path: File) -> None:
    for suffixes, (name, way_out) in _OTHER_FORMATS.items():
        if path.name.lower().endswith(suffixes):
            raise InputError(f"{path} is {name}. {way_out}")


def require_no_other_format(folder: Path, files: Sequence[File]) -> None:
    """Say what a folder or archive holds, where it was expected to hold DICOM."""
    for file in files:
        if file.name.lower().endswith((*SUFFIXES, ".zip")):
            way_out = "Give that file itself." if folder.is_dir() else "Unpack the archive and give that file."
            raise InputError(f"{folder} holds no axial CT images in DICOM, but it holds {file.name}. {way_out}")
    for file in files:
        require_known_format(file)
