"""Wall time and peak memory of each command, on a small and a large synthetic input.

Training is cut to a few steps, so its rows show what surrounds it: reading, splitting, testing and scoring.
The large inputs are 150,000 patches, 20,000 images and a scan of 300 slices.

    python benchmarks/commands.py [small] [large]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BIN = Path(sys.executable).parent
SIZES = {
    "small": {"patients": 6, "images": 2_000, "slices": 30},
    "large": {"patients": 60, "images": 20_000, "slices": 300},
}
BRIEF = "--set epochs=1 --set epoch_size=320"


def make_inputs(patients, images, slices):
    import cv2
    import numpy as np
    import pandas as pd

    from lungild import phantom
    from tests.builders import scan_as_dicom

    rng = np.random.default_rng(0)
    phantom.write_phantoms(Path("chests"), patients, seed=100, slices=27)
    scan_as_dicom(Path("scan"), phantom.chest(rng, [1, 3, 5], slices, 512)[0])
    Path("lesions").mkdir()
    for index in range(images):  # texture alone: drawing lesions would take longer than all that is timed
        cv2.imwrite(f"lesions/{index}.jpg", cv2.resize(rng.integers(0, 255, (60, 75), np.uint8), (300, 240)))
    rows = {"patient": np.arange(images) // 2, "image": [f"{index}.jpg" for index in range(images)]}
    rows |= {"label": np.resize(["cyst", "cyst", "invasive", "invasive"], images), "synthetic": "yes"}
    pd.DataFrame(rows | {"x": 90, "y": 70, "width": 110, "height": 80}).to_csv("lesions/manifest.csv", index=False)


def timed(line, folder):
    name, *arguments = line.split()
    environment = os.environ | {"LUNGILD_CACHE": f"{folder}/cache"}
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen([BIN / name, *arguments], cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            log.seek(0)
            sys.exit(f"{line} failed:\n{log.read()}")
    print(
        f"{time.perf_counter() - started:7.1f} s {usage.ru_maxrss / 1e6:5.1f} GB  {line.removesuffix(BRIEF)}",
        flush=True,
    )


def main(sizes):
    for size in sizes:
        print(size, SIZES[size], flush=True)
        with tempfile.TemporaryDirectory() as folder:
            # In a process of its own, as a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, Path(__file__).resolve(), "--make", size], cwd=folder, check=True)
            for line in (
                "lungild --help",
                "lungild info scan",
                "lungild segment scan --out lungs.nii.gz",
                "lungild check chests",
                f"lungild train chests --out runs/lung {BRIEF}",
                "lungild map runs/lung scan --out maps",
                "breastus check lesions",
                f"breastus train lesions --out runs/breast {BRIEF}",
                "breastus predict runs/breast lesions/0.jpg --box 90,70,110,80",
                "lungild report runs",
            ):
                timed(line, folder)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--make"]:
        sys.path.insert(0, str(Path(__file__).parents[1]))  # for the tests' DICOM writer
        make_inputs(**SIZES[sys.argv[2]])
    else:
        main(sys.argv[1:] or SIZES)
