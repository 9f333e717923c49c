"""What every page and picture shares: colours, templates and inlined files."""

import base64
from importlib.resources import files
from typing import Any

import cv2
import jinja2
import numpy as np

from common.console import figure

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442", "#777777")


def colour(index: int) -> str:
    """Beyond the eight, the same colours darker."""
    shade = 0.55 ** (index // len(COLOURS))
    return "#" + bytes(round(value * shade) for value in bytes.fromhex(COLOURS[index % len(COLOURS)][1:])).hex()


def encoded(image: np.ndarray, suffix: str = ".png") -> bytes:
    options = [cv2.IMWRITE_JPEG_QUALITY, 85] if suffix == ".jpg" else []
    return cv2.imencode(suffix, image, options)[1].tobytes()


def data_url(kind: str, content: bytes | str) -> str:
    return f"data:{kind};base64," + base64.b64encode(content.encode() if isinstance(content, str) else content).decode()


def render(package: str, template: str, **values: Any) -> str:
    """Everything is escaped unless a template says otherwise."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(package, "."), autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined
    )
    environment.filters["figure"] = figure
    css = files("common.report").joinpath("page.css").read_text(encoding="utf-8")
    return environment.get_template(template).render(css=css, **values)
