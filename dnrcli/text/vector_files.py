"""Reads word vectors from GloVe, word2vec and fastText files."""

import shutil
import struct
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from dnrcli import progress
from dnrcli.datasets.files import BOM, InputFile, files_in, is_web_page
from dnrcli.errors import InputError, at_line

_FASTTEXT_MAGIC = struct.pack("<i", 793712314)  # the first bytes of a fastText model
_PICKLE_MAGIC = b"\x80"  # the first byte of a pickle
_SAMPLE_BYTES = 4096  # from the start of a file, to tell its format
_LOWEST_TEXT_BYTE = ord("\t")  # a lower byte shows that the file is binary
_LONGEST_WORD = 200  # bytes; only this much of a line is searched for its word
_SMALLEST_WIDTH = 2  # a word with fewer numbers after it is not taken for a vector


def read_vectors(path: Path, wanted: set[str]) -> dict[str, np.ndarray]:
    """The vector of each wanted word that the file has. Wanted words are in lower case.

    If the file has `Paris` but not `paris`, that vector is used for `paris`.
    """
    file = _choose_file(path)
    with file.open() as stream:
        start = stream.read(_SAMPLE_BYTES).removeprefix(BOM)
    _refuse_other_formats(file, start)
    if any(byte < _LOWEST_TEXT_BYTE for byte in start):
        entries = _binary_entries(file, wanted, is_fasttext=start.startswith(_FASTTEXT_MAGIC))
    else:
        entries = _text_entries(file, wanted)
    vectors: dict[str, np.ndarray] = {}
    for word, vector in entries:
        is_exact_match = word in wanted  # `paris` replaces the vector of `Paris`, but never the other way round
        if is_exact_match or word.lower() not in vectors:
            vectors[word.lower()] = vector
    return vectors


def _choose_file(path: Path) -> InputFile:
    """A zip may hold several files. The largest text file is chosen, or else the largest binary one."""
    files = files_in(path)
    if not files:
        raise InputError(f"{path} is an empty zip.")
    text_files = [file for file in files if not file.name.endswith(".bin")]
    chosen = max(text_files or files, key=lambda file: file.size or 0)
    if len(files) > 1:
        progress.note(f"Reading {chosen.path.name}, of the {len(files)} files in {path.name}.")
    return chosen


def _refuse_other_formats(file: InputFile, start: bytes) -> None:
    if start.startswith(_PICKLE_MAGIC):
        raise InputError(f"{file} is a pickle, which is unsafe to load. Export it with save_word2vec_format.")
    if is_web_page(start) and b">" in start:  # it begins with something like an HTML tag
        # A vector file may do that too, with a word such as <unk>. But then its first line ends with a number.
        first_line, _, _ = start.lstrip().partition(b"\n")
        last_field = first_line.split()[-1]
        if not _is_number(last_field):
            raise InputError(f"{file} is a web or error page, not a vector file. Download it again.")


def _text_entries(file: InputFile, wanted: set[str]) -> Iterator[tuple[str, np.ndarray]]:
    """The wanted words and their vectors. Each line is a word and its numbers; other words' lines are not parsed.

    The first line may be a header with the number of vectors and their width.
    """
    width = 0  # not known before the first line
    promised_vectors = 0
    vectors_seen = 0
    for line_number, line in _lines(file):
        if not width:
            header = _header(line)
            if header:
                promised_vectors, width = header
                continue
            width = _numbers_at_end(line)
            if width < _SMALLEST_WIDTH:
                raise at_line(file, line_number, "this is not a word followed by its vector.")
        vectors_seen += 1
        line_start = line[:_LONGEST_WORD]  # splitting the whole of every line would be slow
        first_field = line_start.split(maxsplit=1)[0]
        if first_field.decode(errors="replace").lower() in wanted:
            word, vector = _parse_line(file, line_number, line, width)
            if word.lower() in wanted:  # the whole word may be longer than its first field, as in `flood gate`
                yield word, vector
    if vectors_seen == 0 or vectors_seen < promised_vectors:
        raise InputError(f"{file} ends after {vectors_seen:,} vectors. Is it cut off?")
    # After the loop, `line` is the file's last line. Parsing it raises if the file is cut off inside that line.
    _parse_line(file, line_number, line, width)


def _lines(file: InputFile) -> Iterator[tuple[int, bytes]]:
    """Each line that is not blank, with its number."""
    with progress.task(f"Reading {file.path.name}", file.size) as advance:
        for first_line_number, block in file.blocks():  # a block is many whole lines
            for line_number, line in enumerate(block.split(b"\n"), first_line_number):
                if line[:_LONGEST_WORD].strip():
                    yield line_number, line
            advance(len(block))


def _header(line: bytes) -> tuple[int, int] | None:
    """The number of vectors and their width, if the line is a header such as `400000 300`."""
    match line.split():
        case [count, width] if count.isdigit() and width.isdigit():
            return int(count), int(width)
    return None


def _numbers_at_end(line: bytes) -> int:
    """How many numbers end the line. The first field is always a word, even if it is `2019`."""
    _word, *fields = line.split()
    count = 0
    for field in reversed(fields):
        if not _is_number(field):
            break
        count += 1
    return count


def _is_number(field: bytes) -> bool:
    try:
        float(field)
    except ValueError:
        return False
    return True


def _parse_line(file: InputFile, line_number: int, line: bytes, width: int) -> tuple[str, np.ndarray]:
    word, *fields = line.strip().rsplit(maxsplit=width)
    problem = f"a word and {width} finite numbers were expected. Is the file cut off?"
    try:
        vector = np.array([float(field) for field in fields], np.float32)
    except ValueError:
        raise at_line(file, line_number, problem) from None
    if len(vector) != width or not np.isfinite(vector).all():
        raise at_line(file, line_number, problem)
    return word.decode(errors="replace"), vector


def _binary_entries(file: InputFile, wanted: set[str], is_fasttext: bool) -> Iterator[tuple[str, np.ndarray]]:
    """The wanted words and their vectors, from a binary word2vec file or a fastText model."""
    from gensim.models import KeyedVectors
    from gensim.models.fasttext import load_facebook_vectors

    with tempfile.TemporaryDirectory() as folder, progress.task(f"Reading {file.path.name}"):
        path = file.path.absolute()
        is_inside_zip = not path.is_file()  # a member of a zip has a path that does not exist on disk
        if is_inside_zip or path.suffix.lower() == ".gz":  # gensim cannot read inside a zip, and misreads gzip
            path = Path(folder, "vectors.bin")
            with file.open() as source, path.open("wb") as target:
                shutil.copyfileobj(source, target)
        try:
            if is_fasttext:
                vectors = load_facebook_vectors(str(path))
            else:
                vectors = KeyedVectors.load_word2vec_format(str(path), binary=True, unicode_errors="replace")
        except (ValueError, EOFError, AssertionError, struct.error):
            raise InputError(f"{file} is cut off, or is not a word2vec or fastText file.") from None
    # fastText can make a vector for any word, from its letters.
    candidates = sorted(wanted) if is_fasttext else vectors.index_to_key
    for word in candidates:
        if word.lower() in wanted and word in vectors:
            yield word, vectors[word]
