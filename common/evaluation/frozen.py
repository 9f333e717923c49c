"""What must hold, and be said, when a frozen model is tested on other data."""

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
    if model.run_folder:
        known = read_arrays(model.run_folder / "prints.npz")["codes"]
        copies = [index for index, _ in duplicates.matches(samples.prints.codes, known)]
    else:
        copies = np.flatnonzero(signatures.are_among(samples.prints.codes, model.signatures())).tolist()
    if rows := sorted(set(samples.prints.rows[copies].tolist())):
        raise InputError(
            f"{model.name} was trained on the images in rows {abridged(rows, 20)} of {samples.name}, so they cannot "
            "test it. Remove those patients."
        )


def notes(model: TrainedModel[Any], samples: Samples) -> list[str]:
    found = list(model.cautions)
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
