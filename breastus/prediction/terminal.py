"""What `predict` prints."""

import pandas as pd

from breastus.classifier.answers import PLACE
from common import console


def show(table: pd.DataFrame) -> None:
    """A terminal is too narrow for every column, so it gets the main ones."""
    if not console.shows_on_terminal():
        console.show(table)
        return
    boxes = table[list(PLACE[1:])].dropna().astype(str).agg(",".join, axis=1) if table["x"].notna().any() else None
    main = table.assign(box=boxes).filter(["id", "finding", "box", "prediction", "malignancy", "suspicious", "flag"])
    console.show(main if table["flag"].any() else main.drop(columns="flag"))
    if "threshold" in table and table["threshold"].notna().any():
        console.say(f"Suspicious means a likelihood of malignancy of {table['threshold'].iloc[0]:.3f} or more.")
    if table["synthetic"].any():
        console.say("SYNTHETIC: the model was trained on phantoms.")
    console.say("--out FILE.csv or --json also gives each class's probability.")
