"""Users' text in a picture: a font that has its letters, and lines that fit."""

from functools import cache
from pathlib import Path

from PIL import ImageFont


def lettered(text: str, size_px: int, width_px: int) -> tuple[list[str], ImageFont.FreeTypeFont]:
    """The text as lines no wider than `width_px`, and their font.

    A letter that no installed font has is written as its code point, so that two names never look the same.
    """
    text = " ".join(text.split())
    path = _font_for(frozenset(text))
    text = "".join(letter if ord(letter) in _letters(path) else f"[U+{ord(letter):04X}]" for letter in text)
    font = ImageFont.truetype(path, size_px)
    lines = []
    while font.getlength(text) > width_px and len(text) > 1:
        end = 1
        while font.getlength(text[: end + 1]) <= width_px:
            end += 1
        space = text.rfind(" ", 0, end + 1)
        end = space if space > 0 else end
        lines.append(text[:end])
        text = text[end:].lstrip()
    return [*lines, text], font


@cache
def _font_for(letters: frozenset[str]) -> str:
    """Matplotlib's DejaVu Sans or, for letters that it lacks (Chinese, say), the installed font that lacks fewest."""
    import matplotlib

    wanted = {ord(letter) for letter in letters}
    default = str(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"))
    if wanted <= _letters(default):
        return default
    return min([default, *_installed_fonts()], key=lambda path: len(wanted - _letters(path)))


def _installed_fonts() -> list[str]:
    from matplotlib.font_manager import fontManager

    # "Last Resort" claims every letter, and draws a box for each.
    usable = [font for font in fontManager.ttflist if "lastresort" not in font.name.replace(" ", "").lower()]
    upright = [font.fname for font in usable if font.style == "normal" and font.weight == 400]
    return sorted(path for path in set(upright) if Path(path).exists())


@cache
def _letters(path: str) -> frozenset[int]:
    from matplotlib.ft2font import FT2Font

    return frozenset(FT2Font(path).get_charmap())
