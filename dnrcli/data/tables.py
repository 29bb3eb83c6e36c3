"""The user's own tables: CSV, TSV, JSON Lines or Parquet, with the header as people type it."""

import ast
import csv
import io
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from dnrcli import limits
from dnrcli.data.files import BOM, InputFile, decode, is_web_page
from dnrcli.data.schema import as_news
from dnrcli.data.times import parse_times
from dnrcli.errors import InputError, at_line

NEWS_COLUMNS = ("news_id", "title", "category", "subcategory", "abstract", "body", "tags", "images", "url", "time")
CLICK_COLUMNS = ("user_id", "news_id", "time")
_NAMES = {name.replace("_", ""): name for name in (*NEWS_COLUMNS, *CLICK_COLUMNS)}
_SYNONYMS = {"timestamp": "time", "date": "time", "link": "url", "summary": "abstract", "image": "images"}
_HEADER_WITHIN = 30  # lines


@dataclass(frozen=True)
class UserTable:
    file: InputFile
    rows: pl.DataFrame
    lines: Sequence[int] | None = None  # where each row starts, in a text file

    @property
    def holds_clicks(self) -> bool:
        return "user_id" in self.rows.columns and "title" not in self.rows.columns

    def complain(self, row: int, cause: str) -> InputError:
        if self.lines is None:
            return InputError(f"{self.file}, row {row + 1}: {cause}")
        return at_line(self.file, self.lines[row], cause)

    def require(self, *names: str) -> None:
        for name in names:
            if name not in self.rows.columns:
                raise InputError(f"{self.file} has no column {name}. It needs: {', '.join(names)}.")

    def text(self, name: str, filled: bool = False) -> pl.Series:
        column = self.rows[name]
        if column.dtype.is_nested():
            raise InputError(f"{self.file}: the column {name} holds lists or objects, where text is needed.")
        column = column.cast(pl.String).str.strip_chars().fill_null("")
        for row in (column == "").arg_true().head(int(filled)):
            raise self.complain(row, f"{name} is empty.")
        return column

    def ids(self, name: str, filled: bool = True) -> pl.Series:
        """Ids as text. 17.0 is 17, as pandas and spreadsheets write it."""
        ids = self.text(name, filled).str.replace(r"^(\d+)\.0$", "$1")
        for row in ids.str.contains(r"^\d([.,]\d+)?[eE]\+\d+$").arg_true().head(1):
            raise self.complain(row, f"a spreadsheet has rounded the {name} to {ids[row]}. Save that column as text.")
        return ids

    def lists(self, name: str) -> pl.Series:
        column = self.rows[name]
        if not isinstance(column.dtype, pl.List):
            column = pl.Series(name, [_split_list(cell) for cell in self.text(name)], pl.List(pl.String))
        item = pl.element().str.strip_chars()
        return column.cast(pl.List(pl.String)).list.eval(item.filter(item != ""))


def _split_list(cell: str) -> list[str]:
    if cell[:1] == "[" and cell[-1] == "]":
        for parse in (json.loads, ast.literal_eval):
            try:
                return [str(item) for item in parse(cell) if item is not None]
            except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
                continue
    return re.split(r"[;|；]" if re.search(r"[;|；]", cell) else r"[,，、]", cell)


def read_table(file: InputFile) -> UserTable:
    """Read a table by its contents, whatever its name. Known columns get their standard names."""
    data = file.read()
    if data[:4] == b"PAR1":
        try:
            rows = pl.read_parquet(data)
        except pl.exceptions.PolarsError:
            raise InputError(f"{file} is a damaged or cut-off Parquet file. Write it again.") from None
        return UserTable(file, rows.select(pl.nth(p).alias(n) for n, p in _columns(file, rows.columns).items()))
    if data[:2] == b"PK" and data[2:3] < b" ":
        raise InputError(f"{file} is a workbook or a zip. Save the sheet as CSV (UTF-8).")
    if is_web_page(data[:512]):
        raise InputError(f"{file} is a web or error page, not a table.")
    text = decode(file, data)
    if not text.strip():
        raise InputError(f"{file} is empty.")
    if "\0" in text[:100]:
        raise at_line(file, 1, "the text is not UTF-8. Save the file as UTF-8.")
    is_json = re.match(rb"\s*(\{|\[\s*[{\]])", data.removeprefix(BOM)[:4096])
    return _read_json(file, text) if is_json else _read_delimited(file, text)


def _key(header: str) -> str:
    return re.sub(r"[\W_]", "", header.lower())


def _columns(file: InputFile, header: Sequence[str]) -> dict[str, int]:
    """The place of each known column."""
    keys = [_key(name) for name in header]
    for key in _NAMES:
        if keys.count(key) > 1:
            raise InputError(f"{file} has two columns named {_NAMES[key]}. Remove or rename one.")
    return {
        names[key]: place for names in (_SYNONYMS, _NAMES) for place, key in enumerate(keys) if key in names
    }  # a standard name wins over a synonym


