"""What can be learned or set about the machine without starting Keras."""

import ctypes
import os
import platform
import shutil
import subprocess
from itertools import takewhile

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3  # from glibc's malloc.h
GIB = 1 << 30
OLD_GLIBC_MMAP_LIMIT = 32 << 20  # glibc 2.34 and older refuse a higher threshold


def visible_gpus() -> list[str]:
    """The NVIDIA cards that this process may use, named as CUDA_VISIBLE_DEVICES takes them."""
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return _installed_gpus()
    names = [name.strip() for name in chosen.split(",")]
    return list(takewhile(lambda name: name not in ("", "-1"), names))  # CUDA reads up to the first invalid name


def _installed_gpus() -> list[str]:
    if not shutil.which("nvidia-smi"):
        return []
    query = subprocess.run(["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"], capture_output=True, text=True)
    return query.stdout.split() if query.returncode == 0 else []


def offers_gpu() -> bool:
    """Whether the driver lists a card, and the user has not hidden every one."""
    return bool(visible_gpus() and _installed_gpus())


def keep_freed_memory() -> None:
    """By default glibc maps every large tensor afresh from the kernel, and page faults take a fifth of a step."""
    if platform.libc_ver()[0] != "glibc":
        return
    mallopt = ctypes.CDLL(None).mallopt
    # Any setting stops glibc from raising the mmap threshold by itself, so the trim threshold must never be set alone.
    if mallopt(M_MMAP_THRESHOLD, GIB) or mallopt(M_MMAP_THRESHOLD, OLD_GLIBC_MMAP_LIMIT):
        mallopt(M_TRIM_THRESHOLD, GIB)
