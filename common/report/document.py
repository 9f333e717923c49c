"""Writing chapters as one self-contained HTML file."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from common import outputs
from common.errors import InputError, reading
from common.files import write_text
from common.report import style
from common.report.blocks import Chapter, file_name


def require_page(out: Path, purpose: str, overwrite: bool, older_opening: str | None = None) -> None:
    """Refuse unless `out` may be written. An earlier page is known by its `purpose`, or by `older_opening`."""
    if out.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out is {out}; it must name an .html file.")

    def is_ours(path: Path) -> bool:
        with reading(path, "HTML"), path.open(encoding="utf-8", errors="replace") as stream:
            start = stream.read(10_000)
        return f'<meta name="generator" content="{purpose}">' in start or bool(older_opening and older_opening in start)

    outputs.require_file(out, purpose, is_ours, overwrite=overwrite)


def write_page(
    out: Path, purpose: str, opening: Chapter, chapters: Sequence[Chapter], terms: Mapping[str, str]
) -> None:
    """The `opening` gives the page its title."""
    values = {"purpose": purpose, "opening": opening, "chapters": chapters, "terms": terms}
    write_text(out, style.render("common.report", "report.html.jinja", file_name=file_name, png=_png, **values))


def _png(image: np.ndarray) -> str:
    return style.data_url("image/png", style.encoded(image))
