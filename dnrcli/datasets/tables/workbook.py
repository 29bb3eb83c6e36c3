"""The first sheet of a workbook."""

import io
import posixpath
import re
import zipfile
import zlib
from typing import IO

import polars as pl
from lxml import etree

from dnrcli import limits, progress
from dnrcli.datasets.files import InputFile, check_packing
from dnrcli.datasets.tables.columns import listed
from dnrcli.errors import InputError

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # of xlsx and xls
_BOOK = "xl/workbook.xml"
_RELATIONS = "xl/_rels/workbook.xml.rels"
_FILLED_CELL = re.compile(rb"""<(?:\w+:)?c\s(?:[^<>]*?\s)?r=["']([A-Za-z]{1,7})(\d{1,10})["'][^<>]*(?<!/)>""")
_BLOCK_BYTES = 2**22
_LETTERS = 26


def first_sheet(file: InputFile, data: bytes) -> bytes:
    """As CSV, row for row."""
    import fastexcel

    damage = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError, etree.XMLSyntaxError)
    try:
        if data.startswith(SIGNATURES[0]):
            _check_size(file, zipfile.ZipFile(io.BytesIO(data)))
        book = fastexcel.read_excel(data)
        sheet = book.load_sheet(0, header_row=None, skip_rows=0, dtypes="string").to_polars()
    except (*damage, fastexcel.FastExcelError, pl.exceptions.PolarsError):
        raise InputError(f"{file} is a zip, or a damaged workbook. Save the sheet again, as xlsx or CSV.") from None
    if others := book.sheet_names[1:]:
        progress.note(f"Not read: sheets {listed(others)} of {file}. Only the first sheet is read.")
    return sheet.write_csv(include_header=False).encode()


def _check_size(file: InputFile, archive: zipfile.ZipFile) -> None:
    """The reader allocates every cell up to the last row and column, and aborts the process if it cannot."""
    members = archive.infolist()
    unpacked = sum(member.file_size for member in members)
    check_packing(file.path, unpacked, sum(member.compress_size for member in members), "Save the sheet as CSV.")
    if _BOOK not in archive.namelist():
        return
    with archive.open(_first_sheet_name(archive)) as stream:
        column, row, filled = _extent(stream)
    cells = _column_number(column) * row
    if cells > limits.SHEET_CELLS or cells - filled > limits.SHEET_EMPTY_CELLS:
        raise InputError(
            f"{file}: its sheet reaches to {column}{row}. The limit is {limits.SHEET_CELLS:,} cells, of which "
            f"{limits.SHEET_EMPTY_CELLS:,} may be empty.\nDelete stray cells far from the table, or save it as CSV."
        )


def _first_sheet_name(archive: zipfile.ZipFile) -> str:
    parser = etree.XMLParser(resolve_entities=False)
    book = etree.fromstring(archive.read(_BOOK), parser)
    relations = etree.fromstring(archive.read(_RELATIONS), parser)
    targets = {relation.get("Id"): relation.get("Target", "") for relation in relations}
    ids = (value for sheet in book.iter("{*}sheet") for name, value in sheet.items() if name.endswith("}id"))
    return posixpath.normpath(posixpath.join("xl", targets[next(ids, "")])).lstrip("/")


def _extent(sheet: IO[bytes]) -> tuple[str, int, int]:
    """The last column and row that hold a value, and how many cells do. The sheet's own `dimension` may be wrong."""
    columns = {b"A"}
    last_row = 0
    filled = 0
    unfinished = b""
    while block := sheet.read(_BLOCK_BYTES):
        tags, end, rest = (unfinished + block).rpartition(b">")
        unfinished = rest[-_BLOCK_BYTES:]
        if cells := _FILLED_CELL.findall(tags + end):
            letters, rows = zip(*cells, strict=True)
            columns.update(letters)
            last_row = max(last_row, *map(int, set(rows)))
            filled += len(cells)
    return max((column.decode().upper() for column in columns), key=_column_number), last_row, filled


def _column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = number * _LETTERS + ord(letter) - ord("A") + 1
    return number
