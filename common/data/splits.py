"""Training, validation and test sets that share no patient."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np

from common.data.samples import TRAINING_ONLY, VALIDATION_ONLY, Samples
from common.errors import InputError, unknown
from common.loaders.tables import canonical

TEST_SHARE = 0.2  # without cross-validation
_ATTEMPTS = 30
_MOST_PLACEMENTS = 6000  # of groups, over all attempts: large data sets need few
_MISSING_CLASS_COST = 1e3  # far above any imbalance


@dataclass(frozen=True, eq=False)
class Split:
    """Sample indices. Only samples whose class is known exactly are validated or tested on."""

    fold: str
    train: np.ndarray
    validation: np.ndarray
    test: np.ndarray
    # The test patients' samples that are in no one class, which a task may score in its own way.
    classless: np.ndarray = field(default_factory=lambda: np.empty(0, int), kw_only=True)


def deal(groups: np.ndarray, labels: np.ndarray, shares: Sequence[float], rng: np.random.Generator) -> np.ndarray:
    """A part for each sample, keeping groups whole and giving each part its share of every class.

    Every part gets every class if a way is found. A class too rare for that goes to the largest part first.
    """
    _, group_index = np.unique(groups, return_inverse=True)
    _, label_index = np.unique(labels, return_inverse=True)
    counts = np.zeros((group_index.max() + 1, label_index.max() + 1))
    np.add.at(counts, (group_index, label_index), 1)
    # Each group's share of each class, and of the patients.
    weights = np.column_stack([counts / counts.sum(axis=0), np.full(len(counts), 1 / len(counts))])
    wanted = np.array(shares)[:, None] / sum(shares)
    holders = np.count_nonzero(weights, axis=0)  # the number of groups that have each class
    holders_of_rarest_class = np.where(weights > 0, holders, np.inf).min(axis=1).clip(max=3 * len(shares))
    importance = 1 + wanted  # a class that a larger part lacks costs more

    best_cost, best = np.inf, np.zeros(len(counts), int)
    for _ in range(max(1, min(_ATTEMPTS, _MOST_PLACEMENTS // len(counts)))):
        # Groups with a rare class go first, then the larger ones, with noise so that the attempts differ.
        noisy_size = weights.max(axis=1) * rng.lognormal(0, 1, len(counts))
        parts, held = _placed_greedily(np.lexsort((-noisy_size, holders_of_rarest_class)), weights, wanted)
        missing_class_penalty = _MISSING_CLASS_COST * ((held == 0) * importance).sum()
        imbalance = ((held - wanted) ** 2 / wanted).sum()
        if missing_class_penalty + imbalance < best_cost:
            best_cost, best = missing_class_penalty + imbalance, parts
    return _repaired(best, counts > 0, importance)[group_index]


def _placed_greedily(order: np.ndarray, weights: np.ndarray, wanted: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each group's part, and the (part, class) shares that result. Each group goes where it is needed most."""
    held = np.zeros((len(wanted), weights.shape[1]))
    parts = np.zeros(len(weights), int)
    holders_left = np.count_nonzero(weights, axis=0)
    for group in order:
        weight, lacking = weights[group], held == 0
        imbalance = ((held + weight / 2) / wanted) @ weight
        # A class is urgent once its remaining groups are only enough for the parts still without it.
        urgent = (weight > 0) & (holders_left <= lacking.sum(axis=0))
        urgent_classes_gained = (lacking & urgent).sum(axis=1) * (1 + wanted[:, 0])
        parts[group] = np.argmin(imbalance - _MISSING_CLASS_COST * urgent_classes_gained)
        held[parts[group]] += weight
        holders_left -= weight > 0
    return parts, held


