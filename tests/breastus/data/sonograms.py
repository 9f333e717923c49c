"""Small speckled pictures and their tables."""

import cv2
import numpy as np
import pandas as pd

BOX = (24, 12, 20, 16)
MASK = np.zeros((48, 64), np.uint8)
MASK[12:28, 24:44] = 255


def speckle(seed=0):
    return np.random.default_rng(seed).integers(0, 200, MASK.shape, np.uint8)


def write(path, pixels):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(cv2.imencode(".png", pixels)[1])
    return path


def study(folder, **columns):
    """A manifest with a picture of its own for each row, and `outline.png`."""
    count = max([len(cells) for cells in columns.values() if isinstance(cells, list)], default=1)
    images = [write(folder / f"{index}.png", speckle(index)).name for index in range(count)]
    write(folder / "outline.png", MASK)
    rows = {"patient": [f"p{index}" for index in range(count)], "image": images, "label": "benign"} | columns
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder
