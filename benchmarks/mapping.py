"""Mapping a whole scan at step 1: ours against stock Keras' patch-by-patch `predict`.

Weights do not affect speed, so the network is untrained. Without a scan, a 30-slice phantom is used.

    python benchmarks/mapping.py [SCAN]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

STOCK = """
import sys, time, keras, numpy
model, patches = keras.saving.load_model(sys.argv[1]), numpy.zeros((4096, 32, 32, 1), "float32")
model.predict(patches[:256], batch_size=128, verbose=0)
started = time.perf_counter()
model.predict(patches, batch_size=128, verbose=0)
print(len(patches) / (time.perf_counter() - started))
"""


def main():
    untouched = dict(os.environ)
    from common import runtime
    from common.loaders.scans import read_scan
    from common.networks import model_files
    from common.networks.trained import TrainedModel
    from lungild import phantom
    from lungild.data.patches import PATTERNS, PIXEL_MM
    from lungild.lungs import finding
    from lungild.maps.labelling import Model
    from lungild.patterns import networks
    from lungild.recipes import PAPER

    scan = read_scan(Path(sys.argv[1])) if sys.argv[1:] else phantom.chest(np.random.default_rng(0), [1], 30, 512)[0]
    found = finding.segment(scan)
    with tempfile.TemporaryDirectory() as scratch:
        file = Path(scratch) / "model.keras"
        model_files.save(networks.patch_classifier(PAPER, len(PATTERNS)), file, {})
        untrained = TrainedModel("untrained", (file,), "", PAPER, PATTERNS, (), None, "nothing", synthetic=True)
        model, one_slice = Model(untrained, step=1), np.zeros_like(found)
        one_slice[len(found) // 2] = found[len(found) // 2]
        model.label(scan, one_slice)  # both sides compile before they are timed
        started = time.perf_counter()
        model.label(scan, found)
        ours = time.perf_counter() - started
        stock = subprocess.run([sys.executable, "-c", STOCK, file], capture_output=True, check=True, env=untouched)
    rate, voxels = float(stock.stdout), np.count_nonzero(found)
    print(f"{runtime.device()}, {runtime.precision()}")
    print(f"ours: {ours:.1f} s; stock: {rate:.0f} patches/s")
    # We skip the windows that no pixel of the scan is nearest to, which a careful loop could do as well.
    every = voxels * np.prod(scan.grid.spacing_mm) / PIXEL_MM**2
    for what, windows in (("every 0.4 mm position", every), ("only each scan pixel", min(voxels, every))):
        print(
            f"stock at {what}: {windows:,.0f} windows, {windows / rate:.0f} s, {windows / rate / ours:.0f} times ours"
        )


if __name__ == "__main__":
    main()
