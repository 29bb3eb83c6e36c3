"""One of the user's tables, with our names for its columns, and its cells as text, ids, lists or times."""

import ast
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TypeVar

import polars as pl

from dnrcli.datasets.files import InputFile
from dnrcli.datasets.tables.columns import ColumnRules, NoSuchColumn, listed
from dnrcli.datasets.tables.times import parse_cells
from dnrcli.datasets.tables.words import LOG_FILE, NEWS_FILE, holds_word
from dnrcli.errors import InputError, at_line

Text = TypeVar("Text", pl.Series, pl.Expr)


def is_named_as_news(file: InputFile) -> bool:
    return bool(re.match(NEWS_FILE, file.name)) and not holds_word(file.name, LOG_FILE)


@dataclass(frozen=True)
class UserTable:
    file: InputFile
    header: Sequence[str]  # all its own columns
    source: dict[str, str]  # for each of our columns, which of those it is
    rows: pl.DataFrame  # our columns and, from a text file, the `line` on which each row starts
    rules: ColumnRules
    left_out: Counter[str] = field(default_factory=Counter)  # rows of the file that are not in `rows`

    @property
    def is_log(self) -> bool:
        return self.has("user_id")

    def has(self, name: str) -> bool:
        return name in self.rows.columns

    def unused(self, *also: str) -> list[str]:
        """Its columns that are not read, counting those of ours that are named."""
        used = {theirs for ours, theirs in self.source.items() if ours not in also}
        inside = tuple(f"{name}." for name in used)
        return [name for name in self.header if name not in used and name.strip() and not name.startswith(inside)]

    def numbered(self) -> "UserTable":
        """With each row's place in the file, so that errors name it after rows are dropped or added."""
        return self if self.has("line") or self.has("row") else replace(self, rows=self.rows.with_row_index("row"))

    def where(self, keep: pl.Series) -> "UserTable":
        return self if keep.all() else replace(self, rows=self.numbered().rows.filter(keep))

    def complain(self, row: int, cause: str) -> InputError:
        if self.has("line"):
            return at_line(self.file, self.rows["line"][row], cause)
        return InputError(f"{self.file}, row {(self.rows['row'][row] if self.has('row') else row) + 1}: {cause}")

    def require(self, *names: str) -> None:
        for name in names:
            if self.has(name) or (name == "time" and self.has("date")):
                continue
            if given := self.rules.given(name):
                advice = f"It has no column {given[0]!r} either. Check --column {name}={given[0]}."
            else:
                advice = f"It needs {', '.join(names)}. Map one with --column {name}=THEIRS."
            raise NoSuchColumn(f"{self.file} has no column {name}. Its columns are: {listed(self.header)}.\n{advice}")

    def text(self, name: str, filled: bool = False) -> pl.Series:
        column = self.rows[name]
        if column.dtype.is_nested():
            raise InputError(
                f"{self.file}: the column {self.source[name]} holds lists or objects, where text is needed."
            )
        column = self._cast(name, pl.String()).str.strip_chars().fill_null("")
        if filled and (column == "").any():
            raise self.complain((column == "").arg_true()[0], f"{name} is empty.")
        return column

    def ids(self, name: str, filled: bool = True) -> pl.Series:
        """Ids as text. 17.0 is 17, as pandas and spreadsheets write it."""
        ids = self.text(name, filled)
        if ids.str.contains_any([".0", "+"]).any():
            ids = _whole(ids)
            rounded = ids.str.contains(r"^\d([.,]\d+)?[eE]\+\d+$").arg_true()
            if len(rounded):
                cause = f"a spreadsheet has rounded the {name} to {ids[rounded[0]]}. Save that column as text."
                raise self.complain(rounded[0], cause)
        return ids

    def lists(self, name: str) -> pl.Series:
        if isinstance(self.rows[name].dtype, pl.List):
            column = self._cast(name, pl.List(pl.String))
        else:
            column = pl.Series(name, [_split_list(cell) for cell in self.text(name)], pl.List(pl.String))
        item = pl.element().str.strip_chars()
        return column.fill_null([]).list.eval(item.filter(item != ""))

    def id_lists(self, name: str) -> pl.Series:
        """Lists of ids, which spaces may separate too."""
        if isinstance(self.rows[name].dtype, pl.List):
            return self.lists(name)
        text = self.text(name)
        if text.str.starts_with('["').any():  # JSON, whose ids may hold commas and spaces
            with suppress(pl.exceptions.PolarsError):
                return text.replace("", "[]").str.json_decode(pl.List(pl.String)).list.drop_nulls()
        return text.str.extract_all(r"""[^\s,;|\[\]"']+""").list.eval(_whole(pl.element()))

    def _cast(self, name: str, dtype: pl.DataType) -> pl.Series:
        try:
            return self.rows[name].cast(dtype)
        except pl.exceptions.PolarsError:
            cause = f"the column {self.source[name]} holds {self.rows[name].dtype}, which is not text"
            raise InputError(f"{self.file}: {cause}. Export it as text.") from None

    @property
    def splits_time(self) -> bool:
        """Whether `date` has the day and `time` only the time of day."""
        if not (self.has("date") and self.has("time")):
            return False
        return bool(self.rows["time"].head(100).cast(pl.String).str.contains(r"^\s*\d\d?:\d\d").any())

    def times(self) -> pl.Series:
        """The exact time, or null. `date` serves where there is none, or where `time` is only the time of day."""
        if not self.has("time"):
            return parse_cells(self.rows["date"], self.complain)
        values = self.rows["time"]
        if self.splits_time:
            days = parse_cells(self.rows["date"], self.complain).dt.date().cast(pl.String)
            values = days + " " + self.text("time")
        return parse_cells(values, self.complain)

    def blank_times(self) -> pl.Series:
        """Where the time's cell is empty, rather than a placeholder such as 0000-00-00."""
        return self.text("time" if self.has("time") and not self.splits_time else "date") == ""


def _whole(ids: Text) -> Text:
    return ids.str.replace(r"^(\d+)\.0$", "$1")


def _split_list(cell: str) -> list[str]:
    if cell[:1] == "[" and cell[-1] == "]":
        for parse in (json.loads, ast.literal_eval):
            try:
                return [str(item) for item in parse(cell) if item is not None]
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return re.split(r"[;|；]" if re.search(r"[;|；]", cell) else r"[,，、]", cell)
