import pytest

from breastus import phantom as sonograms
from common import outputs
from common.errors import InputError
from common.files import digest
from lungild import phantom as chests


def is_marked(path):
    return path.read_text() == "ours"


@pytest.mark.parametrize(
    ("content", "overwrite", "allowed"),
    [(None, False, True), ("ours", False, True), ("theirs", False, False), ("theirs", True, True)],
)
def test_only_our_file_is_replaced_unasked(tmp_path, content, overwrite, allowed):
    path = tmp_path / "table.csv"
    if content:
        path.write_text(content)
    if allowed:
        outputs.require_file(path, "table", is_marked, overwrite=overwrite)
    else:
        with pytest.raises(InputError, match="add --overwrite"):
            outputs.require_file(path, "table", is_marked, overwrite=overwrite)


@pytest.mark.parametrize("name", ["input.csv", "hard.csv", "soft.csv", "ct/../input.csv", "ct/new/a.csv", "link/a.csv"])
def test_an_input_is_refused_under_any_name_even_if_it_is_ours(tmp_path, name):
    (tmp_path / "input.csv").write_text("ours")
    (tmp_path / "ct").mkdir()
    (tmp_path / "hard.csv").hardlink_to(tmp_path / "input.csv")
    (tmp_path / "soft.csv").symlink_to("input.csv")
    (tmp_path / "link").symlink_to("ct")
    inputs = [tmp_path / "input.csv", tmp_path / "ct"]
    with pytest.raises(InputError, match="the input"):
        outputs.require_file(tmp_path / name, "table", is_marked, inputs=inputs, overwrite=True)


def test_a_folder_is_refused_if_it_would_lose_an_input(tmp_path):
    (tmp_path / "labels.csv").touch()
    options = {"inputs": [tmp_path / "labels.csv"], "overwrite": True}
    outputs.require_folder(tmp_path, "run", lambda _: True, replaces=["*.json"], **options)
    with pytest.raises(InputError, match="is the input"):
        outputs.require_folder(tmp_path, "run", lambda _: True, replaces=["*.csv"], **options)


def test_phantoms_replace_only_phantoms_of_their_kind(tmp_path):
    (tmp_path / "real").mkdir()
    (tmp_path / "real/manifest.csv").write_text("patient,image,mask,synthetic\n1,a.png,b.png,no\n")
    sonograms.write_phantoms(tmp_path / "made", patients=1)
    before = digest(tmp_path)
    for write, folder in ((sonograms.write_phantoms, "real"), (chests.write_phantoms, "made")):
        with pytest.raises(InputError, match="holds files"):
            write(tmp_path / folder, patients=1)
    assert digest(tmp_path) == before
    sonograms.write_phantoms(str(tmp_path / "made"), patients=2)
    assert len(list(tmp_path.glob("made/images/*"))) == 4
