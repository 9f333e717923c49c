"""Where voxels lie in the patient, in LPS millimetres. Arrays are (slice, row, column)."""

from dataclasses import dataclass, field, replace
from itertools import product

import cv2
import numpy as np
from nibabel import affines, orientations

from common.loaders.archives import File

AS_STORED = np.array([[0, 1], [1, 1], [2, 1]])
TOLERANCE_MM = 0.05
XYZ_TO_ARRAY = [2, 1, 0, 3]  # an affine's columns, from a file's (x, y, z) to (slice, row, column)


@dataclass(frozen=True, eq=False)
class Grid:
    """Parallel slices, each with an origin, so that uneven gaps and gantry tilt are kept as they are."""

    size: tuple[int, int]  # rows, columns
    origins_mm: np.ndarray  # (slices, 3): the centre of each slice's first pixel
    row_step_mm: np.ndarray  # (3,): from one row to the next
    column_step_mm: np.ndarray
    thickness_mm: float | None = None
    turn: np.ndarray = field(default_factory=AS_STORED.copy)  # how `upright` turned the file's axes

    @classmethod
    def from_affine(cls, shape: tuple[int, ...], affine: np.ndarray) -> Grid:
        """`affine` takes (slice, row, column, 1) to millimetres."""
        origins = affine[:3, 3] + np.arange(shape[0])[:, None] * affine[:3, 0]
        lone_thickness = float(np.linalg.norm(affine[:3, 0])) if shape[0] == 1 else None
        return cls((shape[1], shape[2]), origins, affine[:3, 1], affine[:3, 2], lone_thickness)

    @classmethod
    def flat(cls, size: tuple[int, ...], spacing_mm: float) -> Grid:
        """One axial picture, seen from the feet."""
        steps = spacing_mm * np.eye(3)
        return cls((size[0], size[1]), np.zeros((1, 3)), steps[1], steps[0])

    @property
    def shape(self) -> tuple[int, int, int]:
        return len(self.origins_mm), *self.size

    @property
    def spacing_mm(self) -> tuple[float, float]:
        return float(np.linalg.norm(self.row_step_mm)), float(np.linalg.norm(self.column_step_mm))

    @property
    def normal(self) -> np.ndarray:
        across = np.cross(self.column_step_mm, self.row_step_mm)
        return across / np.linalg.norm(across)

    @property
    def heights_mm(self) -> np.ndarray:
        return self.origins_mm @ self.normal

    @property
    def gaps_mm(self) -> np.ndarray:
        return np.abs(np.diff(self.heights_mm))

    @property
    def slabs_mm(self) -> np.ndarray:
        """Each slice's thickness, for volumes: half the distance to each neighbour. NaN if unknown."""
        if len(self.origins_mm) == 1:
            return np.array([self.thickness_mm or np.nan])
        return np.abs(np.gradient(self.heights_mm))

    @property
    def voxel_ml(self) -> np.ndarray:
        return self.slabs_mm * self.spacing_mm[0] * self.spacing_mm[1] / 1000

    @property
    def gapped(self) -> bool:
        """Whether tissue between slices went unseen. Without a thickness, over 5 mm counts as a gap."""
        widest = 1.2 * self.thickness_mm if self.thickness_mm else 5 + TOLERANCE_MM
        return len(self.origins_mm) == 1 or bool(self.gaps_mm.max() > widest)

    @property
    def is_identity(self) -> bool:
        """Unit voxels at the origin, which is what an array gets when it is saved without a header."""
        return bool(np.isin(np.abs(self.affine), (0, 1)).all() and not self.origins_mm[0].any())

    @property
    def affine(self) -> np.ndarray:
        """(slice, row, column, 1) to millimetres, with the mean step between slices."""
        slices = len(self.origins_mm)
        affine = np.eye(4)
        affine[:3, 0] = self.normal * (self.thickness_mm or 1)
        if slices > 1:
            affine[:3, 0] = (self.origins_mm[-1] - self.origins_mm[0]) / (slices - 1)
        affine[:3, 1:] = np.column_stack([self.row_step_mm, self.column_step_mm, self.origins_mm[0]])
        return affine

    def pixels(self, points_mm: np.ndarray, index: int) -> np.ndarray:
        """Points (n, 3) as (x, y) pixel coordinates in one slice."""
        steps = np.stack([self.column_step_mm, self.row_step_mm])
        return (points_mm - self.origins_mm[index]) @ np.linalg.pinv(steps)

    def contains(self, points_mm: np.ndarray, margin: float = 0.5) -> np.ndarray:
        """Whether each of the points (n, 3) lies within `margin` voxels of the outermost voxels' centres."""
        indices = affines.apply_affine(np.linalg.inv(self.affine), points_mm)
        return ((indices >= -margin) & (indices <= np.subtract(self.shape, 1) + margin)).all(axis=1)

    def regular(self) -> Grid:
        """The evenly spaced, unsheared grid that holds this one: all that a volume file can express."""
        if len(self.origins_mm) == 1:
            return self
        span = self.heights_mm[-1] - self.heights_mm[0]
        even = np.ptp(self.gaps_mm) < max(TOLERANCE_MM, 0.05 * self.gaps_mm.min())
        slices = len(self.origins_mm) if even else round(abs(span) / max(self.gaps_mm.min(), 0.5)) + 1
        drift = np.rint(self.pixels(self.origins_mm, 0)).astype(int)
        (left, top), (wider, taller) = drift.min(axis=0), np.ptp(drift, axis=0)
        first = self.origins_mm[0] + left * self.column_step_mm + top * self.row_step_mm
        origins = first + np.linspace(0, span, slices)[:, None] * self.normal
        return replace(self, size=(self.size[0] + taller, self.size[1] + wider), origins_mm=origins)


