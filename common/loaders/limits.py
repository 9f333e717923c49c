"""Sizes past which input is refused from its header, before memory is spent on it."""

from common.errors import InputError

LIMITS = {
    "pixels in one image": 64_000_000,
    "slices": 5_000,
    "voxels": 1_500_000_000,
    "rows": 500_000,
    "bytes in a table": 200_000_000,
    "bytes when unpacked": 6_000_000_000,
}


def require_within(path: object, what: str, count: int) -> None:
    if count > LIMITS[what]:
        raise InputError(f"{path} has {count:,} {what}; the limit is {LIMITS[what]:,}. Crop or split it.")


def require_volume_within(path: object, slices: int, rows: int, columns: int) -> None:
    require_within(path, "pixels in one image", rows * columns)
    require_within(path, "slices", slices)
    require_within(path, "voxels", slices * rows * columns)
