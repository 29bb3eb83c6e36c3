"""Which files of a folder or zip are read. All others are named."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from dnrcli.datasets import ebnerd, mind
from dnrcli.datasets.files import InputFile, files_in
from dnrcli.datasets.tables.columns import listed
from dnrcli.datasets.tables.words import LOG_FILE, NEWS_FILE, holds_word
from dnrcli.errors import InputError
from dnrcli.store.artifacts import MANIFEST

_TABLE_TYPES = r"\.(csv|tsv|txt|jsonl|ndjson|json|parquet|xlsx|xls)"
_TABLE = re.compile(rf"((?!posts){NEWS_FILE}|{LOG_FILE})([-_ .(\d].*)?{_TABLE_TYPES}|.*\.(inter|item)")
_SITE_EXPORT = r"(sitemap|wordpress|export)"
_PART = re.compile(rf"(part-.*|(data|hour|day)?[-_ ]?\d[-_ :.\dthz]*)({_TABLE_TYPES})?")  # as in 2024-03-17T22.csv
_PARTS_FOLDER = re.compile(rf"{LOG_FILE}(\.zip)?")
_PARTITION = re.compile(r"(\w+=)?\d[-_\dt]*")  # a folder such as 2024-03-17 or hour=22
_DEPTH = 5  # of folders inside a source


@dataclass
class Selection:
    files: list[InputFile] = field(default_factory=list)
    optional: set[Path] = field(default_factory=set)  # of those, the ones to pass over if they lack a table's columns
    unread: list[str] = field(default_factory=list)


def select_files(path: Path) -> Selection:
    if not path.is_dir() and path.suffix.lower() != ".zip":
        return Selection(files_in(path))
    if (path / MANIFEST).is_file() and (path / "impressions.parquet").is_file():
        raise InputError(f"{path} is a dataset already. Give it to `dnr train`.")
    found, skipped = _files_below(path, _DEPTH)
    wanted = [file for file in found if _is_named_as_table(file) or _may_be_table(file)]
    if not wanted:
        raise InputError(
            f"{path} holds no news.tsv, behaviors.tsv, or table named news, clicks or impressions. Name the files.\n"
            f"It holds: {listed([file.path.name for file in found], 8)}."
        )
    files: dict[Path, InputFile] = {}
    for file in wanted:
        files.setdefault(file.path.parent / file.name, file)  # x.tsv over x.tsv.gz
    read = {file.path for file in wanted}
    return Selection(
        files=list(files.values()),
        optional={file.path for file in wanted if not _is_named_as_table(file)},
        unread=[file.path.name for file in found if file.path not in read] + [f"{inner.name}/" for inner in skipped],
    )


def _is_named_as_table(file: InputFile) -> bool:
    public = (mind.ENTITY_VECTORS, ebnerd.BEHAVIORS, ebnerd.HISTORY)
    return mind.is_named_as_behaviors(file) or file.name in public or bool(_TABLE.fullmatch(file.name))


def _may_be_table(file: InputFile) -> bool:
    """Whether its name has a table's word somewhere, or is only a time or a number."""
    if _PART.fullmatch(file.name):
        return bool(re.search(rf"{_TABLE_TYPES}$|^[^.]*$", file.name))
    if file.name.endswith(".xml"):
        return holds_word(file.name, _SITE_EXPORT) or holds_word(file.name, NEWS_FILE)
    if not re.search(rf"{_TABLE_TYPES}$", file.name):
        return False
    return holds_word(file.name, LOG_FILE) or holds_word(file.name, NEWS_FILE)


def _files_below(path: Path, depth: int) -> tuple[list[InputFile], list[Path]]:
    """A folder's files, and the folders in it that were not entered.

    It enters them all if it has no table of its own, and otherwise those where a log keeps its parts.
    """
    files = files_in(path)
    skipped: list[Path] = []
    if not path.is_dir():
        return files, skipped
    has_table = any(map(_is_named_as_table, files))
    for inner in sorted(path.iterdir()):
        name = inner.name.lower()
        if name.startswith(".") or (inner / MANIFEST).exists():
            continue
        holds_parts = _PARTS_FOLDER.fullmatch(name) or _PARTITION.fullmatch(name) or (inner / ebnerd.BEHAVIORS).exists()
        if inner.is_dir() and depth and (holds_parts or not has_table):
            inner_files, inner_skipped = _files_below(inner, depth - 1)
            files += inner_files
            skipped += inner_skipped
        elif inner.is_dir():
            skipped.append(inner)
        elif holds_parts and name.endswith(".zip") and not inner.with_suffix("").exists():
            files = [file for file in files if file.path != inner] + files_in(inner)
    return files, skipped
