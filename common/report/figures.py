"""The report's figures, as SVG text."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from common.evaluation.intervals import ratio
from common.evaluation.roc import FALSE_RATES
from common.report.style import colour

STYLE: dict = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,  # class names are text, also with a $ in them
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def canvas(box: tuple[float, float, float, float] = (0.15, 0.13, 0.81, 0.82)) -> Axes:
    return Figure(figsize=(4.2, 3.9)).add_axes(box)


def diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], ":", color="#999999", linewidth=1)


def as_svg(axes: Axes, synthetic: bool) -> str:
    figure = axes.get_figure(root=True)
    assert figure is not None
    if synthetic:  # a downloaded figure must still say so
        figure.text(0.99, 0.995, "synthetic", ha="right", va="top", color="#D55E00", weight="bold")
    text = io.StringIO()
    figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def _short(name: str, most: int = 30) -> str:
    name = name.replace("_", " ")
    return name if len(name) <= most else name[: most - 1] + "…"


@mpl.rc_context(STYLE)
def confusion(matrix: np.ndarray, classes: Sequence[str], synthetic: bool) -> str:
    margin = min(0.44, 0.1 + 0.0145 * max(len(_short(name, 25)) for name in classes))
    axes = canvas((margin, margin * 0.8, 0.98 - margin, 0.95 - margin * 0.8))
    shares = np.nan_to_num(ratio(matrix, matrix.sum(axis=1, keepdims=True)))
    axes.pcolormesh(shares, cmap="Blues", vmin=0, vmax=1)
    size = min(9, 45 / len(classes))
    for (row, column), count in np.ndenumerate(matrix):
        share = shares[row, column]
        text = f"{count}\n{share:.0%}" if count else "0"
        axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", size=size, color="w" if share > 0.6 else "k")
    ticks, names = np.arange(len(classes)) + 0.5, [_short(name, 25) for name in classes]
    axes.set_xticks(ticks, names, rotation=35, ha="right", rotation_mode="anchor", size=8)
    axes.set_yticks(ticks, names, size=8)
    axes.set(xlabel="Predicted", ylabel="True")
    axes.invert_yaxis()
    return as_svg(axes, synthetic)


@mpl.rc_context(STYLE)
def roc(bands: Mapping[str, tuple[np.ndarray, float]], synthetic: bool) -> str:
    """Each name's `roc.band` and AUC."""
    axes = canvas()
    diagonal(axes)
    lines = []
    for index, ((sensitivity, low, high), _) in enumerate(bands.values()):
        lines += axes.plot(np.r_[0, FALSE_RATES], np.r_[0, sensitivity], color=colour(index), linewidth=1.4)
        axes.fill_between(FALSE_RATES, low, high, color=colour(index), alpha=0.15, linewidth=0)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))
    names = [f"{_short(name)} ({auc:.3f})" for name, (_, auc) in bands.items()]
    axes.legend(lines, names, loc="lower right", fontsize=7.5, frameon=False)
    return as_svg(axes, synthetic)


@mpl.rc_context(STYLE)
def curves(histories: Mapping[str, pd.DataFrame], columns: Sequence[str], label: str, synthetic: bool) -> str:
    """The first column solid, with a dot at the epoch kept; a second dashed."""
    axes = canvas()
    lines = []
    for index, history in enumerate(histories.values()):
        for column, dashes in zip(columns, ("-", "--"), strict=False):
            drawn = axes.plot(history["epoch"], history[column], dashes, color=colour(index), linewidth=1.3)
            if column == columns[0]:
                lines += drawn
        kept = history[history["best"] == 1]
        axes.plot(kept["epoch"], kept[columns[0]], "o", color=colour(index))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Epoch", ylabel=label)
    if len(histories) > 1:
        axes.legend(lines, [_short(name) for name in histories], fontsize=7.5, frameon=False)
    return as_svg(axes, synthetic)


@mpl.rc_context(STYLE)
def calibration(bins: pd.DataFrame, synthetic: bool) -> str:
    axes = canvas()
    diagonal(axes)
    axes.plot(bins["confidence"], bins["accuracy"], color=colour(0), linewidth=1)
    axes.scatter(
        bins["confidence"], bins["accuracy"], 8 + 250 * bins["count"] / bins["count"].sum(), colour(0), clip_on=False
    )
    axes.set(xlabel="Probability of the predicted class", ylabel="Share correct", xlim=(0, 1.02), ylim=(0, 1.02))
    return as_svg(axes, synthetic)


@mpl.rc_context(STYLE)
def bland_altman(errors: Mapping[str, Any], name: str, synthetic: bool) -> str:
    """From one class of `agreement.summarise`. What that withholds is not drawn."""
    axes = canvas((0.17, 0.13, 0.79, 0.79))
    true, predicted = np.array([[percent["true"], percent["predicted"]] for percent in errors["patients"].values()]).T
    limits, interval = (np.array(errors[key], float) for key in ("limits_of_agreement", "bias_interval"))
    axes.axhline(0, linestyle=":", color="#999999", linewidth=1)
    axes.axhline(errors["bias"], color=colour(3), linewidth=1.3)
    if np.isfinite(interval).all():
        axes.axhspan(*interval, color=colour(3), alpha=0.15, linewidth=0)
    for limit in limits[np.isfinite(limits)]:
        axes.axhline(limit, linestyle="--", color=colour(3), linewidth=1)
    axes.scatter((true + predicted) / 2, predicted - true, 16, colour(0), alpha=0.8, linewidths=0, zorder=3)
    axes.margins(y=0.1)
    axes.set(xlabel="Mean of labelled and predicted, %", ylabel="Predicted − labelled, percentage points")
    axes.set_title(_short(name), loc="left", size=10)
    return as_svg(axes, synthetic)
