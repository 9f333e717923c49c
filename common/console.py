"""Messages and progress on standard error; results on standard output. Users' text is never markup."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.table import Table

if TYPE_CHECKING:
    import pandas as pd

_messages = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)
_results = Console(markup=False, highlight=False, emoji=False)


def say(message: str) -> None:
    _messages.print(message)


def log(message: str) -> None:
    """A line that stands in for the progress bar where output goes to a file."""
    if not _messages.is_terminal:
        say(message)


def progress() -> Progress:
    return Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeRemainingColumn(),
        console=_messages,
        transient=True,
        refresh_per_second=2,
        disable=not _messages.is_terminal,
    )


def track[T](items: Iterable[T], description: str, total: int) -> Iterator[T]:
    with progress() as bar:
        yield from bar.track(items, total=total, description=description)


def shows_on_terminal() -> bool:
    return _results.is_terminal


def show(table: pd.DataFrame) -> None:
    grid = Table(*map(str, table.columns), box=None, pad_edge=False)
    for row in table.itertuples(index=False):
        grid.add_row(*(figure(cell) for cell in row))
    _results.width = None if _results.is_terminal else 200  # type: ignore[assignment]
    _results.print(grid)


def figure(value: object) -> str:
    if value is None or str(value) == "<NA>" or value != value:
        return "–"
    return f"{value:.3f}" if isinstance(value, float) else str(value)


def duration(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
