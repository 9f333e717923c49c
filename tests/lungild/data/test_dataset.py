import json

import cv2
import numpy as np
import pytest
from PIL import Image
from pydicom import uid

from common.errors import InputError
from common.loaders.scans import read_scan
from common.loaders.volumes import write_volume
from lungild import api, phantom
from lungild.data.patches import PATTERNS
from lungild.recipes import BEST
from tests.builders import ct_slice, dicom, manifest_of, saved
from tests.conftest import SHORT_LUNG


def test_the_run_folder_and_what_was_learned(lung_run):
    assert lung_run.classes == PATTERNS and lung_run.info["synthetic"]
    assert lung_run.metrics["f_avg"] > 0.85
    assert list(lung_run.predictions) == ["id", "patient", "fold", "truth", *(f"p_{name}" for name in PATTERNS)]
    dice = list(lung_run.metrics["dice"].values())  # that of micronodules lies near 0.7, and moves with the processor
    assert np.mean(dice) > 0.85 and min(dice) > 0.6 and len(lung_run.history) == 10
    (split,) = lung_run.info["splits"]
    assert set(lung_run.predictions["patient"]) == set(split["test"])
    assert (
        len({*split["train"], *split["validation"], *split["test"]})
        == 12
        == sum(len(split[k]) for k in ("train", "validation", "test"))
    )


def test_evaluate_takes_new_patients_by_class_name_and_refuses_known_ones(lung_run, lung_data, tmp_path):
    fresh = phantom.write_phantoms(tmp_path / "fresh", patients=1, seed=5, slices=2)
    run = api.evaluate(lung_run.folder, fresh, tmp_path / "out")
    assert run.classes == PATTERNS and run.metrics["accuracy"] > 0.8 and run.metrics["dice"]["healthy"] > 0.8
    renamed = manifest_of(lung_data).assign(patient=lambda table: "other-" + table["patient"])
    with pytest.raises(InputError, match="was trained on the images in rows"):
        api.evaluate(lung_run.folder, saved(renamed, tmp_path / "renamed", lung_data), tmp_path / "refused")


def test_check_lists_every_problem_with_its_row(command, lung_data, tmp_path):
    table = manifest_of(lung_data)[:5].assign(fold=["1", "1", "2", "2", "1"])
    scan = read_scan(lung_data / "scans/phantom02.nii.gz")
    write_volume(tmp_path / "empty.nii.gz", np.zeros(scan.hu.shape, np.uint8), scan.grid)
    table.loc[0, "image"], table.loc[1, "labels"] = "gone.nii.gz", "empty.nii.gz"
    table.loc[4, ["image", "labels", "lungs"]] = table.loc[3, ["image", "labels", "lungs"]]
    status, output, _ = command("lungild", "check", saved(table, tmp_path, lung_data))
    assert status == 2
    for wanted in (
        "row 2: image gone.nii.gz does not exist",
        "row 3: ",
        "is empty",
        "Leak: rows 5 and 6",
        "folds 2 and 1",
    ):
        assert wanted in output


def test_the_cache_follows_the_files_and_lungs_are_found_where_none_are_given(lung_data, tmp_path):
    table = manifest_of(lung_data)[:1]
    given = api.load(saved(table, tmp_path, lung_data)).counts["samples"]
    assert api.load(saved(table.drop(columns="lungs"), tmp_path)).counts["samples"].tolist() == pytest.approx(
        given.tolist(), abs=6
    )
    labels = read_scan(lung_data / "labels/phantom01.nii.gz")
    for value in (1, 2):
        write_volume(tmp_path / "labels.nii.gz", (labels.hu > 0).astype(np.uint8) * value, labels.grid)
        assert api.load(saved(table.assign(labels="labels.nii.gz"), tmp_path)).classes == (PATTERNS[value - 1],)


@pytest.fixture
def one_slice():
    scan, lungs, _ = phantom.chest(np.random.default_rng(0), [], slices=1, size=340)  # 1 mm pixels
    return scan.hu[0].clip(-1024), lungs[0]


def test_pictures_with_labelme_polygons_and_an_unknown_name(one_slice, tmp_path):
    cv2.imwrite(tmp_path / "a.png", np.rint((one_slice[0].clip(-1000, 200) + 1000) / 1200 * 255).astype(np.uint8))
    shapes = [
        {"label": name, "shape_type": "rectangle", "points": [[64, top], [102.4, top + 25.6]]}
        for name, top in (("Ground-glass", 140.8), ("helthy", 179.2))
    ]
    (tmp_path / "a.json").write_text(json.dumps({"shapes": shapes}))
    (tmp_path / "manifest.csv").write_text(
        "patient;image;labels;spacing_mm;hu_at_0;hu_at_255\n1;a.png;a.json;1,0;-1000;200"
    )
    (tmp_path / "classes.csv").write_text("value,name\n1,healthy\n2,ground glass")
    samples = api.load(tmp_path)
    assert samples.counts["samples"].to_dict() == {"ground_glass": 6}
    assert "'helthy'. Did you mean 'healthy'" in samples.notes[0]


