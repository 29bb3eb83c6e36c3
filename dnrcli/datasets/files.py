"""Input files, which may be plain, gzipped or inside a zip. They are read whole, or in blocks of whole lines."""

import gzip
import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import IO

import numpy as np

from dnrcli import limits
from dnrcli.errors import InputError, at_line

MIND_HOME = "MIND is published at https://msnews.github.io."
BOM = b"\xef\xbb\xbf"  # the byte order mark, which some programs put before UTF-8 text
_READ_BYTES = 2**24  # this many bytes are read at a time
SNIFF_BYTES = 512  # enough to recognise a web page
_ENCRYPTED_FLAG = 1  # this bit is set in the `flag_bits` of an encrypted file in a zip
_MEGABYTE = 2**20
_GIGABYTE = 2**30


@dataclass(frozen=True)
class InputFile:
    """A file on disk, in a zip or in memory, or a pipe."""

    path: Path  # for a file in a zip, the zip's path followed by the file's
    size: int | None  # the unpacked size in bytes; None for a gzip file or a pipe
    opener: Callable[[], IO[bytes]]
    packed: int | None = None  # the stored size in bytes, before any unpacking; None for a plain file or a pipe

    def __str__(self) -> str:
        return str(self.path)

    @classmethod
    def on_disk(cls, path: Path) -> "InputFile":
        def opener() -> IO[bytes]:
            return path.open("rb")

        if not path.is_file():  # a pipe
            return cls(path, size=None, opener=opener)
        if path.suffix.lower() == ".gz":
            return cls(path, size=None, opener=opener, packed=path.stat().st_size)
        return cls(path, size=path.stat().st_size, opener=opener)

    @classmethod
    def in_memory(cls, name: str, data: bytes) -> "InputFile":
        """If `name` ends in `.gz`, the data is unpacked when it is read."""
        return cls(Path(name), len(data), partial(io.BytesIO, data), packed=len(data))

    @property
    def name(self) -> str:
        """The file's name in lower case, without `.gz`."""
        return self.path.name.lower().removesuffix(".gz")

    @contextmanager
    def open(self) -> Iterator[IO[bytes] | gzip.GzipFile]:
        try:
            with self.opener() as stream:
                yield gzip.GzipFile(fileobj=stream) if self.path.suffix.lower() == ".gz" else stream
        except (zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, EOFError, NotImplementedError) as error:
            raise InputError(f"{self} is damaged or cut off ({error}). Download or copy it again.") from None

    def start(self, size: int = 2**16) -> bytes:
        """The first bytes. A pipe gives none, because reading them would take them away from the next reader."""
        is_pipe = self.size is None and self.packed is None
        if is_pipe:
            return b""
        with self.open() as stream:
            return stream.read(size)

    def read(self, limit: int = limits.TABLE_BYTES) -> bytes:
        """All bytes, unpacked. A file of more than `limit` bytes is refused as soon as that is known."""
        data = io.BytesIO()
        with self.open() as stream:
            while True:
                known_size = max(self.size or 0, data.tell())
                if known_size > limit:
                    raise InputError(f"{self} is larger than the limit of {limit // _MEGABYTE:,} MB. Split it.")
                check_packing(self.path, known_size, self.packed)
                bytes_read = data.write(stream.read(_READ_BYTES))
                if not bytes_read:
                    return data.getvalue()

    def blocks(self, size: int = limits.LINE_BYTES) -> Iterator[tuple[int, bytes]]:
        """Blocks of whole lines, of about `size` bytes. Yields (number of the first line, block)."""
        line_number = 1
        total_bytes = 0
        unfinished_line = b""  # the end of the previous chunk
        ends_lines_with_cr = False  # old Macs end a line with a carriage return alone
        with self.open() as stream:
            while chunk := stream.read(size):
                is_last = len(chunk) < size
                if total_bytes == 0:
                    chunk = chunk.removeprefix(BOM)
                    ends_lines_with_cr = b"\n" not in chunk  # the first chunk decides for the whole file
                if ends_lines_with_cr:
                    chunk = chunk.replace(b"\r", b"\n")
                self._check_first_line(line_number, unfinished_line, chunk)
                total_bytes += len(chunk)
                _check_unpacked_size(self.path, total_bytes)
                check_packing(self.path, total_bytes, self.packed)
                after_last_newline = chunk.rfind(b"\n") + 1  # 0 if the chunk has no newline
                end_of_lines = len(chunk) if is_last else after_last_newline
                if end_of_lines:
                    yield line_number, unfinished_line + memoryview(chunk)[:end_of_lines]  # a view avoids one copy
                    line_number += _count_newlines(chunk)
                    unfinished_line = b""
                unfinished_line += chunk[end_of_lines:]
        if unfinished_line:
            yield line_number, unfinished_line

    def _check_first_line(self, line: int, unfinished_line: bytes, chunk: bytes) -> None:
        """Refuse a line that is too long.

        A chunk is within the limit, so only its first line can be too long: that line may start in an earlier chunk.
        """
        bytes_in_chunk = (chunk.index(b"\n") + 1) if b"\n" in chunk else len(chunk)
        if len(unfinished_line) + bytes_in_chunk > limits.LINE_BYTES:
            raise at_line(self, line, f"the line is longer than the limit of {limits.LINE_BYTES // _MEGABYTE} MB.")


