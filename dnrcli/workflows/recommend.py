"""Today's reading list."""

import re
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from dnrcli import limits, progress
from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.dataset import SPLITS, Dataset
from dnrcli.core.histories import Histories
from dnrcli.core.news import NEWS, as_news
from dnrcli.errors import InputError, UsageError
from dnrcli.live.readers import ReadingRecord
from dnrcli.reading.articles import read_articles, short_id, with_ids
from dnrcli.reading.by_model import ModelOpinion, strongest_causes
from dnrcli.reading.profile import KEPT, Profile, editing
from dnrcli.reading.ranking import Ranking
from dnrcli.reading.stories import story_numbers
from dnrcli.reading.terms import split_keywords
from dnrcli.sources.files import InputFile, files_in
from dnrcli.store import artifacts
from dnrcli.workflows.train import TrainedModel, load_model

_REPEATS_WITHIN = timedelta(days=30)  # after this, a shown headline may be news again; the same item never is


@dataclass(frozen=True)
class Wishes:
    interest: str = ""
    exclude: str = ""
    top: int = 10
    since: timedelta | None = None
    min_score: float = 0.0
    again: bool = False


@dataclass(frozen=True)
class ReadingList:
    items: list[dict[str, Any]]
    summary: str


def recommend(
    wishes: Wishes,
    news: Sequence[Path] = (),
    profile: Path | None = None,
    model: Path | None = None,
    user: str | None = None,
    dataset: Path | None = None,
    encoder: str = "auto",
) -> ReadingList:
    """Without `news`, the articles are those shown on the last day of the dataset."""
    typed = split_keywords(wishes.interest)
    if not (typed or profile or user):
        raise UsageError("Say who is reading: --interest, --profile or --user.")
    if not (model or dataset) and (user or not news):
        raise UsageError("--user needs a MODEL or --dataset." if user else "Name the articles with --news; - is stdin.")
    trained = load_model(model) if model else None
    data = None if news and not user else trained.dataset(dataset) if trained else Dataset.open(dataset or Path())
    if trained and data and user and not (news or typed or profile or wishes.exclude or wishes.since):
        return _live_list(trained, data, user, wishes)
    read, categories = _history(data, user) if data and user else (NEWS.to_frame(), [])
    articles = _last_day(data) if data and not news else read_articles([file for path in news for file in _files(path)])
    now = datetime.now(UTC).replace(tzinfo=None)
    with editing(profile, create=True) if profile else nullcontext(Profile()) as reader:
        known = {interest.lower() for interest in reader.interests}
        reader.interests += [keyword for keyword in typed if keyword.lower() not in known]
        items = []
        if articles.height:
            liked, skipped = _table(reader.rated(True)), _table(reader.rated(False))
            opinion = None
            if trained:
                history = pl.concat([read, liked])
                opinion = ModelOpinion(
                    trained.name, trained.recommender, articles, history, reader.interests, user or "", categories
                )
            # A model that ranks has read the dataset's history, so the words of it are not counted again.
            liked = liked if trained else pl.concat([read, liked])
            ranking = Ranking(articles, reader.interests, liked, skipped, reader.reader(), encoder, opinion)
            items = _choose(ranking, articles, read, reader, wishes, now)
    about = f" for {', '.join(reader.interests)}" if reader.interests else ""
    return ReadingList(items, f"{len(items):,} of {articles.height:,} articles{about}")


def _choose(
    ranking: Ranking, articles: pl.DataFrame, read: pl.DataFrame, reader: Profile, wishes: Wishes, now: datetime
) -> list[dict[str, Any]]:
    """The best article of each story that is still wanted. The profile remembers them."""
    count, lately = articles.height, (now - _REPEATS_WITHIN).date().isoformat()
    away = {key: item for key, item in reader.shown.items() if key in reader.verdicts or not wishes.again}
    earlier = pl.concat([read, _table([item for item in away.values() if item["day"] >= lately])])
    stories = story_numbers(pl.concat([articles.select(NEWS.names()), earlier]))
    stories, told = stories[:count], {*stories[count:], *stories[:count][articles["id"].is_in(list(away)).to_numpy()]}
    allowed = ranking.scores >= wishes.min_score
    if wishes.since is not None:
        allowed &= (articles["time"] >= now - min(wishes.since, timedelta(days=50_000))).fill_null(True).to_numpy()
    for keyword in split_keywords(wishes.exclude):
        allowed &= ranking.terms.match(keyword)[:count] < 0.8
    sources = np.bincount(stories)
    order = np.lexsort((-articles["time"].dt.epoch("s").fill_null(0).to_numpy(), -sources[stories], -ranking.scores))
    order = order[(allowed & ~np.isin(stories, list(told)))[order]]
    rows = order[np.sort(np.unique(stories[order], return_index=True)[1])][: wishes.top]
    items = []
    for row, item, reason in zip(
        rows.tolist(), articles[rows].iter_rows(named=True), ranking.reasons(rows), strict=True
    ):
        kept = {key: item[key] for key in KEPT} | {"tags": ranking.terms.tags(row), "day": now.date().isoformat()}
        if item["id"] not in reader.verdicts:
            reader.shown[item["id"]] = kept
        items.append(_item(item, float(ranking.scores[row]), reason, int(sources[stories[row]]) - 1))
    return items


