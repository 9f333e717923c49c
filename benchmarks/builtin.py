"""Wall time and peak memory of the out-of-the-box commands, as a command, through make and as a Python call.

    python benchmarks/builtin.py [FOLDER]

The scans and most images are synthetic. FOLDER adds the public `BUSBRA` and `ct/ricord-hrct`. A call's time leaves out
importing Keras. Times scale with the machine: the first line gives stock Keras' rate on it.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from commands import BIN, PRELUDE, timed

ROOT = Path(__file__).resolve().parents[1]
IMAGES = 200
INPUTS = f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
from pathlib import Path
import numpy as np
from breastus.phantom import write_phantoms
from lungild import api, phantom
from tests.builders import scan_as_dicom
for name, slices, seed in (("thick", 30, 0), ("thin", 300, 1), ("thin-2", 300, 2), ("thin-3", 300, 3)):
    scan_as_dicom(Path(name), phantom.chest(np.random.default_rng(seed), [1, 3, 5], slices, 512)[0])
write_phantoms("lesions", {IMAGES // 2}, seed=300)
chests, brief = phantom.write_phantoms(Path("chests"), 9, slices=2), {{"epochs": 1, "epoch_size": 64}}
api.cross_validate(chests, "patches", settings=brief)
api.cross_validate(chests, "unet", recipe="best", settings=brief)
"""
STOCK_RATE = """
import timeit
import numpy as np
import keras
network, patches = keras.saving.load_model("patches/fold-1/model.keras"), np.zeros((2048, 32, 32, 1), np.float32)
print(round(2048 / min(timeit.repeat(lambda: network.predict(patches, 128, verbose=0), number=1, repeat=2))))
"""


def steps(folder, public):
    """Each row's name, its command, and its Python call if it has one."""
    images = sorted(str(path) for path in Path(folder, "lesions/images").iterdir())
    example = ROOT / "docs/example-lesion.png"
    lungild, breastus, make = BIN / "lungild", BIN / "breastus", ["make", "-s", "-C", ROOT, "-o", "setup", f"BIN={BIN}"]
    for scan in ("thick", "thin"):
        yield (
            f"segment, {scan}",
            [lungild, "segment", scan, "--out", "out/a.nii.gz"],
            f"lungild.segment('{scan}', 'out/a.nii.gz')",
        )
        yield (
            f"map, {scan}",
            [lungild, "map", "builtin", scan, "--out", "out"],
            f"lungild.map_scans('builtin', '{scan}', 'out')",
        )
    yield "make map-ild, thick", [*make, "map-ild", f"DATA={folder}/thick", f"OUT={folder}/out"], ""
    yield "map, three thin", [lungild, "map", "builtin", "thin", "thin-2", "thin-3", "--out", "out"], ""
    for run in ("unet/fold-1/model.keras", "unet", "patches/fold-1/model.keras", "patches"):
        yield f"map {run}, thick", [lungild, "map", run, "thick", "--out", "out"], ""
    yield (
        "predict, one image",
        [breastus, "predict", "builtin", example],
        f"breastus.predict('builtin', {str(example)!r})",
    )
    yield "make predict-breast, with a sheet", [*make, "predict-breast", f"OUT={folder}/out"], ""
    yield (
        f"predict, {IMAGES} images",
        [breastus, "predict", "builtin", *images],
        f"breastus.predict('builtin', {images!r})",
    )
    yield f"predict, {IMAGES} images with sheets", [breastus, "predict", "builtin", *images, "--sheets", "out"], ""
    if public:
        real = sorted(Path(public, "BUSBRA/Images").glob("*.png"))[:: 1875 // IMAGES][:IMAGES]
        yield f"predict, {IMAGES} of BUS-BRA", [breastus, "predict", "builtin", *real], ""
        yield "check BUS-BRA", [breastus, "check", f"{public}/BUSBRA"], f"breastus.load({f'{public}/BUSBRA'!r})"
        step_1 = [f"{public}/ct/ricord-hrct", "--step", "1", "--out", "out"]
        yield "map ricord-hrct, step 1", [lungild, "map", "patches/fold-1/model.keras", *step_1], ""


def main(public=None):
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run([sys.executable, "-c", INPUTS], cwd=folder, check=True, capture_output=True)
        rate = timed([sys.executable, "-c", STOCK_RATE], folder)[2].split()[-1]
        print(f"Stock Keras predicts {rate} lung patches a second.\n{'command':>18}{'call':>8}", flush=True)
        for name, command, call in steps(folder, public and Path(public).resolve()):
            shutil.rmtree(f"{folder}/out", ignore_errors=True)
            seconds, memory, _ = timed(command, folder)
            figures = f"{seconds:8.1f} s {memory:4.1f} GB"
            if call:
                shutil.rmtree(f"{folder}/out", ignore_errors=True)
                script = f"{PRELUDE}{call}\nprint(time.perf_counter() - started)"
                figures += f"{float(timed([sys.executable, '-c', script], folder)[2].split()[-1]):6.1f} s"
            print(f"{figures:28}{name}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
