import re

import numpy as np

from common.evaluation.scoring import Outcome
from common.files import read_csv
from common.loaders.scans import read_scan
from common.loaders.volumes import write_volume
from lungild.data.dataset import read_tissue
from lungild.patterns.tasks import HandcraftedTask
from lungild.phantom import write_phantoms
from lungild.recipes import BEST


def test_a_mistake_is_placed_on_the_slice_and_pixel_that_it_was_cut_from(tmp_path):
    data = write_phantoms(tmp_path / "data", patients=1, slices=3)
    row = read_csv(data / "manifest.csv").iloc[0]
    scan = read_scan(data / row["image"])
    labels = np.zeros(scan.hu.shape, np.uint8)
    labels[1, :, : scan.hu.shape[2] // 2], labels[2, :, scan.hu.shape[2] // 2 :] = 1, 2
    write_volume(data / row["labels"], labels, scan.grid)
    samples, tissue = read_tissue(data)
    task = HandcraftedTask(BEST, samples, tissue)
    every_answer_wrong = Outcome({"probabilities": np.eye(2)[1 - samples.labels]})
    pictures = task.score([task.test_only()], [every_answer_wrong]).pictures
    assert len(pictures["places"]) == 2
    for name, place in zip(pictures["ids"], pictures["places"], strict=True):
        number, x, y = map(int, re.fullmatch(r"row 2, slice (\d) from the head, x (\d+), y (\d+)", place).groups())
        assert labels[-number, y, x] == samples.labels[samples.table["id"] == name][0] + 1
