import os

import pytest

from common.loaders.manifests import open_manifest


def resolved(folder, files, cells):
    """The file that each image cell leads to, or None."""
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / "manifest.csv").write_text("\n".join(["image", *cells]))
    manifest = open_manifest(folder, ["image"])
    found = manifest.read_each(lambda row: manifest.file(row, "image").relative_to(folder).as_posix())
    return [found.get(number) for number in manifest.rows.index]


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        (["p1/a.png", "p2/a.png"], ["p1/a.png", "p2/a.png"]),
        (["a.png"], [None, None]),
        (["a.png", "p1/a.png", "p2/b.png"], ["p1/a.png", None]),
    ],
)
def test_two_windows_paths_never_become_one_file(tmp_path, files, expected):
    assert resolved(tmp_path, files, [r"C:\study\p1\a.png", r"C:\study\p2\a.png"]) == expected


def test_a_latin_1_name_is_found_and_impossible_names_are_missing(tmp_path):
    name = os.fsdecode("Müller.png".encode("latin-1"))
    cells = ["Müller.png", f"{tmp_path}/Müller.png", "x" * 5000, "C:", "C:\\"]
    assert resolved(tmp_path, [name], cells) == [name, name, None, None, None]


def test_na_is_an_empty_fold_but_a_patients_id(tmp_path):
    (tmp_path / "manifest.csv").write_text("patient,fold\nNA,NA\n")
    assert open_manifest(tmp_path, ["patient"]).rows.to_dict("records") == [{"patient": "NA", "fold": ""}]
