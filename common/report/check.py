"""What `check` prints."""

import pandas as pd

from common import console
from common.data.samples import Samples


def show_samples(samples: Samples) -> None:
    known = samples.table[samples.labels >= 0]
    name = f"{samples.name} (synthetic)" if samples.synthetic else samples.name
    print(f"{name}: {len(known):,} samples of {known['patient'].nunique():,} patients")
    counts = samples.counts.reset_index()
    counts[""] = counts.pop("too_few").map({True: "too few to judge", False: ""})
    console.show(counts)
    if len(known):
        each = known.groupby("patient").size()
        print(f"Samples per patient: {each.min()} to {each.max()}, median {each.median():g}")
        if len(each) <= 40:
            console.show(pd.crosstab(known["patient"], known["truth"]).reset_index(names="patient id"))
    for line in samples.details:
        print(line)
    if samples.subgroups:
        print(f"Columns kept, as subgroups: {', '.join(samples.subgroups)}")
    if samples.unused_columns:
        print(f"Columns not used: {', '.join(samples.unused_columns)}. --keep COLUMN lets one reach the outputs.")
    for note in samples.notes:
        print(f"Note: {note}")
    for leak in samples.leaks:
        print(f"Leak: {leak}")
    for problem in samples.problems:
        print(f"Problem: {problem}")
