"""The one axial CT series in a PACS export."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
from pydicom import uid
from pydicom.dataset import Dataset
from pydicom.multival import MultiValue

from common.errors import InputError
from common.loaders import archives, dicom
from common.loaders.archives import File
from common.loaders.formats import require_no_other_format
from common.loaders.geometry import Grid, Scan, to_hu, upright
from common.loaders.limits import require_volume_within
from common.loaders.manifests import visible_files

CT_CLASSES = {uid.CTImageStorage, uid.EnhancedCTImageStorage, uid.LegacyConvertedEnhancedCTImageStorage}
LEAST_AXIAL = np.cos(np.radians(40))  # gantries tilt by up to 30 degrees
SAME_PLACE_MM = 0.01
# What tells apart the volumes within one series, as (functional group, keyword).
VOLUME_TAGS = (
    ("FrameContentSequence", "StackID"),
    ("FrameContentSequence", "TemporalPositionIndex"),
    ("CTReconstructionSequence", "ConvolutionKernel"),
    ("FrameContentSequence", "FrameAcquisitionNumber"),
    ("FrameContentSequence", "AcquisitionNumber"),
)


@dataclass(frozen=True, eq=False)
class _Frame:
    path: File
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

    def text(self, group: str, keyword: str) -> str:
        value = dicom.frame_value(self.header, self.index, group, keyword)
        parts = value if isinstance(value, MultiValue) else [value]
        return " ".join(str(part).strip() for part in parts if part is not None)

    @property
    def thickness(self) -> float | None:
        return abs(self.value("PixelMeasuresSequence", "SliceThickness") or 0) or None

    @property
    def kernel(self) -> str:
        return self.text("CTReconstructionSequence", "ConvolutionKernel")


def read_series(path: Path, series: str | None = None) -> Scan:
    """A folder, searched at any depth, a ZIP archive or one file. `series` chooses where there are several."""
    files: Sequence[File] = [path]
    if path.is_dir():
        files = visible_files(path)
    elif archives.is_zip(path):
        files = archives.members(path)
    frames, broken, others = [], [], []
    for file in files:
        if not dicom.is_dicom(file):
            others.append(file)
            continue
        header = dicom.read_dataset(file, pixels=False)
        with dicom.reading_file(file):
            found = _axial_frames(file, header)
            frames += found or []
            if found is None:
                broken.append((file, header.get("SeriesInstanceUID")))
    if not frames and broken:
        raise InputError(f"{broken[0][0]} is incomplete or has no position in the patient. Export it again.")
    if not frames:
        require_no_other_format(path, others)
        raise InputError(f"{path} holds no axial CT images. Give the folder of an axial chest CT series.")
    chosen = _choose(path, _stacks(frames), series)

    # A copy that broke off early leaves a file that is empty or ends inside its header.
    names = {_name_pattern(frame.path) for frame in chosen}
    in_use = {frame.header.get("SeriesInstanceUID") for frame in frames} - {chosen[0].header.get("SeriesInstanceUID")}
    lost = [file for file, series_uid in broken if series_uid not in in_use]
    if lost := lost + [file for file in others if _name_pattern(file) in names]:
        raise InputError(f"{lost[0]} is incomplete, so the scan lacks a slice. Copy or export it again.")
    return _assemble(path, chosen)


def _name_pattern(path: File) -> tuple[str, str]:
    return str(path.parent), re.sub(r"[\d.]+", "#", path.name)


def _axial_frames(path: File, header: Dataset) -> list[_Frame] | None:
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
        stacks |= _split(name, members)
    return stacks


def _split(name: str, frames: list[_Frame]) -> dict[str, list[_Frame]]:
    """A series' stacks, acquisitions or reconstructions, where they overlap. `frames` are sorted by height."""
    for group, keyword in VOLUME_TAGS:
        parts = defaultdict(list)
        for frame in frames:
            parts[frame.text(group, keyword).replace(" ", "-") or "0"].append(frame)
        # Step-and-shoot scans number every slice anew; only parts that overlap are separate scans.
        if any(upper[0].height < lower[-1].height - SAME_PLACE_MM for lower, upper in pairwise(parts.values())):
            stacks: dict[str, list[_Frame]] = {}
            for value, part in sorted(parts.items()):
                stacks |= _split(f"{name}:{value}", part)
            return stacks
    return {name: frames}


def _choose(path: Path, stacks: dict[str, list[_Frame]], series: str | None) -> list[_Frame]:
    if series in stacks:
        return stacks[series]
    # A series at one position beside a real one is bolus tracking or a key image.
    volumes = [stack for stack in stacks.values() if stack[-1].height - stack[0].height > SAME_PLACE_MM]
    candidates = volumes or list(stacks.values())
    if not series and len(candidates) == 1:
        return candidates[0]
    listing = ""
    for name, stack in stacks.items():
        listing += f"\n  {name}: {len(stack)} slices of {stack[0].thickness or '?'} mm"
        if stack[0].kernel:
            listing += f", kernel {stack[0].kernel}"
        if ":" in name:
            listing += ", one of its series' overlapping acquisitions"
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
            raise InputError(
                f"{frame.path} has pixel spacing {frame.spacing}, but {first.path} has {spacing}. "
                "Export one reconstruction by itself."
            )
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
    kept = kept[:: int(grid.turn[0, 1])]
    repeated = len(frames) - len(kept)
    return Scan(
        hu,
        grid,
        dicom_files=tuple(frame.path for frame in kept),
        dicom_frames=tuple(frame.index for frame in kept),
        notes=(f"{repeated} repeated slices were read once",) if repeated else (),
        kernel=first.kernel,
        maker=str(first.header.get("Manufacturer") or "").strip(),
        contrast=_contrast(first),
    )


def _contrast(frame: _Frame) -> str:
    """Yes, no or empty. The agent's name is free text, which may hold anything, so it is not passed on."""
    if administered := frame.text("ContrastBolusUsageSequence", "ContrastBolusAgentAdministered"):
        return "yes" if administered == "YES" else "no"
    agent = str(frame.header.get("ContrastBolusAgent") or "").strip().lower()
    if re.fullmatch(r"(n|no|non|none|without|native?)(.?contrast)?", agent):
        return "no"
    named = agent not in ("", "n/a", "unknown", "anonymous", "anonymized", "removed")
    return "yes" if named or frame.header.get("ContrastBolusAgentSequence") else ""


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
