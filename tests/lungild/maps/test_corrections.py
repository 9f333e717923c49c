import shutil

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

from common.loaders.volumes import write_volume
from lungild import api
from lungild.maps.colours import class_colours
from tests.builders import scan_as_dicom
from tests.lungild.maps.made_up import CLASSES, VOXEL_ML, chest, contents, edit, saved_chest, voxels

pytestmark = pytest.mark.usefixtures("simple_segmenter", "no_overlay")
IN_LEFT_LUNG, IN_LEFT_WALL = np.s_[2, 28:32, 52:57], np.s_[2, 28:32, 68:70]  # 20 and 8 voxels


def paint(path, where, value):
    return edit(path, lambda values: values.__setitem__(where, value))


@pytest.fixture
def mapped(model, tmp_path):
    """The scan's folder, and its row of scans.csv."""
    cohort = api.map_scans(model, saved_chest(tmp_path / "export/ct.nii"), tmp_path / "maps")
    return tmp_path / "maps/ct", cohort.scans.iloc[0]


def voxels_of(cohort, region, name):
    return round(cohort.quantities.set_index(["region", "class"]).loc[(region, name), "ml"] / VOXEL_ML)


def test_edited_labels_reach_every_output(command, mapped):
    folder, before = mapped
    viewer = (folder / "viewer.html").read_text()
    assert command("lungild", "quantify", folder.parent)[0] == 0 and (folder / "viewer.html").read_text() == viewer
    paint(folder / "labels.nii.gz", IN_LEFT_LUNG, 0)
    drawn = paint(folder / "labels.nii.gz", IN_LEFT_WALL, 3)
    cohort = api.quantify(folder.parent)
    after = cohort.scans.iloc[0]
    assert voxels_of(cohort, "left", "consolidation") == 8 and after["corrected"]
    assert after["left_ml"] - before["left_ml"] == pytest.approx(-12 * VOXEL_ML)
    assert "corrected by hand" in (folder / "viewer.html").read_text()
    assert (folder / "labels.nii.gz").read_bytes() == drawn and not list(folder.glob("kept-*"))
    labels = voxels(folder / "labels.nii.gz")
    assert np.array_equal(sitk.GetArrayFromImage(sitk.ReadImage(folder / "labels.seg.nrrd")), labels)
    assert np.array_equal(voxels(folder / "lungs.nii.gz") > 0, labels > 0)
    written = contents(folder.parent)
    api.quantify(folder.parent)
    assert contents(folder.parent) == written


def test_added_lung_is_unlabelled_until_the_model_is_given_it(model, mapped, tmp_path):
    folder, _ = mapped
    drawn = paint(folder / "lungs.nii.gz", IN_LEFT_WALL, 2)
    assert voxels_of(api.quantify(folder.parent), "left", "unlabelled") == 8
    for options in ({"lungs": folder / "lungs.nii.gz"}, {}, {"lungs": folder / "lungs.nii.gz", "overwrite": True}):
        cohort = api.map_scans(model, tmp_path / "export/ct.nii", folder.parent, **options)
        assert not cohort.failures and voxels_of(cohort, "left", "consolidation") == 8
        assert "unlabelled_percent" not in cohort.scans and (folder / "lungs.nii.gz").read_bytes() == drawn


def save_like_slicer(path, layers, names):
    """Cropped, in layers, and with the segments numbered anew. `names` gives each one's layer and value."""
    original = sitk.ReadImage(path)
    image = sitk.GetImageFromArray(np.stack(layers, axis=-1).astype(np.uint8), isVector=True)
    image.CopyInformation(original)
    image = image[2:, 3:, 1:]
    for index, (name, (layer, value)) in enumerate(names.items()):
        for key, text in (("Name", name), ("Layer", layer), ("LabelValue", value)):
            image.SetMetaData(f"Segment{index}_{key}", str(text))
    sitk.WriteImage(image, path, useCompression=True)


def test_the_slicer_file_has_names_and_colours_and_comes_back_with_a_new_pattern(mapped):
    folder, _ = mapped
    segmentation, volume = (sitk.ReadImage(folder / name) for name in ("labels.seg.nrrd", "labels.nii.gz"))
    for geometry in (sitk.Image.GetOrigin, sitk.Image.GetSpacing, sitk.Image.GetDirection):
        assert geometry(segmentation) == pytest.approx(geometry(volume))
    assert [segmentation.GetMetaData(f"Segment{index}_Name") for index in range(3)] == CLASSES
    colour = bytes(round(255 * float(part)) for part in segmentation.GetMetaData("Segment1_Color").split())
    assert "#" + colour.hex() == class_colours(CLASSES)[1].lower()

    labels = sitk.GetArrayFromImage(segmentation)
    painted = np.zeros_like(labels)
    painted[IN_LEFT_LUNG] = 1
    layers, names = [(labels > 0) * (10 - labels), painted], {"Ground glass": (0, 8), "healthy": (0, 9)}
    names["consolidation"] = (0, 7)
    original = (folder / "labels.seg.nrrd").read_bytes()
    save_like_slicer(folder / "labels.seg.nrrd", layers, {"Segment_4": (1, 1)} | names)
    assert "no pattern's name" in api.quantify(folder.parent).failures["ct"]
    (folder / "labels.seg.nrrd").write_bytes(original)
    save_like_slicer(folder / "labels.seg.nrrd", layers, {"ground_glass": (0, 8)})
    assert "lost its segment healthy" in api.quantify(folder.parent).failures["ct"]
    (folder / "labels.seg.nrrd").write_bytes(original)
    save_like_slicer(folder / "labels.seg.nrrd", layers, {"Fibrosis": (1, 1)} | names)
    cohort = api.quantify(folder.parent)
    assert not cohort.failures and voxels_of(cohort, "left", "fibrosis") == 20
    assert np.array_equal(voxels(folder / "labels.nii.gz"), np.where(painted, 4, labels))


