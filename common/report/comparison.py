"""What `compare` prints."""

from common import console
from common.runs import Run
from common.significance import compare


def show_comparison(first: Run, second: Run) -> None:
    table = compare(first, second)
    tests = [name for name in table if name.startswith("p_")]
    table[tests] = table[tests].map(lambda p: f"{p:.2g}" if p == p else None)
    console.show(table)
    print("The bootstrap resamples patients. The other two take cases as independent, and are too small where a")
    print("patient has several." + " These runs are synthetic." * (first.info["synthetic"] or second.info["synthetic"]))
