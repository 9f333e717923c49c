import hashlib
import re
from pathlib import Path

import huggingface_hub
import numpy as np
import pytest
from safetensors.numpy import save

from breastus import api
from common.errors import InputError
from common.networks import pretrained

OLD, NEW = "a" * 40, "b" * 40
FILES = {OLD: save({"w": np.array([1.0])}), NEW: save({"w": np.array([2.0])})}
HASHES = {revision: hashlib.sha256(content).hexdigest() for revision, content in FILES.items()}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A hub on which every repository has moved on from OLD to NEW. Gives the revisions that were downloaded."""
    downloads = []

    def download(name, file, revision=None):
        if name == "lab/absent":
            raise ConnectionError
        downloads.append(revision)
        path = tmp_path / "snapshots" / (revision or NEW) / file
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(FILES[revision or NEW])
        return str(path)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "empty"))
    monkeypatch.setitem(pretrained.PINS, "lab/pinned", pretrained.Pin(OLD, HASHES[OLD]))
    return downloads


def test_a_pinned_name_keeps_its_weights_when_the_repository_moves_on(hub):
    assert pretrained.weights_record("lab/pinned") == {"name": "lab/pinned", "revision": OLD, "sha256": HASHES[OLD]}
    assert not hub
    assert pretrained.fetch("lab/pinned")["w"] == 1


def test_another_name_is_recorded_as_it_was_fetched(hub):
    assert pretrained.fetch("lab/other")["w"] == 2
    assert pretrained.weights_record("lab/other") == {"name": "lab/other", "revision": NEW, "sha256": HASHES[NEW]}


def test_a_changed_or_missing_file_is_refused(hub, tmp_path, monkeypatch):
    monkeypatch.setitem(pretrained.PINS, "lab/pinned", pretrained.Pin(NEW, HASHES[OLD]))
    with pytest.raises(InputError, match="not the published file"):
        pretrained.fetch("lab/pinned")
    for call in (pretrained.fetch, pretrained.weights_record):
        with pytest.raises(InputError, match="could not be fetched"):
            call("lab/absent")
        with pytest.raises(InputError, match="does not exist"):
            call(str(tmp_path / "absent.safetensors"))
        assert call("") == {}


def test_a_local_file_is_recorded_without_its_folders(tmp_path):
    (tmp_path / "model.safetensors").write_bytes(FILES[OLD])
    wanted = {"name": "model.safetensors", "revision": None, "sha256": HASHES[OLD]}
    for source in (tmp_path, tmp_path / "model.safetensors"):
        assert pretrained.weights_record(str(source)) == wanted
        assert pretrained.fetch(str(source))["w"] == 1


def test_all_weights_that_the_applications_name_are_pinned():
    root = Path(__file__).parents[3]
    code = "".join(path.read_text() for name in ("lungild", "breastus") for path in (root / name).rglob("*.py"))
    named = set(re.findall(r'"(timm/[\w.-]+)"', code))
    assert named and named <= set(pretrained.PINS)


def test_missing_weights_of_the_second_network_stop_a_run_before_it_starts(breast_data, tmp_path):
    settings = {"weights": "", "partner_weights": tmp_path / "absent.safetensors", "epochs": 1, "epoch_size": 32}
    with pytest.raises(InputError, match=r"absent\.safetensors does not exist"):
        api.train(breast_data, tmp_path / "run", recipe="best", settings=settings)
    assert not (tmp_path / "run").exists()