def _table(items: Sequence[dict[str, Any]]) -> pl.DataFrame:
    return as_news(pl.DataFrame([{key: item[key] for key in KEPT} for item in items], dict.fromkeys(KEPT, pl.String)))


def _files(path: Path) -> list[InputFile]:
    if str(path) == "-":
        return [InputFile.in_memory("standard input", sys.stdin.buffer.read(limits.FEED_BYTES + 1))]
    if re.match(r"https?:/", str(path)):
        raise InputError("dnr fetches nothing. Pipe the feed in: curl -s URL | dnr recommend --news - ...")
    if (path / artifacts.MANIFEST).is_file():
        return [InputFile.on_disk(Dataset.open(path).path / "news.parquet")]
    return [file for file in files_in(path) if not path.is_dir() or not re.match("behaviou?rs|clicks", file.name)]


def _live_list(model: TrainedModel, dataset: Dataset, user: str, wishes: Wishes) -> ReadingList:
    """The list that `dnr lists` and the service give this reader. A score is the share of the pool that it leads."""
    from dnrcli.core.replay import REPLAY
    from dnrcli.workflows.lists import open_site

    site, time = open_site(model, dataset, REPLAY)
    requests, pool = (
        site.requests(np.array([_reader(site.catalogue, dataset, user)], np.int32), time),
        site.candidates(time),
    )
    listing = site.recommend(requests, pool, wishes.top, reasons=True)
    articles, reasons = site.catalogue.news[listing.articles.values], listing.reasons or []
    if not all(reasons):
        causes = [f"“{title}”" for title in site.catalogue.news["title"].gather(requests.history.values)]
        reasons = strongest_causes(model.name, site.session, requests, listing.articles.values, causes)
    items = [
        _item(
            row | {"id": short_id(row["news_id"], row["url"], row["title"]), "feed": ""},
            1 - place / len(pool),
            reason,
            0,
        )
        for place, (row, reason) in enumerate(zip(articles.iter_rows(named=True), reasons, strict=True))
    ]
    items = [item for item in items if item["score"] >= wishes.min_score]
    return ReadingList(items, f"{len(items):,} of {len(pool):,} articles, as of {clock.written(time)} UTC")


def _reader(catalogue: Catalogue, dataset: Dataset, user: str) -> int:
    number = catalogue.readers.number(user)
    if number < 0:
        examples = ", ".join(catalogue.readers.names.head(3))
        raise InputError(
            f"{dataset.path} has no user {user!r}. Its users have ids such as: {examples or 'it has none'}."
        )
    return number


def _item(article: dict[str, Any], score: float, reason: str, other_sources: int) -> dict[str, Any]:
    return (
        {key: article[key] for key in ("id", "news_id", "title", "url")}
        | {"score": round(score, 4), "reason": reason, "feed": article["feed"], "other_sources": other_sources}
        | {"time": article["time"] and f"{article['time']:%Y-%m-%dT%H:%M:%SZ}", "abstract": article["abstract"]}
    )


def _history(dataset: Dataset, user: str) -> tuple[pl.DataFrame, list[str]]:
    """All that the user has read, oldest first, and their interest."""
    past = dataset.everything()
    catalogue = past.catalogue
    read = ReadingRecord.of(past).histories(np.array([_reader(catalogue, dataset, user)]))
    interest = catalogue.interests(Histories.of(read))
    return catalogue.news[read.values], catalogue.topics.names_of(interest.values).to_list()


def _last_day(dataset: Dataset) -> pl.DataFrame:
    news = dataset.news
    if splits := [split for split in SPLITS if dataset.size(split)]:
        past = dataset.past(splits[-1], events=False)
        day = int(past.impressions.time[-1]) // clock.DAY * clock.DAY
        news = news[past.since(day).named_articles(newest=0)]
        progress.note(f"Ranking the articles that were shown on {clock.written(day)[:10]}.")
    return with_ids(news.with_columns(feed=pl.lit("")))
