"""Input files: plain, gzipped or inside a zip, read as whole lines."""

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

from dnrcli import limits
from dnrcli.errors import InputError, at_line

MIND_HOME = "MIND is published at https://msnews.github.io."
BOM = b"\xef\xbb\xbf"


@dataclass(frozen=True)
class InputFile:
    path: Path  # for a file in a zip, the zip's path followed by the file's
    size: int | None  # unpacked, where that is known
    opener: Callable[[], IO[bytes]]
    packed: int | None = None  # its size in a zip or gzip

    def __str__(self) -> str:
        return str(self.path)

    @classmethod
    def on_disk(cls, path: Path) -> "InputFile":
        if not path.is_file():  # a pipe
            return cls(path, None, lambda: path.open("rb"))
        size = path.stat().st_size
        if path.suffix.lower() == ".gz":
            return cls(path, None, lambda: path.open("rb"), packed=size)
        return cls(path, size, lambda: path.open("rb"))

    @classmethod
    def in_memory(cls, name: str, data: bytes) -> "InputFile":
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
        """The first bytes. Of a pipe none, because they could not be read again."""
        if self.size is None and self.packed is None:
            return b""
        with self.open() as stream:
            return stream.read(size)

    def read(self, limit: int = limits.TABLE_BYTES) -> bytes:
        data = io.BytesIO()
        with self.open() as stream:
            while max(self.size or 0, data.tell()) <= limit:
                check_packing(self.path, max(self.size or 0, data.tell()), self.packed)
                if not data.write(stream.read(2**24)):
                    return data.getvalue()
        raise InputError(f"{self} is larger than the limit of {limit // 2**20:,} MB. Split it.")

    def blocks(self, size: int = limits.LINE_BYTES) -> Iterator[tuple[int, bytes]]:
        """Runs of whole lines, each with the number of its first line. In a file without LF, CR becomes LF."""
        line = 1
        total = 0
        begun = b""
        only_cr = False
        with self.open() as stream:
            while chunk := stream.read(size):
                last = len(chunk) < size
                if not total:
                    chunk = chunk.removeprefix(BOM)
                    only_cr = b"\n" not in chunk
                if only_cr:
                    chunk = chunk.replace(b"\r", b"\n")
                if len(begun) + (chunk.find(b"\n") + 1 or len(chunk)) > limits.LINE_BYTES:
                    raise at_line(self, line, f"the line is longer than the limit of {limits.LINE_BYTES // 2**20} MB.")
                total += len(chunk)
                _check_unpacked(self.path, total)
                check_packing(self.path, total, self.packed)
                if end := len(chunk) if last else chunk.rfind(b"\n") + 1:
                    yield line, begun + memoryview(chunk)[:end]
                    line += chunk.count(b"\n")
                    begun = b""
                begun += chunk[end:]
        if begun:
            yield line, begun


def decode(file: object, data: bytes, first_line: int = 1) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = first_line + data.count(b"\n", 0, error.start)
        raise at_line(file, line, "the text is not UTF-8. Save the file as UTF-8.") from None


def is_web_page(start: bytes) -> bool:
    return start.removeprefix(BOM).lstrip()[:1] == b"<"


def files_in(source: Path) -> list[InputFile]:
    """The file itself, or the files in a zip, or those in a folder."""
    if not source.exists():
        raise InputError(f"{source} does not exist.")
    if source.is_dir():
        return [InputFile.on_disk(path) for path in sorted(source.iterdir()) if path.is_file() and path.name[0] != "."]
    if source.suffix.lower() != ".zip":
        return [InputFile.on_disk(source)]
    try:
        archive = zipfile.ZipFile(source)
    except zipfile.BadZipFile:
        with source.open("rb") as file:
            cause = "a web or error page, not a zip" if is_web_page(file.read(512)) else "cut off, or not a zip"
        raise InputError(f"{source} is {cause}. Download it again; {MIND_HOME}") from None
    files = []
    for member in sorted(archive.infolist(), key=lambda member: member.filename):
        inner = PurePosixPath(member.filename.replace("\\", "/").lstrip("/"))
        if member.is_dir() or inner.name.startswith("."):
            continue
        if member.flag_bits & 1:
            raise InputError(f"{source} needs a password. Unpack it first.")
        _check_unpacked(source / inner, member.file_size)
        files.append(InputFile(source / inner, member.file_size, partial(archive.open, member), member.compress_size))
    return files


def _check_unpacked(path: Path, size: int) -> None:
    if size > limits.UNPACKED_BYTES:
        raise InputError(f"{path} unpacks to more than the limit of {limits.UNPACKED_BYTES // 2**30} GB. Split it.")


def check_packing(path: Path, size: int, packed: int | None, advice: str = "If it is real, unpack it first.") -> None:
    """Refuse a small file that would fill the memory. Real logs unpack to 5 to 50 times their size."""
    if packed is not None and size > max(limits.PACKED_BYTES, limits.PACKING_RATIO * packed):
        raise InputError(f"{path} unpacks to more than the limit of {limits.PACKING_RATIO} times its size. {advice}")
