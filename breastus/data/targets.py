"""From each row's diagnosis to a task's classes and targets."""

from collections.abc import Collection, Mapping, Sequence

import numpy as np

from breastus import birads
from breastus.labels import HISTOLOGY, MALIGNANCY, MALIGNANT, NORMAL, Diagnosis
from common.loaders.manifests import Manifest, row_list
from common.loaders.tables import canonical


def choose_classes(manifest: Manifest, diagnoses: Collection[Diagnosis], task: str) -> tuple[str, ...]:
    """The paper's classes in its order, then the user's in the alphabet's."""
    present = {diagnosis.histology for diagnosis in diagnoses} - {""}
    if task == "malignancy":
        return MALIGNANCY
    if diagnoses and not present:
        manifest.notes.append("The labels say only benign or malignant, so those are the classes.")
        return MALIGNANCY
    return (*(name for name in HISTOLOGY if name in present), *sorted(present - set(HISTOLOGY)))


def classes_to_test(
    manifest: Manifest, diagnoses: Collection[Diagnosis], classes: tuple[str, ...], malignant: Collection[str]
) -> tuple[str, ...]:
    """A trained model's `classes`; or benign and malignant, where most lesions' labels say no more than that."""
    lesions = [diagnosis for diagnosis in diagnoses if diagnosis.side != NORMAL]
    in_classes = sum(diagnosis.histology in classes for diagnosis in lesions)
    if classes == MALIGNANCY or not malignant or 2 * in_classes >= len(lesions):
        return classes
    manifest.notes.append(
        "Most labels name none of the model's classes, so it is tested as benign against malignant, "
        "by the sum of its malignant classes."
    )
    return MALIGNANCY


def malignant_classes(
    manifest: Manifest, diagnoses: Mapping[int, Diagnosis], classes: tuple[str, ...]
) -> list[str] | None:
    """None where the classes do not divide into benign and malignant: a side is unknown, or a class has both."""
    if not all(diagnosis.side for diagnosis in diagnoses.values()):
        return None
    malignant, mixed = [name for name in classes if name in MALIGNANT], False
    for name in sorted(set(classes) - set(MALIGNANT)):
        rows = {side: [n for n, found in diagnoses.items() if found == Diagnosis(name, side)] for side in MALIGNANCY}
        if rows["benign"] and rows["malignant"]:
            mixed = True
            manifest.notes.append(
                f"Class {name} is benign in {row_list(rows['benign'], 3)}, and malignant in "
                f"{row_list(rows['malignant'], 3)}, so the classes give no likelihood of malignancy. "
                "--task malignancy does."
            )
        elif rows["malignant"]:
            malignant.append(name)
    return None if mixed else malignant


def assign(
    diagnoses: Mapping[int, Diagnosis],
    classes: tuple[str, ...],
    malignant: list[str] | None,
    *,
    coarse: bool,
    normal: bool,
) -> tuple[dict[int, str], np.ndarray]:
    """The class of each row that is used, and the (row, class) array of the classes that it may be.

    With `coarse`, a row in no class is used too. Its class is empty, and it may be any class on its side.
    With `normal`, so is an image without a lesion, which may be no class.
    """
    is_malignant = np.isin(classes, malignant or [])
    on_side = {"malignant": is_malignant, "benign": ~is_malignant}
    truths, allowed = {}, []
    for number, diagnosis in diagnoses.items():
        truth = diagnosis.side if classes == MALIGNANCY else diagnosis.histology
        if truth in classes:
            truths[number] = truth
            allowed.append(np.equal(classes, truth))
        elif diagnosis.side == NORMAL:
            if normal:
                truths[number] = ""
                allowed.append(np.zeros(len(classes), bool))
        elif coarse and malignant is not None and on_side[diagnosis.side].any():
            truths[number] = ""
            allowed.append(on_side[diagnosis.side])
    return truths, np.array(allowed).reshape(len(truths), len(classes))


def histology_targets(diagnoses: Sequence[Diagnosis], labels: Sequence[str]) -> np.ndarray:
    """(sample, histology) for a further head, in which each side's other histology is one more class.

    A sample labelled only benign or malignant may be any on its side.
    """
    kinds = [
        (found.histology or ("" if canonical(label) in MALIGNANCY else "other"), found.side)
        for found, label in zip(diagnoses, labels, strict=True)
    ]
    known = sorted({kind for kind in kinds if kind[0] and kind[1] != NORMAL})
    if len(known) < 3:  # these say no more than benign or malignant
        known = []
    allowed = [
        [side == known_side and name in ("", known_name) for known_name, known_side in known] for name, side in kinds
    ]
    return np.array(allowed, np.float32).reshape(len(kinds), len(known))


def birads_targets(categories: Sequence[str]) -> np.ndarray:
    """(sample, category from 2 to 5) for a further head. A sample with any other cell teaches it nothing."""
    numbers = [(birads.category(text) or "")[:1] for text in categories]
    allowed = np.equal.outer(np.array(numbers, str), ["2", "3", "4", "5"]).astype(np.float32)
    return allowed if allowed.any(axis=0).sum() > 1 else allowed[:, :0]
