"""The short summaries that commands end with."""

from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from common import console
from common.report import prose
from common.runs import Run

if TYPE_CHECKING:
    from common.samples import Samples
    from common.studies import StudyResult


def show_samples(samples: "Samples") -> None:
    known = samples.table[samples.labels >= 0]
    name = samples.name + " (synthetic)" * samples.synthetic
    print(f"{name}: {len(known):,} samples of {known['patient'].nunique():,} patients")
    counts = samples.counts.reset_index()
    console.show(
        counts.assign(too_few=counts["too_few"].map({True: "too few to judge", False: ""})).rename(
            columns={"too_few": ""}
        )
    )
    if len(known):
        each = known.groupby("patient").size()
        print(f"Samples per patient: {each.min()} to {each.max()}, median {each.median():g}")
        if len(each) <= 40:
            console.show(pd.crosstab(known["patient"], known["truth"]).reset_index(names="patient id"))
    if samples.subgroups:
        print(f"Subgroups: {', '.join(samples.subgroups)}")
    for note in samples.notes:
        print(f"Note: {note}")
    for leak in samples.leaks:
        print(f"Leak: {leak}")
    for problem in samples.problems:
        print(f"Problem: {problem}")


def show_run(run: Run) -> None:
    rows = [
        {"class": name} | {key: own[key] for key in ("samples", "patients", "sensitivity", "ppv", "auc")}
        for name, own in run.metrics["per_class"].items()
    ]
    console.show(pd.DataFrame(rows))
    for name, value in prose.headline(run).items():
        print(f"{name}: {value}")
    for caution in prose.cautions(run):
        print(f"Note: {caution}")
    print(f"Run folder: {run.folder}")


def show_study(result: "StudyResult", out: Path) -> None:
    from common.report import tables

    console.show(tables.study(result.table))
    print("The paper's columns come from its own, private data: context, not a target.")
    print(f"Table: {out / 'study.csv'}")


def show_comparison(first: Run, second: Run) -> None:
    from common.significance import compare

    table = compare(first, second)
    tests = [name for name in table if name.startswith("p_")]
    table[tests] = table[tests].map(lambda p: f"{p:.2g}" if p == p else None)
    console.show(table)
    print("The bootstrap resamples patients. The other two take cases as independent, and are too small where a")
    print("patient has several." + " These runs are synthetic." * (first.info["synthetic"] or second.info["synthetic"]))
