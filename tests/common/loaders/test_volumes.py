import numpy as np
import pytest

from common.loaders.geometry import Grid
from common.loaders.volumes import read_description, write_volume


@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz"])
def test_a_description_is_read_back_and_other_files_have_none(tmp_path, name):
    path = tmp_path / name
    assert read_description(path) == ""
    write_volume(path, np.ones((1, 4, 4), np.uint8), Grid.flat((4, 4), 1), description="made by a test")
    assert read_description(path) == "made by a test"
    for other in (b"", path.read_bytes()[:30], b"x" * 1000):
        path.write_bytes(other)
        assert read_description(path) == ""
