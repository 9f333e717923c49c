"""Single frames of a video, whether a file or the pixel data of a DICOM file."""

import io
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from common.errors import InputError
from common.loaders.limits import require_within

VIDEO_SUFFIXES = (".avi", ".mp4", ".mov", ".m4v", ".mkv", ".webm", ".wmv", ".mpg", ".mpeg")
_CONTAINER_STARTS = (b"\x1a\x45\xdf\xa3", b"\x30\x26\xb2\x75", b"\x00\x00\x01\xba")  # Matroska, ASF, MPEG


@dataclass(frozen=True, eq=False)
class Frame:
    """One frame of a file, decoded but not yet turned or scaled."""

    pixels: np.ndarray  # (rows, columns), or with a last axis of RGB or RGBA
    frames: int = 1  # in the file
    orientation: int = 1  # the EXIF turn still to apply
    aspect: float = 1  # a pixel's height over its width
    lossy: bool = False


def frame_index(path: Path, frames: int, frame: int | None) -> int:
    """The index, from 0, of the frame that the user names from 1."""
    if (frame is None and frames > 1) or (frame is not None and not 1 <= frame <= frames):
        raise InputError(f"{path} has {frames} frames. Name one from 1 to {frames}: --frame, or a frame column.")
    return (frame or 1) - 1


def is_video(start: bytes) -> bool:
    """From a file's first 12 bytes. HEIC and AVIF pictures share MP4's container."""
    if start[4:8] == b"ftyp":
        return not start[8:12].startswith((b"hei", b"hev", b"mif", b"msf", b"avi"))
    return start[8:12] == b"AVI " or start[4:8] in (b"moov", b"mdat", b"wide") or start.startswith(_CONTAINER_STARTS)


def read_frame(path: Path, stream: io.BufferedIOBase, frame: int | None, frames: int | None = None) -> Frame:
    """`frame` counts from 1. `frames` is the count, where a DICOM header gives it."""
    capture = cv2.VideoCapture(stream, cv2.CAP_FFMPEG, [])
    try:
        if not capture.isOpened():
            raise InputError(
                f"{path} is a video that is incomplete or in an unusual codec. Export the frame as PNG or DICOM."
            )
        width, height = int(capture.get(cv2.CAP_PROP_FRAME_WIDTH)), int(capture.get(cv2.CAP_PROP_FRAME_HEIGHT))
        frames = frames or max(1, int(capture.get(cv2.CAP_PROP_FRAME_COUNT)))
        require_within(path, "pixels in one image", width * height)
        require_within(path, "slices", frames)
        index = frame_index(path, frames, frame)
        # Frames are decoded in turn, as a seek may land on a neighbour.
        if not all(capture.grab() for _ in range(index + 1)):
            raise InputError(f"{path} ends before frame {index + 1} of {frames}. Copy or export it again.")
        pixel_width, pixel_height = capture.get(cv2.CAP_PROP_SAR_NUM), capture.get(cv2.CAP_PROP_SAR_DEN)
        aspect = pixel_height / pixel_width if min(pixel_width, pixel_height) > 0 else 1
        return Frame(cv2.cvtColor(capture.retrieve()[1], cv2.COLOR_BGR2RGB), frames, aspect=aspect, lossy=True)
    finally:
        capture.release()
