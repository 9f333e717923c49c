import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.duplicates import Prints
from common.data.samples import Samples
from common.recipes import changed
from lungild.data.dataset import Tissue
from lungild.patterns.pixel_task import PixelTask
from lungild.recipes import BEST

# Patients 0 to 11 have patches. 12 to 17 have labelled slices but no patch, and so has patient 0 on a second device.
SLICES = pd.DataFrame({"patient": [*map(str, range(18)), "0"], "device": [*"ABC" * 6, "B"]})


def task(**settings):
    table = SLICES.head(12).loc[np.repeat(range(12), 2)].reset_index(names="row")
    table = table.assign(id=table.index.astype(str), truth=["a", "b"] * 12)
    samples = Samples("made up", ("a", "b"), table, np.eye(2)[[0, 1] * 12], "", Prints.of({}))
    empty = np.empty(0)
    patients = SLICES["patient"].to_numpy(str)
    tissue = Tissue(empty, empty, empty, [None] * len(SLICES), [], empty, patients, empty, SLICES[["device"]])
    return PixelTask(changed(BEST, settings), samples, tissue)


@pytest.mark.parametrize("fold_by", ["", "device"])
@given(seed=st.integers(0, 1000))
def test_every_slice_is_tested_once_and_never_by_a_model_that_knows_its_patient(fold_by, seed):
    made = task(fold_by=fold_by)
    splits = made.splits(3, seed)
    assert sorted(np.concatenate([split.test_slices for split in splits])) == list(range(len(SLICES)))
    for split in splits:
        train, validation, test = map(set, made.patients(split).values())
        assert not (train & test or train & validation or validation & test)
        assert set(SLICES["patient"][split.train_slices]) == train >= {"12", "13", "14"} - test
        if fold_by:
            assert set(SLICES["device"][split.test_slices]) == {split.fold}
