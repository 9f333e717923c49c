"""The output rule, for a folder of maps and for each scan's folder in it."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from common.errors import InputError
from common.files import digest
from common.networks.trained import TrainedModel
from lungild import api
from lungild.recipes import LungRecipe
from tests.builders import scan_as_dicom
from tests.lungild.maps.made_up import chest, contents, edit, saved_chest, voxels

pytestmark = pytest.mark.usefixtures("simple_segmenter", "no_overlay")


def test_a_data_folder_is_refused_and_keeps_its_files_even_with_overwrite(model, tmp_path):
    image = saved_chest(tmp_path / "p1.nii.gz")
    (tmp_path / "p1").mkdir()
    for name in ("p1/labels.nii.gz", "p1/seg.dcm", "failures.csv", "scans.csv"):
        (tmp_path / name).write_text(f"my {name}")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="is no folder of maps"):
        api.map_scans(model, image, tmp_path)
    assert contents(tmp_path) == before
    assert not api.map_scans(model, image, tmp_path, overwrite=True).failures
    assert set(before.values()) <= set(contents(tmp_path).values())
    assert (tmp_path / "p1/kept-1-labels.nii.gz").exists() and (tmp_path / "p1/seg.dcm").exists()


@pytest.mark.parametrize("overwrite", [False, True])
def test_an_input_is_never_written(model, tmp_path, overwrite):
    dicom = scan_as_dicom(tmp_path / "export/ct", chest()[0])
    (tmp_path / "export/scans.csv").write_text("image\n../a.nii\n")
    saved_chest(tmp_path / "a.nii")
    before = contents(tmp_path)
    for scan, out in ((dicom, dicom.parent), (dicom, dicom / "maps"), (dicom.parent / "scans.csv", dicom.parent)):
        with pytest.raises(InputError, match="never written"):
            api.map_scans(model, scan, out, overwrite=overwrite)
    assert contents(tmp_path) == before


def test_a_maps_labels_given_as_its_mask_are_not_written(model, tmp_path):
    image, out = saved_chest(tmp_path / "ct.nii"), tmp_path / "maps"
    api.map_scans(model, image, out)
    with pytest.raises(InputError, match="never written"):
        api.map_scans(model, image, out, lungs=out / "ct/labels.nii.gz", overwrite=True)


def test_a_table_that_the_user_changed_is_kept(model, tmp_path):
    image, out = saved_chest(tmp_path / "ct.nii"), tmp_path / "maps"
    api.map_scans(model, image, out)
    pd.read_csv(out / "scans.csv").assign(fvc=71).to_csv(out / "scans.csv")
    with pytest.raises(InputError, match=r"scans\.csv was changed"):
        api.map_scans(model, image, out)
    api.quantify(out, overwrite=True)
    assert "fvc" in pd.read_csv(out / "kept-1-scans.csv") and "fvc" not in pd.read_csv(out / "scans.csv")


def test_a_foreign_or_damaged_record_is_no_map(model, tmp_path):
    image, out = saved_chest(tmp_path / "ct.nii"), tmp_path / "maps"
    api.map_scans(model, image, out)
    good = json.loads((out / "ct/map.json").read_text())
    spoilt = [good | {"quantities": [{}]}, good | {"files": {"../ct.nii": ""}}, [], {"key": 1}]
    (out / "atlas").mkdir()
    for text in ("", '{"key', *map(json.dumps, spoilt)):
        for folder in ("ct", "atlas"):
            (out / folder / "map.json").write_text(text)
        cohort = api.map_scans(model, image, out)
        assert "--overwrite" in cohort.failures["ct"] and cohort.scans.empty and "atlas, ct" in cohort.notes[0]
        assert (out / "ct/map.json").read_text() == text
    assert len(api.map_scans(model, image, out, overwrite=True).scans) == 1


@pytest.mark.parametrize("renames", [2, 6, 13, 16, 21, 27])
def test_a_killed_map_resumes(model, tmp_path, monkeypatch, renames):
    """The folder is copied as it is before one of the renames by which files appear."""
    image, out, replace, calls = saved_chest(tmp_path / "ct.nii"), tmp_path / "maps", Path.replace, []

    def copy_and_replace(source, target):
        calls.append(target)
        if len(calls) == renames:
            shutil.copytree(tmp_path / "live", out)
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", copy_and_replace)
    whole = api.map_scans(model, image, tmp_path / "live")
    assert out.exists()
    resumed = api.map_scans(model, image, out)
    assert not resumed.failures and resumed.scans.equals(whole.scans)
    names = [sorted(path.relative_to(top) for path in top.rglob("*")) for top in (out, tmp_path / "live")]
    assert names[0] == names[1]


def test_a_map_that_lost_a_file_is_not_finished(model, tmp_path):
    image, out = saved_chest(tmp_path / "ct.nii"), tmp_path / "maps"
    api.map_scans(model, image, out, probabilities=True)
    before = contents(out / "ct")
    for name in ("viewer.html", "probability-1-healthy.nii.gz", "labels.nii.gz"):
        (out / "ct" / name).unlink()
        assert not api.map_scans(model, image, out).failures and contents(out / "ct") == before
    (out / "ct/map.json").unlink()
    assert not api.map_scans(model, image, out, probabilities=True).failures and contents(out / "ct") == before
    (out / "ct/lungs.nii.gz").unlink()
    cohort = api.quantify(out)
    assert cohort.scans.empty and "has lost lungs.nii.gz" in cohort.failures["ct"]


def as_first_release(model, image, out):
    """Reduce a folder of one map to what 0.2.0 wrote."""
    folder = out / image.stem
    record = json.loads((folder / "map.json").read_text())
    record = {key: record[key] for key in ("extras", "model", "step", "labels", "synthetic", "quantities", "densities")}
    record["key"] = digest(TrainedModel.open(model, LungRecipe).fingerprint, 4, {"series": ""}, True, image)
    record["densities"] = [{key: row[key] for key in row if "smoothed" not in key} for row in record["densities"]]
    (folder / "map.json").write_text(json.dumps(record))
    pd.read_csv(out / "densities.csv").filter(regex="^(?!.*smoothed)").to_csv(out / "densities.csv", index=False)
    for pattern in ("*/*.jpg", "*/*.nrrd", "*/emphysema*", "cohort.json", "index.html", "scans.csv"):
        for path in out.glob(pattern):
            path.unlink()


def test_maps_of_the_first_release_count_and_keep_their_edits(model, tmp_path):
    image, out = saved_chest(tmp_path / "p1/ct.nii"), tmp_path / "maps"
    api.map_scans(model, image, out)
    as_first_release(model, image, out)
    cohort = api.map_scans(model, saved_chest(tmp_path / "b.nii", lung_hu=-870), out)
    assert cohort.scans["scan"].tolist() == ["b", "ct"] and cohort.scans["lung_ml"].nunique() == 1

    drawn = edit(out / "ct/labels.nii.gz", lambda labels: labels.__setitem__(labels == 2, 3))
    scans = api.map_scans(model, [image, saved_chest(tmp_path / "p2/ct.nii", lung_hu=-890)], out).scans.set_index(
        "scan"
    )
    assert list(scans.index) == ["b", "ct", "p2-ct"] and scans["perc15_smoothed_hu"].notna().all()
    assert scans.loc["ct", "corrected"] and scans.loc["ct", "ground_glass_percent"] == 0
    assert (out / "ct/labels.nii.gz").read_bytes() == drawn and not list(out.rglob("kept-*"))


def test_edited_labels_are_never_lost(command, model, tmp_path):
    image, out = saved_chest(tmp_path / "ct.nii"), tmp_path / "maps"
    api.map_scans(model, image, out)
    mapped = voxels(out / "ct/labels.nii.gz")
    drawn = edit(out / "ct/labels.nii.gz", lambda labels: labels.__setitem__(labels == 2, 3))
    for _ in ("just edited", "taken into the tables"):
        assert "edited by hand" in api.map_scans(model, image, out, probabilities=True).failures["ct"]
        assert api.map_scans(model, image, out).scans["ground_glass_percent"][0] == 0
        assert (out / "ct/labels.nii.gz").read_bytes() == drawn
    status, _, errors = command("lungild", "map", model, image, "--out", out, "--overwrite")
    assert status == 0 and "kept as kept-1-labels.nii.gz" in errors
    assert (out / "ct/kept-1-labels.nii.gz").read_bytes() == drawn and (
        voxels(out / "ct/labels.nii.gz") == mapped
    ).all()
