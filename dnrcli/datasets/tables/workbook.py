"""Reads the first sheet of an Excel workbook. An xlsx file is a zip of XML files."""

import io
import posixpath
import re
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import polars as pl
from lxml import etree

from dnrcli import limits, progress
from dnrcli.datasets.files import InputFile, check_packing
from dnrcli.datasets.tables.columns import listed
from dnrcli.errors import InputError

_XLSX_SIGNATURE = b"PK\x03\x04"  # any zip starts like this
_XLS_SIGNATURE = b"\xd0\xcf\x11\xe0"  # Excel's older, binary format
SIGNATURES = (_XLSX_SIGNATURE, _XLS_SIGNATURE)  # the first bytes of such files
_BOOK = "xl/workbook.xml"  # lists the sheets, each with the id of a relation
_RELATIONS = "xl/_rels/workbook.xml.rels"  # gives the file for each such id

# A cell may give its address in the attribute `r`, and a row may give its number there. Both are optional.
_PREFIX = rb"(?:\w+:)?"  # of a namespace, such as the `x:` of <x:row>
# Matches a cell's r="B12", or a row's r="12".
_ADDRESS = re.compile(rb"""\sr\s*=\s*["'](?P<column>[A-Za-z]{0,7})(?P<row>\d{1,10})["']""")
# The start tag of a cell with a value, as in <c r="B12">. The groups are B and 12, or empty if it has no address.
_FILLED_CELL = re.compile(
    rb"""
    < %b c (?=[\s>])    # the prefix, and the tag's name
    (?: [^<>]*? %b )?   # any attributes before the address, and the address
    [^<>]*              # any other attributes
    (?<!/) >            # only an empty cell's tag ends with />
    """
    % (_PREFIX, _ADDRESS.pattern),
    re.VERBOSE,
)
# Matches <row r="12">, <row/>, <c t="s"> and <c/>, for example.
_ROW_OR_CELL_START = rb"<" + _PREFIX + rb"(?P<name>row|c)(?=[\s/>])[^<>]*>"
_ROW_END = rb"</" + _PREFIX + rb"row\s*>"
_ROW_OR_CELL_TAG = re.compile(_ROW_OR_CELL_START + rb"|" + _ROW_END)
_BLOCK_BYTES = 2**22  # a sheet's XML is read 4 MiB at a time
_LETTERS = 26  # in the alphabet, which names the columns


class _Extent(NamedTuple):
    """How far the cells with a value reach, and how many there are. Columns and rows count from 1."""

    last_column: int
    last_row: int
    filled_count: int


def first_sheet(file: InputFile, data: bytes) -> bytes:
    """The first sheet as CSV, with one line for each row. `data` is the content of `file`."""
    import fastexcel

    errors_of_damage = (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, KeyError, etree.XMLSyntaxError)
    try:
        if data.startswith(_XLSX_SIGNATURE):
            _check_size(file, zipfile.ZipFile(io.BytesIO(data)))
        book = fastexcel.read_excel(data)
        sheet = book.load_sheet(0, header_row=None, skip_rows=0, dtypes="string").to_polars()
    except (*errors_of_damage, fastexcel.FastExcelError, pl.exceptions.PolarsError):
        raise InputError(f"{file} is a zip, or a damaged workbook. Save the sheet again, as xlsx or CSV.") from None
    other_sheets = book.sheet_names[1:]
    if other_sheets:
        progress.note(f"Not read: sheets {listed(other_sheets)} of {file}. Only the first sheet is read.")
    return sheet.write_csv(include_header=False).encode()


def _check_size(file: InputFile, archive: zipfile.ZipFile) -> None:
    """Refuse a sheet that is too large.

    fastexcel allocates every cell up to the last row and column. If it cannot, it aborts the whole process.
    """
    members = archive.infolist()
    unpacked_size = sum(member.file_size for member in members)
    packed_size = sum(member.compress_size for member in members)
    check_packing(file.path, unpacked_size, packed_size, advice="Save the sheet as CSV.")  # refuses a zip bomb
    if _BOOK not in archive.namelist():  # This zip is not an xlsx file, so we cannot measure its sheet.
        return
    # The sheet states its own size in the element `dimension`, but that may be wrong. So we look at its cells.
    path = _path_of_first_sheet(archive)
    extent = _extent_from_addresses(_blocks_of_whole_tags(archive, path))
    if extent is None:
        extent = _extent_by_counting(_blocks_of_whole_tags(archive, path))
    cell_count = extent.last_column * extent.last_row
    empty_count = cell_count - extent.filled_count
    if cell_count > limits.SHEET_CELLS or empty_count > limits.SHEET_EMPTY_CELLS:
        corner = f"{_column_letters(extent.last_column)}{extent.last_row}"
        raise InputError(
            f"{file}: its sheet reaches to {corner}. The limit is {limits.SHEET_CELLS:,} cells, "
            f"of which {limits.SHEET_EMPTY_CELLS:,} may be empty.\n"
            "Delete stray cells far from the table, or save it as CSV."
        )


