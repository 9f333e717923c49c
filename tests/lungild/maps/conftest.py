import json
import shutil
import zipfile

import pytest

from tests.lungild.maps.made_up import ABOUT, thresholding_network


@pytest.fixture(scope="session")
def model(built_once):
    """A model file that calls lung above -650 HU ground glass, and above -200 HU consolidation."""
    from common.networks import model_files

    return (
        built_once("thresholds", lambda out: model_files.save(thresholding_network(), out / "m.keras", ABOUT))
        / "m.keras"
    )


@pytest.fixture
def other_model(model, tmp_path):
    path = shutil.copy(model, tmp_path / "other.keras")
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("note.json", json.dumps("another"))
    return path


@pytest.fixture
def simple_segmenter(monkeypatch):
    """In place of the network, which made-up chests have no need of."""
    from lungild.lungs import finding
    from tests.lungild.maps.made_up import lungs_by_outline

    monkeypatch.setattr(finding, "segment", lungs_by_outline)


@pytest.fixture
def no_overlay(monkeypatch):
    """Drawing it is most of the time that a small map takes."""
    monkeypatch.setattr("lungild.maps.overlays.picture", lambda result: b"overlay")
