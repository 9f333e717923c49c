import os
import time

import numpy as np
import pytest

from common.files import digest
from lungild.data import cache

ARRAYS = {"hu": np.arange(1000)}


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LUNGILD_CACHE", str(tmp_path))
    return tmp_path


def aged(path, days):
    path.touch()
    os.utime(path, (time.time() - days * 86400,) * 2)
    return path


def test_entries_are_private_and_a_damaged_one_is_absent(folder):
    assert cache.load(digest(1)) is None
    cache.store(digest(1), ARRAYS)
    assert np.array_equal(cache.load(digest(1))["hu"], ARRAYS["hu"])
    (entry,) = folder.iterdir()
    assert entry.stat().st_mode & 0o077 == 0
    entry.write_bytes(entry.read_bytes()[:100])
    assert cache.load(digest(1)) is None


def test_first_use_drops_old_entries_and_those_of_other_code_and_nothing_else(folder):
    current = f"lungild-{cache.code_version()}"
    aged(folder / f"{current}-{digest(1)}.npz", 31)
    aged(folder / f"lungild-{digest('other code')}-{digest(2)}.npz", 0)
    aged(folder / f".partial-0123abcd-{current}-{digest(3)}.npz", 2)
    np.savez(folder / f"{digest(4)}.npz", contexts=0, slice_indices=0, corners=0, prints=0, text=0)  # from 0.2.0
    np.savez(folder / f"{digest(5)}.npz", contexts=0)
    kept = {
        aged(folder / f"{digest(5)}.npz", 400),
        aged(folder / f"{digest(6)}.npz", 400),
        aged(folder / "lungild-results.npz", 400),
        aged(folder / f"{current}-{digest(7)}.npz", 29),
        aged(folder / f".partial-0123abcd-{current}-{digest(8)}.npz", 0),
    }
    cache.load(digest(9))
    assert set(folder.iterdir()) == kept


def test_the_size_is_bounded_and_what_is_in_use_stays(folder, monkeypatch):
    monkeypatch.setattr(cache, "MOST_BYTES", 50_000)
    for number in range(20):
        cache.store(digest(number), ARRAYS)
        (entry,) = folder.glob(f"*{digest(number)}*")
        aged(entry, 20 - number)
        assert cache.load(digest(0))
        assert sum(path.stat().st_size for path in folder.iterdir()) <= 50_000
    assert cache.load(digest(19)) and not cache.load(digest(1))


def test_a_cache_that_cannot_be_written_is_done_without(folder, monkeypatch):
    monkeypatch.setenv("LUNGILD_CACHE", str(aged(folder / "a file", 0) / "cache"))
    cache.store(digest(1), ARRAYS)
    assert cache.load(digest(1)) is None


@pytest.mark.parametrize(
    ("changed", "matters"),
    [
        ("lungild/data/annotated.py", True),
        ("common/loaders/deep.py", True),
        ("lungild/builtin/lungs.keras", True),
        ("lungild/builtin/patterns.keras", False),
        ("common/report/page.py", False),
    ],
)
def test_the_key_follows_what_reading_depends_on(tmp_path, changed, matters):
    files = {
        "lungild/data/annotated.py": "import numpy\nfrom common.loaders import scans\n",
        "common/loaders/scans.py": "def read():\n    from common.loaders.deep import thing\n",
        "common/loaders/deep.py": "import lungild.data.annotated\n",
    }
    for root in ("before", "after"):
        for name, text in ({changed: ""} | files).items():
            (tmp_path / root / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / root / name).write_text(text + (f"# {root}" if name == changed else ""))
    assert (cache.code_version(tmp_path / "before") != cache.code_version(tmp_path / "after")) == matters
