"""A paper's table as a set of runs: each row is a recipe with some fields replaced."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from common import console, recipes, runs, significance
from common.errors import InputError, unknown
from common.files import read_json, write_csv, write_json
from common.recipes import R
from common.runs import Run
from common.training import cross_validation
from common.training.task import Task


@dataclass(frozen=True)
class Row:
    changes: dict[str, Any] = field(default_factory=dict)
    published: dict[str, float] = field(default_factory=dict)  # the paper's figures, from its own data
    recipe: str | None = None  # where the row is a recipe of its own, whatever the study's is
    needs_weights: bool = False


@dataclass(frozen=True)
class Study:
    title: str
    rows: dict[str, Row]
    reference: str  # the row that the others are tested against
    extra_columns: Callable[[Run], dict[str, float]] | None = None

    def recipes(
        self, known: Mapping[str, R], base: str, settings: Mapping[str, Any], rows: Sequence[str]
    ) -> dict[str, R]:
        """Each chosen row's recipe. `key` sets all rows built on `base`, and `row.key` sets one row."""
        for name in [*rows, *(key.rpartition(".")[0] for key in settings if "." in key)]:
            if name not in self.rows:
                raise unknown("row", name, self.rows)
        shared = recipes.choose(known, base, {key: value for key, value in settings.items() if "." not in key})
        chosen = {}
        for name, row in self.rows.items():
            if rows and name not in rows:
                continue
            own = {key.rpartition(".")[2]: value for key, value in settings.items() if key.rpartition(".")[0] == name}
            start = shared
            if row.recipe:  # it keeps its own schedule, but must meet the same task and splits
                kept = {key: getattr(shared, key) for key in SHARED_BY_ALL_ROWS if hasattr(shared, key)}
                start = recipes.choose(known, row.recipe, kept)
            recipe = recipes.changed(start, row.changes | own)
            if row.needs_weights and not recipe.weights:
                console.say(f"Row {name} is not run: give its weights with --set {name}.weights=FILE.safetensors")
            else:
                chosen[name] = recipe
        return chosen


SHARED_BY_ALL_ROWS = ("task", "coarse_labels", "split", "fold_by", "validation_share", "precision")


@dataclass(frozen=True)
class StudyResult:
    runs: dict[str, Run]
    table: pd.DataFrame


def run(
    application: str, name: str, study: Study, tasks: Mapping[str, Task[Any]], out: Path, options: dict[str, Any]
) -> StudyResult:
    """Run the rows, and table them with any that `out` already holds from the same data and splits."""
    if not tasks:
        raise InputError("none of the chosen rows can be run.")
    record = out / "study.json"
    if record.exists() and read_json(record)["name"] != name:
        raise InputError(f"{out} holds the study {read_json(record)['name']}. Choose another --out.")
    waiting = [own for row, own in tasks.items() if options["overwrite"] or not runs.is_finished(out / row)]
    if waiting:
        seconds = sum(cross_validation.estimate(own, options["folds"], options["seed"]) for own in waiting)
        open_ended = any(own.recipe.patience < own.recipe.epochs for own in waiting)
        console.say(
            f"Study {name}: {len(waiting)} rows to run, estimated time {console.duration(seconds)}"
            f"{' or more' * open_ended} on one worker"
        )
    first, *_ = cross_validation.fit({out / row: own for row, own in tasks.items()}, **options)

    finished = {row: Run.open(out / row) for row in study.rows if runs.is_finished(out / row)}
    alike = ("data", "seed", "folds", "command")
    finished = {row: own for row, own in finished.items() if all(own.info[k] == first.info[k] for k in alike)}
    rows = [_row(study, row, finished) for row in study.rows]
    table = pd.DataFrame(rows)
    table = table[sorted(table, key=lambda column: column.startswith("paper_"))]
    write_csv(out / "study.csv", table)
    summary = {"application": application, "name": name, "title": study.title, "reference": study.reference}
    write_json(record, summary | {"synthetic": first.info["synthetic"], "rows": table.to_dict("records")})
    return StudyResult(finished, table)


def _row(study: Study, name: str, finished: Mapping[str, Run]) -> dict[str, Any]:
    published = {f"paper_{key}": value for key, value in study.rows[name].published.items()}
    if name not in finished:
        return {"row": name, "status": "not run"} | published
    own, reference = finished[name], finished.get(study.reference)
    row = {"row": name, "status": "synthetic" if own.info["synthetic"] else "run"}
    row |= {key: own.metrics[key] for key in ("f_avg", "accuracy", "auc")}
    if reference and own is not reference and significance.comparable(own, reference):
        row["p_auc"] = significance.compare(own, reference)["p_bootstrap"].iloc[-1]
    if len(history := own.history):
        row["best_epoch"] = history["epoch"][history["best"] == 1].mean()
        row["epoch_seconds"] = history["seconds"].median()
    return row | (study.extra_columns(own) if study.extra_columns else {}) | published
