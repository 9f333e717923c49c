import pytest

from lungild.data.manifests import open_scan_manifest


@pytest.mark.parametrize(
    ("header", "cells", "is_problem"),
    [
        ("lung_mask", "a-lungs.nii.gz", True),
        ("mask", "a.png", True),
        ("file2", "lungs/a.nrrd", True),
        ("lobes", "split/a", True),
        ("lungs,lung_mask", "b.nii.gz,c.nii.gz", False),
        ("lobe,lung_function,segment", "RLL,3.2/4.1,6", False),
        ("labels,original", "masks/a.nii.gz,export/a.dcm", False),
    ],
)
def test_an_unread_column_of_lung_masks_is_a_problem(tmp_path, header, cells, is_problem):
    (tmp_path / "split/a").mkdir(parents=True)
    (tmp_path / "manifest.csv").write_text(f"image,{header}\na.nii.gz,{cells}\n")
    problems = open_scan_manifest(tmp_path, ["image"]).problems
    assert len(problems) == is_problem and all(f"column {header} looks like lung masks" in line for line in problems)


def test_series_as_r_and_pandas_write_them(tmp_path):
    (tmp_path / "manifest.csv").write_text("image,series\na,3.0\nb,NA\nc,1.2.840.0\n")
    assert open_scan_manifest(tmp_path, ["image"]).rows["series"].tolist() == ["3", "", "1.2.840.0"]
