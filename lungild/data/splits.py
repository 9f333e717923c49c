"""Splits that also place the slices. A slice may have labels but no patch, so the patches' split is not enough."""

from dataclasses import dataclass

import numpy as np

from common.data.samples import VALIDATION_ONLY, Samples
from common.data.splits import TEST_SHARE, Split
from common.errors import InputError
from common.loaders.tables import canonical
from lungild.data.dataset import Tissue


@dataclass(frozen=True, eq=False)
class TissueSplit(Split):
    """Indices into `Tissue.slices`: those whose pixels may train, and those whose maps are scored."""

    train_slices: np.ndarray
    test_slices: np.ndarray


def with_slices(splits: list[Split], samples: Samples, tissue: Tissue, fold_by: str, seed: int) -> list[Split]:
    """A slice is tested in the fold that the data gives it, or else with its patient's patches."""
    groups = np.array([samples.group_of.get(patient, patient) for patient in tissue.patients])
    if fold_by:
        folds = tissue.kept[canonical(fold_by)].to_numpy(object)
    else:
        folds = np.array([samples.fold_of.get(patient, "") for patient in tissue.patients], object)
        for split in splits:
            folds[np.isin(groups, samples.groups[split.test])] = split.fold
        _deal_patchless(folds, groups, samples, [split.fold for split in splits], seed)

    placed: list[Split] = []
    for split in splits:
        test = folds == split.fold
        train, validation = _without(groups[test], split, samples, seed)
        held_out = np.isin(groups, np.r_[groups[test], samples.groups[validation]]) | np.isin(folds, VALIDATION_ONLY)
        placed.append(TissueSplit(split.fold, train, validation, split.test, *map(np.flatnonzero, (~held_out, test))))
    return placed


def _without(tested: np.ndarray, split: Split, samples: Samples, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The training and validation patches, less the tested groups'.

    `fold_by` may put a patient's patches in one fold, and a slice of theirs without patches in another.
    """
    train, validation = (part[~np.isin(samples.groups[part], tested)] for part in (split.train, split.validation))
    if len(validation):
        return train, validation
    if len(set(samples.groups[train])) < 2:
        raise InputError(f"fold {split.fold} leaves too few patients to train and validate on. Add patients.")
    validates = samples.groups[train] == np.random.default_rng(seed).choice(samples.groups[train])
    return train[~validates], train[validates]


def _deal_patchless(folds: np.ndarray, groups: np.ndarray, samples: Samples, names: list[str], seed: int) -> None:
    """Give patients with neither a patch nor a fold their turn at being tested, in place."""
    patchless = np.random.default_rng([seed, 1]).permutation(np.setdiff1d(groups[folds == ""], samples.groups))
    turns = names if len(names) > 1 else [*[""] * (round(1 / TEST_SHARE) - 1), *names]
    for index, group in enumerate(patchless):
        folds[groups == group] = turns[index % len(turns)]
