"""Sorts the files that `build-dataset` is given into MIND's, EB-NeRD's and the user's own tables."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import polars as pl

from dnrcli import progress
from dnrcli.core.news import NEWS
from dnrcli.datasets import ebnerd, mind
from dnrcli.datasets.article_ids import check_some_match, match_addresses, one_row_each
from dnrcli.datasets.eligibility import eligible_column
from dnrcli.datasets.files import InputFile
from dnrcli.datasets.folders import select_files
from dnrcli.datasets.log_tables import LIST_COLUMNS, as_events, numbers_its_lists
from dnrcli.datasets.reader_ids import match_readers
from dnrcli.datasets.tables.columns import DESCRIBING, ColumnRules, NoSuchColumn, listed
from dnrcli.datasets.tables.reading import as_articles, read_tables
from dnrcli.datasets.tables.table import UserTable, is_named_as_news
from dnrcli.datasets.tables.words import LOG_FILE, NO_VALUE, holds_word
from dnrcli.datasets.threads import in_threads
from dnrcli.errors import InputError
from dnrcli.store.files import relative_path

_ABOUT_ARTICLES = ("title", *DESCRIBING)  # columns of a log


@dataclass
class InputTables:
    news: list[pl.DataFrame] = field(default_factory=list)  # the user's own first
    logs: list[pl.DataFrame] = field(default_factory=list)  # the user's own, as `as_events` gives them
    behaviors: dict[str, InputFile] = field(default_factory=dict)  # MIND's, by the name that `source` shows
    folders: list[ebnerd.Folder] = field(default_factory=list)
    entity_vectors: list[pl.DataFrame] = field(default_factory=list)
    titles_from_logs: bool = False  # whether `news` is only what a log says of its articles
    aliases: dict[str, str] = field(default_factory=dict)  # other names of categories
    counts: Counter[str] = field(default_factory=Counter)  # of rows that were left out
    unused_files: list[str] = field(default_factory=list)
    unused_columns: dict[str, list[str]] = field(default_factory=dict)  # by file

    def articles(self) -> pl.DataFrame:
        """One row an id. It has a column `eligible` if some table has."""
        rows = pl.concat([NEWS.to_frame(), *self.news], how="diagonal_relaxed")
        titles = rows.select("news_id", "title").filter(pl.col("title") != "")
        if clashes := titles.n_unique() - titles["news_id"].n_unique():
            progress.note(
                f"{clashes:,} rows repeat a news_id with another title. The first is kept, and your own tables come "
                "before MIND's and EB-NeRD's."
            )
        return one_row_each(rows)

    def ignored(self) -> list[str]:
        """What was not read, in words. Files with the same unread columns are named once."""
        files: dict[tuple[str, ...], list[str]] = {}
        for file, columns in self.unused_columns.items():
            if columns:
                files.setdefault(tuple(columns), []).append(file)
        lines = [f"files {listed(self.unused_files, 8)}"] if self.unused_files else []
        for unread, (first, *others) in files.items():
            lines.append(f"columns {listed(unread)} of {first}" + (f" and {len(others):,} more" if others else ""))
        return lines


@dataclass(frozen=True)
class _Part:
    """What one of the user's tables gave."""

    file: InputFile
    rows: pl.DataFrame  # events or articles
    counts: Counter[str]
    unused_columns: list[str]
    is_log: bool = False
    numbered: bool = False  # whether its lists' ids are only their rows' numbers
    articles: pl.DataFrame | None = None  # what a log says of its articles
    article_columns: Sequence[str] = ()  # the headers under which it says so


