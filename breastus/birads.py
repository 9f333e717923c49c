"""BI-RADS assessment categories, as people write them."""

import re
import unicodedata

COLUMN = "birads"
_ROMAN = {"i": "1", "ii": "2", "iii": "3", "iv": "4", "v": "5", "vi": "6"}
_WRITTEN = re.compile(
    r"""(?x)
    (?:(?:acr|us)[\s_-]*(?=b))? (?:bi[\s_-]*rads?®?|br)? [\s_:-]* (?:us\b)? [\s_:-]* (?:category|cat\.?)? [\s_:-]*
    (?P<number> 0?[0-6] | vi | iv | v | i{1,3} ) (?:[.,]0+)?
    (?: [\s_.-]* \(? (?P<letter>[abc]) \)? )?
    (?: [\s:,(-]+ (?P<words>[^\W\d]{3}\D*) )? \.?
    """
)
# Words that may follow a category, such as "3, probably benign", must not offer another, nor be the month into
# which a spreadsheet turns "3-4".
_ALTERNATIVE = re.compile(r"\b(?:[abc]|i{1,3}|iv|vi?|jan|feb|mar|apr|may|jun)\b\W*$")


def of_likelihood(likelihood: float) -> tuple[str, str]:
    """The category whose range of risk holds a likelihood of malignancy, and that range (ACR BI-RADS, 5th edition)."""
    if likelihood <= 0.02:
        return "2 or 3", "up to 2%"
    if likelihood <= 0.1:
        return "4A", "2 to 10%"
    if likelihood <= 0.5:
        return "4B", "10 to 50%"
    return ("4C", "50 to 95%") if likelihood < 0.95 else ("5", "95% or more")


def category(text: str) -> str | None:
    """One of 0, 1, 2, 3, 4, 4a, 4b, 4c, 5 and 6; None for anything else, such as "3/4"."""
    found = _WRITTEN.fullmatch(re.sub("[‐‑–—]", "-", unicodedata.normalize("NFKC", text)).casefold().strip())
    if not found or _ALTERNATIVE.search(found["words"] or "") or re.match(r"\s*-", text):
        return None
    number, letter = _ROMAN.get(found["number"], found["number"][-1]), found["letter"] or ""
    return number + letter if number == "4" or not letter else None
