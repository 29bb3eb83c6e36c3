"""Data goes to stdout; progress, notes and errors go to stderr."""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager

from rich import box
from rich import progress as bars
from rich.cells import cell_len
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from dnrcli import progress
from dnrcli.progress import Advance, Reporter
from dnrcli.reports.table import Strong, Table, safe_line, to_csv, to_latex, to_markdown

_COLUMN_GAP = 2  # characters
_WIDTH_WITHOUT_TERMINAL = 160
_ERROR_LINES = 2  # dnr promises that an error takes one or two lines, even if it quotes a longer text
_CONTROL_CHARACTERS = r"\x7f-\x9f"  # DEL and the C1 controls
_DIRECTION_CHANGES = r"\u202a-\u202e\u2066-\u2069"  # these switch between left-to-right and right-to-left text
# JSON allows these characters, but a terminal would act on them.
_UNSAFE_IN_JSON = re.compile(f"[{_CONTROL_CHARACTERS}{_DIRECTION_CHANGES}]")
_SPACES_AT_LINE_END = r" +\n"

Record = Mapping[str, object]


def make_console(stderr: bool) -> Console:
    """A console that prints text as it is. By default, rich would read `[video]` in a headline as markup."""
    stream = sys.stderr if stderr else sys.stdout
    width = None if stream.isatty() else _WIDTH_WITHOUT_TERMINAL
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False, width=width)


class Terminal(Reporter):
    """A reporter that prints notes on stderr. If stderr is a terminal, it draws progress bars too."""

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
        self.console.print(safe_line(message), style="dim", soft_wrap=True)

    @contextmanager
    def task(self, description: str, total: float | None) -> Iterator[Advance]:
        """Show a progress bar during a `with` block. Yields a function that advances the bar by an amount."""
        if not self.console.is_terminal:
            yield lambda amount: None
            return
        task = self.bars.add_task(safe_line(description), total=total)
        self.bars.start()
        try:
            yield lambda amount: self.bars.advance(task, amount)
        finally:
            self.bars.remove_task(task)
            if not self.bars.tasks:
                self.bars.stop()


def print_error(message: str) -> None:
    lines = message.split("\n")[:_ERROR_LINES]
    text = "\n".join(safe_line(line) for line in lines)
    sys.stderr.write(f"dnr: {text}\n")


def _widest(cells: Sequence[str]) -> int:
    """The width of the widest cell on a terminal, where a Chinese character takes two places."""
    return max(cell_len(safe_line(cell)) for cell in cells)


def _column_blocks(table: Table, width: int) -> list[list[int]]:
    """Split a table that is too wide into blocks, so that no number is cut. A block is a list of column indexes.

    The text columns come first in the table, and every block repeats them.
    """
    cells_by_column = zip(table.columns, *table.rows, strict=True)  # each starts with the column's heading
    widths = [_widest(cells) for cells in cells_by_column]
    text_columns = list(range(table.text_column_count))
    blocks = [text_columns.copy()]
    for column in range(table.text_column_count, len(widths)):
        block = blocks[-1]
        width_with_column = sum(widths[index] + _COLUMN_GAP for index in block) + widths[column]
        has_numbers = block != text_columns  # a block takes its first column of numbers even if that is too wide
        if has_numbers and width_with_column > width:
            blocks.append([*text_columns, column])
        else:
            block.append(column)
    return blocks


def _rich_table(table: Table, columns: list[int]) -> RichTable:
    rich_table = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for column in columns:
        is_text = column < table.text_column_count
        rich_table.add_column(
            Text(safe_line(table.columns[column])),
            justify="left" if is_text else "right",
            overflow="fold",
            no_wrap=not is_text,
        )
    for row in table.rows:
        cells = [_rich_cell(row[column]) for column in columns]
        rich_table.add_row(*cells)
    return rich_table


def _rich_cell(cell: str) -> Text:
    lines = [safe_line(line) for line in cell.split("\n")]
    return Text("\n".join(lines), style="bold" if isinstance(cell, Strong) else "")


def draw(table: Table, stderr: bool = False) -> None:
    """Print a table for a terminal."""
    console = make_console(stderr)
    with console.capture() as captured:
        if table.title:
            console.print(safe_line(table.title), style="bold")
        for index, columns in enumerate(_column_blocks(table, console.width)):
            if index > 0:
                console.line()
            console.print(_rich_table(table, columns))
        if table.caption:
            console.print(safe_line(table.caption), style="dim")
    without_trailing_spaces = re.sub(_SPACES_AT_LINE_END, "\n", captured.get())
    console.file.write(without_trailing_spaces)


def print_json(data: object) -> None:
    text = json.dumps(data, indent=2, ensure_ascii=False)
    print(_UNSAFE_IN_JSON.sub(_json_escape, text))


def _json_escape(character: re.Match[str]) -> str:
    """The matched character as JSON's escape: a backslash, `u` and four hexadecimal digits."""
    code_point = ord(character.group())
    return f"\\u{code_point:04x}"


def show(style: str, tables: Sequence[Table], title: str, records: Sequence[Record], json_data: object = None) -> None:
    """Print a result in the style that `--format` chose.

    CSV prints `records`. JSON prints `json_data`, or else `records`. The other styles print `tables`.
    """
    if style == "table":
        for index, table in enumerate(tables):
            if index > 0:
                print()
            draw(table)
    elif style == "json":
        print_json(records if json_data is None else json_data)
    elif style == "csv":
        sys.stdout.write(to_csv(records))
    elif style == "html":
        from dnrcli.reports.pages import render

        sys.stdout.write(render("tables.html", title=title, figure=None, tables=tables))
    else:
        to_text = to_markdown if style == "markdown" else to_latex
        sys.stdout.write("\n".join(to_text(table) for table in tables))


def without_groups(rows: Sequence[Record]) -> list[Record]:
    """Rows of metrics for CSV, which cannot nest. Each loses `groups`, its list of metrics by kind of reader."""
    flat_rows: list[Record] = []
    for row in rows:
        flat_rows.append({key: value for key, value in row.items() if key != "groups"})
    return flat_rows


def note_counts(counts: Mapping[str, int]) -> None:
    progress.note("; ".join(f"{name}: {count:,}" for name, count in counts.items()))
