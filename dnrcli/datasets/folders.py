"""Chooses the files of a folder or zip to read, by their names. The build's summary lists the other files."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from dnrcli.datasets import ebnerd, mind
from dnrcli.datasets.files import InputFile, files_in
from dnrcli.datasets.tables.columns import listed
from dnrcli.datasets.tables.words import LOG_FILE, NEWS_FILE, holds_word
from dnrcli.errors import InputError
from dnrcli.store.artifacts import MANIFEST

_TABLE_SUFFIX = r"\.(csv|tsv|txt|jsonl|ndjson|json|parquet|xlsx|xls)"
# NEWS_FILE matches a word such as `news`, `articles` or `posts`. LOG_FILE matches one such as `clicks` or `events`.
# A file named `posts` might not hold news. So it is only tried (see `_may_be_table`), and skipped if it does not fit.
_NEWS_WORD_BUT_NOT_POSTS = rf"(?!posts){NEWS_FILE}"
_OPTIONAL_DETAIL = r"([-_ .(\d].*)?"  # a separator or a digit, and then anything: "-2024", "2" or " (copy)"
# As in news.csv or clicks-2024.json.
_NEWS_OR_LOG_NAME = re.compile(rf"({_NEWS_WORD_BUT_NOT_POSTS}|{LOG_FILE}){_OPTIONAL_DETAIL}{_TABLE_SUFFIX}")
_RECBOLE_SUFFIXES = (".inter", ".item")  # the interactions and the items, in the format of the library RecBole
_SITE_EXPORT = r"(sitemap|wordpress|export)"  # a word in the name of an XML file that lists a site's articles
_OPTIONAL_PREFIX = r"(data|hour|day)?[-_ ]?"  # as in "day_"
_NUMBER_OR_TIME = r"\d[-_ :.\dthz]*"  # as in 0001, 22h or 2024-03-17t22:00z. Names are matched in lower case.
# One part of a large log, as in part-0001.parquet, day_3.csv or 2024-03-17t22.csv.
_PART_NAME = re.compile(rf"(part-.*|{_OPTIONAL_PREFIX}{_NUMBER_OR_TIME})({_TABLE_SUFFIX})?")
_LOG_FOLDER = re.compile(rf"{LOG_FILE}(\.zip)?")  # as in clicks/ or clicks.zip
# An optional `key=`, and then a number or a date, as in hour=22/ or 2024-03-17/.
_PARTITION_FOLDER = re.compile(r"(\w+=)?\d[-_\dt]*")
_DEEPEST = 5  # at most this many levels of subfolders are searched


@dataclass
class Selection:
    """The files of one source that are to be read, and the names of the rest."""

    files: list[InputFile] = field(default_factory=list)  # to read
    optional: set[Path] = field(default_factory=set)  # these `files` are skipped if they lack the expected columns
    unread: list[str] = field(default_factory=list)  # the names of the other files and folders


def select_files(path: Path) -> Selection:
    is_single_file = not path.is_dir() and path.suffix.lower() != ".zip"
    if is_single_file:
        return Selection(files_in(path))
    if (path / MANIFEST).is_file() and (path / "impressions.parquet").is_file():
        raise InputError(f"{path} is a dataset already. Give it to `dnr train`.")
    all_files, skipped_folders = _files_below(path, _DEEPEST)
    tables = [file for file in all_files if _is_named_as_table(file) or _may_be_table(file)]
    if not tables:
        raise InputError(
            f"{path} holds no news.tsv, behaviors.tsv, or table named news, clicks or impressions. Name the files.\n"
            f"It holds: {listed([file.path.name for file in all_files], most=8)}."
        )
    distinct_tables: dict[Path, InputFile] = {}
    for file in tables:
        # `file.name` lacks any `.gz`, and the files are sorted. So of x.tsv and x.tsv.gz, only x.tsv is read.
        distinct_tables.setdefault(file.path.parent / file.name, file)
    table_paths = {file.path for file in tables}
    unread_files = [file.path.name for file in all_files if file.path not in table_paths]
    return Selection(
        files=list(distinct_tables.values()),
        optional={file.path for file in tables if not _is_named_as_table(file)},
        unread=unread_files + [f"{folder.name}/" for folder in skipped_folders],
    )


def _is_named_as_table(file: InputFile) -> bool:
    """Whether the file's name leaves no doubt that it should be read. MIND and EB-NeRD are public datasets."""
    return (
        mind.is_named_as_behaviors(file)
        or file.name in (mind.ENTITY_VECTORS, ebnerd.BEHAVIORS, ebnerd.HISTORY)
        or file.name.endswith(_RECBOLE_SUFFIXES)
        or bool(_NEWS_OR_LOG_NAME.fullmatch(file.name))
    )


def _may_be_table(file: InputFile) -> bool:
    """Whether the file is worth trying: its name contains a word such as `clicks`, or is a time or a number."""
    has_table_suffix = bool(re.search(rf"{_TABLE_SUFFIX}$", file.name))
    if _PART_NAME.fullmatch(file.name):
        return has_table_suffix or "." not in file.name
    if file.name.endswith(".xml"):
        return holds_word(file.name, _SITE_EXPORT) or holds_word(file.name, NEWS_FILE)
    has_table_word = holds_word(file.name, LOG_FILE) or holds_word(file.name, NEWS_FILE)
    return has_table_suffix and has_table_word


def _files_below(path: Path, levels_left: int) -> tuple[list[InputFile], list[Path]]:
    """The files of a folder and of its subfolders, and the subfolders that were not entered.

    If the folder has no table, all subfolders are entered. If it has a table, its subfolders are probably unrelated,
    so only those with parts of a log are entered.
    """
    files = files_in(path)
    skipped: list[Path] = []
    if not path.is_dir():
        return files, skipped
    has_table = any(map(_is_named_as_table, files))
    for child in sorted(path.iterdir()):
        was_written_by_dnr = (child / MANIFEST).exists()
        if child.name.startswith(".") or was_written_by_dnr:
            continue
        if child.is_dir():
            is_worth_entering = not has_table or _holds_parts_of_log(child)
            if levels_left and is_worth_entering:
                child_files, child_skipped = _files_below(child, levels_left - 1)
                files += child_files
                skipped += child_skipped
            else:
                skipped.append(child)
        elif child.suffix.lower() == ".zip" and _holds_parts_of_log(child):
            is_unpacked = child.with_suffix("").exists()
            if not is_unpacked:  # otherwise the unpacked folder is read, and the zip would repeat it
                # The zip's contents replace the zip in `files`.
                files = [file for file in files if file.path != child] + files_in(child)
    return files, skipped


def _holds_parts_of_log(path: Path) -> bool:
    """Whether this folder or zip looks as if it holds the files of a log, as clicks/ and hour=22/ do."""
    name = path.name.lower()
    if _LOG_FOLDER.fullmatch(name) or _PARTITION_FOLDER.fullmatch(name):
        return True
    return (path / ebnerd.BEHAVIORS).exists()  # one of EB-NeRD's folders
