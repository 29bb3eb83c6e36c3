"""CSV and its relatives, block by block. Blocks without quotes, which large logs are made of, are split by polars."""

import csv
import io
import re
from dataclasses import dataclass

import polars as pl

from dnrcli import limits
from dnrcli.datasets.files import InputFile
from dnrcli.datasets.tables.columns import ColumnRules, NoSuchColumn, listed
from dnrcli.datasets.tables.table import UserTable, is_named_as_news
from dnrcli.errors import at_line

_SEPARATORS = "\t,;|"
_HEADER_WITHIN = 30  # lines
_HEADER_BYTES = 2**20
_HEADER_CHARACTERS = 10_000


@dataclass(frozen=True)
class _Layout:
    file: InputFile
    header: list[str]
    columns: dict[str, int]
    separator: str

    def check_width(self, line: int, row: list[str]) -> None:
        """A row may lack columns that are not read, and have empty ones to spare."""
        width = len(self.header)
        if len(row) <= max(self.columns.values(), default=0) or "".join(row[width:]).strip():
            cause = f"it has {len(row)} fields where the header has {width}. Check its separators and quotes."
            raise at_line(self.file, line, cause)


def read_delimited(file: InputFile, data: bytes, rules: ColumnRules) -> UserTable:
    """`data` is UTF-8."""
    header_line, header, separator = _find_header(file, data, rules)
    layout = _Layout(file, header, rules.places(file, header, is_named_as_news(file)), separator)
    quoted = b'"' in data and (separator != "\t" or _quotes_fields(data))
    parts = [_frame(layout, [], [])]
    unfinished = b""
    unfinished_line = 0
    for line, block in InputFile.in_memory(str(file).removesuffix(".gz"), data).blocks():
        if line <= header_line:
            count = min(header_line - line + 1, block.count(b"\n") + 1)
            block = _drop_lines(block, count)
            line += count
        if unfinished or (quoted and b'"' in block):
            part, unfinished, unfinished_line = _parse_quoted(layout, unfinished_line or line, unfinished + block)
            parts.append(part)
        elif block:
            parts.append(_split(layout, line, block))
    if unfinished:
        raise at_line(
            file, unfinished_line, 'a quote is never closed. Put quotes round the field, and write " in it as "".'
        )
    source = {name: header[place] for name, place in layout.columns.items()}
    return UserTable(file, header, source, pl.concat(parts), rules)


def header_of(file: InputFile, rules: ColumnRules) -> list[str]:
    """The cells of the file's header. Empty if it has none with two known names."""
    try:
        _, header, _ = _find_header(file, file.start(), rules)
    except (NoSuchColumn, csv.Error):
        return []
    return header if rules.recognised(header) >= 2 else []


def _drop_lines(block: bytes, count: int) -> bytes:
    parts = block.split(b"\n", count)
    return parts[count] if len(parts) > count else b""


def _find_header(file: InputFile, data: bytes, rules: ColumnRules) -> tuple[int, list[str], str]:
    """The first line that could be a header: its number, cells and separator."""
    start = data[:_HEADER_BYTES].decode(errors="ignore")
    lines = start.split("\n" if "\n" in start else "\r", _HEADER_WITHIN)[:_HEADER_WITHIN]
    filled: list[list[str]] = []
    for number, line in enumerate(lines, 1):
        cells, separator = _cells(line, rules)
        words = sum(bool(cell.strip()) for cell in cells)
        if not words:
            continue
        # A lone word is a header only at the top of a file of one column. Otherwise it is the title of the table.
        if rules.is_header(cells) and (words > 1 or (not filled and _has_one_column(lines[number:], rules))):
            return number, cells, separator
        filled.append(cells)
    found = listed(max(filled[:5], key=len, default=[]))
    raise NoSuchColumn(
        f"{file} has no header row with news_id and title, or with user_id, news_id and time. Found: {found}.\n"
        "Add a header, or map its names with --column OURS=THEIRS."
    )


def _cells(line: str, rules: ColumnRules) -> tuple[list[str], str]:
    """Split at the separator that gives the most known names, and that separator."""
    line = line[:_HEADER_CHARACTERS].removesuffix("\r").replace("\r", " ")
    separator = max(_SEPARATORS, key=lambda mark: (rules.recognised(line.split(mark)), line.count(mark)))
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True), []), separator


def _has_one_column(lines: list[str], rules: ColumnRules) -> bool:
    rows = [_cells(line, rules)[0] for line in lines]
    widths = [len(cells) for cells in rows if "".join(cells).strip()]
    return min(widths, default=1) == 1


def _quotes_fields(tsv: bytes) -> bool:
    """Whether each field that opens with a quote is quoted as programs do it. If not, quotes are text."""
    openings = re.finditer(rb'"(?<![^\t\n]")((?:[^"\t]|"")*+"(?=\t|\r?$))?', tsv, re.M)
    return all(opening[1] for opening in openings)


def _frame(layout: _Layout, lines: list[int], rows: list[list[str]]) -> pl.DataFrame:
    cells = {name: pl.Series([row[place] for row in rows], dtype=pl.String) for name, place in layout.columns.items()}
    return pl.DataFrame({"line": pl.Series(lines, dtype=pl.UInt32), **cells})


def _parse_quoted(layout: _Layout, first_line: int, block: bytes) -> tuple[pl.DataFrame, bytes, int]:
    """The block's rows; then the start of a row whose quotes it does not close, and that row's line."""
    csv.field_size_limit(limits.LINE_BYTES)
    text = io.StringIO(block.decode(), newline=None).readlines()
    reader = csv.reader(text, delimiter=layout.separator, skipinitialspace=True, strict=True)
    rows = []
    lines = []
    done = 0
    try:
        for row in reader:
            if "".join(row).strip() and row != layout.header:
                if len(row) != len(layout.header):
                    layout.check_width(first_line + done, row)
                rows.append(row)
                lines.append(first_line + done)
            done = reader.line_num
    except csv.Error as error:
        if "unexpected end" in str(error):
            return _frame(layout, lines, rows), "".join(text[done:]).encode(), first_line + done
        cause = f'{error}. Put quotes round such a field, and write " inside it as "".'
        raise at_line(layout.file, first_line + done, cause) from None
    return _frame(layout, lines, rows), b"", 0


def _split(layout: _Layout, first_line: int, block: bytes) -> pl.DataFrame:
    text = pl.col("text").str.strip_chars_end("\r")
    fields = pl.col("fields")
    separator = layout.separator
    lines = pl.scan_lines(block, name="text", row_index_name="line", row_index_offset=first_line)
    filled = text.str.contains(rf"[^\s{separator}]") & (text != separator.join(layout.header))
    rows = lines.filter(filled).select("line", fields=text.str.split(separator)).collect()
    odd = rows.filter(fields.list.len() != len(layout.header))
    spare = fields.list.slice(len(layout.header)).list.join("").str.strip_chars() != ""
    wrong = odd.filter(spare | (fields.list.len() <= max(layout.columns.values(), default=0)))
    if wrong.height:
        layout.check_width(*wrong.row(0))
    return rows.select("line", *(fields.list.get(place).alias(name) for name, place in layout.columns.items()))
