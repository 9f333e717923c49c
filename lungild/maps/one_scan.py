"""One scan, from its files to its folder of maps and quantities."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from common import console
from common.errors import InputError
from common.files import digest, file_name, read_json, write_bytes, write_json, write_text
from common.loaders.geometry import Scan
from common.loaders.manifests import Row
from common.loaders.volumes import voxel_files, write_volume
from common.networks.trained import TrainedModel
from lungild.data.annotated import scan_of_row
from lungild.lungs.finding import find_lungs
from lungild.maps import overlays
from lungild.maps.quantify import quantify
from lungild.recipes import LungRecipe

if TYPE_CHECKING:
    from lungild.patterns.mappers import Mapper

RECORD = "map.json"  # written last
OUTPUTS = (RECORD, "labels.nii.gz", "lungs.nii.gz", "probability-*.nii.gz", "seg.dcm", "overlay.png", "viewer.html")


@dataclass(frozen=True)
class Model:
    """A trained model with the step of its windows. A worker loads its networks once for all its scans."""

    trained: TrainedModel[LungRecipe]
    step: int

    def label(self, scan: Scan, lungs: np.ndarray, keep_probabilities: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """Labels from 1 on the scan's grid; and, if kept, probabilities (lung voxel, class) from 0 to 255."""
        mapper, labels = _mapper(self), np.zeros(lungs.shape, np.uint8)
        present = np.flatnonzero(lungs.any(axis=(1, 2)))

        def one(index: int) -> np.ndarray:
            inside = lungs[index] > 0
            probabilities = mapper(scan.hu[index], inside, scan.grid.spacing_mm)
            labels[index][inside] = probabilities.argmax(axis=1) + 1
            return np.rint(probabilities[: None if keep_probabilities else 0] * 255).astype(np.uint8)

        kept = [one(present[0])]  # alone, as it compiles the networks
        with ThreadPoolExecutor(2) as pool:  # one slice's NumPy work overlaps another's convolutions
            kept += console.track(pool.map(one, present[1:]), "Mapping", len(present) - 1)
        return labels, np.concatenate(kept)


@lru_cache(maxsize=1)
def _mapper(model: Model) -> "Mapper":
    from lungild.patterns import mappers

    return mappers.mapper(model.trained.networks, model.trained.recipe, model.step)


@dataclass(frozen=True, eq=False)
class ScanJob:
    """Calling it gives the scan's record, or `error` with the reason. Finished work is not done again."""

    model: Model
    image: Path
    row: Row  # series, or a picture's spacing and window
    lungs: Path | None
    folder: Path
    probabilities: bool
    dicom_seg: bool
    overwrite: bool

    def __call__(self) -> dict[str, Any]:
        try:
            return self._record()
        except InputError as error:
            return {"error": str(error)}

    def _record(self) -> dict[str, Any]:
        if not self.image.exists():
            raise InputError(f"{self.image} does not exist. Check the path.")
        sources = [part for path in (self.image, self.lungs) if path and path.exists() for part in voxel_files(path)]
        key = digest(self.model.trained.fingerprint, self.model.step, self.row, self.lungs is None, *sources)
        extras = ["probabilities"] * self.probabilities + ["dicom_seg"] * self.dicom_seg
        if (self.folder / RECORD).exists() and not self.overwrite:
            record = read_json(self.folder / RECORD)
            if record["key"] != key:
                raise InputError(
                    f"{self.folder} holds a map of another scan, model, step or mask. "
                    "Choose another --out, or add --overwrite."
                )
            if set(extras) <= set(record["extras"]):
                return record | {"skipped": True}
            extras = sorted({*extras, *record["extras"]})

        scan = scan_of_row(self.image, self.row)
        if "dicom_seg" in extras and not scan.dicom_files:
            raise InputError(f"{self.image} is not DICOM, which a SEG needs. Leave out --dicom-seg.")
        lungs = find_lungs(scan, self.image, self.lungs)
        labels, probabilities = self.model.label(scan, lungs, "probabilities" in extras)
        quantities, densities = quantify(scan, lungs, labels, self.model.trained.classes)

        for pattern in OUTPUTS:
            for stale in self.folder.glob(pattern):
                if stale != self.lungs:
                    stale.unlink()
        write_volume(self.folder / "labels.nii.gz", labels, scan.grid)
        write_volume(self.folder / "lungs.nii.gz", lungs, scan.grid)
        for index, name in enumerate(self.model.trained.classes if "probabilities" in extras else ()):
            volume = np.zeros_like(labels)
            volume[lungs > 0] = probabilities[:, index]
            write_volume(self.folder / f"probability-{index + 1}-{file_name(name)}.nii.gz", volume, scan.grid, 1 / 255)
        if "dicom_seg" in extras:
            from lungild.maps.dicom_seg import write_seg

            write_seg(self.folder / "seg.dcm", labels, scan, self.model.trained.classes)
        cautions = ["SYNTHETIC: the model was trained on phantoms."] * self.model.trained.synthetic
        cautions += ["The slices have gaps between them, so volumes are estimates."] * scan.grid.gapped
        result = overlays.Map(scan, lungs, labels, self.model.trained.classes, cautions)
        write_bytes(self.folder / "overlay.png", overlays.picture(result))
        write_text(self.folder / "viewer.html", overlays.page(result, self.folder.name, quantities))
        record = {
            "key": key,
            "extras": extras,
            "model": self.model.trained.fingerprint,
            "step": self.model.step,
            "labels": dict(enumerate(self.model.trained.classes, start=1)),
            "synthetic": self.model.trained.synthetic,
            "quantities": quantities.to_dict("records"),
            "densities": densities.to_dict("records"),
        }
        write_json(self.folder / RECORD, record)
        return record
