"""Reads the first sheet of an Excel workbook. An xlsx file is a zip of XML files."""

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

_XLSX_SIGNATURE = b"PK\x03\x04"
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"
SIGNATURES = (_XLSX_SIGNATURE, _XLS_SIGNATURE)  # the first bytes of such files
_BOOK = "xl/workbook.xml"  # lists the sheets, each with the id of a relation
_RELATIONS = "xl/_rels/workbook.xml.rels"  # gives the file for each such id
# A cell's start tag, as in <c r="B12">. The groups are B and 12. An empty cell's tag ends with />, and does not match.
_FILLED_CELL = re.compile(
    rb"<(?:\w+:)?c\s"  # the tag's name, with or without a namespace prefix
    rb"(?:[^<>]*?\s)?"  # any attributes before `r`
    rb"""r=["']([A-Za-z]{1,7})(\d{1,10})["']"""  # the column and the row
    rb"[^<>]*(?<!/)>"  # any other attributes, then > but not />
)
_BLOCK_BYTES = 2**22
_LETTERS = 26


def first_sheet(file: InputFile, data: bytes) -> bytes:
    """The sheet as CSV, with one line for each row. `data` is the content of `file`."""
    import fastexcel

    errors_of_damage = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError, etree.XMLSyntaxError)
    try:
        if data.startswith(_XLSX_SIGNATURE):
            _check_size(file, zipfile.ZipFile(io.BytesIO(data)))
        book = fastexcel.read_excel(data)
        sheet = book.load_sheet(0, header_row=None, skip_rows=0, dtypes="string").to_polars()
    except (*errors_of_damage, fastexcel.FastExcelError, pl.exceptions.PolarsError):
        raise InputError(f"{file} is a zip, or a damaged workbook. Save the sheet again, as xlsx or CSV.") from None
    if others := book.sheet_names[1:]:
        progress.note(f"Not read: sheets {listed(others)} of {file}. Only the first sheet is read.")
    return sheet.write_csv(include_header=False).encode()


def _check_size(file: InputFile, archive: zipfile.ZipFile) -> None:
    """Refuse a sheet that is too large.

    fastexcel allocates every cell up to the last row and column. If it cannot, it aborts the whole process.
    """
    members = archive.infolist()
    unpacked_size = sum(member.file_size for member in members)
    packed_size = sum(member.compress_size for member in members)
    check_packing(file.path, unpacked_size, packed_size, advice="Save the sheet as CSV.")
    if _BOOK not in archive.namelist():
        return
    with archive.open(_path_of_first_sheet(archive)) as stream:
        last_column, last_row, filled_count = _extent(stream)
    cell_count = _column_number(last_column) * last_row
    if cell_count > limits.SHEET_CELLS or cell_count - filled_count > limits.SHEET_EMPTY_CELLS:
        raise InputError(
            f"{file}: its sheet reaches to {last_column}{last_row}. The limit is {limits.SHEET_CELLS:,} cells, "
            f"of which {limits.SHEET_EMPTY_CELLS:,} may be empty.\n"
            "Delete stray cells far from the table, or save it as CSV."
        )


def _path_of_first_sheet(archive: zipfile.ZipFile) -> str:
    """Its path inside the zip. This raises KeyError if the workbook has no sheet."""
    parser = etree.XMLParser(resolve_entities=False)
    book = etree.fromstring(archive.read(_BOOK), parser)
    relations = etree.fromstring(archive.read(_RELATIONS), parser)
    path_by_id = {relation.get("Id"): relation.get("Target", "") for relation in relations}
    # A sheet's attribute `r:id` has a namespace, so lxml names it `{...}id`.
    sheets = book.iter("{*}sheet")  # in any namespace
    sheet_ids = (value for sheet in sheets for name, value in sheet.items() if name.endswith("}id"))
    first_id = next(sheet_ids, "")
    path = path_by_id[first_id]  # relative to xl/, or absolute
    return posixpath.normpath(posixpath.join("xl", path)).lstrip("/")


def _extent(sheet: IO[bytes]) -> tuple[str, int, int]:
    """The last column and the last row that hold a value, and the number of filled cells.

    The sheet states its own `dimension`, but that may be wrong.
    """
    columns = {b"A"}
    last_row = 0
    filled_count = 0
    unfinished_tag = b""  # the end of the previous block
    while block := sheet.read(_BLOCK_BYTES):
        block = unfinished_tag + block
        end_of_tags = block.rfind(b">") + 1
        after_tags = block[end_of_tags:]
        unfinished_tag = after_tags[-_BLOCK_BYTES:]  # it is cut, so that it cannot grow without limit
        if cells := _FILLED_CELL.findall(block[:end_of_tags]):
            cell_columns, cell_rows = zip(*cells, strict=True)
            columns.update(cell_columns)
            last_row = max(last_row, *map(int, set(cell_rows)))
            filled_count += len(cells)
    last_column = max((column.decode().upper() for column in columns), key=_column_number)
    return last_column, last_row, filled_count


def _column_number(letters: str) -> int:
    """A is 1, Z is 26, and AA is 27."""
    number = 0
    for letter in letters:
        number = number * _LETTERS + ord(letter) - ord("A") + 1
    return number
