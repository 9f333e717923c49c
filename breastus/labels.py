"""From a pathology report's words to the classes of a task."""

from collections import Counter
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from difflib import get_close_matches

from common.errors import InputError, unknown
from common.loaders.tables import canonical

HISTOLOGY = ("invasive", "noninvasive", "fibroadenoma", "cyst")
MALIGNANCY = ("benign", "malignant")
MALIGNANT = ("invasive", "noninvasive", "malignant")

_SPELLINGS = {
    "invasive": """invasive_carcinoma invasive_ductal_carcinoma invasive_lobular_carcinoma mucinous_carcinoma
        medullary_carcinoma tubular_carcinoma infiltrating_ductal_carcinoma infiltrating_lobular_carcinoma
        invasive_carcinoma_of_no_special_type invasive_carcinoma_nst idc ilc nst""",
    "noninvasive": """non_invasive noninvasive_carcinoma non_invasive_carcinoma carcinoma_in_situ in_situ
        ductal_carcinoma_in_situ lobular_carcinoma_in_situ dcis lcis""",
    "fibroadenoma": "fa",
    "cyst": "simple_cyst complicated_cyst",
    # Histology outside the paper's four classes tells only the side.
    "malignant": "carcinoma cancer papillary_carcinoma adenocarcinoma lymphoma malignant_phyllodes_tumor metastasis",
    "benign": """fibrocystic_changes intraductal_papilloma papilloma sclerosing_adenosis adenosis hyperplasia lipoma
        mastitis fat_necrosis hamartoma proliferative_lesions metaplasia_apocrina apocrine_metaplasia lymph_node
        lobular_atrophy galactocele fibrosis ductal_hyperplasia duct_ectasia benign_phyllodes_tumor abscess""",
}
KNOWN = {spelling: name for name, text in _SPELLINGS.items() for spelling in (name, *text.split())}
_EITHER_SIDE = ("phyllodes_tumor", "phyllodes_tumour")


@dataclass(frozen=True)
class Diagnosis:
    histology: str  # empty if only the side is known
    side: str  # benign, malignant, or empty for a class of the user's own with no pathology


def diagnose(label: str, pathology: str, own_classes: Collection[str]) -> Diagnosis:
    name, stated = canonical(label), canonical(pathology)
    if stated and stated not in MALIGNANCY:
        raise unknown("pathology", pathology, MALIGNANCY)
    if not name:
        raise InputError("label is empty.")
    if name in own_classes and name not in KNOWN:
        return Diagnosis(name, stated)
    if name not in KNOWN:
        if stated and not get_close_matches(name, KNOWN, cutoff=0.88):  # other histology, and no slip of the pen
            return Diagnosis("", stated)
        if name in _EITHER_SIDE:
            raise InputError(f"a {label} may be benign or malignant. Say which in a pathology column.")
        words = [*HISTOLOGY, *own_classes, *(known for known in KNOWN if len(known) > 4)]  # no abbreviations
        raise InputError(f"{unknown('label', label, words)} A class of your own is listed in classes.csv.")
    meaning = KNOWN[name]
    side = "malignant" if meaning in MALIGNANT else "benign"
    if stated and stated != side:
        raise InputError(f"label {label!r} is {side}, but pathology says {stated}.")
    return Diagnosis(name if name in own_classes and name not in _SPELLINGS else meaning * (meaning in HISTOLOGY), side)


def own_vocabulary(labels: Iterable[str]) -> set[str]:
    """Labels that are classes of the user's own: all of them, where most rows are nothing that we know.

    An odd word among known labels is a slip, and is reported.
    """
    counts = Counter(canonical(label) for label in labels if label)
    strange = {name for name in counts if not get_close_matches(name, [*KNOWN, *_EITHER_SIDE], cutoff=0.75)}
    return strange if 2 * sum(counts[name] for name in strange) > counts.total() else set()
