"""How far each percentage moves when only the scanning differs. `beyond_noise` in changes.csv rests on this.

    python benchmarks/repeatability.py DATA [MODEL]

DATA holds the public sets `medseg`, `lctsc` and `ct`. The limits are written into the package.

One pair is real: an exposure reconstructed with two kernels. All others are simulated from a single scan. A simulated
breath adds air evenly and keeps the tissue's mass. It has no collapse at the back and no air trapping, so real
breaths differ by more.
"""

import sys
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.ndimage import convolve1d

from common.files import write_json
from common.loaders.geometry import to_hu
from common.loaders.manifests import open_manifest
from common.loaders.scans import read_scan
from common.networks.trained import TrainedModel
from lungild.data.annotated import scan_of_row
from lungild.lungs.finding import find_lungs
from lungild.maps import repeatability
from lungild.maps.changes import EMPHYSEMA
from lungild.maps.labelling import Model
from lungild.maps.one_scan import segmenter_digest
from lungild.maps.quantify import quantify
from lungild.recipes import DEFAULT_STEP, LungRecipe

VOLUMES = ["ct/ricord-hrct", "ct/lung1-002", "ct/rider-thin.nii.gz", "ct/siemens-8mm"]
VOLUMES += [f"lctsc/s1-{number}.nii.gz" for number in (101, 103, 104, 202, 203)]
REAL_SHARP = {"ct/siemens-8mm": "ct/siemens-8mm-sharp.nii.gz"}
SLICES_A_SCAN = 12  # the same ones in each version of it
THICK_MM, TISSUE_HU = 5, 40
CAUSES = {"sharp": "kernel", "soft": "kernel", "real kernel": "kernel", "thick": "thickness"}
CAUSES |= {"deeper": "breath", "shallower": "breath"}


def blurred(scan, sigma_mm):
    return np.stack([cv2.GaussianBlur(hu.astype("f4"), (0, 0), sigma_mm / scan.grid.spacing_mm[1]) for hu in scan.hu])


def sharp(scan, random):
    """Unsharp masking, and 30 HU of noise."""
    noise = 30 * random.standard_normal(scan.hu.shape, np.float32)
    return replace(scan, hu=to_hu(2 * scan.hu - blurred(scan, 1) + noise))


def soft(scan):
    return replace(scan, hu=to_hu(blurred(scan, 0.7)))


def thick(scan):
    """Each slice as the mean of 5 mm around it."""
    gap = scan.grid.gaps_mm.mean()
    edges = (np.arange(-5, 7) - 0.5) * gap
    weights = np.diff(edges.clip(-THICK_MM / 2, THICK_MM / 2)) / THICK_MM
    return replace(scan, hu=to_hu(convolve1d(scan.hu.astype("f4"), weights, axis=0, mode="nearest")))


def breathed(scan, lungs, volume_ratio):
    """The air in every voxel grows by one factor, and the grid with it, mostly along the body."""
    air = ((TISSUE_HU - blurred(scan, 1)[lungs > 0]) / (TISSUE_HU + 1000)).clip(0, 1)
    growth = 1 + (volume_ratio - 1) / air.mean()
    hu = scan.hu.astype("f4")
    hu[lungs > 0] -= (air * growth / (1 - air + air * growth) - air) * (TISSUE_HU + 1000)
    across, grid = volume_ratio**0.25, scan.grid
    steps = {"row_step_mm": grid.row_step_mm * across, "column_step_mm": grid.column_step_mm * across}
    origins = grid.origins_mm * (across, across, volume_ratio**0.5)
    return replace(scan, hu=to_hu(hu), grid=replace(grid, origins_mm=origins, **steps))


def versions(scan, lungs, random):
    """Each one's name, its change of volume in percent, and its scan. The last is not used in setting the limits."""
    yield "sharp", 0, sharp(scan, random)
    yield "soft", 0, soft(scan)
    can_thicken = not scan.grid.gapped and scan.grid.gaps_mm.max() < THICK_MM
    if can_thicken:
        yield "thick", 0, thick(scan)
    for name, change in (("deeper", random.uniform(5, 20)), ("shallower", -random.uniform(5, 20))):
        yield name, change, breathed(scan, lungs, 1 + change / 100)
    change = random.uniform(-20, 20)
    other_breath = breathed(scan, lungs, 1 + change / 100)
    yield "combined", change, sharp(thick(other_breath) if can_thicken else other_breath, random)


def percentages(model, scan, lungs, slices):
    chosen = np.zeros_like(lungs)
    chosen[slices] = lungs[slices]
    quantities, densities = quantify(scan, chosen, model.label(scan, chosen)[0], model.trained.classes)
    emphysema = densities.assign(percent=densities["laa950_smoothed_percent"], **{"class": EMPHYSEMA})
    return pd.concat([quantities, emphysema]).set_index(["region", "class"])["percent"]


