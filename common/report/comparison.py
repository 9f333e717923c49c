"""What `compare` prints."""

import pandas as pd

from common import console
from common.evaluation.intervals import FEWEST_PATIENTS
from common.report.prose import p_value
from common.runs import Run
from common.significance import FEWEST_FOR_PAPERS_TESTS, compare


def show_comparison(first: Run, second: Run) -> None:
    show_tests(compare(first, second))
    if first.info["synthetic"] or second.info["synthetic"]:
        print("These runs are synthetic.")


def show_tests(table: pd.DataFrame) -> None:
    tests = [name for name in table if name == "p" or name.startswith("p_")]
    console.show(table.assign(**{name: table[name].map(p_value) for name in tests}))
    print("Report p, from a jackknife over patients. The other columns are the papers' tests.")
    if table[tests].isna().any(axis=None):
        print(
            f"A dash is a test that would not hold. p needs {FEWEST_PATIENTS} patients with the class and as many "
            f"without,\nand the papers' tests {FEWEST_FOR_PAPERS_TESTS}, or more if their sizes differ. Where a "
            "patient has several cases, the last two\nare left out, and so is a bootstrap that alone is significant."
        )
