import os

import pytest

from breastus.data.dataset import read_data_set
from breastus.data.folders import class_folders
from breastus.recipes import FAST
from tests.breastus.data.sonograms import MASK, speckle, write


def fill(folder, image, mask=None, splits=("",)):
    for index, (split, label) in enumerate((split, label) for split in splits for label in ("benign", "malignant")):
        names = {"split": split, "label": label, "name": f"n{index}"}
        write(folder / image.format(**names), speckle(index))
        if mask:
            write(folder / mask.format(**names), MASK)
    return folder


@pytest.mark.parametrize(
    ("image", "mask"),
    [
        ("{label}/{name}.png", "{label}/{name}_mask.png"),
        ("{label}/{name}.png", "{label}/{name}-GT.png"),
        ("{label}/images/{name}.png", "{label}/masks/{name}.png"),
        ("{label}/{name}.png", "{label}/Masks/{name}_mask.png"),
        ("images/{label}/{name}.png", "Ground truth/{label}/{name}.png"),
        ("{label}/{name}.png", "masks/{name}.png"),
    ],
)
def test_masks_are_found_wherever_they_lie(tmp_path, image, mask):
    rows = class_folders(fill(tmp_path, image, mask)).rows
    names = [{"label": "benign", "name": "n0"}, {"label": "malignant", "name": "n1"}]
    expected = [[image.format(**name), name["label"], mask.format(**name)] for name in names]
    assert rows[["image", "label", "mask"]].to_numpy().tolist() == expected


@pytest.mark.parametrize("image", ["{split}/{label}/{name}.png", "{label}/{split}/{name}.png"])
@pytest.mark.parametrize(
    "folds", [{"Training": "train", "valid": "val", "test": "test"}, {"train": "train", "val": "test"}]
)
def test_split_folders_are_folds_and_no_classes(tmp_path, image, folds):
    manifest = class_folders(fill(tmp_path, image, splits=folds))
    expected = {(fold, label, split) for split, fold in folds.items() for label in ("benign", "malignant")}
    assert {
        (row.fold, row.label, split)
        for row in manifest.rows.itertuples()
        for split in folds
        if f"{split}/" in row.image
    } == expected


def test_markings_that_are_lost_or_unread_are_problems(tmp_path):
    fill(tmp_path, "{label}/{name}.png")
    (tmp_path / "benign/n0.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    assert "YOLO" in read_data_set(tmp_path, FAST)[0].problems[0]
    (tmp_path / "benign/n0.json").write_text(
        '{"shapes": [{"label": "a", "shape_type": "rectangle", "points": [[5, 5], [20, 20]]}]}'
    )
    (problem,) = read_data_set(tmp_path, FAST)[0].problems
    assert "malignant/n1_mask.png does not exist" in problem


def test_normal_images_and_further_masks_are_rows(tmp_path):
    fill(tmp_path, "{label}/{name}.png", "{label}/{name}_mask.png")
    for name, pixels in {"benign/n0_mask_1": MASK, "normal/n2": speckle(2), "normal/n2_mask": 0 * MASK}.items():
        write(tmp_path / f"{name}.png", pixels)
    assert class_folders(tmp_path).rows[["patient", "label", "mask"]].to_numpy().tolist()[2:] == [
        ["image-3", "normal", ""],
        ["image-1", "benign", "benign/n0_mask_1.png"],
    ]


def test_latin_1_names_are_read_and_can_be_written(tmp_path):
    umlaut = os.fsdecode("ü".encode("latin-1"))
    samples, _ = read_data_set(fill(tmp_path / f"S{umlaut}d", f"{{label}}/{{name}}{umlaut}.png"), FAST)
    assert (samples.name, samples.table["id"].tolist(), samples.problems) == ("Süd", ["n0ü", "n1ü"], ())
