"""Sorts the files that `build-dataset` is given into MIND's files and the user's own tables."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from dnrcli import progress
from dnrcli.data import mind, tables
from dnrcli.data.files import InputFile, files_in
from dnrcli.errors import InputError

_TABLE = re.compile(r"(news|clicks)([-_ .(].*)?\.(csv|tsv|txt|jsonl|ndjson|json|parquet)")


@dataclass
class Sources:
    news: list[pl.DataFrame] = field(default_factory=list)
    clicks: list[pl.DataFrame] = field(default_factory=list)
    behaviors: dict[str, InputFile] = field(default_factory=dict)  # by the name that `source` shows
    entity_vectors: list[pl.DataFrame] = field(default_factory=list)

    def articles(self) -> pl.DataFrame:
        """One row an id: the first."""
        rows = pl.concat(self.news)
        news = rows.unique("news_id", keep="first", maintain_order=True)
        if clashes := rows.select("news_id", "title").n_unique() - news.height:
            progress.note(f"{clashes:,} rows repeat a news_id with another title; the first title is kept.")
        return news


def gather(paths: Sequence[Path], target: Path) -> Sources:
    """Read all but the behaviors, which stream. Picture paths become relative to `target`."""
    sources = Sources()
    files = {file.path.resolve(): file for path in paths for file in _wanted_files(path)}.values()
    mind_folders = {file.path.parent for file in files if _is_behaviors(file)}
    for file in files:
        if _is_behaviors(file):
            sources.behaviors[_source_name(file, sources)] = file
        elif file.name == "entity_embedding.vec":
            sources.entity_vectors.append(mind.read_entity_vectors(file))
        elif file.name.endswith(".tsv") and (
            (file.name == "news.tsv" and file.path.parent in mind_folders) or mind.looks_like_news(file)
        ):
            sources.news.append(mind.read_news(file))
        elif (table := tables.read_table(file)).holds_clicks:
            sources.clicks.append(tables.as_clicks(table))
        else:
            sources.news.append(_with_picture_paths(tables.as_articles(table), file.path.parent, target))
    if not sum(map(len, sources.news)):
        raise InputError(f"No articles in {', '.join(map(str, paths))}. Add MIND's news.tsv or a news table.")
    if sources.behaviors and sources.clicks:
        raise InputError("The sources hold both MIND's behaviors and a clicks table. Build one dataset from each.")
    return sources


def _is_behaviors(file: InputFile) -> bool:
    return bool(re.search(r"behaviou?rs.*\.(tsv|csv|txt)$", file.name))


def _wanted_files(path: Path) -> list[InputFile]:
    def wanted(place: Path) -> list[InputFile]:
        return [
            file
            for file in files_in(place)
            if _is_behaviors(file) or _TABLE.fullmatch(file.name) or file.name == "entity_embedding.vec"
        ]

    if not path.is_dir() and path.suffix.lower() != ".zip":
        return files_in(path)
    if (path / "manifest.json").is_file() and (path / "lists.parquet").is_file():
        raise InputError(f"{path} is a dataset already. Give it to `dnr train`.")
    files = wanted(path)
    if not files and path.is_dir():
        inner = (place for place in sorted(path.iterdir()) if place.is_dir() and not (place / "manifest.json").exists())
        files = [file for place in inner for file in wanted(place)]
    if not files:
        raise InputError(f"{path} holds no news.tsv, behaviors.tsv, or table named news or clicks. Name the files.")
    names = [file.path.parent / file.name for file in files]
    return [file for place, file in enumerate(files) if names[place] not in names[:place]]  # x.tsv over x.tsv.gz


def _source_name(file: InputFile, sources: Sources) -> str:
    folder = file.path.absolute().parent.name.removesuffix(".zip")
    name = folder if file.name == "behaviors.tsv" else f"{folder}/{file.name}"
    return name if name not in sources.behaviors else f"{name}-{len(sources.behaviors) + 1}"


def _with_picture_paths(news: pl.DataFrame, folder: Path, target: Path) -> pl.DataFrame:
    prefix = Path(os.path.relpath(folder.resolve(), target.resolve())).as_posix() + "/"
    path = pl.element()
    rooted = pl.when(path.str.contains(r"^(/|[A-Za-z][\w+.-]*:)")).then(path)
    inside = prefix + path.str.replace_all("\\", "/", literal=True)
    return news.with_columns(pl.col("images").list.eval(rooted.otherwise(inside)))
