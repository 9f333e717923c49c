"""The commands that both applications have. Heavy imports wait until a command runs, so `--help` is instant."""

import importlib
import io
import os
import signal
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from common import startup
from common.errors import InputError

if TYPE_CHECKING:
    from common.application import Application

Data = Annotated[Path, typer.Argument(help="A manifest, a folder holding manifest.csv, or a public data set.")]
RunFolder = Annotated[Path, typer.Argument(help="The folder that train, cv or evaluate wrote.")]
Model = Annotated[
    Path, typer.Argument(metavar="MODEL", help="The word builtin, a folder that train or cv wrote, or a model file.")
]
Keep = Annotated[list[str] | None, typer.Option(metavar="COLUMN", help="Copy this manifest column into the results.")]
Out = Annotated[Path, typer.Option(help="The folder to write.")]
RecipeName = Annotated[str, typer.Option("--recipe", help="fast, best or paper.")]
OptionalRecipe = Annotated[str | None, typer.Option("--recipe", help="fast (the default), best or paper.")]
StartFrom = Annotated[
    Path | None, typer.Option("--from", metavar="RUN", help="Fine-tune this run, model file or `builtin`.")
]
Changes = Annotated[list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change one setting.")]
Seed = Annotated[int, typer.Option(help="Fixes splits, initial weights and augmentation.")]
Folds = Annotated[int, typer.Option(help="Number of folds. The data's fold column takes precedence.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace what --out holds.")]
Cluster = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Report = Callable[[list[Path], Path, bool], Path | None]  # of folders, the page to write, and --overwrite


def build(
    name: str, summary: str, example_study: str, task_help: str = "", other_report: Report | None = None
) -> typer.Typer:
    """The application `name`, whose `api` module holds its `APPLICATION`. `task_help` shows the option --task.

    `report` first offers its folders to `other_report`, which writes their page or returns None.
    """
    task_option = typer.Option(None, help=task_help, hidden=not task_help)
    app = typer.Typer(
        help=f"{summary} Research software, not a medical device.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )

    def application() -> Application[Any]:
        return importlib.import_module(f"{name}.api").APPLICATION

    @app.command(epilog=f"Example: {name} check my-data")
    def check(data: Data, task: str | None = task_option, keep: Keep = None) -> None:
        """List what is used, what is left out, and every problem."""
        from common.report.check import show_samples

        samples = application().load(data, settings=_settings(None, task), keep=keep or ())
        show_samples(samples)
        if samples.problems:
            raise InputError(f"{samples.name} has {len(samples.problems)} problems, listed above.")

    @app.command(epilog=f"Example: {name} train my-data --out runs/first --set epochs=20")
    def train(
        data: Data,
        out: Out,
        recipe: OptionalRecipe = None,
        start_from: StartFrom = None,
        task: str | None = task_option,
        seed: Seed = 0,
        changes: Changes = None,
        keep: Keep = None,
        overwrite: Overwrite = False,
    ) -> None:
        """Train one model and test it on held-out patients. The same command resumes."""
        from common.report.terminal import show_run

        options: dict[str, Any] = {"settings": _settings(changes, task), "keep": keep or (), "start_from": start_from}
        show_run(application().train(data, out, recipe=recipe, seed=seed, overwrite=overwrite, **options))

    @app.command(epilog=f"Example: {name} cv my-data --out runs/cv --recipe best")
    def cv(
        data: Data,
        out: Out,
        folds: Folds = 3,
        recipe: OptionalRecipe = None,
        start_from: StartFrom = None,
        task: str | None = task_option,
        seed: Seed = 0,
        changes: Changes = None,
        keep: Keep = None,
        overwrite: Overwrite = False,
        cluster: Cluster = None,
    ) -> None:
        """Cross-validate by patient. The same command resumes."""
        from common.report.terminal import show_run

        options: dict[str, Any] = {"folds": folds, "seed": seed, "overwrite": overwrite, "cluster": cluster}
        options |= {"settings": _settings(changes, task), "keep": keep or (), "start_from": start_from}
        show_run(application().cross_validate(data, out, recipe=recipe, **options))

    @app.command(epilog=f"Example: {name} evaluate runs/cv other-hospital --out runs/external")
    def evaluate(run: Model, data: Data, out: Out, keep: Keep = None, overwrite: Overwrite = False) -> None:
        """Test a frozen model on other data."""
        from common.report.terminal import show_run

        show_run(application().evaluate(run, data, out, keep=keep or (), overwrite=overwrite))

    @app.command(epilog=f"Example: {name} calibrate runs/cv our-hospital --out runs/ours")
    def calibrate(run: Model, data: Data, out: Out, keep: Keep = None, overwrite: Overwrite = False) -> None:
        """Fit a model's probabilities and threshold to your data."""
        from common.report.terminal import show_run

        show_run(application().calibrate(run, data, out, keep=keep or (), overwrite=overwrite))

    @app.command(epilog=f"Example: {name} export runs/cv --out model.keras")
    def export(
        run: Model,
        out: Annotated[Path, typer.Option(help="A .keras file, or an .onnx file for other runtimes.")],
        overwrite: Overwrite = False,
    ) -> None:
        """Write a model as one file to share, without patient data."""
        print(f"Model: {application().export(run, out, overwrite=overwrite)}")

    @app.command(epilog=f"Example: {name} study {example_study} my-data --out runs/{example_study}")
    def study(
        name: Annotated[str, typer.Argument(help="The study. A wrong name lists them all.")],
        data: Data,
        out: Out,
        rows: Annotated[str, typer.Option(help="Only these rows, separated by commas.")] = "",
        folds: Annotated[int, typer.Option(help="Number of folds; 1 uses the one split of train.")] = 3,
        recipe: RecipeName = "fast",
        task: str | None = task_option,
        seed: Seed = 0,
        changes: Changes = None,
        keep: Keep = None,
        overwrite: Overwrite = False,
        cluster: Cluster = None,
    ) -> None:
        """Redo one of the paper's tables, a run per row. --set ROW.KEY=VALUE changes one row."""
        from common.report.terminal import show_study

        options: dict[str, Any] = {"folds": folds, "seed": seed, "overwrite": overwrite, "cluster": cluster}
        options |= {"rows": rows.replace(",", " ").split(), "settings": _settings(changes, task), "keep": keep or ()}
        show_study(application().study(name, data, out, recipe=recipe, **options).table, out)

    @app.command(epilog=f"Example: {name} compare runs/best runs/fast")
    def compare(first: RunFolder, second: RunFolder) -> None:
        """Test whether two runs' AUCs on the same cases differ."""
        from common.report.comparison import show_comparison
        from common.runs import Run

        show_comparison(Run.open(first), Run.open(second))

    @app.command(epilog=f"Example: {name} report runs --out report.html")
    def report(
        runs: Annotated[list[Path], typer.Argument(help="Run folders, or folders that hold runs or studies.")],
        out: Annotated[Path, typer.Option(help="The HTML file to write.")] = Path("report.html"),
        overwrite: Overwrite = False,
    ) -> None:
        """Write one self-contained page for any set of runs."""
        from common.report.page import write_report

        page = other_report(runs, out, overwrite) if other_report else None
        print(f"Report: {page or write_report(runs, out, overwrite=overwrite)}")

    @app.command(epilog=f"Example: {name} phantom --out data/phantoms/{name}")
    def phantom(
        out: Out,
        patients: Annotated[int | None, typer.Option(min=1, help="How many patients.")] = None,
        seed: Annotated[int, typer.Option(min=0, help="Another seed gives other patients.")] = 0,
        overwrite: Overwrite = False,
    ) -> None:
        """Write a synthetic data set, to try the commands on."""
        write = importlib.import_module(f"{name}.phantom").write_phantoms
        size = {"patients": patients} if patients else {}
        print(f"Synthetic data: {write(out, seed=seed, overwrite=overwrite, **size)}")

    return app


def _settings(changes: list[str] | None, task: str | None) -> dict[str, str]:
    settings = {"task": task} if task else {}
    for change in changes or ():
        key, equals, value = change.partition("=")
        if not equals:
            raise InputError(f"--set {change} has no value. Write --set {change}=VALUE.")
        settings[key.strip()] = value.strip()
    return settings


def run(app: typer.Typer) -> None:
    """Exit with 2 for a user's mistake, 1 for a failing disk and 130 for Ctrl-C, each with one message."""
    startup.as_command()
    if not sys.warnoptions:
        warnings.simplefilter("ignore")  # libraries' advice to programmers; PYTHONWARNINGS shows it
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    previous = signal.signal(signal.SIGINT, _stop)
    try:
        app()
    except InputError as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2)
    except OSError as error:
        print(f"Error: {error}. Mend that and run the same command again; finished work is kept.", file=sys.stderr)
        sys.exit(1)
    finally:
        signal.signal(signal.SIGINT, previous)


def _stop(*_: object) -> None:
    """Leave at once: files are safe against a kill, while unwinding through TensorFlow can abort."""
    show_cursor = "\x1b[?25h\n" if os.isatty(2) else ""
    os.write(2, f"{show_cursor}Stopped. The same command goes on from here.\n".encode())
    os._exit(130)
