"""A paper's table as a set of runs: each row is a recipe with some fields replaced."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pandas as pd

from common import console, recipes, runs, significance
from common.errors import InputError, unknown
from common.evaluation import intervals
from common.files import write_csv, write_json
from common.recipes import Recipe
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

    def recipes[R: Recipe](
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
            of_row = {key.rpartition(".")[2]: settings[key] for key in settings if key.rpartition(".")[0] == name}
            for key in of_row:
                if key in shared.SPLIT_SETTINGS:
                    raise InputError(f"{name}.{key} would test one row on other splits. Set {key} for all rows.")
            start = shared
            if row.recipe:  # it keeps its own schedule, but must meet the same task and splits
                kept = {key: getattr(shared, key) for key in (*shared.SPLIT_SETTINGS, "precision")}
                start = recipes.choose(known, row.recipe, kept)
            recipe = recipes.changed(start, row.changes | of_row)
            if row.needs_weights and not recipe.weights:
                console.say(f"Row {name} is not run: give its weights with --set {name}.weights=FILE.safetensors")
            else:
                chosen[name] = recipe
        return chosen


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
    waiting = [task for row, task in tasks.items() if options["overwrite"] or not runs.is_finished(out / row)]
    if waiting:
        seconds = sum(cross_validation.estimate(task, options["folds"], options["seed"]) for task in waiting)
        open_ended = any(task.recipe.patience < task.recipe.epochs for task in waiting)
        console.say(
            f"Study {name}: {len(waiting)} rows to run, estimated time {console.duration(seconds)}"
            f"{' or more' if open_ended else ''} on one worker"
        )
    first, *_ = cross_validation.fit({out / row: task for row, task in tasks.items()}, **options)

    finished = {row: Run.open(out / row) for row in study.rows if runs.is_finished(out / row)}
    result = tabulate(study, finished, first.folder.name)
    write_csv(out / "study.csv", result.table)
    summary = {"application": application, "name": name, "title": study.title, "reference": study.reference}
    summary |= {"synthetic": first.info["synthetic"], "test": intervals.NAME}
    write_json(out / "study.json", summary | {"rows": result.table.to_dict("records")})
    return result


def tabulate(study: Study, finished: Mapping[str, Run], latest: str) -> StudyResult:
    """The table of those finished rows that have the data and splits of the row `latest`."""
    alike = {name: row for name, row in finished.items() if _are_alike(study, finished, name, latest)}
    rows = []
    for name, row in study.rows.items():
        if name in alike:
            figures = _figures(study, alike[name], alike.get(study.reference))
        else:
            figures = {"status": "other data or splits" if name in finished else "not run"}
        rows.append({"row": name} | figures | {f"paper_{key}": value for key, value in row.published.items()})
    table = pd.DataFrame(rows)
    return StudyResult(alike, table[sorted(table, key=lambda column: column.startswith("paper_"))])


def _are_alike(study: Study, finished: Mapping[str, Run], name: str, other: str) -> bool:
    first, second = finished[name], finished[other]
    if any(first.info[key] != second.info[key] for key in ("data", "seed", "folds", "command")):
        return False
    # A study may be about a way of splitting. Its rows then differ in that setting, and in no other.
    settings = set(first.recipe.SPLIT_SETTINGS)
    varied = settings & {*study.rows[name].changes, *study.rows[other].changes}
    if any(getattr(first.recipe, key) != getattr(second.recipe, key) for key in settings - varied):
        return False
    return bool(varied) or _held_out(first) == _held_out(second)


def _held_out(run: Run) -> list[tuple[list[str], list[str]]]:
    return [(split["validation"], split["test"]) for split in run.info["splits"]]


def _figures(study: Study, run: Run, reference: Run | None) -> dict[str, Any]:
    figures: dict[str, Any] = {"status": "synthetic" if run.info["synthetic"] else "run"}
    figures |= {key: run.metrics[key] for key in ("f_avg", "accuracy", "auc")}
    if reference and run is not reference and significance.comparable(run, reference):
        figures["p_auc"] = significance.p_of_auc(run, reference)
    if len(history := run.history):
        figures["best_epoch"] = history["epoch"][history["best"] == 1].mean()
        figures["epoch_seconds"] = history["seconds"].median()
    return figures | (study.extra_columns(run) if study.extra_columns else {})
