import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data import splits
from common.data.duplicates import Prints
from common.data.samples import Samples
from common.errors import InputError


def samples_of(patients, labels, **more):
    classes = tuple(sorted(set(map(str, labels))))
    table = pd.DataFrame(
        {"id": range(len(labels)), "patient": list(map(str, patients)), "truth": list(map(str, labels))}
    )
    return Samples("test", classes, table, np.empty(0), "", Prints.of({}), **more)


@given(
    st.lists(st.tuples(st.integers(0, 25), st.integers(0, 3)), min_size=30, max_size=120),
    st.integers(2, 4),
    st.integers(0, 99),
)
def test_no_patient_crosses_and_every_sample_is_tested_once(rows, folds, seed):
    rows += [(patient, 0) for patient in range(8)]
    samples = samples_of(*zip(*rows, strict=True), group_of={"1": "0"})
    made = splits.by_patient(samples, folds, 0.1, seed)
    assert sorted(np.concatenate([split.test for split in made])) == list(range(len(rows)))
    for split in made:
        parts = [set(samples.groups[indices]) for indices in (split.train, split.validation, split.test)]
        assert all(parts) and sum(map(len, parts)) == len(set(samples.groups))
    again = splits.by_patient(samples, folds, 0.1, seed)
    assert all(np.array_equal(a.train, b.train) for a, b in zip(made, again, strict=True))


@given(st.lists(st.integers(3, 40), min_size=2, max_size=5), st.integers(0, 99))
def test_every_class_is_in_every_fold_in_its_share(sizes, seed):
    labels = np.repeat(range(len(sizes)), sizes)
    for split in splits.by_patient(samples_of(range(len(labels)), labels), 3, 0.1, seed):
        assert np.abs(np.bincount(labels[split.test], minlength=len(sizes)) - np.array(sizes) / 3).max() < 2
        assert set(labels[split.test]) == set(labels[split.train]) == set(labels)


def test_the_inner_split_is_ninety_to_ten_and_seeds_differ():
    samples = samples_of(range(300), np.arange(300) % 4)
    first, second = (splits.by_patient(samples, 3, 0.1, seed)[0] for seed in (0, 1))
    assert (len(first.train), len(first.validation), len(first.test)) == (180, 20, 100)
    assert len(np.intersect1d(first.test, second.test)) < 60


def test_a_class_that_cannot_be_everywhere_is_explained():
    samples = samples_of(range(32), [0] * 30 + [1] * 2)
    (note,) = splits.shortfalls(samples, splits.by_patient(samples, 3, 0.1, 0))
    assert "Class 1 is missing" in note and "2 patients" in note and "train set" not in note


def test_given_folds_are_kept():
    names = ["train"] * 6 + ["val"] * 2 + ["test"] * 2
    samples = samples_of(range(10), np.arange(10) % 2, fold_of=dict(zip(map(str, range(10)), names, strict=True)))
    (split,) = splits.by_patient(samples, 3, 0.1, 0)
    assert (split.validation.tolist(), split.test.tolist()) == ([6, 7], [8, 9])


def test_too_few_patients():
    with pytest.raises(InputError, match="too few"):
        splits.by_patient(samples_of([1, 1, 2, 2], [0, 1, 0, 1]), 2, 0.1, 0)


def test_the_lung_papers_split_holds_out_150_of_each_class_twice():
    labels = np.repeat([0, 1], [613, 1142])
    (split,) = splits.by_sample(samples_of(labels, labels), None, 150, 0)
    assert [np.bincount(labels[part]).tolist() for part in (split.train, split.validation, split.test)] == [
        [313, 842],
        [150, 150],
        [150, 150],
    ]
