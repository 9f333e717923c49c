"""What the name of a structure in an annotation says about it."""

import re

LOBES = ("right_upper_lobe", "right_middle_lobe", "right_lower_lobe", "left_upper_lobe", "left_lower_lobe")
_SIDE = "r|l|rt|lt|right|left"
_LUNG = re.compile(rf"({_SIDE}|both|total|whole)?lungs?({_SIDE}|both|total|mask)?")
_SHORT_LOBE = re.compile(r"(?:lung|lobe)*([rl])([uml])l(?:lung|lobe)*")  # RUL, and radiotherapy's Lung_RUL
_LONG_LOBE = re.compile(rf"(lungs?|lobes?|of|the|upper|superior|middle|lower|inferior|lingula|{_SIDE})+")
_LEVELS = {"upper|superior|lingula": "upper", "middle": "middle", "lower|inferior": "lower"}
_OTHER_ANATOMY = re.compile(
    r"body|patient|external|skin|heart|spinalcord|o?esophagus|trachea|airways?|bronchi|aorta|liver|spleen|stomach"
    r"|(lung)?vessels|table|couch"
)


def is_lung_name(name: str) -> bool:
    """A lung, both lungs or a lobe; but neither `lung_vessels` nor `liver left lobe`."""
    letters = _letters(name)
    if _LUNG.fullmatch(letters) or _SHORT_LOBE.fullmatch(letters):
        return True
    return bool(_LONG_LOBE.fullmatch(letters) and re.search("lung|lobe|lingula", letters))


def is_anatomy_name(name: str) -> bool:
    return is_lung_name(name) or bool(_OTHER_ANATOMY.fullmatch(_letters(name)))


def lobe_of(name: str) -> str | None:
    """The one of `LOBES` that a name means or, for the lingula, is part of."""
    letters = _letters(name)
    if short := _SHORT_LOBE.fullmatch(letters):
        side, level = short[1], {"u": "upper", "m": "middle", "l": "lower"}[short[2]]
    elif is_lung_name(name):
        level = next((level for words, level in _LEVELS.items() if re.search(words, letters)), "")
        side = re.sub("|".join(["lungs?|lobes?|of|the", *_LEVELS]), "", letters)[:1]
        if not side and re.search("middle|lingula", letters):  # each is on one side only
            side = "r" if level == "middle" else "l"
    else:
        return None
    lobe = f"{'right' if side == 'r' else 'left'}_{level}_lobe"
    return lobe if side and lobe in LOBES else None


def _letters(name: str) -> str:
    return re.sub(r"[^a-z]+", "", name.lower())