def decode(file: object, data: bytes, first_line: int = 1) -> str:
    """The bytes as UTF-8 text. `file` and `first_line` are used only in the error."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise at_line(file, line, "the text is not UTF-8. Save the file as UTF-8.") from None


def is_web_page(start: bytes) -> bool:
    """Whether a file that starts with these bytes is HTML or XML."""
    return start.removeprefix(BOM).lstrip().startswith(b"<")


def files_in(source: Path) -> list[InputFile]:
    """The files in a folder or in a zip, without the hidden ones. If `source` is any other file, only that file."""
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if source.is_dir():
        paths = sorted(source.iterdir())
        return [InputFile.on_disk(path) for path in paths if path.is_file() and not path.name.startswith(".")]
    if source.suffix.lower() == ".zip":
        return _files_in_zip(source)
    return [InputFile.on_disk(source)]


def _files_in_zip(source: Path) -> list[InputFile]:
    try:
        archive = zipfile.ZipFile(source)
    except zipfile.BadZipFile:
        with source.open("rb") as file:
            start = file.read(SNIFF_BYTES)
        cause = "a web or error page, not a zip" if is_web_page(start) else "cut off, or not a zip"
        raise InputError(f"{source} is {cause}. Download it again; {MIND_HOME}") from None
    files = []
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        inner_path = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
        if member.is_dir() or inner_path.name.startswith("."):
            continue
        if member.flag_bits & _ENCRYPTED_FLAG:
            raise InputError(f"{source} needs a password. Unpack it first.")
        path = source / inner_path
        _check_unpacked_size(path, member.file_size)
        files.append(InputFile(path, member.file_size, partial(archive.open, member), packed=member.compress_size))
    return files


def _check_unpacked_size(path: Path, size: int) -> None:
    if size > limits.UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {limits.UNPACKED_BYTES // _GIGABYTE} GB. Split it.")


def check_packing(path: Path, size: int, packed: int | None, advice: str = "If it is real, unpack it first.") -> None:
    """Refuse a zip bomb: a small file that would fill the memory. Real logs unpack to 5 to 50 times their size.

    `size` is the unpacked size, and `packed` the compressed one. If `size` is within PACKED_BYTES, any ratio passes.
    """
    if packed is not None and size > max(limits.PACKED_BYTES, limits.PACKING_RATIO * packed):
        raise InputError(f"{path} unpacks to more than the limit of {limits.PACKING_RATIO} times its size. {advice}")


def _count_newlines(chunk: bytes) -> int:
    """numpy takes under half of the time of `bytes.count`."""
    return int(np.count_nonzero(np.frombuffer(chunk, np.uint8) == ord("\n")))
