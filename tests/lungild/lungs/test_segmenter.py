import numpy as np
import pytest

from common.loaders.geometry import Grid, Scan, to_hu
from lungild.lungs import segmenter
from tests.builders import dice


class AirIsRightLung:
    """Stands in for the network, so that only the resampling is tested."""

    slices_seen = 0

    def predict_on_batch(self, hu):
        assert hu.shape[1] % 16 == hu.shape[2] % 16 == 0
        self.slices_seen += len(hu)
        lung = 1 / (1 + np.exp((hu + 400) / 80))
        return np.concatenate([1 - lung, lung, 0 * lung], axis=-1)


@pytest.mark.parametrize("seed", range(5))
def test_a_ball_comes_back_where_it_was_on_any_grid(seed):
    rng = np.random.default_rng(seed)
    spacing_mm = rng.uniform(0.5, 2.6, 2)
    heights_mm = np.cumsum(rng.choice([0.6, 1.25, 5], 50))
    rows, columns = (np.arange(0, 110, step) for step in spacing_mm)
    z, y, x = np.meshgrid(heights_mm - heights_mm[25], rows - 48, columns - 60, indexing="ij")
    ball = z**2 + y**2 + x**2 < 35**2
    origins = heights_mm[:, None] * (0, 0, 1)
    grid = Grid(ball.shape[1:], origins, np.array([0, spacing_mm[0], 0]), np.array([spacing_mm[1], 0, 0]))
    found = segmenter.lungs_of(Scan(to_hu(np.where(ball, -850, 50)), grid), AirIsRightLung())
    assert found.dtype == np.uint8 and found.max() == 1 and dice(found == 1, ball) > 0.99


def test_thin_slices_share_a_pass_of_the_network():
    hu, network = np.zeros((64, 32, 32), np.int16), AirIsRightLung()
    grid = Grid.from_affine(hu.shape, np.array([[0, 0, 1, 0], [0, 1, 0, 0], [0.5, 0, 0, 0], [0, 0, 0, 1]]))
    assert not segmenter.lungs_of(Scan(hu, grid), network).any() and network.slices_seen == 16
