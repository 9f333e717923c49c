import cv2
import numpy as np
import pandas as pd
import pytest

from common.loaders.geometry import Grid, Scan
from common.loaders.volumes import write_volume
from lungild import api, phantom
from lungild.data import healthy
from lungild.data.dataset import read_tissue
from lungild.recipes import HEALTHY_SCANS_NOTE
from tests.builders import saved


def stack(slices, gap_mm, even_hu=-900):
    """Even and odd slices are 100 HU apart, and each has its index in a corner."""
    hu = np.full((slices, 40, 40), even_hu, np.int16)
    hu[1::2] += 100
    hu[:, 0, 0] = np.arange(slices)
    return Scan(hu, Grid.from_affine(hu.shape, np.diag([1, 1, 1, 1])[[2, 1, 0, 3]] * [gap_mm, 1, 1, 1]))


@pytest.mark.parametrize(("slices", "gap_mm", "wanted"), [(300, 1, 30), (41, 1, 9), (20, 10, 20), (1, 1, 1)])
def test_a_scan_is_thinned_to_slices_spread_over_its_lung(slices, gap_mm, wanted):
    scan = stack(slices, gap_mm)
    chosen = [image.hu[0, 0] for image in healthy.healthy_slices(scan, np.ones(scan.hu.shape, bool))]
    assert len(set(chosen)) == len(chosen) == wanted
    assert chosen[0] <= 0.1 * slices and chosen[-1] >= 0.9 * (slices - 1)


@pytest.mark.parametrize(("gap_mm", "averaged"), [(1, True), (3, True), (5, False)])
def test_only_thin_contiguous_slices_are_also_averaged(gap_mm, averaged):
    scan = stack(30, gap_mm)
    densities = {image.hu[5, 5] for image in healthy.healthy_slices(scan, np.ones(scan.hu.shape, bool))}
    assert densities & {-900, -800} and bool(densities - {-900, -800}) == averaged


@pytest.mark.parametrize("pixel_mm", [0.5, 1])
def test_a_mass_and_its_rim_are_unlabelled_but_vessels_and_haze_are_healthy(pixel_mm):
    def at(x_mm):
        return round(x_mm / pixel_mm), round(50 / pixel_mm)

    hu = np.full((round(100 / pixel_mm),) * 2, -850, np.int16)
    for x_mm, radius_mm, density in ((25, 8, 20), (60, 2.5, 20), (85, 10, -600)):
        cv2.circle(hu, at(x_mm), round(radius_mm / pixel_mm), density, -1)
    (image,) = healthy.healthy_slices(Scan(hu[None], Grid.flat(hu.shape, pixel_mm)), np.ones((1, *hu.shape), bool))
    assert [image.labels[at(x_mm)[::-1]] for x_mm in (25, 38, 45, 60, 85)] == [0, 0, 1, 1, 1]


@pytest.fixture
def two_rows(tmp_path):
    """A scan with ground glass, whose healthy lung has the value 1, and a healthy scan."""
    for name, diseases in (("ill", [1]), ("well", [])):
        scan, lungs, labels = phantom.chest(np.random.default_rng(len(name)), diseases, slices=2, size=200)
        for suffix, array in (("", scan.hu), ("-lungs", lungs), ("-labels", labels)):
            write_volume(tmp_path / f"{name}{suffix}.nii", array, scan.grid)
    rows = [["a", "ill.nii", "ill-labels.nii", "ill-lungs.nii"], ["b", "well.nii", " Healthy", "well-lungs.nii"]]
    return saved(pd.DataFrame(rows, columns=["patient", "image", "labels", "lungs"]), tmp_path)


@pytest.mark.parametrize("name", ["healthy", "normal"])
def test_a_healthy_row_joins_the_healthy_class_by_whatever_name(two_rows, name):
    (two_rows / "classes.csv").write_text(f"value,name\n2,ground glass\n1,{name}")
    samples, tissue = read_tissue(two_rows)
    assert samples.classes == (name, "ground_glass") and not samples.problems and HEALTHY_SCANS_NOTE in samples.notes
    assert set(samples.table.query("patient == 'b'")["truth"]) == {name}
    assert tissue.of_healthy_scan.tolist() == (tissue.patients == "b").tolist() == [False, False, True, True]
    assert all((image.labels[image.lung] == 1).mean() > 0.9 for image in tissue.slices[2:])


def test_healthy_rows_beside_unnamed_classes_are_refused(two_rows):
    (problem,) = api.load(two_rows).problems
    assert problem.startswith("row 3: healthy scans need named classes")


def test_a_scan_with_no_clear_lung_gives_no_slice():
    scan = stack(3, 5)
    assert not healthy.healthy_slices(scan, np.zeros(scan.hu.shape, bool))
    assert not healthy.healthy_slices(stack(3, 5, even_hu=0), np.ones(scan.hu.shape, bool))
