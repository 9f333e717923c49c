"""The report's figures, as SVG text."""

import io
from collections.abc import Mapping, Sequence

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from common.evaluation import metrics
from common.report.style import colour

BAND_RESAMPLES = 200
FALSE_RATES = np.linspace(0, 1, 201)
STYLE: dict = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "svg.fonttype": "none",
    "svg.hashsalt": "report",
    "text.parse_math": False,  # class names are text, also with a $ in them
    "axes.spines.top": False,
    "axes.spines.right": False,
}
# A finding to draw a curve for: which samples are positive, their scores, and their patients.
Finding = tuple[np.ndarray, np.ndarray, np.ndarray]


def _canvas(box: tuple[float, float, float, float] = (0.15, 0.13, 0.81, 0.82)) -> Axes:
    return Figure(figsize=(4.2, 3.9)).add_axes(box)


def _svg(axes: Axes, synthetic: bool) -> str:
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
    axes = _canvas((margin, margin * 0.8, 0.98 - margin, 0.95 - margin * 0.8))
    shares = np.nan_to_num(metrics.ratio(matrix, matrix.sum(axis=1, keepdims=True)))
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
    return _svg(axes, synthetic)


def roc_band(finding: Finding) -> np.ndarray:
    """Sensitivity at `FALSE_RATES`: row 0 for the data, and a row for each resample of patients."""
    positive, score, patient = finding
    order = np.argsort(-score)
    ends = np.r_[np.flatnonzero(np.diff(score[order])), len(order) - 1]  # tied scores move together
    curves = []
    for weights in metrics.patient_weights(patient.max() + 1, BAND_RESAMPLES):
        own = weights[patient[order]]
        hits, false = (np.r_[0, (own * side).cumsum()[ends]] for side in (positive[order], ~positive[order]))
        defined = hits[-1] and false[-1]
        curves.append(np.interp(FALSE_RATES, false / false[-1], hits / hits[-1]) if defined else FALSE_RATES * np.nan)
    return np.array(curves)


@mpl.rc_context(STYLE)
def roc(bands: Mapping[str, tuple[np.ndarray, float]], synthetic: bool) -> str:
    """Each name's `roc_band` and AUC."""
    axes = _canvas()
    axes.plot([0, 1], [0, 1], ":", color="#999999", linewidth=1)
    lines = []
    for index, (band, _) in enumerate(bands.values()):
        lines += axes.plot(np.r_[0, FALSE_RATES], np.r_[0, band[0]], color=colour(index), linewidth=1.4)
        low, high = np.nanpercentile(band, [2.5, 97.5], axis=0)
        axes.fill_between(FALSE_RATES, low, high, color=colour(index), alpha=0.15, linewidth=0)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))
    names = [f"{_short(name)} ({auc:.3f})" for name, (_, auc) in bands.items()]
    axes.legend(lines, names, loc="lower right", fontsize=7.5, frameon=False)
    return _svg(axes, synthetic)


@mpl.rc_context(STYLE)
def curves(histories: Mapping[str, pd.DataFrame], columns: Sequence[str], label: str, synthetic: bool) -> str:
    """The first column solid, with a dot at the epoch kept; a second dashed."""
    axes = _canvas()
    lines = []
    for index, history in enumerate(histories.values()):
        for column, dashes in zip(columns, ("-", "--"), strict=False):
            drawn = axes.plot(history["epoch"], history[column], dashes, color=colour(index), linewidth=1.3)
            lines += drawn * (column == columns[0])
        kept = history[history["best"] == 1]
        axes.plot(kept["epoch"], kept[columns[0]], "o", color=colour(index))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.set(xlabel="Epoch", ylabel=label)
    if len(histories) > 1:
        axes.legend(lines, [_short(name) for name in histories], fontsize=7.5, frameon=False)
    return _svg(axes, synthetic)


@mpl.rc_context(STYLE)
def calibration(bins: pd.DataFrame, synthetic: bool) -> str:
    axes = _canvas()
    axes.plot([0, 1], [0, 1], ":", color="#999999", linewidth=1)
    axes.plot(bins["confidence"], bins["accuracy"], color=colour(0), linewidth=1)
    axes.scatter(
        bins["confidence"], bins["accuracy"], 8 + 250 * bins["count"] / bins["count"].sum(), colour(0), clip_on=False
    )
    axes.set(xlabel="Probability of the predicted class", ylabel="Share correct", xlim=(0, 1.02), ylim=(0, 1.02))
    return _svg(axes, synthetic)
