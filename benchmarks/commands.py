"""Wall time and peak memory of each command and of its Python call, on a small and a large synthetic input.

Training is cut to a few steps, so its rows show what surrounds it: reading, splitting, testing and scoring. A command's
time includes starting Python and Keras; a call's is that of the call alone, in a program that has imported both.
Neither finds anything cached by an earlier row. `huge` is not run unless named.

    python benchmarks/commands.py [small] [large] [huge]
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BIN = Path(sys.executable).parent
SIZES = {
    "small": {"patients": 6, "images": 200, "slices": 30},
    "large": {"patients": 24, "images": 4_000, "slices": 300},
    "huge": {"patients": 120, "images": 20_000, "slices": 300},
}
BRIEF = "--set epochs=1 --set epoch_size=320"
PRELUDE = """
import time
from breastus import api as breastus
from common import runtime
from common import significance
from common.loaders.scans import describe, read_scan
from common.report.page import write_report
from common.runs import Run
from lungild import api as lungild
from pathlib import Path
brief = {"epochs": 1, "epoch_size": 320}
started = time.perf_counter()
"""


def shared_steps(app, data, study, row):
    """Each command with its call. Commands write under runs/, and calls under calls/."""
    return {
        f"{app} check {data}": f"{app}.load('{data}')",
        f"{app} train {data} --out runs/{app} {BRIEF}": f"{app}.train('{data}', 'calls/{app}', settings=brief)",
        f"{app} cv {data} --out runs/{app}-cv --folds 2 {BRIEF}": (
            f"{app}.cross_validate('{data}', 'calls/{app}-cv', folds=2, settings=brief)"
        ),
        f"{app} evaluate runs/{app} other-{data} --out runs/{app}-other": (
            f"{app}.evaluate('runs/{app}', 'other-{data}', 'calls/{app}-other')"
        ),
        f"{app} study {study} {data} --rows {row} --folds 1 --out runs/{study} {BRIEF}": (
            f"{app}.study('{study}', '{data}', 'calls/{study}', rows=['{row}'], folds=1, settings=brief)"
        ),
        f"{app} compare runs/{app} runs/{study}/{row}": (
            f"significance.compare(Run.open('runs/{app}'), Run.open('runs/{study}/{row}'))"
        ),
    }


STEPS = {
    "lungild --help": "",
    "lungild info scan": "describe(read_scan(Path('scan')))",
    "lungild segment scan --out lungs.nii.gz": "lungild.segment('scan', 'lungs.nii.gz')",
    **shared_steps("lungild", "chests", "architecture", "layers-4"),
    "lungild map runs/lungild scan --out maps": "lungild.map_scans('runs/lungild', 'scan', 'calls/maps')",
    **shared_steps("breastus", "lesions", "width", "width-0.5"),
    "breastus predict runs/breastus other-lesions": "breastus.predict('runs/breastus', 'other-lesions')",
    "lungild report runs calls/lungild calls/breastus": (  # ten runs
        "write_report(['runs', 'calls/lungild', 'calls/breastus'], 'report.html')"
    ),
}


def make_inputs(patients, images, slices):
    """The `other-` sets, which are evaluated and predicted on, are a quarter of the size."""
    import cv2
    import numpy as np
    import pandas as pd

    from lungild import phantom
    from tests.builders import scan_as_dicom

    rng = np.random.default_rng(0)
    phantom.write_phantoms(Path("chests"), patients, seed=100, slices=13)
    phantom.write_phantoms(Path("other-chests"), -(-patients // 4), seed=200, slices=13)
    scan_as_dicom(Path("scan"), phantom.chest(rng, [1, 3, 5], slices, 512)[0])
    for folder, count in ((Path("lesions"), images), (Path("other-lesions"), images // 4)):
        folder.mkdir()
        for index in range(count):  # texture alone: drawing lesions would take longer than all that is timed
            cv2.imwrite(folder / f"{index}.jpg", cv2.resize(rng.integers(0, 255, (60, 75), np.uint8), (300, 240)))
        rows = {"patient": np.arange(count) // 2, "image": [f"{index}.jpg" for index in range(count)]}
        rows |= {"label": np.resize(["cyst", "cyst", "invasive", "invasive"], count), "synthetic": "yes"}
        pd.DataFrame(rows | {"x": 90, "y": 70, "width": 110, "height": 80}).to_csv(folder / "manifest.csv", index=False)


def timed(arguments, folder):
    """Wall seconds, peak GB, and what was printed."""
    shutil.rmtree(f"{folder}/cache", ignore_errors=True)
    environment = os.environ | {"LUNGILD_CACHE": f"{folder}/cache"}
    started = time.perf_counter()
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(arguments, cwd=folder, env=environment, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        log.seek(0)
        if status:
            sys.exit(f"{arguments} failed:\n{log.read()}")
        return time.perf_counter() - started, usage.ru_maxrss / 1e6, log.read()


def main(sizes):
    for size in sizes:
        print(size, SIZES[size], f"\n{'command':>18}{'Python call':>18}", flush=True)
        with tempfile.TemporaryDirectory() as folder:
            # In a process of its own, as a child's peak memory starts from its parent's.
            subprocess.run([sys.executable, Path(__file__).resolve(), "--make", size], cwd=folder, check=True)
            for line, call in STEPS.items():
                program, *words = line.split()
                seconds, memory, _ = timed([BIN / program, *words], folder)
                figures = f"{seconds:8.1f} s {memory:4.1f} GB"
                if call:
                    script = f"{PRELUDE}{call}\nprint(time.perf_counter() - started)"
                    _, memory, output = timed([sys.executable, "-c", script], folder)
                    figures += f"{float(output.split()[-1]):8.1f} s {memory:4.1f} GB"
                print(f"{figures:38}{program} {words[0]}", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--make"]:
        sys.path.insert(0, str(Path(__file__).parents[1]))  # for the tests' DICOM writer
        make_inputs(**SIZES[sys.argv[2]])
    else:
        main(sys.argv[1:] or ["small", "large"])
