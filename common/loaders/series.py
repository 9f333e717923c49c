"""The one axial CT series in a PACS export."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset

from common.errors import InputError, reading
from common.loaders import dicom
from common.loaders.geometry import Grid, Scan, to_hu, upright
from common.loaders.limits import require_volume_within
from common.loaders.manifests import visible_files

CT_CLASSES = {uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage}
LEAST_AXIAL = np.cos(np.radians(40))  # gantries tilt by up to 30 degrees
SAME_PLACE_MM = 0.01


@dataclass(frozen=True, eq=False)
class _Frame:
    path: Path
    header: Dataset
    index: int
    position: np.ndarray
    orientation: np.ndarray
    spacing: np.ndarray | None

    @property
    def height(self) -> float:
        return float(self.position @ np.cross(self.orientation[:3], self.orientation[3:]))

    def value(self, group: str, keyword: str) -> float | None:
        value = dicom.frame_value(self.header, self.index, group, keyword)
        return None if value in (None, "") else float(value)

    @property
    def thickness(self) -> float | None:
        return self.value("PixelMeasuresSequence", "SliceThickness")


def read_series(path: Path, series: str | None = None) -> Scan:
    """A folder, searched at any depth, or one file. `series` chooses where there are several."""
    frames, broken, others = [], [], []
    for file in visible_files(path) if path.is_dir() else [path]:
        if not dicom.is_dicom(file):
            others.append(file)
            continue
        header = dicom.read_dataset(file, pixels=False)
        with reading(file, "DICOM"):
            found = _axial_frames(file, header)
            frames += found or []
            if found is None:
                broken.append((file, header.get("SeriesInstanceUID")))
    if not frames and broken:
        raise InputError(f"{broken[0][0]} is incomplete or has no position in the patient. Export it again.")
    chosen = _choose(path, _stacks(frames), series)

    # A copy that broke off early leaves a file that is empty or ends inside its header.
    names = {_name_pattern(frame.path) for frame in chosen}
    in_use = {frame.header.get("SeriesInstanceUID") for frame in frames} - {chosen[0].header.get("SeriesInstanceUID")}
    lost = [file for file, series_uid in broken if series_uid not in in_use]
    if lost := lost + [file for file in others if _name_pattern(file) in names]:
        raise InputError(f"{lost[0]} is incomplete, so the scan lacks a slice. Copy or export it again.")
    return _assemble(path, chosen)


def _name_pattern(path: Path) -> tuple[Path, str]:
    return path.parent, re.sub(r"[\d.]+", "#", path.name)


def _axial_frames(path: Path, header: Dataset) -> list[_Frame] | None:
    """No frames for scouts, reformats, reports and the like; None for a CT image with a broken header."""
    kind = header.file_meta.get("MediaStorageSOPClassUID") or header.get("SOPClassUID")
    if not kind or len(header) == 0:
        return None
    if "LOCALIZER" in header.get("ImageType", ()) or (kind not in CT_CLASSES and header.get("Modality") != "CT"):
        return []
    frames = []
    for index in range(dicom.frame_count(header)):
        position, orientation, spacing = dicom.frame_plane(header, index)
        if position is None or orientation is None or not header.get("BitsAllocated"):
            return None if kind in CT_CLASSES and "DERIVED" not in header.get("ImageType", ()) else []
        if abs(np.cross(orientation[:3], orientation[3:])[2]) > LEAST_AXIAL and header.SamplesPerPixel == 1:
            frames.append(_Frame(path, header, index, position, orientation, spacing))
    return frames


def _stacks(frames: list[_Frame]) -> dict[str, list[_Frame]]:
    """Frames that form one volume, by the name that `--series` takes."""
    by_series = defaultdict(list)
    for frame in sorted(frames, key=lambda frame: frame.height):
        header = frame.header
        plane = tuple(np.round(frame.orientation, 2) + 0.0)
        by_series[str(header.get("SeriesInstanceUID")), header.Rows, header.Columns, plane].append(frame)

    stacks: dict[str, list[_Frame]] = {}
    seen: Counter[str] = Counter()
    for _, members in sorted(by_series.items()):
        number = str(members[0].header.get("SeriesNumber") or 0)
        seen[number] += 1
        name = number if seen[number] == 1 else f"{number}-{seen[number]}"
        passes = defaultdict(list)
        for frame in members:
            passes[frame.value("FrameContentSequence", "AcquisitionNumber") or 0].append(frame)
        # Step-and-shoot scans number every slice anew; only passes over the same ground are separate scans.
        if any(upper[0].height < lower[-1].height - SAME_PLACE_MM for lower, upper in pairwise(passes.values())):
            stacks |= {f"{name}:{acquisition:.0f}": part for acquisition, part in sorted(passes.items())}
        else:
            stacks[name] = members
    return stacks


def _choose(path: Path, stacks: dict[str, list[_Frame]], series: str | None) -> list[_Frame]:
    if not stacks:
        raise InputError(f"{path} holds no axial CT images. Give the folder of an axial chest CT series.")
    if series in stacks:
        return stacks[series]
    # A series at one position beside a real one is bolus tracking or a key image.
    volumes = [stack for stack in stacks.values() if stack[-1].height - stack[0].height > SAME_PLACE_MM]
    candidates = volumes or list(stacks.values())
    if not series and len(candidates) == 1:
        return candidates[0]
    listing = "".join(
        f"\n  {name}: {len(stack)} slices of {stack[0].thickness or '?'} mm"
        + (f", kernel {kernel}" if (kernel := stack[0].header.get("ConvolutionKernel")) else "")
        + (f", acquisition {name.split(':')[1]}" if ":" in name else "")
        for name, stack in stacks.items()
    )
    cause = f"has no series {series!r}" if series else "holds several axial CT series"
    raise InputError(f"{path} {cause}. Choose one with --series, or a manifest's series column:{listing}")


def _assemble(path: Path, frames: list[_Frame]) -> Scan:
    first = frames[0]
    size = (first.header.Rows, first.header.Columns)
    require_volume_within(path, len(frames), *size)
    spacing = first.spacing
    for frame in frames:
        if spacing is None or frame.spacing is None or frame.spacing.min() <= 0:
            raise InputError(f"{frame.path} has no pixel spacing. Export the scan again with PixelSpacing kept.")
        if not np.allclose(frame.spacing, spacing, rtol=1e-3):
            raise InputError(f"{frame.path} has pixel spacing {frame.spacing}, but {first.path} has {spacing}.")
    assert spacing is not None

    stored = lru_cache(maxsize=1)(dicom.stored_frames)
    kept, slices = [], []
    for _, group in groupby(frames, key=lambda frame: round(frame.height / SAME_PLACE_MM)):
        frame, *repeats = group
        hu = _hounsfield(frame, stored(frame.path)[frame.index])
        for repeat in repeats:
            if not np.array_equal(hu, _hounsfield(repeat, stored(repeat.path)[repeat.index])):
                raise InputError(
                    f"{frame.path} and {repeat.path} are different images at one position, "
                    "as from two acquisitions. Export each acquisition to its own folder."
                )
        kept.append(frame)
        slices.append(hu)

    origins = np.stack([frame.position for frame in kept])
    grid = Grid(size, origins, first.orientation[3:] * spacing[0], first.orientation[:3] * spacing[1])
    hu, grid = upright(np.stack(slices), replace(grid, thickness_mm=first.thickness))
    files = tuple(frame.path for frame in kept)[:: int(grid.turn[0, 1])]
    repeated = len(frames) - len(kept)
    return Scan(hu, grid, files, (f"{repeated} repeated slices were read once",) if repeated else ())


def _hounsfield(frame: _Frame, stored: np.ndarray) -> np.ndarray:
    slope = frame.value("PixelValueTransformationSequence", "RescaleSlope") or 1
    intercept = frame.value("PixelValueTransformationSequence", "RescaleIntercept") or 0
    hu = to_hu(stored * np.float32(slope) + np.float32(intercept))
    if isinstance(padding := frame.header.get("PixelPaddingValue"), int):
        low, high = sorted([padding, frame.header.get("PixelPaddingRangeLimit") or padding])
        padded = (stored >= low) & (stored <= high)
        if padded[0, 0] and not -200 < hu[0, 0] < 200:  # some scanners declare a value that tissue also has
            hu[padded] = -1024
    return hu
