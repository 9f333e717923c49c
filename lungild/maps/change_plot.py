"""A patient's patterns and lung volume from visit to visit."""

import io
import textwrap
from collections.abc import Mapping

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from common.report.figures import STYLE
from lungild.maps.changes import EMPHYSEMA, amounts, lung_ml
from lungild.maps.colours import EMPHYSEMA_COLOUR, class_colours, is_healthy
from lungild.maps.records import Record


@mpl.rc_context(STYLE)
def change_plot(patient: str, visits: Mapping[str, Record], changes: pd.DataFrame) -> str:
    """SVG. `changes` are this patient's. A change within the noise is dotted."""
    figure = Figure(figsize=(4.2, 3.9))
    patterns, volume = figure.add_axes((0.15, 0.42, 0.81, 0.41)), figure.add_axes((0.15, 0.16, 0.81, 0.2))
    first, names, positions = next(iter(visits.values())), list(visits), np.arange(len(visits))
    whole = changes[changes["region"] == "lung"]
    colours = dict(zip(first.classes, class_colours(first.classes), strict=True)) | {EMPHYSEMA: EMPHYSEMA_COLOUR}
    by_visit = [amounts(record) for record in visits.values()]
    dots, labels = [], []
    for name, colour in colours.items():
        if is_healthy(name):
            continue
        percent = [found.get(("lung", name), (np.nan, np.nan))[1] for found in by_visit]
        beyond = set(whole.loc[(whole["class"] == name) & whole["beyond_noise"].eq(True), "from"])
        for at in positions[:-1]:
            dashes = "-" if names[at] in beyond else ":"
            patterns.plot([at, at + 1], percent[at : at + 2], dashes, color=colour, linewidth=2.2)
        dots += patterns.plot(positions, percent, "o", color=colour, mec="#333333", mew=0.6, clip_on=False)
        labels.append("emphysema" if name == EMPHYSEMA else name.replace("_", " ")[:26])
    patterns.set(ylabel="% of lung", xticks=[], ylim=(0, max(5, patterns.get_ylim()[1])))
    few = len(labels) <= 3
    options = {"frameon": False, "fontsize": 7.5 if few else 6, "columnspacing": 0.8, "handletextpad": 0.1}
    patterns.legend(dots, labels, loc="lower center", bbox_to_anchor=(0.45, 1), ncols=3, borderaxespad=0.1, **options)

    litres = np.array([lung_ml(record) for record in visits.values()]) / 1000
    volume.plot(positions, litres, "o-", color="#333333", linewidth=1, markersize=4)
    for _, row in whole[whole["large_volume_change"]].drop_duplicates("from").iterrows():
        at, text = names.index(row["from"]), f"{row['lung_percent_change']:+.0f}%"
        volume.text(at + 0.5, litres[at : at + 2].max(), text, ha="center", va="bottom", c="#b03000", weight="bold")
    volume.set(ylabel="Lung, litres", ylim=(0, 1.4 * max(1, np.nan_to_num(litres).max())))
    volume.set_xticks(positions, [name[:16] for name in names], size=8 if len(names) < 5 else 6)
    for axes in (patterns, volume):
        axes.set_xlim(-0.3, len(names) - 0.7)

    figure.text(0.02, 0.96, patient[:40], va="top", weight="bold", size=10)
    notes = ["Solid: beyond noise. Dotted: within it, or not comparable.", *first.model_cautions]
    figure.text(0.02, 0.07, "\n".join(textwrap.fill(note, 72) for note in notes), va="top", size=7, color="#555555")
    svg = io.StringIO()
    figure.savefig(svg, format="svg", bbox_inches="tight", metadata={"Date": None, "Creator": None})
    return svg.getvalue()