def _path_of_first_sheet(archive: zipfile.ZipFile) -> str:
    """The path of the first sheet's file inside the zip. This raises KeyError if the workbook has no sheet."""
    parser = etree.XMLParser(resolve_entities=False)
    book = etree.fromstring(archive.read(_BOOK), parser)
    relations = etree.fromstring(archive.read(_RELATIONS), parser)
    path_by_id = {relation.get("Id"): relation.get("Target", "") for relation in relations}
    # A sheet's attribute `r:id` has a namespace, so lxml names it `{...}id`.
    sheets = book.iter("{*}sheet")  # in any namespace
    sheet_ids = (value for sheet in sheets for name, value in sheet.items() if name.endswith("}id"))
    first_id = next(sheet_ids, "")
    path = path_by_id[first_id]  # relative to xl/, or absolute; `join` drops "xl" before an absolute path
    return posixpath.normpath(posixpath.join("xl", path)).lstrip("/")


def _blocks_of_whole_tags(archive: zipfile.ZipFile, path: str) -> Iterator[bytes]:
    """The XML file at `path`, in blocks that do not end inside a tag."""
    unfinished_tag = b""  # the end of the previous block
    with archive.open(path) as stream:
        while block := stream.read(_BLOCK_BYTES):
            block = unfinished_tag + block
            end_of_tags = block.rfind(b">") + 1
            after_tags = block[end_of_tags:]
            unfinished_tag = after_tags[-_BLOCK_BYTES:]  # it is cut, so that it cannot grow without limit
            yield block[:end_of_tags]


def _extent_from_addresses(blocks: Iterable[bytes]) -> _Extent | None:
    """This is the quick way to measure a sheet. It gives None if some filled cell has no address."""
    columns = {b"A"}  # the letters of the columns seen. With A, even an empty sheet has a last column.
    last_row = 0
    filled_count = 0
    for block in blocks:
        addresses = _FILLED_CELL.findall(block)
        if not addresses:
            continue
        cell_columns, cell_rows = zip(*addresses, strict=True)
        columns.update(cell_columns)
        if b"" in columns:  # a cell without an address
            return None
        row_numbers = [int(row) for row in set(cell_rows)]
        last_row = max(last_row, *row_numbers)
        filled_count += len(addresses)
    last_column = max(_column_number(letters) for letters in columns)
    return _Extent(last_column, last_row, filled_count)


def _extent_by_counting(blocks: Iterable[bytes]) -> _Extent:
    """This is the slow way to measure a sheet. It also works if cells have no address."""
    last_column = 1
    last_row = 0
    filled_count = 0
    for column, row in _filled_cells(blocks):
        last_column = max(last_column, column)
        last_row = max(last_row, row)
        filled_count += 1
    return _Extent(last_column, last_row, filled_count)


def _filled_cells(blocks: Iterable[bytes]) -> Iterator[tuple[int, int]]:
    """The column and the row of each cell with a value.

    A cell without an address follows the previous cell of its row. A row without a number follows the previous row.
    """
    row = 1
    column = 0  # of the latest cell in this row
    for block in blocks:
        for tag in _ROW_OR_CELL_TAG.finditer(block):
            is_end_tag = tag[0].startswith(b"</")  # only </row> matches, and not </c>
            is_empty = tag[0].endswith(b"/>")
            address = _ADDRESS.search(tag[0])
            if tag["name"] == b"c":
                column = _column_number(address["column"]) if address else column + 1
                row_of_cell = int(address["row"]) if address else row
                if not is_empty:
                    yield column, row_of_cell
                continue
            # From here on, the tag is a row's.
            if address:
                row = int(address["row"])
            if is_end_tag or is_empty:
                row += 1
                column = 0


def _column_number(letters: bytes) -> int:
    """A is 1, Z is 26, and AA is 27."""
    number = 0
    for letter in letters.decode().upper():
        place_in_alphabet = ord(letter) - ord("A") + 1
        number = number * _LETTERS + place_in_alphabet
    return number


def _column_letters(number: int) -> str:
    """1 is A, 26 is Z, and 27 is AA."""
    letters = ""
    while number:
        number, last_letter = divmod(number - 1, _LETTERS)  # `last_letter` is 0 for A
        letters = chr(ord("A") + last_letter) + letters
    return letters