def test_edits_that_cannot_be_taken_are_refused_and_left(mapped):
    folder, before = mapped
    paint(folder / "labels.nii.gz", IN_LEFT_LUNG, 9)
    assert "value 9, which is none of 1 healthy" in api.quantify(folder.parent).failures["ct"]
    paint(folder / "labels.nii.gz", IN_LEFT_LUNG, 2)
    labels = sitk.GetArrayFromImage(sitk.ReadImage(folder / "labels.seg.nrrd"))
    save_like_slicer(folder / "labels.seg.nrrd", [labels > 0, labels * 0], {"healthy": (0, 1)})
    written = contents(folder)
    cohort = api.quantify(folder.parent)
    assert "both edited" in cohort.failures["ct"] and contents(folder) == written
    assert cohort.scans.iloc[0].equals(before)


def test_quantify_keeps_maps_failures_on_file_until_they_are_mended(command, model, mapped, tmp_path):
    folder, _ = mapped
    paint(folder / "labels.nii.gz", IN_LEFT_LUNG, 9)
    assert len(api.map_scans(model, [tmp_path / "export/ct.nii", tmp_path / "gone"], folder.parent).failures) == 2
    paint(folder / "labels.nii.gz", IN_LEFT_LUNG, 2)
    assert command("lungild", "quantify", folder.parent)[0] == 0
    assert pd.read_csv(folder.parent / "failures.csv")["scan"].tolist() == ["gone"]
    assert "not a folder of maps" in command("lungild", "quantify", folder)[2]


def test_the_scan_is_found_after_moves_or_asked_for(model, mapped, tmp_path):
    folder, _ = mapped
    (tmp_path / "laptop").mkdir()
    out = shutil.move(folder.parent, tmp_path / "laptop/maps")
    paint(out / "ct/labels.nii.gz", IN_LEFT_LUNG, 3)
    assert voxels_of(api.quantify(out), "left", "consolidation") == 20
    shutil.move(tmp_path / "export", tmp_path / "laptop")
    paint(out / "ct/labels.nii.gz", IN_LEFT_WALL, 3)
    assert voxels_of(api.quantify(out), "left", "consolidation") == 28
    renamed = shutil.move(tmp_path / "laptop/export/ct.nii", tmp_path / "renamed.nii")
    paint(out / "ct/labels.nii.gz", IN_LEFT_LUNG, 1)
    assert "Give the scan to `map` again" in api.quantify(out).failures["ct"]
    cohort = api.map_scans(model, renamed, out)
    assert voxels_of(cohort, "left", "consolidation") == 8 and cohort.scans["scan"].tolist() == ["ct"]


def test_a_tilted_scan_with_uneven_gaps_comes_back_as_it_was(model, tmp_path):
    heights = np.array([0, 10, 20, 45, 70, 80, 103, 130.0])
    scan, _ = chest(origins=np.c_[0 * heights, 0.31 * heights, heights])
    before = api.map_scans(model, scan_as_dicom(tmp_path / "ct", scan), tmp_path / "maps")
    edit(tmp_path / "maps/ct/labels.nii.gz", lambda _: None)
    after = api.quantify(tmp_path / "maps")
    assert after.scans["corrected"][0] and after.quantities.equals(before.quantities)


def test_named_lobes_are_regions_also_after_corrections(model, tmp_path):
    scan, lungs = chest()
    upper = (np.arange(len(lungs)) >= 4)[:, None, None]
    for side, value in (("right", 1), ("left", 2)):
        for level, part in (("upper", upper), ("lower", ~upper)):
            mask = ((lungs == value) & part).view(np.uint8)
            write_volume(tmp_path / f"lobes/lung_{level}_lobe_{side}.nii.gz", mask, scan.grid)
    cohort = api.map_scans(model, saved_chest(tmp_path / "ct.nii"), tmp_path / "maps", lungs=tmp_path / "lobes")
    ml = cohort.densities.set_index("region")["ml"]
    assert ml["left_upper_lobe"] == pytest.approx((lungs[4:] == 2).sum() * VOXEL_ML) and "right_middle_lobe" not in ml
    before = voxels_of(cohort, "left_lower_lobe", "consolidation")
    paint(tmp_path / "maps/ct/labels.nii.gz", IN_LEFT_LUNG, 3)
    assert voxels_of(api.quantify(tmp_path / "maps"), "left_lower_lobe", "consolidation") == before + 20
