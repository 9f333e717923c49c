"""What must hold, and be said, when a trained model meets other data: to be tested, calibrated or fine-tuned."""

from typing import Any

import numpy as np

from common.data import duplicates, signatures
from common.data.samples import Samples
from common.errors import InputError, abridged
from common.files import read_arrays
from common.networks.trained import TrainedModel
from common.runs import read_record


def require_unseen(model: TrainedModel[Any], samples: Samples) -> None:
    """Refuse images that the model learned from or was chosen on."""
    copies = np.flatnonzero(signatures.are_among(samples.prints.codes, model.signatures())).tolist()
    if model.run_folder:  # which has the perceptual hashes themselves, that signatures only estimate
        known = read_arrays(model.run_folder / "prints.npz")["codes"]
        copies += [index for index, _ in duplicates.matches(samples.prints.codes, known)]
    if rows := sorted(set(samples.prints.rows[copies].tolist())):
        raise InputError(
            f"{model.name} was trained on the images in rows {abridged(rows, 20)} of {samples.name}, so they cannot "
            "test it. Remove those patients."
        )


def provenance(model: TrainedModel[Any], samples: Samples) -> dict[str, Any]:
    """What `run.json` says of the model."""
    return {
        "members": len(model.abouts),
        "trained_on": model.trained_on,
        "model_fingerprint": model.fingerprint,
        "synthetic": samples.synthetic or model.synthetic,
    }


def lineage(model: TrainedModel[Any], samples: Samples) -> str:
    return f"{model.trained_on}, then {samples.name}"


def cautions(model: TrainedModel[Any], samples: Samples) -> tuple[str, ...]:
    """The model's cautions hold until it learns new classes."""
    return model.cautions if set(samples.classes) <= set(model.classes) else ()


def notes(model: TrainedModel[Any], samples: Samples) -> list[str]:
    found = list(cautions(model, samples))
    splits = read_record(model.run_folder)["splits"] if model.run_folder else []
    learned = {patient for split in splits for patient in split["train"] + split["validation"]}
    if shared := learned & set(samples.table["patient"]):
        found.append(
            f"{len(shared)} patient ids, such as {min(shared)}, are also in the training data. "
            "If they are the same people, these figures are optimistic."
        )
    if model.synthetic:
        found.append("The model was trained on synthetic phantoms.")
    return found
