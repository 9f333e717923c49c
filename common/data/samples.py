"""A data set once it has been read: what is known of each sample, and who must stay together."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np
import pandas as pd

from common.data.duplicates import Prints, find_leaks
from common.errors import require_no_problems
from common.loaders.manifests import Manifest, row_list
from common.loaders.tables import canonical

CORE_COLUMNS = ("id", "patient", "truth", "row")
FEWEST_PATIENTS = 5
TRAINING_ONLY = ("train", "training")  # values of the fold column
VALIDATION_ONLY = ("val", "valid", "validation")


@dataclass(frozen=True, eq=False)
class Samples:
    """One row of `table` per sample: `CORE_COLUMNS`, then the kept columns, which are the `subgroups`.

    `truth` is a class name, or empty for a sample that only helps training. `targets` (sample, class)
    marks the classes that each sample may be: one, or several where the label is coarse.
    """

    name: str
    classes: tuple[str, ...]
    table: pd.DataFrame
    targets: np.ndarray
    fingerprint: str
    prints: Prints
    group_of: dict[str, str] = field(default_factory=dict)  # patient → the patient whose split they follow
    fold_of: dict[str, str] = field(default_factory=dict)  # patient → fold, where the data fixes it
    synthetic: bool = False
    notes: tuple[str, ...] = ()
    problems: tuple[str, ...] = ()
    leaks: tuple[str, ...] = ()
    unused_columns: tuple[str, ...] = ()  # of the manifest: neither read nor kept
    inputs: frozenset[Path] = frozenset()  # every file, or folder of DICOM files, that was read
    details: tuple[str, ...] = ()  # further lines for `check`, which no result carries
    row_patients: tuple[str, ...] = ()  # the patient of every row that was read, whether it gave a sample or not
    why_left_out: str = ""  # what the rows that gave none have in common

    @cached_property
    def labels(self) -> np.ndarray:
        """Class indices; -1 where the class is not known exactly."""
        return pd.Index(self.classes).get_indexer(self.table["truth"])

    @cached_property
    def groups(self) -> np.ndarray:
        return np.array([self.group_of.get(patient, patient) for patient in self.table["patient"]])

    @property
    def subgroups(self) -> list[str]:
        return [name for name in self.table if name not in CORE_COLUMNS]

    @cached_property
    def counts(self) -> pd.DataFrame:
        return class_counts(self.table, self.classes)

    def require_sound(self) -> None:
        require_no_problems(self.name, self.problems)


def class_counts(table: pd.DataFrame, classes: tuple[str, ...]) -> pd.DataFrame:
    """Samples and patients per class, and whether a class has too few patients to judge.

    That is fewer than five, and under a tenth of the commonest class's.
    """
    by_class = table.groupby("truth")["patient"]
    counts = pd.DataFrame({"samples": by_class.size(), "patients": by_class.nunique()})
    counts = counts.reindex(list(classes), fill_value=0).rename_axis("class")
    patients = counts["patients"]
    counts["too_few"] = (patients == 0) | ((patients < FEWEST_PATIENTS) & (patients * 10 < patients.max()))
    return counts


def gather(
    manifest: Manifest,
    table: pd.DataFrame,
    classes: tuple[str, ...],
    prints: Prints,
    *,
    fingerprint: str,
    used_columns: tuple[str, ...],
    targets: np.ndarray | None = None,
    keep: Sequence[str] = (),
    details: Sequence[str] = (),
    why_left_out: str = "",
) -> Samples:
    """Join samples (`id`, `truth`, `row`) with what their manifest rows say, and look for leaks."""
    rows = manifest.rows
    table = table.join(rows["patient"], on="row")[list(CORE_COLUMNS)]
    table = table.join(manifest.kept(keep), on="row").reset_index(drop=True)
    if targets is None:
        targets = table["truth"].to_numpy()[:, None] == np.array(classes, dtype=object)
    group_of, leaks = find_leaks(prints, rows["patient"])
    notes, problems = list(manifest.notes), list(manifest.problems)
    if leaks:
        notes.append(
            f"{len(group_of)} patients share the same or nearly the same image with another patient. "
            "They are kept on one side of every split; `check` lists the rows."
        )
    if table.empty and not problems:
        problems.append("no row gives a sample")

    fold_of, fold_problems = _given_folds(rows, group_of)
    return Samples(
        manifest.name,
        classes,
        table,
        targets.astype(np.float32),
        fingerprint,
        prints,
        group_of,
        fold_of,
        bool(manifest.synthetic),
        tuple(notes),
        (*problems, *fold_problems),
        tuple(leaks),
        tuple(manifest.unused(used_columns, keep)),
        frozenset(manifest.inputs),
        tuple(details),
        tuple(rows["patient"]),
        why_left_out,
    )


def _given_folds(rows: pd.DataFrame, group_of: dict[str, str]) -> tuple[dict[str, str], list[str]]:
    """Each patient's fold from the `fold` column, and the problems of that column."""
    if "fold" not in rows or not rows["fold"].any():
        return {}, []
    folds = rows["fold"].map(canonical).str.replace(r"^0*(\d+)[.,]0+$", r"\1", regex=True)  # 1.0 is fold 1
    named = folds[folds != ""]
    problems = []
    if not named.isin(TRAINING_ONLY).all():
        problems += [f"row {number}: fold is empty; fill it in every row" for number in rows.index[folds == ""]]
    for patient, patient_folds in named.groupby(rows["patient"].map(lambda name: group_of.get(name, name))):
        if patient_folds.nunique() > 1:
            problems.append(
                f"{row_list(patient_folds.index)}: the fold column puts patient {patient}, or copies of "
                f"their images, in folds {' and '.join(patient_folds.unique())}. Give them one fold."
            )
    return dict(zip(rows["patient"][named.index], named, strict=True)), problems
