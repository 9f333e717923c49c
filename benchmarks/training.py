"""Training rate of both paper networks, on random data: ours, stock Keras, and tuned PyTorch if installed.

Each runs in a process of its own, as the settings under test are fixed when a library is imported.
They take turns, and each keeps its best round: on a shared machine, one slow spell can halve a rate.
On a GPU, where starting takes longer than the timing, the rounds follow each other in one process. All three
copy each batch to the card.

    python benchmarks/training.py [lung] [breast]
"""

import importlib.util
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

import numpy as np

from common.hardware import offers_gpu

SHAPES = {"lung": (128, 32, 32, 1), "breast": (128, 224, 224, 1)}
CLASSES = {"lung": 7, "breast": 4}
GPU = offers_gpu()
STEPS = {"lung": 500, "breast": 50} if GPU else {"lung": 20, "breast": 2}
PROCESSES, REPEATS = (1, 3) if GPU else (3, 1)


def batch(name):
    rng = np.random.default_rng(0)
    labels = rng.integers(CLASSES[name], size=SHAPES[name][0])
    return rng.uniform(0, 200, SHAPES[name]).astype(np.float32), np.eye(CLASSES[name], dtype=np.float32)[labels]


def rate(name, run_steps):
    """Samples a second, after a warm-up."""
    run_steps(max(1, STEPS[name] // 5))
    return STEPS[name] * SHAPES[name][0] / min(timeit.repeat(lambda: run_steps(STEPS[name]), number=1, repeat=REPEATS))


def ours(name, model_file):
    from breastus.classifier.networks import build
    from common import runtime
    from common.networks import model_files
    from common.training import loop
    from lungild.patterns.networks import patch_classifier

    package = {"lung": "lungild", "breast": "breastus"}[name]
    recipe = importlib.import_module(f"{package}.recipes").PAPER
    model = {"lung": patch_classifier, "breast": build}[name](recipe, CLASSES[name])
    model_files.save(model, Path(model_file), {})
    trainer = loop.trainer_of(model, recipe, 100)
    data = batch(name)
    return rate(name, lambda steps: list(runtime.train_on(trainer, [data] * steps)))


def stock(name, model_file):
    import keras

    model = keras.saving.load_model(model_file)
    model.compile("adam", "categorical_crossentropy")
    images, targets = (np.concatenate([array] * STEPS[name]) for array in batch(name))
    return rate(name, lambda steps: model.fit(images[: steps * 128], targets[: steps * 128], 128, verbose=0))


def pytorch(name, _):
    import torch
    from torch import nn

    device = "cuda" if GPU else "cpu"
    half_precision = GPU or torch.ops.mkldnn._is_mkldnn_bf16_supported()
    torch.backends.cudnn.benchmark = True
    layers, before = [], 1
    if name == "lung":
        for width in (16, 36, 64, 100, 144):
            layers += [nn.Conv2d(before, before := width, 2), nn.LeakyReLU(0.3, inplace=True)]
        layers += [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
    else:
        for index, (width, size) in enumerate([(64, 7), (192, 5), (256, 3), (256, 3)]):
            layers += [nn.Conv2d(before, before := width, size, 1 if index else 2, size // 2), nn.ReLU(inplace=True)]
            layers += [nn.BatchNorm2d(width)] * (index < 3) + [nn.MaxPool2d(3, 2)]
        layers, before = [*layers, nn.Flatten()], 6 * 6 * 256
    for width in (864, 288) if name == "lung" else (1024, 1024):
        layers += [nn.Dropout(), nn.Linear(before, before := width), nn.ReLU(inplace=True)]
    model = nn.Sequential(*layers, nn.Linear(before, CLASSES[name])).to(device, memory_format=torch.channels_last)
    optimizer = torch.optim.Adam(model.parameters(), fused=True)
    images, targets = map(torch.from_numpy, batch(name))

    def run_steps(steps):
        for _ in range(steps):
            optimizer.zero_grad()
            with torch.autocast(device, torch.bfloat16, enabled=half_precision):
                logits = model(images.to(device, non_blocking=True).permute(0, 3, 1, 2) / 200)
                loss = nn.functional.cross_entropy(logits, targets.to(device, non_blocking=True))
            loss.backward()
            optimizer.step()
        loss.item()  # waits for the card

    return rate(name, run_steps)


def rates(name, rivals):
    """Call this before importing `common.runtime`, whose settings the rivals would inherit."""
    found = {}
    with tempfile.TemporaryDirectory() as scratch:
        for contender in ("ours", *rivals) * PROCESSES:
            line = [sys.executable, __file__, "--one", contender, name, f"{scratch}/model.keras"]
            per_second = float(subprocess.run(line, capture_output=True, text=True, check=True).stdout)
            found[contender] = max(per_second, found.get(contender, 0))
    return found


def main(names):
    for name in names:
        found = rates(name, ["stock", "pytorch"] if importlib.util.find_spec("torch") else ["stock"])
        for contender, per_second in found.items():
            print(f"{name:7}{contender:8}{per_second:7.1f} samples/s", end="")
            print(f"   ours is {found['ours'] / per_second:.2f} times this" if contender != "ours" else "")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--one"]:
        print(globals()[sys.argv[2]](*sys.argv[3:]))
    else:
        main(sys.argv[1:] or SHAPES)
