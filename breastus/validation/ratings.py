"""A reader's column of a run, as ranks: BI-RADS categories, or scores that rise with suspicion."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from breastus import birads
from common.errors import InputError, abridged, unknown
from common.loaders.tables import canonical, number
from common.runs import Run

SCALES = ("birads", "score")
# A plain 4 takes the middle of 4a to 4c. Whether few or most are plain, that changes the AUC least.
RANKS = {"1": 1, "2": 2, "3": 3, "4a": 4.1, "4": 4.2, "4b": 4.2, "4c": 4.3, "5": 5}
UNRATED = {"": "without a rating", "0": "rated 0 (incomplete)", "6": "rated 6 (known cancer)"}
_BLANK = ("", "na", "n/a", "#n/a", "nan", "null", "<na>", "none", "unknown", "-", "–", ".", "?")


@dataclass(frozen=True, eq=False)
class Ratings:
    """One value per row of the run's predictions."""

    column: str
    is_birads: bool
    names: pd.Series  # a category or a score in one spelling; empty where there is none
    ranks: np.ndarray  # NaN for what is left out: the `UNRATED`


def read_ratings(run: Run, column: str, scale: str | None = None) -> Ratings:
    if scale is not None and scale not in SCALES:
        raise unknown("scale", scale, SCALES)
    name, kept = canonical(column), run.info["data"]["subgroups"]
    if name not in kept:
        name = next((other for other in kept if other.replace("_", "") == name.replace("_", "")), name)
    if name not in kept:
        raise InputError(
            f"{run.folder} has no column {column}; it kept {', '.join(kept) or 'none'}. Put the ratings in the "
            f"manifest, and run its command again with --keep {name} and another --out."
        )
    cells = run.scored[name].str.strip()
    cells = cells.mask(cells.str.casefold().isin(_BLANK), "")
    if (scale or _scale_of(cells)) == "birads":
        categories = cells.map(lambda text: birads.category(text) if text else "")
        _require_all_read(run, cells, categories, "one BI-RADS category (0 to 6, or 4a to 4c)")
        return Ratings(name, True, categories, categories.map(RANKS).to_numpy(float))
    scores = _scores(run, cells)
    return Ratings(name, False, scores.map("{:g}".format).where(scores.notna(), ""), scores.to_numpy(float))


def _scale_of(cells: pd.Series) -> str:
    given = [text for text in cells.unique() if text]
    categories = {birads.category(text) for text in given}
    spelled_out = any(birads.category(text) and _score(text) is None for text in given)
    if spelled_out or re.search(r"bi_?rads", str(cells.name)):
        return "birads"
    if None in categories or categories <= {"0", "1"}:
        return "score"
    if categories & {"0", "6"}:
        raise InputError(
            f"the column {cells.name} may hold BI-RADS categories, whose 0 and 6 are left out, or scores. "
            "Add --scale birads or --scale score."
        )
    return "birads"


def _score(text: str) -> float | None:
    try:
        return number(text.removesuffix("%"), "score", may_be_thousands=False)
    except InputError:
        return None


def _scores(run: Run, cells: pd.Series) -> pd.Series:
    scores = cells.map(_score).astype(float)
    _require_all_read(run, cells, scores, "a number")
    in_percent = cells.str.endswith("%")
    if in_percent.any() and scores[~in_percent].between(0, 1, inclusive="right").any():
        raise InputError(f"the column {cells.name} mixes percentages with numbers up to 1. Write them all one way.")
    return scores


def _require_all_read(run: Run, cells: pd.Series, values: pd.Series, wanted: str) -> None:
    unread = cells[values.isna() & (cells != "")].drop_duplicates()
    if len(unread):
        examples = [f"{text!r} (image {run.scored['id'][index]})" for index, text in unread.items()]
        raise InputError(
            f"the column {cells.name} holds {abridged(examples, 5)}, but each cell must be {wanted} or be empty. "
            "Mend the manifest and make the run again, or give the column's --scale: birads or score."
        )
