"""The model's ROC curve with the reader's points, as SVG text."""

import matplotlib as mpl
import numpy as np
from matplotlib.axes import Axes

from breastus.validation.reader import Reading
from common.evaluation import roc
from common.report.blocks import Number
from common.report.figures import STYLE, as_svg, canvas, diagonal
from common.report.style import colour

MARKERS = "os^vX*<>pPh"  # named in the legend, as labels beside close points would overlap


@mpl.rc_context(STYLE)
def roc_with_reader(reading: Reading) -> str:
    risks, aucs = reading.risks, reading.aucs.iloc[0]
    axes = canvas()
    diagonal(axes)
    model, low, high = roc.band(risks.positive, risks.risk, risks.patient)
    axes.fill_between(roc.FALSE_RATES, low, high, color=colour(0), alpha=0.15, linewidth=0)
    label = f"Model ({aucs['Model AUC'].value:.3f})"
    axes.plot(np.r_[0, roc.FALSE_RATES], np.r_[0, model], color=colour(0), linewidth=1.4, label=label)
    reader = np.r_[0, roc.curve(risks.positive, reading.ranks)]
    label = f"Reader ({aucs['Reader AUC'].value:.3f})"
    axes.plot(np.r_[0, roc.FALSE_RATES], reader, "--", color=colour(3), linewidth=1, label=label)
    points = reading.points[1:].to_dict("records")  # the lowest rating calls everything positive
    for point, marker in zip(points, MARKERS, strict=False):
        _mark(axes, point["Sensitivity"], point["Specificity"], marker, f"Reader, from {point['Rating']}")
    if risks.has_threshold.any():
        rates = risks.rates_at_operating_point()
        place = 1 - rates["specificity"], rates["sensitivity"]
        axes.plot(*place, "D", color=colour(0), markersize=5, label="Model at its threshold", clip_on=False)
    axes.set(xlabel="1 − specificity", ylabel="Sensitivity", xlim=(-0.01, 1), ylim=(0, 1.01))
    axes.legend(loc="lower right", fontsize=7.5, frameon=False)
    return as_svg(axes, reading.run.info["synthetic"])


def _mark(axes: Axes, sensitivity: Number, specificity: Number, marker: str, label: str) -> None:
    """A point, crossed by its intervals."""
    assert sensitivity.limits and specificity.limits
    x, y = 1 - specificity.value, sensitivity.value
    axes.vlines(x, *sensitivity.limits, color=colour(3), linewidth=0.8)
    axes.hlines(y, *(1 - np.array(specificity.limits)), color=colour(3), linewidth=0.8)
    axes.plot(x, y, marker, color=colour(3), markersize=5, label=label, clip_on=False)
