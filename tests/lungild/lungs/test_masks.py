import nibabel
import numpy as np
import pandas as pd
import pytest

from common.errors import InputError
from common.loaders.geometry import Grid, Scan
from common.loaders.scans import read_picture_scan, read_scan
from common.loaders.volumes import write_volume
from lungild import api
from lungild.lungs.masks import read_lobes, read_lungs, require_hounsfield
from lungild.lungs.names import LOBES

GRID = Grid.from_affine((6, 80, 80), np.array([[0, 0, 4, -158], [0, 4, 0, -158], [5, 0, 0, 0], [0, 0, 0, 1.0]]))
SLICE, ROW, COLUMN = np.indices(GRID.shape)


def ellipse(column, row, width, height):
    return np.hypot((COLUMN - column) / width, (ROW - row) / height) < 1


BODY, HEART = ellipse(40, 40, 36, 27), ellipse(40, 34, 5, 10)
SIDES = ellipse(23, 40, 11, 20) + 2 * ellipse(57, 40, 10, 19)
BY_LOBE = np.select([SIDES == 1, SIDES == 2], [3 - SLICE // 2, 5 - SLICE // 3])
NAMES = dict(enumerate(LOBES, start=1)) | {6: "heart"}


def chest(consolidated=False):
    hu = np.select([(SIDES > 0) & ~np.asarray(consolidated), BODY], [-850, 40], -1000)
    return Scan(hu.astype(np.int16), GRID)


def saved(path, values, names=None):
    write_volume(path, values.astype(np.uint8), GRID)
    if names:
        image = nibabel.load(path)
        table = "".join(f'<Label Key="{value}"><![CDATA[{name}]]></Label>' for value, name in names.items())
        xml = f"<CaretExtension><LabelTable>{table}</LabelTable></CaretExtension>"
        image.header.extensions.append(nibabel.nifti1.Nifti1Extension(0, xml.encode()))
        nibabel.save(image, path)
    return path


def test_lobes_among_named_organs_in_one_file_or_a_file_each(tmp_path):
    organs = BY_LOBE + 6 * HEART
    for value, name in NAMES.items():
        saved(tmp_path / f"each/{name}.nii.gz", organs == value)
    for path in (saved(tmp_path / "all.nii.gz", organs, NAMES), tmp_path / "each"):
        assert np.array_equal(read_lungs(path, chest()), SIDES)
        lobes = read_lobes(path, chest())
        assert tuple(lobes) == LOBES and np.array_equal(lobes["right_middle_lobe"], BY_LOBE == 2)
    assert read_lobes(saved(tmp_path / "bare.nii.gz", BY_LOBE), chest()) == {}


def test_a_folder_of_several_patients_masks_is_refused(tmp_path):
    for number in (1, 2):
        saved(tmp_path / f"lungs_{number}.nii.gz", SIDES)
    with pytest.raises(InputError, match="Name the mask file"):
        read_lungs(tmp_path, chest())


def test_named_lobes_are_no_patterns(tmp_path):
    write_volume(tmp_path / "ct.nii.gz", chest().hu, GRID)
    saved(tmp_path / "all.nii.gz", np.where(ellipse(23, 40, 6, 6), 7, BY_LOBE), NAMES | {7: "Ground glass"})
    saved(tmp_path / "lungs.nii.gz", SIDES)
    (tmp_path / "manifest.csv").write_text("patient,image,labels,lungs\n1,ct.nii.gz,all.nii.gz,lungs.nii.gz")
    assert api.load(tmp_path).classes == ("ground_glass",)


MASS = ellipse(23, 40, 6, 6)


@pytest.mark.parametrize(
    ("values", "consolidated"),
    [
        (255 * (SIDES > 0), False),
        (np.where(BY_LOBE, BY_LOBE + 9, 0), False),
        (SIDES > 0, ROW > 28),
        (SIDES, SIDES == 1),
        (BY_LOBE, np.isin(BY_LOBE, (3, 5))),
        (np.where(MASS, 3, SIDES), MASS),
    ],
    ids=["255", "lobes", "mostly consolidated", "one lung airless", "two lobes airless", "a mass"],
)
def test_any_values_count_as_lung_also_where_it_is_consolidated(tmp_path, values, consolidated):
    assert np.array_equal(read_lungs(saved(tmp_path / "a.nii", values), chest(consolidated)), SIDES)


@pytest.mark.parametrize(
    ("values", "words"),
    [
        (BODY, "mostly not lung"),
        (HEART, "mostly not lung"),
        (SIDES == 0, "mostly not lung"),
        (~BODY, "mostly not lung"),
        (np.roll(SIDES, 22, axis=1), "mostly not lung"),
        (SIDES + 3 * HEART, "3 holds no air"),
        (BY_LOBE + 6 * HEART, "6 holds no air"),
        (BODY * ROW, "more than lung"),
    ],
    ids=["body", "heart", "inverted", "room", "shifted", "lungs and heart", "lobes and heart", "many organs"],
)
def test_masks_of_something_else_are_refused(tmp_path, values, words):
    with pytest.raises(InputError, match=words):
        read_lungs(saved(tmp_path / "a.nii", values), chest())


@pytest.mark.parametrize("padding", [-1024, -1000, 0])
def test_values_without_their_intercept_are_refused_whatever_the_padding(padding):
    in_view = ellipse(40, 40, 40, 40)
    require_hounsfield(Scan(np.where(in_view, chest().hu, padding), GRID), "ct")
    with pytest.raises(InputError, match="not in Hounsfield units"):
        require_hounsfield(Scan(np.where(in_view, chest().hu + 1024, padding), GRID), "ct")


def test_real_masks_pass_and_are_refused_when_inverted(real_data, tmp_path):
    for row in pd.read_csv(real_data / "medseg/manifest.csv").itertuples():
        scan = read_picture_scan(real_data / "medseg" / row.image, row.spacing_mm, row.hu_at_0, row.hu_at_255)
        assert read_lungs(real_data / "medseg" / row.lungs, scan).any()
    masks = sorted(real_data.glob("lctsc/*-lungs.nii.gz"))
    assert len(masks) == 5
    for path in masks:
        scan = read_scan(path.with_name(path.name.replace("-lungs", "")))
        lungs = read_lungs(path, scan)
        assert set(np.unique(lungs)) == {0, 1, 2}
    write_volume(tmp_path / "inverted.nii", (lungs == 0).astype(np.uint8), scan.grid)
    with pytest.raises(InputError, match="mostly not lung"):
        read_lungs(tmp_path / "inverted.nii", scan)
