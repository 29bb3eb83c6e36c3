"""The user's own tables, read by their contents whatever their names: CSV, TSV, JSON, Parquet, XML or a workbook."""

import re
from collections import Counter

import polars as pl

from dnrcli import progress
from dnrcli.core.folding import fold_category_column
from dnrcli.core.news import as_news
from dnrcli.datasets.files import BOM, InputFile, is_web_page
from dnrcli.datasets.tables import parquet, workbook
from dnrcli.datasets.tables.columns import ColumnRules, key
from dnrcli.datasets.tables.delimited import read_delimited
from dnrcli.datasets.tables.json_rows import read_json
from dnrcli.datasets.tables.site_exports import is_site_export, read_site_export
from dnrcli.datasets.tables.table import UserTable
from dnrcli.datasets.tables.wordpress import published_posts
from dnrcli.errors import InputError

_SQLITE = b"SQLite format 3\0"
_UTF16_WITHIN = 16  # bytes, in which a header in UTF-16 has several NULs
_CATEGORY_PATH = "category1"  # Adressa's column, which holds `category|subcategory`
# What Excel saves, the commonest first: of two readings that are equally clean, that one is taken.
_ENCODINGS = ["utf_16", "utf_16_le", "cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949"]


def read_tables(file: InputFile, rules: ColumnRules) -> list[UserTable]:
    """The file's table. A JSON file with both a log and articles gives two, in that order."""
    return [published_posts(table) for table in _read(file, rules)]


def read_table(file: InputFile, rules: ColumnRules | None = None) -> UserTable:
    """Of a file with both a log and articles, the articles."""
    return read_tables(file, rules or ColumnRules())[-1]


def _read(file: InputFile, rules: ColumnRules) -> list[UserTable]:
    if file.start(len(_SQLITE)) == _SQLITE:
        raise InputError(
            f"{file} is a SQLite database, and not a log of `dnr serve`. Export its table first, for example:\n"
            f'sqlite3 -readonly -header -csv {file} "SELECT * FROM clicks" > clicks.csv'
        )
    data = file.read()
    if data.startswith(parquet.SIGNATURE):
        return [parquet.read_parquet_table(file, data, rules)]
    if data.startswith(workbook.SIGNATURES):
        data = workbook.first_sheet(file, data)
    elif not is_site_export(data):  # XML names its own encoding
        data = _as_utf8(file, data)
    if is_web_page(data[:512]) or is_site_export(data):
        return [read_site_export(file, data, rules)]
    if not re.search(rb"\S", data):
        raise InputError(f"{file} is empty.")
    if re.match(rb"\s*(\{|\[\s*[{\]])", data[:4096]):
        return read_json(file, data.decode(), rules)
    return [read_delimited(file, data, rules)]


def _as_utf8(file: InputFile, data: bytes) -> bytes:
    is_utf16 = data[:_UTF16_WITHIN].count(b"\0") > 1
    if not is_utf16 and (data.isascii() or data.decode(errors="ignore").encode() == data):
        return data.removeprefix(BOM).replace(b"\0", b"")  # fixed-width exports pad their text with NULs
    import charset_normalizer

    readings = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS)
    best = min(readings, key=lambda text: (text.chaos, _ENCODINGS.index(text.encoding)), default=None)
    if best is None:
        raise InputError(f"{file} is not text in any usual encoding. Save it as UTF-8.")
    progress.note(f"{file} is not UTF-8, and was read as {best.encoding}.")
    return str(best).removeprefix("\ufeff").encode()


def as_articles(table: UserTable, need_ids: bool = True, counts: Counter[str] | None = None) -> pl.DataFrame:
    """For a dataset an article needs an id; for a reading list, a title. Placeholders for dates go into `counts`."""
    table.require("news_id" if need_ids else "title")
    columns = {"news_id": table.ids("news_id", need_ids)} if table.has("news_id") else {}
    columns |= {name: table.text(name) for name in ("title", "abstract", "body", "url") if table.has(name)}
    columns |= {name: table.lists(name) for name in ("tags", "images") if table.has(name)}
    for name in filter(table.has, ("category", "subcategory")):
        columns[name] = fold_category_column(table.ids(name, filled=False))
    if key(table.source.get("category", "")) == _CATEGORY_PATH:
        path = columns["category"].str.split("|")
        columns["category"] = path.list.first()
        columns.setdefault("subcategory", path.list.get(1, null_on_oob=True))
    if table.has("time") or table.has("date"):
        columns["time"] = table.times()
        if counts is not None and columns["time"].has_nulls():
            counts["dates that mean no date"] += int((columns["time"].is_null() & ~table.blank_times()).sum())
    return as_news(pl.DataFrame(columns))