def gather(
    paths: Sequence[Path],
    target: Path,
    rules: ColumnRules,
    may_be_empty: bool = False,
    known: pl.DataFrame | None = None,
) -> InputTables:
    """Read all but the behaviors, which stream. Picture paths become relative to `target`.

    `known` is the news table of an existing dataset. Links and paths in the files are matched to its articles too.
    """
    sources = InputTables()
    files: dict[Path, InputFile] = {}
    optional: set[Path] = set()
    named: set[Path] = set()
    for selection in map(select_files, paths):
        files |= {file.path.resolve(): file for file in selection.files}
        optional |= selection.optional
        named |= {file.path for file in selection.files} - selection.optional
        sources.unused_files += selection.unread
    own = _take_public_files(list(files.values()), rules, sources)
    parts = _read_parts(own, optional - named, rules, target, sources)
    rules.check_used()
    _take_parts(parts, known, sources)
    if sum(map(bool, (sources.behaviors, sources.folders, sources.logs))) > 1:
        raise InputError(
            "The sources hold logs of several kinds: MIND's, EB-NeRD's or your own. Build one dataset from each."
        )
    if not (sum(map(len, [*sources.news, *sources.logs])) or sources.behaviors or sources.folders or may_be_empty):
        left_out = "".join(f" Left out: {count:,} {what}." for what, count in sources.counts.items() if count)
        raise InputError(f"No articles and no clicks in {', '.join(map(str, paths))}.{left_out}")
    return sources


def _take_public_files(files: Sequence[InputFile], rules: ColumnRules, sources: InputTables) -> list[InputFile]:
    """Put MIND's and EB-NeRD's files into `sources`, and return the others."""
    behaviors = [file for file in files if mind.is_behaviors(file, rules)]
    mind_folders = {file.path.parent for file in behaviors}
    histories = {file.path.parent: file for file in files if file.name == ebnerd.HISTORY}
    own = []
    for file in files:
        if file in behaviors:
            sources.behaviors[_source_name(file, list(sources.behaviors))] = file
        elif file.name == ebnerd.BEHAVIORS and file.path.parent in histories:
            name = _source_name(file, [folder.name for folder in sources.folders])
            sources.folders.append(ebnerd.Folder(name, file, histories[file.path.parent]))
        elif file.name == ebnerd.ARTICLES and histories:
            news, aliases = ebnerd.read_articles(file, sources.unused_columns)
            sources.news.append(news)
            sources.aliases |= aliases
        elif file.name == mind.ENTITY_VECTORS:
            sources.entity_vectors.append(mind.read_entity_vectors(file))
        elif file.name.endswith(".tsv") and mind.is_news(file, rules, file.path.parent in mind_folders):
            sources.news.append(mind.read_news(file))
        elif file.name != ebnerd.HISTORY:
            own.append(file)
    return own


def _read_parts(
    files: Sequence[InputFile], optional: set[Path], rules: ColumnRules, target: Path, sources: InputTables
) -> list[_Part]:
    def read(file: InputFile) -> list[_Part] | NoSuchColumn:
        try:
            tables = read_tables(file, rules)
            if len(tables) == 1:
                _check_is_news(tables[0], strictly=file.path in optional)
            return [_log_part(table) if table.is_log else _news_part(table, target) for table in tables]
        except NoSuchColumn as error:
            return error

    parts: list[_Part] = []
    errors = []
    with progress.task("Reading tables", len(files)) as advance:
        for file, result in zip(files, in_threads(read, ((file,) for file in files), workers=2), strict=True):
            if not isinstance(result, NoSuchColumn):
                parts += result
            elif file.path in optional:
                sources.unused_files.append(file.path.name)
                errors.append(result)
            else:
                raise result
            advance(1)
    if errors and not (parts or sources.news or sources.behaviors or sources.folders):
        raise errors[0]
    return parts


def _check_is_news(table: UserTable, strictly: bool) -> None:
    """A log whose column of readers has an unknown name must not pass for a table of articles."""
    if table.is_log:
        return
    name = table.file.name
    untitled = not table.has("title") and not is_named_as_news(table.file)
    timed = table.has("time") or table.has("date")
    named_as_log = holds_word(name, LOG_FILE) if strictly else re.match(LOG_FILE, name)
    if named_as_log or (untitled and (timed or strictly)):
        table.require("user_id", "news_id", "time")


def _unused_columns(table: UserTable, *also: str) -> list[str]:
    if table.has("time") and not table.splits_time:
        return table.unused("date", *also)
    return table.unused(*also)


