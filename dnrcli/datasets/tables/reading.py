"""The user's own tables, read by their contents whatever their names: CSV, TSV, JSON, Parquet or a workbook."""

import ast
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import polars as pl

from dnrcli import progress
from dnrcli.core.news import as_news
from dnrcli.datasets.files import BOM, InputFile, is_web_page
from dnrcli.datasets.tables.columns import ColumnRules, listed
from dnrcli.datasets.tables.delimited import read_delimited
from dnrcli.datasets.tables.json_rows import read_json
from dnrcli.datasets.tables.times import parse_times
from dnrcli.errors import InputError, at_line

NEWS_FILE = r"(news|articles?|items?|stories)"
"""How the name of a table of articles begins."""

Text = TypeVar("Text", pl.Series, pl.Expr)
# What Excel saves, the commonest first: of two readings that are equally clean, that one is taken.
_ENCODINGS = ["utf_16", "utf_16_le", "cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949"]


@dataclass(frozen=True)
class UserTable:
    file: InputFile
    header: Sequence[str]  # all its own columns
    source: dict[str, str]  # for each of our columns, which of those it is
    rows: pl.DataFrame  # our columns and, from a text file, the `line` on which each row starts

    @property
    def is_log(self) -> bool:
        return self.has("user_id")

    def has(self, name: str) -> bool:
        return name in self.rows.columns

    def unused(self, *also: str) -> list[str]:
        """Its columns that are not read, counting those of ours that are named."""
        used = {theirs for ours, theirs in self.source.items() if ours not in also}
        return [name for name in self.header if name not in used and name.strip()]

    def where(self, keep: pl.Series) -> "UserTable":
        rows = self.rows if self.has("line") or self.has("row") else self.rows.with_row_index("row")
        return self if keep.all() else replace(self, rows=rows.filter(keep))

    def complain(self, row: int, cause: str) -> InputError:
        if self.has("line"):
            return at_line(self.file, self.rows["line"][row], cause)
        return InputError(f"{self.file}, row {(self.rows['row'][row] if self.has('row') else row) + 1}: {cause}")

    def require(self, *names: str) -> None:
        for name in names:
            if not self.has(name) and not (name == "time" and self.has("date")):
                raise InputError(
                    f"{self.file} has no column {name}. Its columns are: {listed(self.header)}.\n"
                    f"It needs {', '.join(names)}. Map one with --column {name}=THEIRS."
                )

    def text(self, name: str, filled: bool = False) -> pl.Series:
        column = self.rows[name]
        if column.dtype.is_nested():
            raise InputError(
                f"{self.file}: the column {self.source[name]} holds lists or objects, where text is needed."
            )
        column = column.cast(pl.String).str.strip_chars().fill_null("")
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
        column = self.rows[name]
        if not isinstance(column.dtype, pl.List):
            column = pl.Series(name, [_split_list(cell) for cell in self.text(name)], pl.List(pl.String))
        item = pl.element().str.strip_chars()
        return column.cast(pl.List(pl.String)).fill_null([]).list.eval(item.filter(item != ""))

    def id_lists(self, name: str) -> pl.Series:
        """Lists of ids, which spaces may separate too."""
        if isinstance(self.rows[name].dtype, pl.List):
            return self.lists(name)
        return self.text(name).str.extract_all(r"""[^\s,;|\[\]"']+""").list.eval(_whole(pl.element()))

    @property
    def splits_time(self) -> bool:
        """Whether `date` has the day and `time` only the time of day."""
        if not (self.has("date") and self.has("time")):
            return False
        return bool(self.rows["time"].head(100).cast(pl.String).str.contains(r"^\s*\d\d?:\d\d").any())

    def times(self) -> pl.Series:
        """The exact time. `date` serves where there is none, or where `time` is only the time of day."""
        if not self.has("time"):
            return parse_times(self.rows["date"], self.complain)
        values = self.rows["time"]
        if self.splits_time:
            days = parse_times(self.rows["date"], self.complain).dt.date().cast(pl.String)
            values = days + " " + self.text("time")
        return parse_times(values, self.complain)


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


def read_table(file: InputFile, rules: ColumnRules | None = None) -> UserTable:
    rules, data, source = rules or ColumnRules(), file.read(), {}

    def choose(header: list[str]) -> dict[str, int]:
        places = rules.places(file, header, news_by_name=bool(re.match(NEWS_FILE, file.name)))
        source.update({name: header[place] for name, place in places.items()})
        return places

    if data[:4] == b"PAR1":
        header = list(read_parquet(file, data, rows=0).columns)
        places = choose(header)
        rows = read_parquet(file, data, list(dict.fromkeys(source.values())))
        return UserTable(
            file, header, source, rows.select(pl.col(header[place]).alias(name) for name, place in places.items())
        )
    data = _first_sheet(file, data) if data[:4] in (b"PK\x03\x04", b"\xd0\xcf\x11\xe0") else _as_utf8(file, data)
    if is_web_page(data[:512]):
        raise InputError(f"{file} is a web or error page, not a table.")
    if not re.search(rb"\S", data):
        raise InputError(f"{file} is empty.")
    is_json = re.match(rb"\s*(\{|\[\s*[{\]])", data[:4096])
    read = partial(read_json, file, data.decode()) if is_json else partial(read_delimited, file, data)
    header, rows = read(rules, choose)
    return UserTable(file, header, source, rows)


def read_parquet(
    file: InputFile, data: bytes, columns: list[str] | None = None, rows: int | None = None
) -> pl.DataFrame:
    try:
        return pl.read_parquet(data, columns=columns, n_rows=rows)
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError):
        raise InputError(f"{file} is a damaged or cut-off Parquet file. Write it again.") from None


def _first_sheet(file: InputFile, data: bytes) -> bytes:
    """As CSV, row for row."""
    import fastexcel

    try:
        sheet = fastexcel.read_excel(data).load_sheet(0, header_row=None, skip_rows=0, dtypes="string").to_polars()
    except (fastexcel.FastExcelError, pl.exceptions.PolarsError):
        raise InputError(f"{file} is a zip, or a damaged workbook. Save the sheet again, as xlsx or CSV.") from None
    return sheet.write_csv(include_header=False).encode()


def _as_utf8(file: InputFile, data: bytes) -> bytes:
    if b"\0" not in data[:100] and (data.isascii() or data.decode(errors="ignore").encode() == data):
        return data.removeprefix(BOM)
    import charset_normalizer

    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS)
    best = min(readings, key=lambda text: (text.chaos, _ENCODINGS.index(text.encoding)), default=None)
    if best is None:
        raise InputError(f"{file} is not text in any usual encoding. Save it as UTF-8.")
    progress.note(f"{file} is not UTF-8, and was read as {best.encoding}.")
    return str(best).removeprefix("\ufeff").encode()


def as_articles(table: UserTable, need_ids: bool = True) -> pl.DataFrame:
    """For a dataset an article needs an id; for a reading list, a title."""
    table.require("news_id" if need_ids else "title")
    columns = {"news_id": table.ids("news_id", need_ids)} if table.has("news_id") else {}
    columns |= {name: table.text(name) for name in ("title", "abstract", "body", "url") if table.has(name)}
    columns |= {name: table.lists(name) for name in ("tags", "images") if table.has(name)}
    for name in filter(table.has, ("category", "subcategory")):
        columns[name] = table.ids(name, filled=False).str.normalize("NFKC").str.to_lowercase()
    if table.has("time") or table.has("date"):
        columns["time"] = table.times()
    return as_news(pl.DataFrame(columns))
