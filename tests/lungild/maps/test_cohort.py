import base64
import gzip
import json
import os
import re
import shutil
import threading
import zlib

import cv2
import nibabel
import numpy as np
import pandas as pd
import pydicom
import pytest

from common.errors import InputError
from common.loaders.volumes import write_volume
from lungild import api
from lungild.lungs.recipe import SegmenterRecipe
from lungild.maps import one_scan, overlays
from tests.builders import BIRTH, NAME, scan_as_dicom
from tests.lungild.maps.made_up import CAUTION, VOXEL_ML, chest, saved_chest, voxels

pytestmark = pytest.mark.usefixtures("simple_segmenter")


def test_a_cohort_goes_on_past_bad_scans_and_skips_finished_ones(command, model, tmp_path):
    scan, _ = chest()
    write_volume(tmp_path / "raw.nii", scan.hu + 1024, scan.grid)
    write_volume(tmp_path / "belly.nii", np.where(scan.hu > -1000, 40, -1000).astype(np.int16), scan.grid)
    good = [saved_chest(tmp_path / name / "scan.nii.gz") for name in "ab"]
    scans, out = [tmp_path / "raw.nii", *good, tmp_path / "belly.nii", tmp_path / "gone"], tmp_path / "maps"
    status, output, errors = command("lungild", "map", model, *scans, "--out", out)
    assert status == 2 and "raw.nii is not in Hounsfield units" in errors and "belly.nii holds no lung" in errors
    assert "several names: a-scan = b-scan" in output
    assert pd.read_csv(out / "failures.csv")["scan"].tolist() == ["raw", "belly", "gone"]
    table = pd.read_csv(out / "quantities.csv")
    assert list(table) == ["scan", "region", "class", "ml", "percent", "estimate", "synthetic"]
    assert set(table["scan"]) == {path.name for path in out.iterdir() if path.is_dir()} == {"a-scan", "b-scan"}
    assert table["ml"][1] == pytest.approx((scan.hu == -480).sum() * VOXEL_ML, rel=0.03)

    written = (out / "a-scan/labels.nii.gz").stat().st_mtime_ns
    assert command("lungild", "map", model, *good, "--out", out)[0] == 0
    assert not (out / "failures.csv").exists()
    assert "--overwrite" in command("lungild", "map", model, *good, "--out", out, "--step", 2)[2]
    assert pd.read_csv(out / "quantities.csv").equals(table)
    assert (out / "a-scan/labels.nii.gz").stat().st_mtime_ns == written


def test_each_new_scan_is_read_once_and_the_next_while_one_is_mapped(model, tmp_path, monkeypatch):
    scans = [saved_chest(tmp_path / f"{name}.nii.gz") for name in "abcd"]
    api.map_scans(model, scans[0], tmp_path / "maps")
    begun = {scan.name: threading.Event() for scan in scans}
    read_scan, write_results, read, seen = one_scan.scan_of_row, one_scan.write_results, [], {}

    def noted(image, settings):
        read.append(image.name)
        begun[image.name].set()
        return read_scan(image, settings)

    def write_once_the_next_is_begun(folder, *others):
        if folder.name == "b":
            seen.update(next=begun["c.nii.gz"].wait(10), later=begun["d.nii.gz"].is_set())
        write_results(folder, *others)

    monkeypatch.setattr(one_scan, "scan_of_row", noted)
    monkeypatch.setattr(one_scan, "write_results", write_once_the_next_is_begun)
    assert not api.map_scans(model, scans, tmp_path / "maps").failures
    assert read == ["b.nii.gz", "c.nii.gz", "d.nii.gz"] and seen == {"next": True, "later": False}


def decoded(data):
    """The bytes, and all that is packed in them: base64, gzip and zlib streams, to any depth."""
    yield data
    for text in re.findall(rb"[A-Za-z0-9+/]{40,}={0,2}", data):
        if len(text) % 4 == 0:
            yield from decoded(base64.b64decode(text))
    for start in re.finditer(rb"\x1f\x8b\x08|\x78[\x01\x5e\x9c\xda]", data):
        try:
            yield from decoded(zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(data[start.start() :]))
        except zlib.error:
            continue


def holds(path, secret):
    return any(secret.lower().encode() in layer.lower() for layer in decoded(path.read_bytes()))


def test_the_search_for_names_sees_through_packing(tmp_path):
    text = (NAME * 9).encode()
    packings = [
        gzip.compress(text),
        b"PNG zTXt" + zlib.compress(text),
        b"," + base64.b64encode(gzip.compress(text * 9)),
    ]
    for packed in packings:
        (tmp_path / "file").write_bytes(packed)
        assert NAME.encode() not in packed and holds(tmp_path / "file", NAME) and not holds(tmp_path / "file", BIRTH)