def pairs(model, patient, scan, mask, random, real_sharp=None):
    """Without a mask, the lungs of each version are found anew."""
    lungs = find_lungs(scan, patient, mask)
    present = np.flatnonzero(lungs.any(axis=(1, 2)))
    slices = np.unique(present[((np.arange(SLICES_A_SCAN) + 0.5) * len(present) / SLICES_A_SCAN).astype(int)])
    before = percentages(model, scan, lungs, slices)
    real = [("real kernel", 0, real_sharp)] if real_sharp else []
    for name, volume_change, other in (*versions(scan, lungs, random), *real):
        after = percentages(model, other, lungs if mask else find_lungs(other, patient), slices)
        table = pd.DataFrame({"change": after - before, "percent": (after + before) / 2}).dropna().reset_index()
        if mask:  # a windowed picture has lost the densities of emphysema
            table = table[table["class"] != EMPHYSEMA]
        yield table.assign(patient=patient, version=name, volume_change=volume_change, whole_scan=not mask)


def measure(model, data):
    random, tables = np.random.default_rng(0), []
    for name in VOLUMES:
        real_sharp = read_scan(data / REAL_SHARP[name]) if name in REAL_SHARP else None
        tables += pairs(model, name, read_scan(data / name), None, random, real_sharp)
        print(name, file=sys.stderr)
    manifest = open_manifest(data / "medseg", ("image",))
    for row in manifest.rows.drop_duplicates("patient").to_dict("records"):
        scan = scan_of_row(manifest.file(row, "image"), row)
        tables += pairs(model, row["patient"], scan, manifest.file(row, "lungs"), random)
    table = pd.concat(tables, ignore_index=True)
    return table.assign(size=table["region"].map(repeatability.size_of), cause=table["version"].map(CAUSES))


def limits_of(table):
    tenths = np.where(table["cause"] == "breath", table["volume_change"].abs() / 10, 1)
    scaled = table["change"].abs() / repeatability.scale(table["percent"]) / tenths
    upper = scaled.groupby([table["size"], table["class"], table["cause"]]).quantile(0.95).unstack()
    limits = {}
    for (size, name), row in upper.iterrows():
        acquisition = np.hypot(row["kernel"], row["thickness"])
        limits.setdefault(size, {})[name] = {"acquisition": round(acquisition, 3), "breath": round(row["breath"], 3)}
    return limits


def false_alarms(table):
    """The share of combined changes that count as beyond noise, by limits set without that patient."""
    alarms = []
    for patient, rows in table[table["version"] == "combined"].groupby("patient"):
        limits = limits_of(table[table["patient"] != patient])
        for row in rows.to_dict("records"):
            noise = repeatability.noise_points(
                row["class"], row["region"], row["percent"], row["volume_change"], limits
            )
            alarms.append(row | {"alarm": abs(row["change"]) > noise})
    return pd.DataFrame(alarms).groupby(["whole_scan", "size", "class"])["alarm"].agg(["mean", "size"])


def example_limits(limits):
    cases = {
        f"at {percent}%, volume {change:+}%": (percent, change) for percent, change in ((1, 0), (20, 0), (20, -20))
    }
    return pd.DataFrame(
        {
            title: {name: repeatability.noise_points(name, "lung", *case, limits) for name in limits["lung"]}
            for title, case in cases.items()
        }
    )


def main():
    data, source = Path(sys.argv[1]), sys.argv[2] if sys.argv[2:] else "builtin"
    model = Model(TrainedModel.open(source, LungRecipe), DEFAULT_STEP)
    table = measure(model, data)
    whole = table[table["region"] == "lung"]
    for title, rows in (
        ("Whole scans", whole[whole["whole_scan"]]),
        ("Slices with disease", whole[~whole["whole_scan"]]),
    ):
        changes = rows.assign(change=rows["change"].abs())
        print(f"\n{title}, {rows['patient'].nunique()} patients: change of the whole lung's percentage, in points")
        print(changes.pivot_table("change", "version", "class", ["median", "max"]).round(2).to_string())
    print(f"\nFalse alarms\n{false_alarms(table).round(3).to_string()}")
    limits = limits_of(table)
    print(f"\nLimits for the whole lung, in points\n{example_limits(limits).round(1).to_string()}")
    provenance = {"model": model.trained.fingerprint, "segmenter": segmenter_digest()}
    write_json(repeatability.MEASURED, provenance | {"patients": table["patient"].nunique(), "limits": limits})
    print(f"\nWritten: {repeatability.MEASURED}")


if __name__ == "__main__":
    main()