def _news_part(table: UserTable, target: Path) -> _Part:
    counts = table.left_out.copy()
    news = _with_picture_paths(as_articles(table, counts=counts), table.file.path.parent, target)
    if table.has("eligible"):
        news = news.with_columns(eligible_column(table))
    return _Part(table.file, news, counts, _unused_columns(table))


def _log_part(table: UserTable) -> _Part:
    counts = table.left_out.copy()
    events = as_events(table, table.rules, counts)
    about = [name for name in _ABOUT_ARTICLES if table.has(name)]
    return _Part(
        table.file,
        events,
        counts,
        _unused_columns(table, *(name for name in LIST_COLUMNS if name not in events.columns)),
        is_log=True,
        numbered=numbers_its_lists(table),
        articles=_articles_of_log(table, about),
        article_columns=[table.source[name] for name in about],
    )


def _articles_of_log(table: UserTable, about: Sequence[str]) -> pl.DataFrame | None:
    """A log repeats each article many times, so only the rows that could add a field are read."""
    if not about or not table.has("news_id") or table.rows["news_id"].dtype.is_nested():
        return None
    ids = table.text("news_id")
    is_list = ids.str.starts_with("[") & ids.str.ends_with("]")
    filled = pl.DataFrame(
        {name: table.rows[name].is_not_null() if name == "tags" else table.text(name) != "" for name in about}
    )
    telling = filled.with_columns(ids).select(pl.any_horizontal(about) & pl.struct(pl.all()).is_first_distinct())
    table = table.where(telling.to_series() & ~ids.str.contains(NO_VALUE) & ~is_list)
    rows = table.rows.drop("time", "date", strict=False).rename({"published": "time"}, strict=False)
    return as_articles(replace(table, rows=rows, source=table.source | {"time": table.source.get("published", "")}))


def _take_parts(parts: Sequence[_Part], known: pl.DataFrame | None, sources: InputTables) -> None:
    """Put the user's tables into `sources`, with one id for each article and each reader."""
    news = [part.rows for part in parts if not part.is_log] + sources.news
    logs = _with_distinct_lists([part for part in parts if part.is_log])
    described = [] if news else [part.articles for part in parts if part.articles is not None]
    news, matched = match_addresses(news, [*logs, *described], known)
    sources.logs = match_readers(matched[: len(logs)], sources.counts)
    sources.news = [one_row_each(pl.concat(matched[len(logs) :]))] if described else news
    sources.titles_from_logs = bool(described)
    if known is None:
        check_some_match(news, sources.logs)
    for part in parts:
        sources.counts += part.counts
        unused = sources.unused_columns.setdefault(part.file.path.name, [])
        unused += [name for name in part.unused_columns if name not in unused]
        if not described:
            unused += [name for name in part.article_columns if name not in unused]


def _with_distinct_lists(parts: Sequence[_Part]) -> list[pl.DataFrame]:
    """Lists without ids are numbered on from file to file."""
    logs = []
    last = 0
    for part in parts:
        rows = part.rows
        if part.numbered and rows.height:
            numbers = rows["impression_id"].cast(pl.Int64) + last
            rows = rows.with_columns(numbers.cast(pl.String))
            last = numbers[-1]
        logs.append(rows)
    return logs


def _source_name(file: InputFile, taken: Sequence[str]) -> str:
    folder = file.path.absolute().parent.name.removesuffix(".zip")
    name = folder if file.name in ("behaviors.tsv", ebnerd.BEHAVIORS) else f"{folder}/{file.name}"
    return name if name not in taken else f"{name}-{len(taken) + 1}"


def _with_picture_paths(news: pl.DataFrame, folder: Path, target: Path) -> pl.DataFrame:
    path = pl.element()
    rooted = pl.when(path.str.contains(r"^(/|[A-Za-z][\w+.-]*:)")).then(path)
    inside = f"{relative_path(folder, target)}/" + path.str.replace_all("\\", "/", literal=True)
    return news.with_columns(pl.col("images").list.eval(rooted.otherwise(inside)))
