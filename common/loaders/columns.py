"""Which of a manifest's columns may reach the outputs."""

import re
from collections.abc import Collection, Sequence

import pandas as pd

from common.errors import InputError, unknown
from common.loaders.tables import canonical

KEPT_BY_DEFAULT = ("device", "site", "group", "visit", "birads", "age", "sex")
_ALWAYS_WRITTEN = ("id", "patient")
_RESULT_COLUMN = re.compile(r"fold|truth|row|synthetic|p_.*")
_NAME_OR_BIRTH_DATE = re.compile(
    r"(patients?_?)?(dob|birth_?(date|day)|date_?of_?birth|(first|last|family|given|full|sur)_?name)|patients?_?name"
)
_MONTH = r"(?:jan|feb|m[aä]r|apr|ma[iy]|jun|jul|aug|sep|o[ck]t|nov|de[cz])[a-z]*"
_DATE = re.compile(
    rf"""(?ix) \b(?:19|20)\d\d (?:[-/.]\d\d?[-/.]\d\d? | [01]\d[0-3]\d) (?!\d)
    | \b\d\d? ([-/]) \d\d? \1 (?:19|20)?\d\d\b
    | \b\d\d?\.\ ?\d\d?\.\ ?(?:19|20)\d\d\b
    | \b\d\d\.[01]\d\.\d\d\b
    | \b\d\d?(?:st|nd|rd|th)? [-/.\ ]* {_MONTH} [-/.,\ ]* \d{{2,4}}\b
    | \b{_MONTH} [-/.\ ]* \d\d?(?:st|nd|rd|th)? [-/,\ ]+ \d{{2,4}}\b"""
)
_TOO_LONG_FOR_AN_AGE = re.compile(r"(?<![\d.,])\d{4}")  # a year, or a date as a spreadsheet's day count


def choose(rows: pd.DataFrame, keep: Sequence[str], published: Collection[str]) -> tuple[list[str], list[str]]:
    """The columns that reach the outputs, in the table's order, and notes on any that are withheld.

    A date may be a birth date. So dates pass only as `visit` or in a column that `keep` names, and never as `age`.
    """
    asked = [_checked(name, list(rows)) for name in keep]
    chosen, notes = [], []
    for name in rows:
        if name in _ALWAYS_WRITTEN or name not in (*KEPT_BY_DEFAULT, *published, *asked):
            continue
        values = rows[name].unique()
        dated = any(_DATE.search(value) for value in values)
        if name == "age" and (dated or any(_TOO_LONG_FOR_AN_AGE.search(value) for value in values)):
            notes.append(
                "The age column holds dates or years of birth, so it is left out of the results. Give ages in years."
            )
        elif dated and name != "visit" and name not in asked:
            notes.append(f"The {name} column holds dates, so it is left out of the results. To keep it: --keep {name}.")
        else:
            chosen.append(name)
    return chosen, notes


def _checked(asked: str, present: list[str]) -> str:
    name = canonical(asked)
    if name not in present:
        raise unknown("manifest column", asked, present)
    if _RESULT_COLUMN.fullmatch(name):
        raise InputError(f"--keep {asked}: the outputs have a column of that name. Rename it in the manifest.")
    if _NAME_OR_BIRTH_DATE.fullmatch(name):
        raise InputError(f"--keep {asked}: patients' names and birth dates are never written out. Use an id or an age.")
    return name