def _repaired(parts: np.ndarray, has_class: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Swap or move groups while that brings a class to a part that lacks it. `has_class` is (group, class)."""
    part_count = len(importance)

    def lacking(parts: np.ndarray) -> np.ndarray:
        membership = parts == np.arange(part_count)[:, None]
        return ~(membership @ has_class)

    cost = (lacking(parts) * importance).sum()
    for part, label in np.argwhere(lacking(parts) & (has_class.sum(axis=0) >= part_count)):
        candidates = np.flatnonzero(has_class[:, label])[:_ATTEMPTS]
        exchanges = [*np.flatnonzero(parts == part)[:_ATTEMPTS], None]  # None moves a group without a swap
        for incoming, outgoing in product(candidates, exchanges):
            trial = parts.copy()
            trial[incoming] = part
            if outgoing is not None:
                trial[outgoing] = parts[incoming]
            if (lacking(trial) * importance).sum() < cost - 1e-9:
                return _repaired(trial, has_class, importance)
    return parts


def by_patient(samples: Samples, folds: int | None, validation_share: float, seed: int, by: str = "") -> list[Split]:
    """Cross-validation folds, or with `folds=None` one split that holds out a fifth of the patients.

    The data's own folds take precedence, and the values of the subgroup column `by` over those.
    """
    rng = np.random.default_rng([seed, 0])
    groups, labels = samples.groups, samples.labels
    patients = len(set(groups))
    if patients < 3:
        raise InputError(f"{patients} patients are too few: training, validation and test each need their own.")
    fold_of = _given_folds(samples, by)
    unassigned = fold_of == ""
    if unassigned.any() and np.isin(fold_of, ("", *TRAINING_ONLY)).all():
        patients = len(set(groups[unassigned]))
        if folds and not 2 <= folds <= patients:
            raise InputError(f"--folds is {folds}; with {patients} patients it must be from 2 to {patients}.")
        shares = [1.0] * folds if folds else [1 - TEST_SHARE, TEST_SHARE]
        parts = deal(groups[unassigned], labels[unassigned], shares, rng)
        fold_of[unassigned] = (parts + 1).astype(str) if folds else np.array(["train", "1"])[parts]
    names = sorted(set(fold_of) - {"", *TRAINING_ONLY, *VALIDATION_ONLY}, key=lambda name: (len(name), name))
    if not names:
        raise InputError("the fold column leaves nothing to test on. Give some patients the fold `test`.")
    if folds is None:
        names = ["test"] if "test" in names else names[:1]

    splits = []
    for name in names:
        test = fold_of == name
        rest = ~np.isin(groups, groups[test])
        validation = rest & np.isin(fold_of, VALIDATION_ONLY)
        free = rest & (labels >= 0)
        if len(set(groups[free])) < 2:
            raise InputError(f"fold {name} leaves too few patients to train and validate on. Use more folds.")
        if not validation.any():
            parts = deal(groups[free], labels[free], [1 - validation_share, validation_share], rng)
            validation = np.isin(groups, groups[free][parts == 1])
        chosen = (rest & ~validation, validation & (labels >= 0), test & (labels >= 0))
        if not chosen[2].any():
            raise InputError(f"fold {name} has no sample to test on. Use fewer folds.")
        splits.append(Split(str(name), *map(np.flatnonzero, chosen), classless=np.flatnonzero(test & (labels < 0))))
    return splits


def _given_folds(samples: Samples, by: str) -> np.ndarray:
    if by:
        if canonical(by) not in samples.subgroups:
            raise unknown("subgroup column", by, samples.subgroups)
        return samples.table[canonical(by)].to_numpy(object, copy=True)
    return np.array([samples.fold_of.get(patient, "") for patient in samples.table["patient"]], object)


def by_sample(samples: Samples, folds: int | None, per_class: int, seed: int) -> list[Split]:
    """A split in which patients are shared: `per_class` samples each to validate and to test.

    A class gives at most a quarter of its samples to each. With `folds`, every sample is tested once instead.
    """
    rng = np.random.default_rng([seed, 0])
    members = [rng.permutation(np.flatnonzero(samples.labels == label)) for label in range(len(samples.classes))]
    splits = []
    for fold in range(folds or 1):
        parts: list[list[np.ndarray]] = []
        for indices in members:
            held = min(per_class, len(indices) // 4)
            test = indices[fold::folds] if folds else indices[:held]
            rest = indices[~np.isin(indices, test)]
            parts.append([rest[held:], rest[:held], test])
        splits.append(Split(str(fold + 1), *(np.sort(np.concatenate(part)) for part in zip(*parts, strict=True))))
    if not all(len(split.validation) and len(split.test) for split in splits):
        raise InputError("there are too few samples to split: a class needs at least 4.")
    return splits


def shortfalls(samples: Samples, splits: Sequence[Split]) -> list[str]:
    """Why a class is missing from some fold's training, validation or test set."""
    notes = []
    for label, (name, patients) in enumerate(samples.counts["patients"].items()):
        gaps = [
            f"{part} set of fold {', '.join(folds)}"
            for part in ("train", "validation", "test")
            if (folds := [split.fold for split in splits if label not in samples.labels[getattr(split, part)]])
        ]
        if gaps:
            notes.append(
                f"Class {name} is missing from the {' and the '.join(gaps)}: it has {patients} patients, "
                "and no patient is divided between sets."
            )
    return notes
