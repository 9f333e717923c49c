import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from common.loaders.geometry import Grid, as_stored, resample, upright


@st.composite
def volumes(draw):
    shape = draw(st.tuples(*[st.integers(2, 6)] * 3))
    axes = np.eye(3)[:, draw(st.permutations(range(3)))] * draw(st.tuples(*[st.sampled_from([-1, 1])] * 3))
    lean = Rotation.from_rotvec(draw(st.tuples(*[st.floats(-0.2, 0.2)] * 3))).as_matrix()
    affine = np.eye(4)
    affine[:3, :3] = lean @ axes * draw(st.tuples(*[st.floats(0.3, 8)] * 3))
    affine[:3, 3] = draw(st.tuples(*[st.floats(-300, 300)] * 3))
    return np.arange(1, np.prod(shape) + 1, dtype=np.uint8).reshape(shape), Grid.from_affine(shape, affine)


def place(value, array, grid):
    index, row, column = np.argwhere(array == value)[0]
    return grid.origins_mm[index] + row * grid.row_step_mm + column * grid.column_step_mm


@given(volumes())
def test_turning_upright_moves_no_voxel_and_can_be_undone(volume):
    array, grid = volume
    turned, turned_grid = upright(array, grid)
    assert turned_grid.column_step_mm[0] > 0 and turned_grid.row_step_mm[1] > 0 and turned_grid.affine[2, 0] > 0
    for value in (1, 2, array.size):
        assert np.allclose(place(value, array, grid), place(value, turned, turned_grid))
    back, back_grid = as_stored(turned, turned_grid)
    assert np.array_equal(back, array) and np.allclose(back_grid.affine, grid.affine)


@given(volumes())
def test_resampling_between_orientations_is_exact(volume):
    turned, turned_grid = upright(*volume)
    assert np.array_equal(resample(*volume, turned_grid), turned)


@given(st.lists(st.integers(1, 12), min_size=1, max_size=6), st.integers(-2, 2))
def test_uneven_tilted_stacks_survive_a_regular_grid(gaps, drift):
    heights = np.cumsum([0, *gaps])
    origins = np.c_[0 * heights, drift * np.arange(len(heights)), heights].astype(float)
    grid = Grid((4, 5), origins, np.array([0, 1.0, 0]), np.array([1.0, 0, 0]))
    array = np.arange(1, 20 * len(heights) + 1, dtype=np.uint8).reshape(grid.shape)
    assert np.array_equal(resample(resample(array, grid, grid.regular()), grid.regular(), grid), array)
    assert grid.slabs_mm.sum() == heights[-1] + (gaps[0] + gaps[-1]) / 2
