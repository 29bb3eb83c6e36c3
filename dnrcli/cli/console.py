"""Data goes to stdout; progress, notes and errors go to stderr."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich import progress as bars
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from dnrcli import progress
from dnrcli.progress import Advance, Reporter
from dnrcli.reports.table import Strong, Table, plain, to_csv, to_latex, to_markdown


def make_console(stderr: bool) -> Console:
    stream = sys.stderr if stderr else sys.stdout
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=None if stream.isatty() else 160)


class Terminal(Reporter):
    """Bars on a terminal. Elsewhere, such as in a log, only the notes."""

    def __init__(self) -> None:
        self.console = make_console(stderr=True)
        self.bars = bars.Progress(
            bars.TextColumn("{task.description}", markup=False),
            bars.BarColumn(),
            bars.TaskProgressColumn(),
            bars.TimeRemainingColumn(),
            console=self.console,
            transient=True,
            redirect_stdout=False,
            refresh_per_second=4,
        )

    def note(self, message: str) -> None:
        self.console.print(plain(message), style="dim", soft_wrap=True)

    @contextmanager
    def task(self, description: str, total: float | None) -> Iterator[Advance]:
        if not self.console.is_terminal:
            yield lambda amount: None
            return
        task = self.bars.add_task(plain(description), total=total)
        self.bars.start()
        try:
            yield lambda amount: self.bars.advance(task, amount)
        finally:
            self.bars.remove_task(task)
            if not self.bars.tasks:
                self.bars.stop()


def complain(message: str) -> None:
    sys.stderr.write("dnr: " + "\n".join(map(plain, message.split("\n")[:2])) + "\n")


def draw(table: Table, stderr: bool = False) -> None:
    console = make_console(stderr)
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, name in enumerate(table.columns):
        drawn.add_column(Text(plain(name)), justify="left" if place < table.text_columns else "right", overflow="fold")
    for row in table.rows:
        cells = (("\n".join(map(plain, cell.split("\n"))), isinstance(cell, Strong)) for cell in row)
        drawn.add_row(*(Text(text, "bold" if strong else "") for text, strong in cells))
    with console.capture() as captured:
        if table.title:
            console.print(plain(table.title), style="bold")
        console.print(drawn)
        if table.caption:
            console.print(plain(table.caption), style="dim")
    console.file.write(re.sub(r" +\n", "\n", captured.get()))


def show(style: str, data: Any, tables: Sequence[Table], title: str, records: Sequence[Mapping[str, Any]] = ()) -> None:
    """Print a result. JSON and CSV give its `data` (or `records`) in full; the other styles give its `tables`."""
    if style == "table":
        for place, table in enumerate(tables):
            sys.stdout.write("\n" * bool(place))
            draw(table)
    elif style == "json":
        text = json.dumps(data, indent=2, ensure_ascii=False)
        print(re.sub(r"[\x7f-\x9f\u202a-\u202e\u2066-\u2069]", lambda found: f"\\u{ord(found[0]):04x}", text))
    elif style == "csv":
        sys.stdout.write(to_csv(records or data))
    elif style == "html":
        from dnrcli.reports.pages import render

        sys.stdout.write(render("tables.html", title=title, figure=None, tables=tables))
    else:
        sys.stdout.write("\n".join(map(to_markdown if style == "markdown" else to_latex, tables)))


def note_counts(manifest: Mapping[str, Any]) -> None:
    progress.note("; ".join(f"{key}: {count:,}" for key, count in manifest["counts"].items()))
