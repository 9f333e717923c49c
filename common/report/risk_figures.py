"""The figures of a predicted risk, as SVG text."""

from collections.abc import Sequence

import matplotlib as mpl
import numpy as np
import pandas as pd
from scipy.special import expit, logit

from common.recipes import Finding
from common.report.figures import STYLE, as_svg, canvas, diagonal
from common.report.style import colour


@mpl.rc_context(STYLE)
def calibration(groups: pd.DataFrame, line: Sequence[float], finding: Finding, synthetic: bool) -> str:
    """From `risk.calibration_groups`, and the `line` of `risk.calibration_figures`."""
    axes = canvas()
    diagonal(axes)
    intercept, slope = line
    predicted = np.linspace(0.001, 0.999, 200)
    axes.plot(predicted, expit(intercept + slope * logit(predicted)), color=colour(3), linewidth=1.2)
    axes.vlines(groups["risk"], groups["low"], groups["high"], color=colour(0), linewidth=1)
    axes.plot(groups["risk"], groups["observed"], "o", color=colour(0), markersize=4.5)
    axes.set(xlabel=f"Predicted risk of {finding.name}", ylabel=f"Observed share with {finding.case}")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return as_svg(axes, synthetic)


@mpl.rc_context(STYLE)
def decision_curve(benefits: pd.DataFrame, finding: Finding, synthetic: bool) -> str:
    """The first column holds the thresholds, and each other one a strategy's net benefit."""
    axes = canvas((0.17, 0.13, 0.79, 0.82))
    strategies = benefits.set_index(benefits.columns[0])
    for index, (name, benefit) in enumerate(strategies.items()):
        axes.plot(benefit, color=colour(index), linewidth=1.4, label=name)
    axes.axhline(0, linestyle=":", color="#555555", linewidth=1, label=f"No {finding.action}")
    top = 1.3 * max(strategies.max(axis=None), 0.01)  # with room for the legend
    axes.set(xlabel="Threshold of risk", ylabel="Net benefit", xlim=(0, strategies.index.max()), ylim=(-top / 8, top))
    axes.legend(loc="upper right", fontsize=7.5, frameon=False)
    return as_svg(axes, synthetic)