def test_dicom_gives_a_seg_and_probabilities_and_no_output_holds_a_name_or_path(model, tmp_path, monkeypatch):
    drawn = []
    picture = overlays.picture
    monkeypatch.setattr(overlays, "picture", lambda result: drawn.append(result) or picture(result))
    export = tmp_path / "Quixote Dulcinea"
    scan_as_dicom(export / "ct", chest()[0])
    (export / "empty").mkdir()
    rows = {"image": ["ct", "empty", str(export / "gone")], "patient": "p1", "name": NAME, "born": BIRTH}
    pd.DataFrame(rows).to_csv(export / "list.csv")
    cohort = api.map_scans(model, export / "list.csv", tmp_path / "maps", probabilities=True, dicom_seg=True)
    assert list(cohort.failures) == ["row 4", "empty"] and str(export) in cohort.failures["empty"]

    out = tmp_path / "maps/ct"
    labels = nibabel.load(out / "labels.nii.gz").get_fdata()
    probabilities = np.stack([nibabel.load(path).get_fdata() for path in sorted(out.glob("probability-*"))])
    assert np.allclose(probabilities.sum(axis=0), labels > 0, atol=0.02)
    assert ((probabilities.argmax(axis=0) + 1 == labels)[labels > 0]).mean() > 0.99
    assert pydicom.dcmread(out / "seg.dcm").pixel_array.sum() == (labels > 0).sum()
    assert json.loads((out / "map.json").read_text())["labels"]["2"] == "ground_glass"
    secrets = (*NAME.split("^"), BIRTH, tmp_path.name)
    for path in filter(os.path.isfile, out.parent.rglob("*")):
        assert not [secret for secret in secrets if holds(path, secret)], path
    # Words in a picture are pixels, so here they are looked for before they are drawn.
    assert not any(secret in " ".join([drawn[0].name, *drawn[0].cautions]) for secret in secrets)


def test_every_output_gives_the_models_cautions_and_emphysema(command, model, tmp_path, monkeypatch):
    scan, lungs = chest()
    hu = scan.hu.copy()
    hu[2:4, 26:32, 52:58] = -1000
    write_volume(tmp_path / "ct.nii", hu, scan.grid)
    out = tmp_path / "maps"
    for _ in ("mapped", "skipped"):
        assert CAUTION in command("lungild", "map", model, tmp_path / "ct.nii", "--out", out)[1]
    assert CAUTION in (out / "ct/map.json").read_text() and CAUTION in (out / "scans.csv").read_text()
    for page in ("index.html", "ct/viewer.html"):
        assert "not learned &lt;b&gt;fibrosis" in (out / page).read_text()
    assert np.array_equal(voxels(out / "ct/emphysema.nii.gz"), (hu == -1000) & (lungs > 0))
    index = pd.read_csv(out / "densities.csv")["laa950_smoothed_percent"][0]
    assert index == pytest.approx(100 * 72 / np.count_nonzero(lungs), abs=1e-3)

    monkeypatch.setattr(one_scan.Model, "cautions", [])
    api.map_scans(model, tmp_path / "ct.nii", tmp_path / "plain")
    assert len(cv2.imread(str(out / "ct/overlay.png"))) > len(cv2.imread(str(tmp_path / "plain/ct/overlay.png")))


def test_a_map_follows_the_segmenters_weights_unless_a_mask_is_given(model, tmp_path, monkeypatch):
    scan, lungs = chest()
    image, mask = saved_chest(tmp_path / "ct.nii"), tmp_path / "mask.nii"
    write_volume(mask, lungs, scan.grid)
    for out, given in (("found", None), ("given", mask)):
        api.map_scans(model, image, tmp_path / out, lungs=given)
    monkeypatch.setattr(SegmenterRecipe, "BUILTIN", model)
    assert "segmenter" in api.map_scans(model, image, tmp_path / "found").failures["ct"]
    assert not api.map_scans(model, image, tmp_path / "given", lungs=mask).failures


def test_maps_of_another_model_are_named_and_left_out(model, other_model, tmp_path):
    api.map_scans(model, saved_chest(tmp_path / "a.nii"), tmp_path / "maps")
    cohort = api.map_scans(other_model, saved_chest(tmp_path / "b.nii", lung_hu=-870), tmp_path / "maps")
    assert cohort.scans["scan"].tolist() == ["b"] and cohort.notes[0].endswith("another model or step: a.")


def test_file_names_in_latin_1(command, model, tmp_path):
    folder = tmp_path / os.fsdecode(b"J\xf6rg")
    good = shutil.copy(saved_chest(tmp_path / "ct.nii"), os.fsdecode(bytes(tmp_path) + b"/M\xfcller.nii"))
    status, output, _ = command("lungild", "map", model, good, tmp_path / os.fsdecode(b"n\xe9ant"), "--out", folder)
    assert status == 2 and "Müller" in output
    assert pd.read_csv(folder / "scans.csv")["scan"].tolist() == ["Müller"]
    assert pd.read_csv(folder / "failures.csv").to_numpy().tolist() == [
        ["néant", "néant does not exist. Check the path."]
    ]
    assert 'href="M%C3%BCller/viewer.html"' in (folder / "index.html").read_text()


@pytest.mark.parametrize(
    "wrong",
    [
        {"run": 3},
        {"scans": 3},
        {"scans": []},
        {"scans": [None]},
        {"scans": b"ct"},
        {"scans": np.zeros((2, 2))},
        {"out": None},
        {"step": "4"},
        {"lungs": np.zeros(3)},
        {"series": [2]},
        {"keep": "site"},
        {"cluster": 5},
    ],
    ids=str,
)
def test_wrong_arguments_are_input_errors(model, tmp_path, wrong):
    with pytest.raises(InputError):
        api.map_scans(**{"run": model, "scans": "ct.nii", "out": tmp_path / "maps"} | wrong)
    assert not (tmp_path / "maps").exists()