@dataclass(frozen=True, eq=False)
class Volume:
    """A volume file's contents, as they are stored."""

    layers: np.ndarray  # (layer, slice, row, column); only segmentations have several layers
    grid: Grid | None  # None if the file does not say where it lies
    orientation_stated: bool = True
    other_affine: np.ndarray | None = None  # where other programs place it, if its header is ambiguous
    tags: dict[str, str] = field(default_factory=dict)  # 3D Slicer's, which describe segments


@dataclass(frozen=True, eq=False)
class Scan:
    """Hounsfield units (int16) on an upright grid: slices to the head, rows to the back, columns to the left."""

    hu: np.ndarray
    grid: Grid
    dicom_files: tuple[File, ...] = ()  # per slice
    notes: tuple[str, ...] = ()
    kernel: str = ""  # like `maker` and `contrast`, empty where the file does not say
    maker: str = ""
    contrast: str = ""  # "yes" or "no"
    orientation_stated: bool = True  # False where left, front and head had to be assumed
    dicom_frames: tuple[int, ...] = ()  # per slice, its frame in its file
    other_affine: np.ndarray | None = None  # where other programs place the file's voxels, if its header is ambiguous

    def __post_init__(self) -> None:
        self.hu.flags.writeable = False


def corners_mm(shape: tuple[int, ...], affine: np.ndarray) -> np.ndarray:
    """The centres of a volume's eight corner voxels."""
    return affines.apply_affine(affine, list(product(*((0, length - 1) for length in shape))))


def same_place(shape: tuple[int, ...], first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two affines put every voxel within 1 mm: a NIfTI quaternion is little more exact than that."""
    return bool(np.abs(corners_mm(shape, first) - corners_mm(shape, second)).max() < 1)


def to_hu(values: np.ndarray) -> np.ndarray:
    """Rounded to int16, with padding (-2000, or 63536 when unsigned) as air so that it cannot bleed inwards."""
    if values.dtype.kind == "f":
        values = np.rint(values)
    hu = np.full(values.shape, -1024, np.int16)
    np.copyto(hu, values, casting="unsafe", where=(values >= -1024) & (values <= 32767))
    return hu


def upright(array: np.ndarray, grid: Grid) -> tuple[np.ndarray, Grid]:
    """Flip and swap axes, without resampling, to the orientation of a `Scan`."""
    return _turned(array, grid, orientations.io_orientation(grid.affine[XYZ_TO_ARRAY]))


def as_stored(array: np.ndarray, grid: Grid) -> tuple[np.ndarray, Grid]:
    """Undo `upright`."""
    return _turned(array, grid, orientations.ornt_transform(AS_STORED, grid.turn))


def _turned(array: np.ndarray, grid: Grid, turn: np.ndarray) -> tuple[np.ndarray, Grid]:
    turned = np.ascontiguousarray(orientations.apply_orientation(array, turn))
    result = Grid.from_affine(turned.shape, grid.affine @ orientations.inv_ornt_aff(turn, array.shape))
    if turn[0, 0] == 0:  # slices stay slices, so each keeps its departure from an even step
        departure = grid.origins_mm - Grid.from_affine(array.shape, grid.affine).origins_mm
        origins = result.origins_mm + departure[:: int(turn[0, 1])]
        result = replace(result, origins_mm=origins, thickness_mm=grid.thickness_mm)
    return turned, replace(result, turn=turn)


def resample(array: np.ndarray, source: Grid, target: Grid) -> np.ndarray:
    """The nearest source voxel for each target voxel, and 0 outside: labels are never blended."""
    if abs(source.normal @ target.normal) < 1 - 1e-6:
        from scipy.ndimage import affine_transform

        matrices = (replace(target, origins_mm=origin[None]).affine for origin in target.origins_mm)
        to_source = np.linalg.inv(source.affine)
        shape = (1, *target.size)
        return np.concatenate(
            [affine_transform(array, to_source @ m, 0, shape, order=0, mode="grid-constant") for m in matrices]
        )
    result = np.zeros(target.shape, array.dtype)
    heights, reach = source.heights_mm, np.nan_to_num(source.slabs_mm, nan=1) / 2 + TOLERANCE_MM
    for index, origin in enumerate(target.origins_mm):
        height = origin @ source.normal
        nearest = int(np.abs(heights - height).argmin())
        if heights.min() <= height <= heights.max() or abs(heights[nearest] - height) <= reach[nearest]:
            corner, across, down = source.pixels(
                origin + np.stack([np.zeros(3), target.column_step_mm, target.row_step_mm]), nearest
            )
            matrix = np.column_stack([across - corner, down - corner, corner])
            flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
            result[index] = cv2.warpAffine(array[nearest], matrix, target.size[::-1], flags=flags)
    return result