@pytest.mark.parametrize("tree", ["ILD_DB_txtROIs", "ILD_DB_volumeROIs"])
def test_the_geneva_layout(one_slice, tmp_path, tree):
    hu, lungs = one_slice
    region = np.zeros(hu.shape, np.uint8)
    region[141:166, 64:102] = 4
    places = {"3": "CT-0002-{:04}.dcm", "8/series1": "CT-0002-{:04}.dcm", "HRCT_pilot/200": "CT.1.2.{}.dcm"}
    for place, name in places.items():
        for number in (1, 2):
            image = hu[::-1] if number == 1 else hu
            ct_slice(
                tmp_path / tree / place / name.format(number),
                -number,
                image,
                PixelSpacing=[1, 1],
                InstanceNumber=number,
            )
            dicom(
                tmp_path / "ILD_DB_lungMasks" / place / f"lung_mask/lung_mask_2_{number}.dcm", uid.CTImageStorage, lungs
            )
            if "volume" in tree:
                mask = region * np.uint8(number == 2)
                dicom(tmp_path / tree / place / f"roi_mask/roi_mask_2_{number}.dcm", uid.CTImageStorage, mask)
        if "txt" in tree:
            header = (
                "Study: 1\nSeries: 2\nSpacingX: 1\nSpacingY: 1\nSpacingZ: 10\nLabel: fibrosis\nlocalisation: basal\n"
            )
            polygon = "slice_number: 2\nNb_points_on_contour: 4\n64 141\n102 141\n102 166\n64 166\n"
            (tmp_path / tree / place / "rois.txt").write_text(header + polygon)
    samples = api.load(tmp_path)
    assert not samples.problems and samples.classes == ("fibrosis",)
    assert samples.table.groupby("patient").size().to_dict() == {"3": 6, "8": 6, "HRCT_pilot/200": 6}


def test_talisman_patches_of_no_known_patient_only_train(tmp_path):
    rng = np.random.default_rng(0)
    for index, patient in enumerate(["1", "2", "3", "4", "5", "-1_1"] * 2):
        name = ["healthy", "ground_glass"][index // 6]
        patch = rng.integers(-900, -700, (32, 32), np.int32)
        Image.fromarray(patch).save(tmp_path / f"{name}_patch{index}_patient{patient}.tif")
    (task,) = api.APPLICATION.prepare(tmp_path, [api.RECIPES["fast"]], None)
    assert task.samples.counts["samples"].to_dict() == {"ground_glass": 6, "healthy": 6}
    assert -900 <= task.tissue.contexts.min() < task.tissue.contexts.max() < -700
    tested = np.concatenate([split.test for split in task.splits(2, 0)])
    assert set(task.samples.table["patient"][tested]) == set("12345")


def test_the_unet_learns_from_sparse_labels_is_scored_on_the_same_patches_and_maps(lung_data, tmp_path):
    table = manifest_of(lung_data)
    for row, path in table["labels"].items():
        labels = read_scan(lung_data / path)
        sparse = labels.hu.astype(np.uint8)
        sparse[:, np.arange(400) % 80 < 35] = 0
        write_volume(tmp_path / f"{row}.nii", sparse, labels.grid)
    data = saved(table.assign(labels=[f"{row}.nii" for row in table.index]), tmp_path, lung_data)
    settings = {"epochs": 2, "epoch_size": 2000, "crop_px": 32, "learning_rate": 1e-2, "twin": False}
    settings |= {"pixel_mm": 0.9, "smoothing_mm": 0, "kernel_jitter": 0}  # the phantoms' textures are fine ones
    run = api.train(data, tmp_path / "run", recipe="best", settings=settings)
    assert run.metrics["f_avg"] > 0.8 and run.metrics["dice"]["healthy"] > 0.9
    patch_network, unet = api.APPLICATION.prepare(data, [api.RECIPES["fast"], BEST], None)
    ids = patch_network.samples.table["id"][patch_network.splits(None, 0)[0].test]
    assert run.predictions["id"].tolist() == ids.tolist()
    cohort = api.map_scans(run.folder, lung_data / "scans/phantom01.nii.gz", tmp_path / "maps")
    assert cohort.quantities.query("region == 'lung'")["percent"].sum() == pytest.approx(100, abs=0.01)

    # Only training patients' pixels are ever drawn.
    (split,) = unet.splits(None, 0)
    held_out = set(unet.samples.table["patient"][np.r_[split.validation, split.test]])
    for patient, image in zip(unet.tissue.patients, unet._working_slices, strict=True):
        image.hu[:] = np.nan if patient in held_out else 0
    assert all(np.isfinite(hu).all() for (hu, _), _ in unet.feed(split, 0).batches(64, np.random.default_rng(0)))


def test_shuffled_labels_score_at_chance(lung_data, tmp_path):
    from dataclasses import replace

    from common import recipes
    from common.training import cross_validation

    recipe = recipes.choose(api.RECIPES, "fast", SHORT_LUNG | {"epochs": 3})
    (task,) = api.APPLICATION.prepare(lung_data, [recipe], None)
    samples = task.samples
    order = np.random.default_rng(0).permutation(len(samples.table))
    shuffled = replace(
        samples,
        table=samples.table.assign(truth=samples.table["truth"].to_numpy()[order]),
        targets=samples.targets[order],
    )
    (run,) = cross_validation.fit({tmp_path: replace(task, samples=shuffled)}, folds=None, seed=0)
    assert run.metrics["auc"] == pytest.approx(0.5, abs=0.06) and run.metrics["f_avg"] < 0.18
