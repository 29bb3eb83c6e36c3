"""Sorts the files that `build-dataset` is given into MIND's, EB-NeRD's and the user's own tables."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from dnrcli import progress
from dnrcli.core.news import NEWS, as_news
from dnrcli.datasets import ebnerd, mind
from dnrcli.datasets.files import InputFile, files_in
from dnrcli.datasets.log_tables import LIST_COLUMNS, as_events
from dnrcli.datasets.tables.columns import ColumnRules, listed
from dnrcli.datasets.tables.reading import NEWS_FILE, UserTable, as_articles, read_table
from dnrcli.datasets.threads import in_threads
from dnrcli.errors import InputError
from dnrcli.store.artifacts import MANIFEST
from dnrcli.store.files import relative_path

_LOG_FILE = r"(clicks?|impressions?|events?|interactions?|page_?views?)"
_TABLE_TYPES = r"\.(csv|tsv|txt|jsonl|ndjson|json|parquet|xlsx|xls)"
_TABLE = re.compile(rf"({NEWS_FILE}|{_LOG_FILE})([-_ .(\d].*)?{_TABLE_TYPES}|.*\.(inter|item)")
_ENTITY_VECTORS = "entity_embedding.vec"
_DEPTH = 3  # of folders inside a source


@dataclass
class Sources:
    news: list[pl.DataFrame] = field(default_factory=list)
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
        """One row an id: the first."""
        rows = pl.concat([NEWS.to_frame(), *self.news], how="diagonal_relaxed")
        news = rows.unique("news_id", keep="first", maintain_order=True)
        if clashes := rows.select("news_id", "title").n_unique() - news.height:
            progress.note(f"{clashes:,} rows repeat a news_id with another title; the first title is kept.")
        return news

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


def gather(paths: Sequence[Path], target: Path, rules: ColumnRules, may_be_empty: bool = False) -> Sources:
    """Read all but the behaviors, which stream. Picture paths become relative to `target`."""
    sources = Sources()
    files = list({file.path.resolve(): file for path in paths for file in _wanted_files(path, sources)}.values())
    mind_folders, own = {file.path.parent for file in files if _is_behaviors(file)}, []
    histories = {file.path.parent: file for file in files if file.name == ebnerd.HISTORY}
    for file in files:
        if _is_behaviors(file):
            sources.behaviors[_source_name(file, list(sources.behaviors))] = file
        elif file.name == ebnerd.BEHAVIORS and file.path.parent in histories:
            name = _source_name(file, [folder.name for folder in sources.folders])
            sources.folders.append(ebnerd.Folder(name, file, histories[file.path.parent]))
        elif file.name == ebnerd.ARTICLES and histories:
            news, aliases = ebnerd.read_articles(file, sources.unused_columns)
            sources.news.append(news)
            sources.aliases |= aliases
        elif file.name == _ENTITY_VECTORS:
            sources.entity_vectors.append(mind.read_entity_vectors(file))
        elif file.name.endswith(".tsv") and (
            (file.name == "news.tsv" and file.path.parent in mind_folders) or mind.looks_like_news(file)
        ):
            sources.news.append(mind.read_news(file))
        elif file.name != ebnerd.HISTORY:
            own.append(file)
    _read_tables(own, rules, target, sources)
    if sum(map(bool, (sources.behaviors, sources.folders, sources.logs))) > 1:
        raise InputError(
            "The sources hold logs of several kinds: MIND's, EB-NeRD's or your own. Build one dataset from each."
        )
    if not (sum(map(len, [*sources.news, *sources.logs])) or sources.behaviors or sources.folders or may_be_empty):
        raise InputError(f"No articles and no clicks in {', '.join(map(str, paths))}.")
    return sources


def _read_tables(files: Sequence[InputFile], rules: ColumnRules, target: Path, sources: Sources) -> None:
    def read(file: InputFile) -> tuple[UserTable, pl.DataFrame, Counter[str]]:
        table, counts = read_table(file, rules), Counter[str]()
        return table, as_events(table, rules, counts) if table.is_log else as_articles(table), counts

    headers: list[str] = []
    titles, titled = [], []
    with progress.task("Reading tables", len(files)) as advance:
        for table, rows, counts in in_threads(read, ((file,) for file in files), workers=2):
            headers += table.header
            sources.counts += counts
            unread = ["date"] if table.has("time") and not table.splits_time else []
            if table.is_log:
                sources.logs.append(rows)
                unread += [name for name in LIST_COLUMNS if name not in rows.columns]
                if table.has("title") and table.has("news_id"):
                    named = pl.DataFrame({"news_id": table.ids("news_id", filled=False), "title": table.text("title")})
                    titles.append(
                        named.filter(pl.all_horizontal(pl.all() != "")).unique(
                            "news_id", keep="first", maintain_order=True
                        )
                    )
                    titled.append((table.file.path.name, table.source["title"]))
            else:
                _check_is_news(table)
                sources.news.append(_with_picture_paths(rows, table.file.path.parent, target))
                unread.append("eligible")
            sources.unused_columns[table.file.path.name] = table.unused(*unread)
            advance(1)
    rules.check_used(headers)
    if titles and not sources.news:
        sources.news.append(as_news(pl.concat(titles).unique("news_id", keep="first", maintain_order=True)))
        sources.titles_from_logs = True
        return
    for file, column in titled:
        sources.unused_columns[file].append(column)


def _check_is_news(table: UserTable) -> None:
    """A log whose column of readers has an unknown name must not pass for a table of articles."""
    untitled = (
        not table.has("title") and (table.has("time") or table.has("date")) and not re.match(NEWS_FILE, table.file.name)
    )
    if untitled or re.match(_LOG_FILE, table.file.name):
        table.require("user_id", "news_id", "time")


def _is_behaviors(file: InputFile) -> bool:
    return bool(re.search(r"behaviou?rs.*\.(tsv|csv|txt)$", file.name))


def _is_wanted(file: InputFile) -> bool:
    return (
        _is_behaviors(file)
        or file.name in (_ENTITY_VECTORS, ebnerd.BEHAVIORS, ebnerd.HISTORY)
        or bool(_TABLE.fullmatch(file.name))
    )


def _wanted_files(path: Path, sources: Sources) -> list[InputFile]:
    if not path.is_dir() and path.suffix.lower() != ".zip":
        return files_in(path)
    if (path / MANIFEST).is_file() and (path / "impressions.parquet").is_file():
        raise InputError(f"{path} is a dataset already. Give it to `dnr train`.")
    found = _files_below(path, _DEPTH)
    sources.unused_files += [file.path.name for file in found if not _is_wanted(file)]
    files = {file.path.parent / file.name: file for file in reversed(found) if _is_wanted(file)}  # x.tsv over x.tsv.gz
    if not files:
        raise InputError(
            f"{path} holds no news.tsv, behaviors.tsv, or table named news, clicks or impressions. Name the files.\n"
            f"It holds: {listed([file.path.name for file in found], 8)}."
        )
    return list(reversed(files.values()))


def _files_below(path: Path, depth: int) -> list[InputFile]:
    """A folder's own files. Its folders count if it has no wanted file, or if they are where a log keeps its parts."""
    files = files_in(path)
    if not path.is_dir() or not depth:
        return files
    any_wanted = any(map(_is_wanted, files))
    for inner in sorted(path.iterdir()):
        if inner.name.startswith(".") or (inner / MANIFEST).exists():
            continue
        holds_parts = re.fullmatch(rf"{_LOG_FILE}(\.zip)?", inner.name.lower()) or (inner / ebnerd.BEHAVIORS).exists()
        if inner.is_dir() and (holds_parts or not any_wanted):
            files += _files_below(inner, depth - 1)
        elif holds_parts and inner.suffix.lower() == ".zip" and not inner.with_suffix("").exists():
            files = [file for file in files if file.path != inner] + files_in(inner)
    return files


def _source_name(file: InputFile, taken: Sequence[str]) -> str:
    folder = file.path.absolute().parent.name.removesuffix(".zip")
    name = folder if file.name in ("behaviors.tsv", ebnerd.BEHAVIORS) else f"{folder}/{file.name}"
    return name if name not in taken else f"{name}-{len(taken) + 1}"


def _with_picture_paths(news: pl.DataFrame, folder: Path, target: Path) -> pl.DataFrame:
    path = pl.element()
    rooted = pl.when(path.str.contains(r"^(/|[A-Za-z][\w+.-]*:)")).then(path)
    inside = f"{relative_path(folder, target)}/" + path.str.replace_all("\\", "/", literal=True)
    return news.with_columns(pl.col("images").list.eval(rooted.otherwise(inside)))
