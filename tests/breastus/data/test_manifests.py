import pytest

from breastus.data.manifests import open_lesion_manifest
from breastus.lesions.reading import lesions_of_row
from common.errors import InputError
from tests.breastus.data.sonograms import BOX, study

SIZE = {"original_width": 64, "original_height": 48}
PERCENT = {"x": 37.5, "y": 25, "width": 31.25, "height": 100 / 3} | SIZE


def first_box(folder):
    manifest = open_lesion_manifest(folder, ["image"])
    assert manifest.problems == []
    return lesions_of_row(manifest, manifest.rows.iloc[0].to_dict())[0].box


@pytest.mark.parametrize(
    "columns",
    [
        {"x": 24, "y": 12, "width": 20, "height": 16, "bbox": "[1,2,3,4]"},
        {"width": 64, "height": 48, "xmin": 24, "ymin": 12, "xmax": 44, "ymax": 28},
        {"X min": 24, "Y min": 12, "X max": 44, "Y max": 28},
        PERCENT,
        {"mask": "NA", "frame": "NaN", "x": 24, "y": 12, "width": 20, "height": 16},
        {"mask": "outline.png", "mask_2": "outline.png", "x1": 3},
    ],
)
def test_every_way_to_mark_a_lesion_gives_its_box(tmp_path, columns):
    assert first_box(study(tmp_path, **columns)) == BOX


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"x": 24, "width": 20, "height": 16}, "pixels, or percent"),
        ({"rotation": 30}, "rotated"),
        ({"original_width": 32}, "say 32×48"),
    ],
)
def test_an_unclear_percent_box_is_refused(tmp_path, change, cause):
    with pytest.raises(InputError, match=cause):
        first_box(study(tmp_path, **PERCENT | change))


@pytest.mark.parametrize(
    "columns",
    [
        {"mask_path": "gone"},
        {"Segmentation": "a.nii.gz"},
        {"file2": "masks/a.png"},
        {"second": "outline.png"},
        {"mask_path": "outline.png", "x": 24, "y": 12, "width": 20, "height": 16},
        {"x1": 1, "y1": 2, "x2": 30, "y2": 40},
        {"top": 2, "left": 1, "width": 30, "height": 30},
        {"bbox_x": 1},
        {"where": "[24, 12, 20, 16]"},
        {"region_shape_attributes": '{"x":1,"y":2,"width":30,"height":40}'},
    ],
)
def test_a_column_that_seems_to_mark_the_lesion_is_a_problem(tmp_path, columns):
    (problem,) = open_lesion_manifest(study(tmp_path, **columns), ["image"]).problems
    assert problem.startswith("row 2") and next(iter(columns)).lower() in problem


def test_other_columns_are_no_problem(tmp_path):
    columns = {"has_mask": "no", "segment": "upper", "left": 1, "shape": "oval", "size": "12 x 8", "source": "0.png"}
    assert first_box(study(tmp_path, seen="2021-01-04 10:30:00", width=64, mask_path="", **columns)) is None
