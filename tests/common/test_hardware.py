from types import SimpleNamespace

import pytest

from common import hardware

TRIM, MMAP = -1, -3
MIB = 1 << 20


@pytest.mark.parametrize(
    ("mmap_limit", "wanted"),
    [(4096 * MIB, {MMAP: 1024 * MIB, TRIM: 1024 * MIB}), (32 * MIB, {MMAP: 32 * MIB, TRIM: 1024 * MIB}), (MIB, {})],
    ids=["glibc 2.35", "glibc 2.34", "32-bit"],
)
def test_the_trim_threshold_is_never_set_without_the_mmap_threshold(mmap_limit, wanted, monkeypatch):
    accepted = {}

    def mallopt(parameter, value):
        if parameter == MMAP and value > mmap_limit:
            return 0
        accepted[parameter] = value
        return 1

    monkeypatch.setattr(hardware, "platform", SimpleNamespace(libc_ver=lambda: ("glibc", "")))
    monkeypatch.setattr(hardware, "ctypes", SimpleNamespace(CDLL=lambda _: SimpleNamespace(mallopt=mallopt)))
    hardware.keep_freed_memory()
    assert accepted == wanted


@pytest.mark.parametrize(
    ("driver", "chosen", "visible", "offered"),
    [
        ("echo GPU-a; echo GPU-b", None, ["GPU-a", "GPU-b"], True),
        ("echo GPU-a; echo GPU-b", "1, 0", ["1", "0"], True),
        ("echo GPU-a; echo GPU-b", "0,-1,1", ["0"], True),
        ("echo GPU-a", "", [], False),
        ("echo GPU-a", "-1", [], False),
        ("echo No devices were found; exit 6", None, [], False),
        ("echo No devices were found; exit 6", "0", ["0"], False),
    ],
)
def test_which_cards_are_on_offer(driver, chosen, visible, offered, tmp_path, monkeypatch):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{driver}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if chosen is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    assert (hardware.visible_gpus(), hardware.offers_gpu()) == (visible, offered)
