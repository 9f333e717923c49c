"""The shipped segmenter on real scans that it did not learn from."""

import pytest

from common.loaders.scans import read_scan
from common.networks.trained import TrainedModel
from lungild.builtin import lung_figures
from lungild.lungs.finding import segment
from lungild.lungs.recipe import REFINEMENT, SegmenterRecipe


def test_the_shipped_file_is_small_and_of_the_present_recipe():
    assert SegmenterRecipe.BUILTIN.stat().st_size < 3_500_000
    assert TrainedModel.open("builtin", SegmenterRecipe).recipe == REFINEMENT


@pytest.mark.parametrize("patient", lung_figures.TEST_LCTSC)
def test_clear_lungs_under_any_protocol(real_data, patient):
    dice = lung_figures.lctsc(real_data, patient)
    assert dice["as published"] >= 0.97 and min(dice.values()) >= 0.965


def test_covid_is_kept(real_data):
    found = {name: estimate.value for name, estimate in lung_figures.medseg(real_data).items()}
    assert found["Dice"] >= 0.965 and found["ground glass"] >= 0.985 and found["consolidation"] >= 0.91


def test_a_large_tumour_is_kept(real_data):
    assert min(lung_figures.lung1(real_data).values()) >= 0.94


def test_a_consolidated_lobe_is_kept_and_the_stomach_and_aorta_are_not(real_data):
    scan = read_scan(real_data / "ct/ricord-hrct")
    found, solid = segment(scan), scan.hu > -100
    assert not found[:4].any() and 21 <= found.any(axis=(1, 2)).sum() <= 24
    solid_ml = [((found == side) & solid)[8:24].sum() * scan.grid.voxel_ml[0] for side in (1, 2)]
    assert solid_ml[0] > 120 and solid_ml[1] < 25  # the aorta would add to the left


def test_two_kernels_give_the_same_lungs(real_data):
    scans = [read_scan(real_data / "ct" / name) for name in ("siemens-8mm", "siemens-8mm-sharp.nii.gz")]
    soft, sharp = ((segment(scan) > 0).sum(axis=(1, 2)) @ scan.grid.voxel_ml for scan in scans)
    assert soft == pytest.approx(sharp, rel=0.005)
