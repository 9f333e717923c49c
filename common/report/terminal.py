"""The short summaries that commands end with."""

from pathlib import Path

import pandas as pd

from common import console
from common.report import prose, tables
from common.runs import Run


def show_run(run: Run) -> None:
    rows = [
        {"class": name} | {key: figures[key] for key in ("samples", "patients", "sensitivity", "ppv", "auc")}
        for name, figures in run.metrics.get("per_class", {}).items()
    ]
    if rows:
        console.show(pd.DataFrame(rows))
    for name, value in prose.headline(run).items():
        print(f"{name}: {value}")
    for caution in prose.cautions(run):
        print(f"Note: {caution}")
    print(f"Run folder: {run.folder}")


def show_study(table: pd.DataFrame, out: Path) -> None:
    console.show(tables.study(table))
    print("The paper's columns come from its own, private data: context, not a target.")
    print(f"Table: {out / 'study.csv'}")
