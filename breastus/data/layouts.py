"""Public data sets in the layouts that they are published in, and fetching BUS-BRA."""

import re
import shutil
import tempfile
from pathlib import Path

from common.errors import InputError
from common.loaders.manifests import Manifest, Row, find, listed, visible_files
from common.loaders.pictures import SUFFIXES
from common.loaders.tables import read_table

BUSBRA_URL = "https://zenodo.org/records/8231412/files/BUSBRA.zip?download=1"
BUSBRA_SHA256 = "ba3e6ed19cc37c682d8d39e25435bbf8a555a12cb7e641b5f2117685c95580ff"
NO_PATIENT_IDS = (
    "The data has no patient ids, so each image counts as a patient. One person's images may be on both sides "
    "of a split, which makes the figures optimistic."
)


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


def class_folders(folder: Path) -> Manifest | None:
    """A folder per class, with `<image>_mask` files beside the images, as BUSI has."""
    rows: list[Row] = []
    normal = further = 0
    for own in sorted(path for path in folder.glob("[!.]*") if path.is_dir() and path.name != "__MACOSX"):
        files = [path for path in visible_files(own) if path.suffix.lower() in SUFFIXES]
        masks = {
            path.with_suffix("").as_posix().lower(): path
            for path in files
            if re.search(r"(?i)_mask(_\d+)?$", path.stem)
        }
        images = sorted(set(files) - set(masks.values()))
        if own.name.lower() == "normal":
            normal += len(images)
            continue
        further += sum(not key.endswith("_mask") for key in masks)
        for image in images:
            name = image.relative_to(folder).as_posix()
            stem = image.with_suffix("").as_posix().lower()
            # Among images with masks, one without is a missing file and not a ready crop.
            mask = masks.get(f"{stem}_mask", image.with_name(f"{image.stem}_mask.png") if masks else None)
            row = {"patient": f"image-{len(rows) + 1}", "image": name, "label": own.name}
            rows.append(row | {"mask": mask.relative_to(folder).as_posix() if mask else ""})
    if len({row["label"] for row in rows}) < 2:
        return None
    notes = [NO_PATIENT_IDS]
    notes += [f"{normal} images in `normal` have no lesion and are left out."] * bool(normal)
    notes += [f"{further} further masks (_mask_1 and so on) are not used: an image is one lesion."] * bool(further)
    return listed(folder, rows, notes)


PUBLISHED = (busbra, class_folders)


def download_busbra(out: Path, url: str = BUSBRA_URL, sha256: str = BUSBRA_SHA256) -> Path:
    """Fetch, verify and unpack into `out/BUSBRA`, which appears only when it is complete."""
    import pooch

    target = out / "BUSBRA"
    if target.exists():
        return target
    out.mkdir(parents=True, exist_ok=True)
    pooch.get_logger().setLevel("WARNING")
    with tempfile.TemporaryDirectory(dir=out, prefix=".download-") as scratch:
        try:
            archive = pooch.retrieve(url, f"sha256:{sha256}", "BUSBRA.zip", scratch)
        except ValueError as error:
            raise InputError(f"the download from {url} does not have the published checksum. Try again.") from error
        except OSError as error:
            raise InputError(f"{url} could not be fetched. Download it by hand and unpack it in {out}.") from error
        shutil.unpack_archive(archive, scratch)
        (Path(scratch) / "BUSBRA").rename(target)
    return target
