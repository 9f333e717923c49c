"""From a pathology report's words to the classes of a task."""

import re
from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches
from functools import lru_cache

from common.errors import InputError, unknown
from common.loaders.tables import canonical

HISTOLOGY = ("invasive", "noninvasive", "fibroadenoma", "cyst")
MALIGNANCY = ("benign", "malignant")
NORMAL = "normal"  # an image without a lesion. It is no class, unless classes.csv lists it
MALIGNANT = ("invasive", "noninvasive", "malignant")

_SPELLINGS = {
    "invasive": """invasive_carcinoma invasive_ductal_carcinoma invasive_lobular_carcinoma mucinous_carcinoma
        medullary_carcinoma tubular_carcinoma infiltrating_ductal_carcinoma infiltrating_lobular_carcinoma
        infiltrating_duct_carcinoma invasive_carcinoma_of_no_special_type invasive_carcinoma_nst idc ilc nst""",
    "noninvasive": """non_invasive noninvasive_carcinoma non_invasive_carcinoma carcinoma_in_situ in_situ
        ductal_carcinoma_in_situ lobular_carcinoma_in_situ dcis lcis""",
    "fibroadenoma": "fa",
    "cyst": "simple_cyst complicated_cyst",
    # Histology outside the paper's four classes tells only the side.
    "malignant": "carcinoma cancer papillary_carcinoma adenocarcinoma lymphoma malignant_phyllodes_tumor metastasis",
    "benign": """fibrocystic_changes fibrocystic_change intraductal_papilloma papilloma sclerosing_adenosis adenosis
        hyperplasia lipoma mastitis fat_necrosis hamartoma proliferative_lesions metaplasia_apocrina apocrine_metaplasia
        lymph_node lobular_atrophy galactocele fibrosis ductal_hyperplasia usual_ductal_hyperplasia duct_ectasia
        benign_phyllodes_tumor abscess""",
}
KNOWN = {spelling: name for name, text in _SPELLINGS.items() for spelling in (name, *text.split())}
_EITHER_SIDE = ("phyllodes_tumor", "phyllodes_tumour")
# Words that a report adds to a diagnosis without changing its class.
_QUALIFIER = """(nuclear_)?(grade_?|g)([123]|i{1,3}) (low|intermediate|high)(_nuclear)?_grade nos no_special_type
    (well|moderately|poorly)_differentiated ductal lobular mammary breast left right of the udh"""
_TERM = re.compile("|".join(f"{term}_" for term in [*sorted(KNOWN, key=len, reverse=True), *_QUALIFIER.split()]))
_BETWEEN_FINDINGS = re.compile(r"[&+;]|(?<![a-z])(?:and|with)(?![a-z])")


@dataclass(frozen=True)
class Diagnosis:
    histology: str  # empty if only the side is known
    side: str  # benign, malignant, normal, or empty for a class of the user's with no pathology

    def contradicts(self, other: Diagnosis) -> bool:
        pairs = ((self.histology, other.histology), (self.side, other.side))
        return any(first and second and first != second for first, second in pairs)


def is_normal(label: str) -> bool:
    return canonical(label) in (NORMAL, "no_lesion")


def diagnose(label: str, pathology: str, user_classes: Collection[str]) -> Diagnosis:
    """A row's `label` and `pathology` cells as a diagnosis. `user_classes` are taken as they are spelled."""
    name, stated = canonical(label), canonical(pathology)
    if is_normal(label) and name not in user_classes:
        if stated not in ("", NORMAL, "benign"):
            raise InputError(f"label {label!r} means no lesion, but pathology says {pathology}.")
        return Diagnosis("", NORMAL)
    if stated and stated not in MALIGNANCY:
        raise unknown("pathology", pathology, MALIGNANCY)
    if not name:
        raise InputError("label is empty.")
    if name in user_classes and name not in KNOWN:
        return Diagnosis(name, stated)
    meaning = _meaning(name)
    if meaning is None:
        if stated and not _is_misspelt(name):  # other histology
            return Diagnosis("", stated)
        if name in _EITHER_SIDE:
            raise InputError(f"a {label} may be benign or malignant. Say which in a pathology column.")
        words = [*HISTOLOGY, NORMAL, *user_classes, *(known for known in KNOWN if len(known) > 4)]  # no abbreviations
        raise InputError(f"{unknown('label', label, words)} A class of your own is listed in classes.csv.")
    side = _side(meaning)
    if stated and stated != side:
        raise InputError(f"label {label!r} is {side}, but pathology says {stated}.")
    if name in user_classes and name not in _SPELLINGS:
        return Diagnosis(name, side)
    return Diagnosis(meaning if meaning in HISTOLOGY else "", side)


def user_vocabulary(labels: Iterable[str]) -> set[str]:
    """The labels that are the user's classes: all unknown ones, where most rows have one.

    An odd word among known labels is a misspelling, and is reported. A report's longer wordings count as known,
    unless all say the same, as the grades of one tumour do.
    """
    counts = Counter(canonical(label) for label in labels if label and not is_normal(label))
    unlisted = {name for name in counts if not get_close_matches(name, [*KNOWN, *_EITHER_SIDE], cutoff=0.75)}
    strange = unlisted
    if len({_meaning(name) for name in counts} - {None}) > 1:
        strange = {name for name in unlisted if _meaning(name) is None}
    return unlisted if 2 * sum(counts[name] for name in strange) > counts.total() else set()


def _side(meaning: str) -> str:
    return "malignant" if meaning in MALIGNANT else "benign"


@lru_cache(4096)
def _meaning(name: str) -> str | None:
    """A key of `_SPELLINGS`, or None if any word is unknown, as "no" or "suspected" is.

    Of several findings the gravest counts: invasive, then any other cancer. Two different findings of one rank give
    only their side.
    """
    findings = [_finding(part) for part in _BETWEEN_FINDINGS.split(name)]
    meanings = {finding for finding in findings if finding}
    if not all(findings) or set(MALIGNANCY) <= {part.strip("_") for part in _BETWEEN_FINDINGS.split(name)}:
        return None
    if "invasive" in meanings:
        return "invasive"
    gravest = meanings & set(MALIGNANT) or meanings
    return gravest.pop() if len(gravest) == 1 else _side(gravest.pop())


def _finding(text: str) -> str | None:
    """The meaning of one finding, such as `invasive_carcinoma_nst,_grade_2`. None unless all its terms agree."""
    words = "".join(f"{word}_" for word in re.split(r"[_,.:]+", text) if word)
    meanings, position = set(), 0
    while position < len(words):
        term = _TERM.match(words, position)
        if term is None:
            return None
        if term[0][:-1] in KNOWN:
            meanings.add(KNOWN[term[0][:-1]])
        position = term.end()
    histologies = meanings & set(HISTOLOGY)
    if len(histologies) > 1 or len({_side(meaning) for meaning in meanings}) != 1:
        return None
    return (histologies or meanings).pop()


@lru_cache(4096)
def _is_misspelt(name: str) -> bool:
    """One wrong letter in a word of four leaves it 0.75 alike."""
    return bool(get_close_matches(name, KNOWN, cutoff=0.75 if len(name) <= 5 else 0.88))
