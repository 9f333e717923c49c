import hashlib
import shutil
import threading
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from breastus import api
from breastus.data.layouts import RECEIPT, download_busbra
from common.errors import InputError
from tests.breastus.data.sonograms import MASK, speckle, write


class Zenodo(SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.headers["User-Agent"].startswith("python-requests"):
            return self.send_error(403)
        return super().do_GET()


@pytest.fixture
def published(tmp_path, monkeypatch):
    """The address and checksum of a small archive on this machine."""
    folder = tmp_path / "site/BUSBRA"
    write(folder / "Images/bus_0001-l.png", speckle())
    write(folder / "Masks/mask_0001-l.png", MASK)
    (folder / "bus_data.csv").write_text("ID,Case,Histology,Pathology,Width,Height\nbus_0001-l,1,cyst,benign,1,1")
    shutil.make_archive(folder, "zip", folder.parent, "BUSBRA")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(Zenodo, directory=folder.parent)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        checksum = hashlib.sha256(folder.with_suffix(".zip").read_bytes()).hexdigest()
        yield f"http://127.0.0.1:{server.server_port}/BUSBRA.zip", checksum
        server.shutdown()


def test_bus_bra_is_fetched_verified_and_read(tmp_path, published):
    url, checksum = published
    for address, cause in ((url, "checksum"), (url + "x", "could not be fetched")):
        with pytest.raises(InputError, match=cause):
            download_busbra(tmp_path / "data", address)
    assert not list((tmp_path / "data").iterdir())
    fetched = download_busbra(tmp_path / "data", url, checksum)
    assert api.load(fetched).table[["id", "patient", "truth"]].to_numpy().tolist() == [["bus_0001-l", "1", "cyst"]]
    assert download_busbra(tmp_path / "data", url + "x", checksum) == fetched  # nothing is fetched again


def test_a_download_gets_back_lost_files_and_keeps_the_users(tmp_path, published):
    fetched = download_busbra(tmp_path, *published)
    (fetched / "Masks/mask_0001-l.png").unlink()
    (fetched / "notes.txt").write_text("mine")
    assert not api.load(download_busbra(tmp_path, *published)).problems
    (fetched / "bus_data.csv").write_text("edited")
    with pytest.raises(InputError, match="--overwrite"):
        download_busbra(tmp_path, *published)
    assert (fetched / "bus_data.csv").read_text() == "edited"
    assert not api.load(download_busbra(tmp_path, *published, overwrite=True)).problems
    assert (fetched / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("lost", [None, "bus_data.csv", "Images/bus_0001-l.png"])
def test_a_folder_unpacked_by_hand_counts_only_if_it_is_complete(tmp_path, published, lost):
    folder = shutil.copytree(tmp_path / "site/BUSBRA", tmp_path / "BUSBRA")
    if lost:
        (folder / lost).unlink()
        with pytest.raises(InputError, match="no complete copy of BUS-BRA"):
            download_busbra(tmp_path, *published)
    else:
        download_busbra(tmp_path, *published)
    assert (folder / RECEIPT).exists() == (lost is None)
