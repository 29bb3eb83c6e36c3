"""Reads one of the user's tables: CSV, TSV, JSON, Parquet, XML or a workbook. Its content decides, not its name."""

import re
from collections import Counter

import polars as pl

from dnrcli import progress
from dnrcli.core.folding import fold_category_column
from dnrcli.core.news import as_news
from dnrcli.datasets.files import BOM, SNIFF_BYTES, InputFile, is_web_page
from dnrcli.datasets.tables import parquet, workbook
from dnrcli.datasets.tables.columns import ColumnRules, key
from dnrcli.datasets.tables.delimited import read_delimited
from dnrcli.datasets.tables.json_rows import read_json
from dnrcli.datasets.tables.site_exports import is_site_export, read_site_export
from dnrcli.datasets.tables.table import UserTable
from dnrcli.datasets.tables.wordpress import published_posts
from dnrcli.errors import InputError

_SQLITE_SIGNATURE = b"SQLite format 3\0"
_JSON_START = re.compile(
    rb"""
    \s*
    (
        \{              # an object
      | \[ \s* \{       # a list of objects
      | \[ \s* \]       # an empty list
    )
    """,
    re.VERBOSE,
)
_JSON_SNIFF_BYTES = 4096
_UTF16_SNIFF_BYTES = 16  # A header in UTF-16 has several NUL bytes among its first bytes.
_ADRESSA_CATEGORY = "category1"  # in the Adressa dataset, this column holds `category|subcategory`
# The encodings that Excel saves, the commonest first. If two fit equally well, the earlier one is taken.
_ENCODINGS = ["utf_16", "utf_16_le", "cp1252", "cp1250", "cp1251", "gb18030", "cp932", "cp949"]


def read_tables(file: InputFile, rules: ColumnRules) -> list[UserTable]:
    """The file's table. A JSON file with both a log and articles gives two, in that order."""
    # `published_posts` keeps only the published posts of a WordPress table, as plain text. Other tables are unchanged.
    return [published_posts(table) for table in _read(file, rules)]


def read_table(file: InputFile, rules: ColumnRules | None = None) -> UserTable:
    """The file's table. If the file has both a log and articles, only the articles."""
    return read_tables(file, rules or ColumnRules())[-1]


def _read(file: InputFile, rules: ColumnRules) -> list[UserTable]:
    if file.start(len(_SQLITE_SIGNATURE)) == _SQLITE_SIGNATURE:
        raise InputError(
            f"{file} is a SQLite database, and not a log of `dnr serve`. Export its table first, for example:\n"
            f'sqlite3 -readonly -header -csv {file} "SELECT * FROM clicks" > clicks.csv'
        )
    data = file.read()
    if data.startswith(parquet.SIGNATURE):
        return [parquet.read_parquet_table(file, data, rules)]
    if data.startswith(workbook.SIGNATURES):
        data = workbook.first_sheet(file, data)  # as CSV
    elif not is_site_export(data):  # A site's export is XML, which names its own encoding.
        data = _as_utf8(file, data)
    if is_web_page(data[:SNIFF_BYTES]) or is_site_export(data):
        return [read_site_export(file, data, rules)]  # for a web page, this raises an error that explains it
    if not re.search(rb"\S", data):  # there is only white space
        raise InputError(f"{file} is empty.")
    if _JSON_START.match(data[:_JSON_SNIFF_BYTES]):
        return read_json(file, data.decode(), rules)
    return [read_delimited(file, data, rules)]


def _as_utf8(file: InputFile, data: bytes) -> bytes:
    is_utf16 = data[:_UTF16_SNIFF_BYTES].count(b"\0") > 1
    if not is_utf16 and _is_utf8(data):
        return data.removeprefix(BOM).replace(b"\0", b"")  # fixed-width exports pad their text with NULs
    import charset_normalizer

    guesses = charset_normalizer.from_bytes(data, cp_isolation=_ENCODINGS)  # it tries only these
    # `chaos` says how unlikely the decoded text looks. In a tie, the order of _ENCODINGS decides.
    best = min(guesses, key=lambda guess: (guess.chaos, _ENCODINGS.index(guess.encoding)), default=None)
    if best is None:
        raise InputError(f"{file} is not text in any usual encoding. Save it as UTF-8.")
    progress.note(f"{file} is not UTF-8, and was read as {best.encoding}.")
    decoded_text = str(best)
    return decoded_text.encode().removeprefix(BOM)


def _is_utf8(data: bytes) -> bool:
    if data.isascii():  # quick, and it needs no copy
        return True
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    return True


def as_articles(table: UserTable, need_ids: bool = True, counts: Counter[str] | None = None) -> pl.DataFrame:
    """The table as a news table, with the columns of `core.news.NEWS`.

    A dataset needs each article's id. A reading list (`need_ids=False`) needs only its title.
    Placeholder dates such as 0000-00-00 become null. Their number is added to `counts`, a tally for the user.
    """
    table.require("news_id" if need_ids else "title")
    columns = {}
    if table.has("news_id"):
        columns["news_id"] = table.ids("news_id", filled=need_ids)  # with `filled`, an empty cell is an error
    columns |= {name: table.text(name) for name in ("title", "abstract", "body", "url") if table.has(name)}
    columns |= {name: table.lists(name) for name in ("tags", "images") if table.has(name)}
    for name in ("category", "subcategory"):
        if table.has(name):
            categories = table.ids(name, filled=False)  # read as ids, because a category may be a number
            columns[name] = fold_category_column(categories)  # normalises Unicode, and lowers the case
    category_header = table.source.get("category", "")  # the file's name for that column
    if key(category_header) == _ADRESSA_CATEGORY:  # `key` normalises a header's spelling
        levels = columns["category"].str.split("|")
        columns["category"] = levels.list.first()
        columns.setdefault("subcategory", levels.list.get(1, null_on_oob=True))
    if table.has("time") or table.has("date"):
        times = table.times()
        columns["time"] = times
        if counts is not None and times.has_nulls():
            is_placeholder = times.is_null() & ~table.blank_times()  # the cell has text, but gave no time
            counts["dates that mean no date"] += int(is_placeholder.sum())
    return as_news(pl.DataFrame(columns))