def _read_json(file: InputFile, text: str) -> UserTable:
    records: list[dict[str, Any]] = []
    lines: list[int] = []
    decoder, space, place, line = json.JSONDecoder(), re.compile(r"\s*"), 0, 1
    while (start := space.match(text, place).end()) < len(text):  # type: ignore[union-attr]
        line += text.count("\n", place, start)
        try:
            value, place = decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            raise at_line(file, line, "this is not valid JSON. Is it cut off?") from None
        for record in value if isinstance(value, list) else [value]:
            if not isinstance(record, dict):
                raise at_line(file, line, "each article or click must be a JSON object.")
            records.append(record)
            lines.append(line)
        line += text.count("\n", start, place)
    layouts: dict[tuple[str, ...], dict[str, str]] = {}
    for keys in dict.fromkeys(map(tuple, records)):
        layouts[keys] = {name: keys[place] for name, place in _columns(file, keys).items()}
    names = dict.fromkeys(name for layout in layouts.values() for name in layout)
    cells = {name: [_cell(record.get(layouts[tuple(record)].get(name, ""))) for record in records] for name in names}
    return UserTable(file, pl.DataFrame(cells, schema=dict.fromkeys(names, pl.String)), lines)


def _cell(value: object) -> str:
    text = value if isinstance(value, str) else "" if value is None else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()  # JSON can hold half of a surrogate pair


def _read_delimited(file: InputFile, text: str) -> UserTable:
    stream = io.StringIO(text, newline=None)
    for header_line in range(1, _HEADER_WITHIN + 1):
        line = stream.readline()[:10_000].rstrip("\n")
        separator = max("\t,;|", key=lambda mark: sum(_key(cell) in _NAMES for cell in line.split(mark)))
        header = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
        keys = {_key(cell) for cell in header}
        if keys & {"title", "newsid", "userid"} and (len(header) > 1 or header_line == 1):
            break
    else:
        raise InputError(f"{file} has no header row with news_id and title, or with user_id, news_id and time.")
    columns, width, body = _columns(file, header), len(header), stream.read()
    quoted = separator != "\t" or _quotes_fields(body)
    csv.field_size_limit(limits.LINE_BYTES)
    reader = csv.reader(
        io.StringIO(body),
        delimiter=separator,
        quoting=csv.QUOTE_MINIMAL if quoted else csv.QUOTE_NONE,
        skipinitialspace=True,
        strict=True,
    )
    rows, lines, number = [], [], header_line + 1
    try:
        for row in reader:
            if "".join(row).strip() and row != header:
                if len(row) != width and (len(row) <= max(columns.values()) or "".join(row[width:]).strip()):
                    cause = f"it has {len(row)} fields where the header has {width}. Check its separators and quotes."
                    raise at_line(file, number, cause)
                rows.append(row)
                lines.append(number)
            number = header_line + reader.line_num + 1
    except csv.Error as error:
        raise at_line(file, number, f'{error}. Put quotes round such a field, and write " inside it as "".') from None
    cells = {name: [row[place] for row in rows] for name, place in columns.items()}
    return UserTable(file, pl.DataFrame(cells, schema=dict.fromkeys(columns, pl.String)), lines)


def _quotes_fields(tsv: str) -> bool:
    """Whether each field that opens with a quote is quoted as programs do it. If not, quotes are text."""
    openings = re.finditer(r'(?<![^\t\n])"((?:[^"\t]|"")*+"(?=\t|$))?', tsv, re.M)
    return all(opening[1] for opening in openings)


def as_articles(table: UserTable, need_ids: bool = True) -> pl.DataFrame:
    table.require(*(["news_id"] if need_ids else []), "title")
    columns = {"news_id": table.ids("news_id", need_ids)} if "news_id" in table.rows.columns else {}
    for name in set(NEWS_COLUMNS[1:]) & set(table.rows.columns):
        if name == "time":
            columns[name] = parse_times(table.rows[name], table.complain)
        else:
            columns[name] = table.lists(name) if name in ("tags", "images") else table.text(name)
    categories = pl.col("category", "subcategory").str.normalize("NFKC").str.to_lowercase()
    return as_news(pl.DataFrame(columns)).with_columns(categories)


def as_clicks(table: UserTable) -> pl.DataFrame:
    table.require(*CLICK_COLUMNS)
    time = parse_times(table.rows["time"], table.complain)
    for row in time.is_null().arg_true().head(1):
        raise table.complain(row, "time is empty.")
    return pl.DataFrame({"user_id": table.ids("user_id"), "news_id": table.ids("news_id"), "time": time})
