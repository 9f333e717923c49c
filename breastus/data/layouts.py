"""Public data sets in the layouts that they are published in, and fetching BUS-BRA."""

import filecmp
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

from breastus.data.folders import class_folders
from common import outputs
from common.errors import InputError
from common.files import digest, read_json, write_json
from common.loaders.manifests import Manifest
from common.loaders.paths import find
from common.loaders.tables import read_table

BUSBRA_URL = "https://zenodo.org/records/8231412/files/BUSBRA.zip?download=1"
BUSBRA_SHA256 = "ba3e6ed19cc37c682d8d39e25435bbf8a555a12cb7e641b5f2117685c95580ff"
RECEIPT = ".download.json"  # the archive's checksum, and a digest of each file unpacked from it
_PURPOSE = "complete copy of BUS-BRA"


def busbra(folder: Path) -> Manifest | None:
    """Gómez-Flores et al. (2024). The official five folds become the subgroup `official_fold`."""
    path = find(folder, "bus_data.csv") or find(folder, "BUSBRA", "bus_data.csv")
    if path is None:
        return None
    table = read_table(path, ("id", "case", "histology", "pathology"))
    rows = table.filter(["id", "pathology", "device", "birads"]).assign(
        patient=table["case"],
        label=table["histology"],
        image="Images/" + table["id"] + ".png",
        mask="Masks/" + table["id"].str.replace("bus_", "mask_") + ".png",
    )
    inputs = {path}
    if official := find(path.parent, "5-fold-cv.csv"):
        folds = read_table(official, ("id", "kfold")).set_index("id")["kfold"]
        rows["official_fold"] = rows["id"].map(folds).fillna("")
        inputs.add(official)
    return Manifest(path.parent, rows, published_columns=("official_fold",), inputs=inputs)


PUBLISHED = (busbra, class_folders)


def download_busbra(out: Path, url: str = BUSBRA_URL, sha256: str = BUSBRA_SHA256, *, overwrite: bool = False) -> Path:
    """Fetch, verify and unpack into `out/BUSBRA`, and return that folder once every published file is in it.

    An earlier download gets back the files that it has lost. A file that differs from the published one is replaced
    only with `overwrite`, and files of other names are never touched.
    """
    target = out / "BUSBRA"
    if out.is_file():
        raise InputError(f"{out} is a file; --out needs a folder.")
    downloaded = _receipt(target, sha256)
    if downloaded and all(digest(target / name) == expected for name, expected in downloaded.items()):
        return target
    # What is plainly something else is refused before anything is fetched.
    may_be_ours = bool(downloaded) or (target / "bus_data.csv").is_file()
    outputs.require_folder(target, _PURPOSE, lambda _: may_be_ours, replaces=(), overwrite=overwrite)

    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".download-") as scratch:
        shutil.unpack_archive(_fetch(url, sha256, scratch, out), scratch)
        fresh = Path(scratch) / "BUSBRA"
        names = [path.relative_to(fresh).as_posix() for path in sorted(fresh.rglob("*")) if path.is_file()]
        _, changed, missing = filecmp.cmpfiles(fresh, target, names, shallow=False)
        is_ours = not changed and (bool(downloaded) or not missing)
        outputs.require_folder(target, _PURPOSE, lambda _: is_ours, replaces=(), overwrite=overwrite)
        # The receipt comes first, so that the same command finishes an interrupted move.
        write_json(target / RECEIPT, {"sha256": sha256, "files": {name: digest(fresh / name) for name in names}})
        # The table comes last: until then, the folder is not taken for BUS-BRA.
        for name in sorted([*changed, *missing], key=lambda name: name == "bus_data.csv"):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
            (fresh / name).replace(target / name)
    return target


def _receipt(target: Path, sha256: str) -> dict[str, str]:
    """The digest of each file by name, if this archive was unpacked here."""
    try:
        receipt = read_json(target / RECEIPT)
    except InputError:
        return {}
    return receipt.get("files", {}) if isinstance(receipt, dict) and receipt.get("sha256") == sha256 else {}


def _fetch(url: str, sha256: str, scratch: str, out: Path) -> str:
    import pooch

    if not url.startswith(("https://", "http://")):
        raise InputError(f"--url is {url!r}; it must start with https://.")
    pooch.get_logger().setLevel("WARNING")
    # Zenodo is reported to refuse the HTTP library's default User-Agent.
    downloader = pooch.HTTPDownloader(headers={"User-Agent": f"lungild-breastus/{version('lungild-breastus')}"})
    try:
        return pooch.retrieve(url, f"sha256:{sha256}", "BUSBRA.zip", scratch, downloader=downloader)
    except OSError as error:
        raise InputError(f"{url} could not be fetched. Download it by hand and unpack it in {out}.") from error
    except ValueError as error:
        raise InputError(f"the download from {url} does not have the published checksum. Try again.") from error
