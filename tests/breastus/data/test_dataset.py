import shutil

import cv2
import numpy as np
import pandas as pd
import pytest

from breastus import api
from breastus.data import folders
from breastus.data.dataset import read_data_set
from breastus.lesions import shape
from breastus.lesions.lesion import centre
from breastus.lesions.reading import read_lesion
from breastus.phantom import write_phantoms
from breastus.recipes import FAST, PAPER
from common.errors import InputError
from tests.builders import manifest_of, saved


def test_mask_box_and_ready_crop_give_one_region(breast_data, tmp_path):
    image, mask = breast_data / "images/phantom001-1.png", breast_data / "masks/phantom001-1.png"
    by_mask = read_lesion(image, mask)
    assert np.array_equal(read_lesion(image, box=by_mask.box).region(FAST), by_mask.region(FAST))
    region = centre(by_mask.region(PAPER), 224)
    cv2.imwrite(tmp_path / "crop.png", region)
    assert np.array_equal(centre(read_lesion(tmp_path / "crop.png", cropped=True).region(PAPER), 224), region)
    cv2.imwrite(tmp_path / "line.png", cv2.morphologyEx(cv2.imread(mask, 0), cv2.MORPH_GRADIENT, np.ones((2, 2))))
    assert (read_lesion(image, tmp_path / "line.png").mask >= by_mask.mask).all()


def test_shape_measures_ignore_size_and_see_spikes():
    def star(radius, spikes):
        y, x = np.mgrid[-150:150, -150:150]
        return shape.measure(np.hypot(x, y) < radius * (1 + spikes * np.cos(9 * np.arctan2(y, x))))

    circularity = shape.MEASURES.index("circularity")
    assert star(50, 0)[circularity] > 0.99 > 0.7 > star(50, 0.2)[circularity]
    assert np.allclose(star(60, 0.2), star(120, 0.2), atol=0.25)


def test_check_lists_every_problem_with_its_row(command, breast_data, tmp_path):
    table = manifest_of(breast_data).assign(x="", y="", width="", height="", fold=["1"] * 60 + ["2"] * 60)
    cv2.imwrite(tmp_path / "empty.png", np.zeros((256, 320), np.uint8))
    cv2.imwrite(tmp_path / "small.png", np.eye(9, dtype=np.uint8))
    table.loc[0, ["image", "label"]] = "gone.png", "cist"
    table.loc[[1, 2], "mask"] = "empty.png", "small.png"
    table.loc[3, ["mask", "x", "y", "width", "height"]] = "", "300", "10", "50", "50"
    table.loc[4, "patient"], table.loc[6, "fold"] = "", "2"
    status, output, _ = command("breastus", "check", saved(table, tmp_path))
    problems = [line for line in output.splitlines() if line.startswith("Problem")]
    causes = [
        "row 2: unknown label 'cist'. Did you mean 'cyst'",
        "is empty",
        "9×9",
        "lies off",
        "patient is empty",
        "rows 8, 9",
    ]
    assert status == 2
    for cause, line in zip(causes, problems, strict=True):
        assert cause in line
    assert "gone.png does not exist" in problems[0]


@pytest.mark.parametrize("change", ["none", "jpeg", "mirrored", "smaller", "brighter", "cropped"])
def test_a_copy_under_another_patient_never_crosses_a_split(breast_data, tmp_path, change):
    table = manifest_of(breast_data)
    image, mask = (cv2.imread(table.loc[0, column], 0) for column in ("image", "mask"))
    alter = {
        "mirrored": lambda pixels: pixels[:, ::-1],
        "smaller": lambda pixels: cv2.resize(pixels, None, fx=0.6, fy=0.6, interpolation=cv2.INTER_AREA),
        "cropped": lambda pixels: pixels[20:, 35:-10],
    }.get(change, lambda pixels: pixels)
    name = "copy.jpg" if change == "jpeg" else "copy.png"
    cv2.imwrite(tmp_path / name, cv2.convertScaleAbs(alter(image), alpha=1.15 if change == "brighter" else 1))
    cv2.imwrite(tmp_path / "mask.png", alter(mask))
    table.loc[119, ["image", "mask"]] = name, "mask.png"
    (task,) = api.APPLICATION.prepare(saved(table, tmp_path), [FAST], None)
    assert set(task.samples.group_of) == set(table["patient"][[0, 119]])
    for seed in range(4):
        assert all((0 in part) == (119 in part) for split in task.splits(3, seed) for part in (split.train, split.test))


def test_coarse_labels_help_training_only_and_both_tasks_read(breast_data, tmp_path):
    table = manifest_of(breast_data)
    table.loc[4:5, "label"] = "lipoma"
    (task,) = api.APPLICATION.prepare(saved(table, tmp_path), [FAST], None)
    assert task.samples.targets[4].tolist() == [0, 0, 1, 1]
    splits = task.splits(3, 0)
    assert sum(4 in split.train for split in splits) == 2 and not any(
        4 in np.r_[split.validation, split.test] for split in splits
    )
    assert len(read_data_set(tmp_path, PAPER)[0].table) == 118
    assert api.load(tmp_path, settings={"task": "malignancy"}).counts["samples"].to_dict() == {
        "benign": 60,
        "malignant": 60,
    }


def test_a_folder_per_class_says_that_it_has_no_patient_ids(breast_data, tmp_path):
    for row in manifest_of(breast_data)[::2].itertuples():
        side = "normal" if row.Index == 0 else "malignant" if "invasive" in row.label else "benign"
        (tmp_path / "busi" / side).mkdir(parents=True, exist_ok=True)
        shutil.copy(row.image, tmp_path / f"busi/{side}/{side} ({row.Index}).png")
        shutil.copy(row.mask, tmp_path / f"busi/{side}/{side} ({row.Index})_mask.png")
    run = api.train(tmp_path / "busi", tmp_path / "run", settings={"network": "features"})
    assert run.classes == ("benign", "malignant") and run.info["data"]["samples"] == 59
    assert (
        folders.NO_PATIENT_IDS in run.metrics["notes"]
        and "no patient ids" in (run.folder / "model-card.md").read_text()
    )


def test_evaluate_takes_new_images_and_refuses_known_ones(breast_run, breast_data, tmp_path):
    fresh = write_phantoms(tmp_path / "fresh", patients=12, seed=9)
    assert api.evaluate(breast_run.folder, fresh, tmp_path / "out").metrics["accuracy"] > 0.75
    mixed = pd.concat([manifest_of(fresh), manifest_of(breast_data)[:1].assign(patient="new")])
    with pytest.raises(InputError, match="trained on the images in rows 26 of"):
        api.evaluate(breast_run.folder, saved(mixed, tmp_path / "mixed"), tmp_path / "refused")
