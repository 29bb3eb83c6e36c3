"""GloVe, word2vec and fastText files. Only the lines of wanted words are parsed."""

import shutil
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dnrcli import progress
from dnrcli.datasets.files import BOM, InputFile, files_in, is_web_page
from dnrcli.errors import InputError, at_line

_FASTTEXT = struct.pack("<i", 793712314)


def read_vectors(path: Path, wanted: set[str]) -> dict[str, np.ndarray]:
    """The vector of each wanted word. Where only `Paris` is listed, it serves for `paris`."""
    files = files_in(path)
    if not files:
        raise InputError(f"{path} is an empty zip.")
    file = max([file for file in files if not file.name.endswith(".bin")] or files, key=lambda file: file.size or 0)
    if len(files) > 1:
        progress.note(f"Reading {file.path.name}, of the {len(files)} files in {path.name}.")
    with file.open() as stream:
        start = stream.read(4096).removeprefix(BOM)
    if start[:1] == b"\x80":
        raise InputError(f"{file} is a pickle, which is unsafe to load. Export it with save_word2vec_format.")
    if is_web_page(start) and b">" in start and not _is_number(start.split(b"\n")[0].split()[-1]):
        raise InputError(f"{file} is a web or error page, not a vector file. Download it again.")
    binary = any(byte < 9 for byte in start)
    found: dict[str, np.ndarray] = {}
    for word, vector in _binary(file, wanted, start[:4] == _FASTTEXT) if binary else _text(file, wanted):
        if word in wanted or word.lower() not in found:
            found[word.lower()] = vector
    return found


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _text(file: InputFile, wanted: set[str]) -> Iterator[tuple[str, np.ndarray]]:
    width = promised = seen = 0
    last = (0, b"")
    with progress.task(f"Reading {file.path.name}", file.size) as advance:
        for first, block in file.blocks():
            for number, line in enumerate(block.split(b"\n"), first):
                head = line[:200].split(None, 1)
                if not head:
                    continue
                if not width:
                    fields = line.split()
                    if len(fields) == 2 and all(map(bytes.isdigit, fields)):
                        promised, width = map(int, fields)
                        continue
                    width = next((n for n, field in enumerate(fields[:0:-1]) if not _is_number(field)), len(fields) - 1)
                    if width < 2:
                        raise at_line(file, number, "this is not a word followed by its vector.")
                seen = seen + 1
                last = (number, line)
                if head[0].decode(errors="replace").lower() in wanted:
                    word, vector = _parse(file, number, line, width)
                    if word.lower() in wanted:  # it is not, if the token goes on after a space
                        yield word, vector
            advance(len(block))
    if seen < max(promised, 1):
        raise InputError(f"{file} ends after {seen:,} vectors. Is it cut off?")
    _parse(file, *last, width)


def _parse(file: InputFile, number: int, line: bytes, width: int) -> tuple[str, np.ndarray]:
    word, *numbers = line.strip().rsplit(None, width)
    try:
        vector = np.array([*map(float, numbers)], np.float32)
    except ValueError:
        vector = np.zeros(0, np.float32)
    if len(vector) != width or not np.isfinite(vector).all():
        raise at_line(file, number, f"a word and {width} finite numbers were expected. Is the file cut off?")
    return word.decode(errors="replace"), vector


def _binary(file: InputFile, wanted: set[str], fasttext: bool) -> Iterator[tuple[str, np.ndarray]]:
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    with tempfile.TemporaryDirectory() as folder, progress.task(f"Reading {file.path.name}"):
        path = file.path.absolute()
        if not path.is_file() or path.suffix.lower() == ".gz":  # gensim cannot read a zip, and misreads gzip
            path = Path(folder, "vectors.bin")
            with file.open() as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
        try:
            if fasttext:
                vectors = load_facebook_vectors(str(path))
            else:
                vectors = KeyedVectors.load_word2vec_format(str(path), binary=True, unicode_errors="replace")
        except (ValueError, EOFError, AssertionError, struct.error):
            raise InputError(f"{file} is cut off, or is not a word2vec or fastText file.") from None
    words = sorted(wanted) if fasttext else vectors.index_to_key  # fastText spells a vector for any word
    yield from ((word, vectors[word]) for word in words if word.lower() in wanted and word in vectors)
