"""What `check` finds in small manifests."""

import numpy as np
import pytest

from breastus.data.dataset import read_data_set
from breastus.recipes import FAST, PAPER
from common.report.check import show_samples
from tests.breastus.data.sonograms import MASK, speckle, study, write


def problems(folder):
    return read_data_set(folder, FAST)[0].problems


def test_check_counts_markings_and_names_columns_and_untested_rows(tmp_path, capsys):
    box = {name: ["", value, ""] for name, value in {"x": 1, "y": 1, "width": 9, "height": 9}.items()}
    labels = {"label": ["cyst", "IDC grade 2", "radial scar"], "pathology": ["benign", "malignant", "benign"]}
    study(
        tmp_path,
        mask=["outline.png", "", ""],
        surgeon="Dr Cut",
        cropped=["", "", "yes"],
        site="north",
        probe="L12",
        **box,
        **labels,
    )
    samples, _ = read_data_set(tmp_path, PAPER, keep=["probe"])
    show_samples(samples)
    output = capsys.readouterr().out
    assert "mask: 1; with a box: 1; with neither: 1" in output and "not used: surgeon." in output
    assert "'radial scar', row 4" in output and "'radial scar' (row 4)" in samples.notes[0]
    assert samples.table["truth"].tolist() == ["cyst", "invasive"] and samples.subgroups == ["site", "probe"]
    assert samples.inputs == set(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("image", "mask", "cause"),
    [("outline.png", "0.png", "swapped"), ("outline.png", "", "swapped"), ("0.png", "0.png", "its own mask")],
)
def test_a_mask_and_an_image_are_not_mistaken_for_each_other(tmp_path, image, mask, cause):
    (problem,) = problems(study(tmp_path, image=image, mask=mask))
    assert cause in problem


@pytest.mark.parametrize(
    ("second", "conflicts"),
    [
        ({}, True),
        ({"image": "copy.png", "x": 26}, True),
        ({"image": "1.png", "lesion": "A"}, True),
        ({"x": 2}, False),
        ({"image": "1.png"}, False),
        ({"label": "benign"}, False),
    ],
)
def test_one_lesion_has_one_label(tmp_path, second, conflicts):
    first = {"patient": "p", "image": "0.png", "label": "cyst", "x": 24, "y": 12, "width": 20, "height": 16}
    first["lesion"] = "A"
    second = first | {"label": "IDC", "lesion": ""} | second
    write(tmp_path / "copy.png", speckle(0) + 20)
    found = problems(study(tmp_path, **{name: [first[name], second[name]] for name in first}))
    assert len(found) == conflicts and all("0.png (cyst) and" in problem for problem in found)


@pytest.mark.parametrize(("last", "malignant"), [("benign", ["spiculated"]), ("malignant", [])])
def test_a_class_is_malignant_only_if_all_its_rows_are(tmp_path, last, malignant):
    study(tmp_path, label=["spiculated", "oval", "oval"], pathology=["malignant", "benign", last])
    samples, lesions = read_data_set(tmp_path, FAST)
    assert lesions.malignant_classes == malignant
    assert any("oval is benign in row 3, and malignant in row 4" in note for note in samples.notes) == (not malignant)


def test_a_row_that_lost_its_marking_is_not_taken_for_a_crop(tmp_path):
    (problem,) = problems(study(tmp_path, mask=["outline.png", ""]))
    assert problem.startswith("row 3: it has no mask or box")
    assert problems(study(tmp_path, mask=["outline.png", ""], cropped=["", "Yes"])) == ()
    assert read_data_set(study(tmp_path, label=["benign", "malignant"]), FAST)[1].are_crops


def test_normal_is_a_label_and_no_class(tmp_path):
    write(tmp_path / "empty.png", 0 * MASK)
    study(tmp_path, label=["benign", "malignant", *["Normal"] * 3], mask=["outline.png"] * 2 + ["", "", "empty.png"])
    samples, _ = read_data_set(tmp_path, FAST)
    assert (samples.classes, len(samples.table), samples.problems) == (("benign", "malignant"), 2, ())
    assert "3 normal images" in samples.notes[-1]
    (problem,) = problems(study(tmp_path, label="normal", mask="outline.png"))
    assert "means no lesion, but the row marks one" in problem


def test_a_mask_with_two_lesions_gives_two_samples(tmp_path):
    write(tmp_path / "two.png", MASK | np.roll(MASK, (18, -22), (0, 1)))
    samples, _ = read_data_set(study(tmp_path, mask="two.png"), FAST)
    assert samples.table[["id", "patient"]].to_numpy().tolist() == [["0", "p0"], ["0#2", "p0"]]


def test_a_missing_windows_mask_is_not_its_image(tmp_path):
    study(tmp_path, image=r"C:\study\0.png", mask=r"C:\study\masks\0.png")
    assert r"mask C:\study\masks\0.png does not exist" in problems(tmp_path)[0]
    write(tmp_path / "masks/0.png", MASK)
    assert problems(tmp_path) == ()
