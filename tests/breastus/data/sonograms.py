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


def screen_capture(scan, banner=70, ink=255, gap=0, ground=0):
    """The scan at (130, 64 + gap), under a banner with a name, between a grey bar and a menu."""
    screen = np.full((len(scan) + 200, scan.shape[1] + 300), ground, np.uint8)
    screen[:64] = banner
    screen[64 + gap : 64 + gap + len(scan), 130 : 130 + scan.shape[1]] = scan
    for y in (24, 54):
        cv2.putText(screen, "DOE, JANE 12/03/1961 GENERAL HOSPITAL 1234567", (10, y), 0, 0.8, ink, 2, cv2.LINE_AA)
    for y in range(100, len(scan), 22):
        cv2.putText(screen, "Gn 54 Frq", (scan.shape[1] + 160, y), 0, 0.55, 220, 1, cv2.LINE_AA)
    screen[100:250, 90:115] = np.linspace(255, 0, 150)[:, None]
    return screen


def study(folder, **columns):
    """A manifest with a picture of its own for each row, and `outline.png`."""
    count = max([len(cells) for cells in columns.values() if isinstance(cells, list)], default=1)
    images = [write(folder / f"{index}.png", speckle(index)).name for index in range(count)]
    write(folder / "outline.png", MASK)
    rows = {"patient": [f"p{index}" for index in range(count)], "image": images, "label": "benign"} | columns
    pd.DataFrame(rows).to_csv(folder / "manifest.csv", index=False)
    return folder
