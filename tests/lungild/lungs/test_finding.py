from dataclasses import replace

import nibabel
import numpy as np
import pytest

from common.errors import InputError
from common.loaders.geometry import Grid, Scan
from common.loaders.scans import read_scan
from common.loaders.volumes import write_volume
from lungild import phantom
from lungild.lungs import finding
from lungild.lungs.masks import read_lungs
from tests.builders import dice, scan_as_dicom


@pytest.fixture(scope="module")
def chest():
    return phantom.chest(np.random.default_rng(3), [1, 3, 5], 8, 200)


def some_slices(scan, chosen):
    return Scan(scan.hu[chosen], replace(scan.grid, origins_mm=scan.grid.origins_mm[chosen]))


@pytest.mark.parametrize("chosen", [np.s_[:], np.s_[3:4], [0, 3, 4, 7]], ids=["all", "one", "uneven"])
def test_both_lungs_with_their_disease_and_nothing_else(chest, chosen):
    scan, truth, labels = some_slices(chest[0], chosen), chest[1][chosen], chest[2][chosen]
    found = finding.find_lungs(scan, "chest")
    assert min(dice(found == side, truth == side) for side in (1, 2)) > 0.97
    assert (found[labels == 4] > 0).mean() > 0.9
    assert not found[(truth == 0) & (scan.hu < -950)].any()  # trachea, table and room


def test_gas_below_the_lungs_is_left_out(chest):
    scan, truth, _ = chest
    hu = scan.hu.copy()
    hu[:2, 42:158, 20:180] = 50
    hu[1, 60:85, 115:150] = np.random.default_rng(0).normal(-995, 25, (25, 35))
    found = finding.segment(Scan(hu, scan.grid))
    assert not found[:2].any() and dice(found[2:] > 0, truth[2:] > 0) > 0.97


def test_a_body_without_lungs_is_refused(chest):
    hu = chest[0].hu.copy()
    hu[:, 42:158, 20:180] = 50
    with pytest.raises(InputError, match="belly holds no lung"):
        finding.find_lungs(Scan(hu, chest[0].grid), "belly")


@pytest.mark.parametrize(
    ("areas_cm2", "gap_mm", "shortage"),
    [
        ([0, 20, 150, 200, 150, 20, 0], 40, ""),
        ([0, 10, 40, 45, 10, 0, *[0] * 20], 20, ""),  # an infant's whole lungs, in a scan of the body
        ([200, 200, 200], 1, ""),
        ([0, 50, 100, 150, 200, 200], 20, ""),  # the lower half of a chest
        ([12], 1, ""),
        ([5], 1, "5 cm² in its widest slice"),
        ([10, 20, 10], 10, "20 cm² in its widest slice"),
        ([0, 0, 30, 60, 100], 10, "190 ml, in 30 mm"),
        ([100, 60, 30, 0, 0], 10, "190 ml, in 30 mm"),  # a neck
        ([*[0] * 20, 60, 120, 180], 20, "720 ml, in 60 mm"),  # an abdomen
        ([0, 0], 1, "no lung"),
    ],
)
def test_how_much_lung_is_enough(areas_cm2, gap_mm, shortage):
    lung = (np.arange(400) < np.array(areas_cm2)[:, None]).reshape(-1, 20, 20)
    grid = Grid.from_affine(lung.shape, np.array([[0, 0, 10, 0], [0, 10, 0, 0], [gap_mm, 0, 0, 0], [0, 0, 0, 1]]))
    found = finding.lung_shortage(lung, Scan(np.full(lung.shape, -800, np.int16), grid))
    assert shortage in found and bool(found) == bool(shortage)
    assert "no lung" in finding.lung_shortage(lung, Scan(np.full(lung.shape, 35, np.int16), grid))


def test_a_mask_from_elsewhere_gets_its_sides_from_position(chest, tmp_path):
    scan, truth, _ = chest
    for mask in (truth > 0, np.array([0, 2, 1])[truth]):
        write_volume(tmp_path / "mask.nii", mask.astype(np.uint8), scan.grid)
        assert np.array_equal(read_lungs(tmp_path / "mask.nii", scan), truth)


def test_segment_writes_on_the_scans_own_grid(chest, command, tmp_path):
    scan, truth, _ = chest
    stored = replace(scan.grid, turn=np.array([[0, -1], [1, -1], [2, -1]]))
    write_volume(tmp_path / "scan.nii.gz", scan.hu, stored)
    assert command("lungild", "segment", tmp_path / "scan.nii.gz", "--out", tmp_path / "lungs.nii.gz")[0] == 0
    image, mask = (nibabel.load(tmp_path / name) for name in ("scan.nii.gz", "lungs.nii.gz"))
    assert np.allclose(image.affine, mask.affine) and nibabel.aff2axcodes(mask.affine) == ("R", "A", "I")
    assert dice(mask.get_fdata().T[::-1, ::-1, ::-1] == 1, truth == 1) > 0.97


def test_segment_replaces_only_its_own_masks(chest, tmp_path):
    scan, truth, _ = chest
    source, other, out = (tmp_path / name for name in ("scan.nii", "other.nii", "lungs.nii"))
    write_volume(source, scan.hu, scan.grid)
    volumes_ml = finding.segment_file(source, out)
    assert volumes_ml == pytest.approx([(truth == side).sum() * scan.grid.voxel_ml[0] for side in (1, 2)], rel=0.03)
    assert finding.segment_file(source, out) == volumes_ml

    for theirs in (scan.hu, truth):
        write_volume(other, theirs, scan.grid)
        before = other.read_bytes()
        with pytest.raises(InputError, match="--overwrite"):
            finding.segment_file(source, other)
        assert other.read_bytes() == before
    finding.segment_file(source, other, overwrite=True)
    assert other.read_bytes() == out.read_bytes()

    scan_as_dicom(tmp_path / "series", scan)
    (tmp_path / "link.nii").symlink_to(source)
    for given, target in ((source, source), (source, "link.nii"), (tmp_path / "series", "series/lungs.nii")):
        with pytest.raises(InputError, match="never written"):
            finding.segment_file(given, tmp_path / target, overwrite=True)


def test_real_slices_of_the_abdomen_and_pelvis_are_refused(real_data):
    from lungild.builtin.lung_slices import pictures

    scans = {row["image"]: scan for row, scan in pictures(real_data / "ct/tcga")}
    for number in (10, 13, 30, 72, 28, 77, 94):  # the first four are of patients that did not train
        with pytest.raises(InputError, match=r"no lung|sliver"):
            finding.find_lungs(scans[f"slice{number:03}.png"], number)


def test_the_ends_of_a_real_chest_are_refused(real_data):
    scan = read_scan(real_data / "lctsc/s1-101.nii.gz")
    for chosen in (np.s_[:6], np.s_[:20], np.s_[76:]):
        with pytest.raises(InputError, match=r"no lung|sliver"):
            finding.find_lungs(some_slices(scan, chosen), "part")
    assert finding.find_lungs(some_slices(scan, np.s_[:45]), "lower half").any()
