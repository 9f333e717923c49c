from dataclasses import replace

import cv2
import numpy as np
import pandas as pd
import pytest

from common.errors import InputError
from common.loaders.geometry import to_hu
from common.loaders.scans import read_picture_scan, read_scan
from common.networks.trained import TrainedModel
from lungild import api
from lungild.builtin import train_patterns
from lungild.lungs import finding
from lungild.patterns import mappers
from lungild.recipes import BEST, LungRecipe


@pytest.fixture(scope="module")
def model():
    return TrainedModel.open("builtin", LungRecipe)


def percentages(model, scan, every=1):
    """Ground glass and consolidation, in the lungs that are found."""
    lung, mapper = finding.segment(scan) > 0, mappers.mapper(model.networks, model.recipe)
    present = np.flatnonzero(lung.any(axis=(1, 2)))[::every]
    labels = np.concatenate([mapper(scan.hu[i], lung[i], scan.grid.spacing_mm).argmax(axis=1) for i in present])
    return 100 * np.bincount(labels, minlength=3)[1:] / len(labels)


def test_the_shipped_file_is_what_its_script_trains_and_says_what_it_cannot_do(model):
    assert model.recipe == replace(BEST, **train_patterns.SETTINGS) and model.cautions == train_patterns.CAUTIONS
    assert model.classes == ("healthy", "ground_glass", "consolidation") and not model.synthetic
    assert "has not learned fibrosis" in model.cautions[0] and LungRecipe.BUILTIN.stat().st_size < 8e6


def test_only_openly_licensed_sets_train_it(real_data, tmp_path):
    table = pd.read_csv(train_patterns.write_manifest(real_data, tmp_path) / "manifest.csv")
    sets = table["image"].str.removeprefix(f"{real_data}/").str.extract("^(medseg|lctsc|ct/tcga|ct/rider-thin)")[0]
    wanted = {"medseg": 82, "ct/tcga": len(train_patterns.CLEAR_TCGA), "lctsc": 5, "ct/rider-thin": 1}
    assert sets.value_counts(dropna=False).to_dict() == wanted


def test_it_refuses_to_be_tested_on_its_training_slices(real_data, tmp_path):
    with pytest.raises(InputError, match="trained on the images"):
        api.evaluate("builtin", real_data / "medseg", tmp_path / "out")


@pytest.mark.parametrize("name", ["s1-101", "s1-103", "s1-104", "s1-202", "s1-203", "rider-thin"])
def test_the_healthy_chests_that_it_learned_from_read_as_healthy(model, real_data, name):
    scan = read_scan(train_patterns.healthy_chests(real_data)[name])
    assert percentages(model, scan, every=3).sum() < (1 if name == "rider-thin" else 6.5)  # with tumours


def test_two_kernels_of_one_exposure_agree(model, real_data):
    soft, sharp = (
        percentages(model, read_scan(real_data / "ct" / n)) for n in ("siemens-8mm", "siemens-8mm-sharp.nii.gz")
    )
    assert np.abs(soft - sharp).max() < 0.5 and soft[1] > 2


def test_unseen_pneumonia_is_found_however_sharp(model, real_data):
    scan = read_scan(real_data / "ct/ricord-hrct")
    sharpened = to_hu(np.stack([2 * hu - cv2.GaussianBlur(hu, (0, 0), 1.4) for hu in scan.hu * 1.0]))
    found = percentages(model, scan)
    assert (found > [0.5, 5]).all() and np.abs(percentages(model, replace(scan, hu=sharpened)) - found).max() < 1


def test_ground_glass_is_found_in_the_collection_that_gave_only_healthy_slices(model, real_data):
    row = pd.read_csv(real_data / "ct/tcga/manifest.csv", index_col="image").loc["slice055.png"]
    scan = read_picture_scan(real_data / "ct/tcga/slice055.png", *row[["spacing_mm", "hu_at_0", "hu_at_255"]])
    assert percentages(model, scan)[0] > 25
