from dataclasses import replace

import numpy as np
import pytest

from lungild.maps.planes import choose_planes, slice_edges_mm
from tests.lungild.maps.drawn import LEFT_LUNG, drawn_map


def test_the_planes_pass_through_the_disease():
    result = drawn_map(diseased=[7])
    planes = choose_planes(result)
    assert planes.axial == 7 and result.labels[7, planes.coronal].max() > 1


@pytest.mark.parametrize("fault", ["one lung left out", "both left out", "chest wall taken in"])
def test_the_axial_plane_shows_a_fault_of_the_mask(fault):
    result = drawn_map(diseased=[])
    if fault == "one lung left out":
        result.lungs[9, *LEFT_LUNG] = 0
    elif fault == "both left out":
        result.lungs[9] = 0
    else:
        result.lungs[9, 20:40, 45:55] = 1
        result.lungs[9, 40:60, 15:45] = 0  # so that it is not simply the slice with the largest mask
    assert choose_planes(result).axial == 9


def test_a_lung_missing_from_the_whole_mask_stays_in_view():
    result = drawn_map()
    result.lungs[:, *LEFT_LUNG] = 0
    assert choose_planes(result).box[1].stop > LEFT_LUNG[1].stop


def test_slices_reach_half_way_to_their_neighbours():
    grid = drawn_map([0, 10, 12, 14]).scan.grid
    assert slice_edges_mm(grid).tolist() == [0, 2, 4, 10, 20]


def test_a_tilted_gantry_does_not_shorten_the_coronal_view():
    grid = replace(drawn_map([0, 5, 10, 15]).scan.grid, row_step_mm=2 * np.array([0, np.cos(0.5), np.sin(0.5)]))
    assert slice_edges_mm(grid)[-1] == pytest.approx(20)
