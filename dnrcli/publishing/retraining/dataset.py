"""Builds a retraining's dataset from what a service holds: its starting events and its log."""

from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.core import clock
from dnrcli.core.ages import HOUR
from dnrcli.core.context import context_as_columns
from dnrcli.core.dataset import Dataset
from dnrcli.core.events import Clicks, Origin
from dnrcli.core.ids import Ids
from dnrcli.core.news import NEWS, with_pictures_under
from dnrcli.core.segments import COLUMN_PREFIX, names_in, take_segments
from dnrcli.publishing.retraining.verdict import Holdout
from dnrcli.site.journal import NO_LIST_ID, Journal
from dnrcli.site.shown_lists import ShownLists
from dnrcli.site.sources import SiteSources
from dnrcli.workflows.build import build_dataset
from dnrcli.workflows.logged import training_tables


def build(sources: SiteSources, holdout: Holdout, folder: Path, pictures: Path | None) -> Dataset:
    """The holdout is its test split, and all earlier events are for training. Its files are put into `folder`.

    `pictures` is the absolute path of the folder that the names of posted pictures are relative to.
    """
    exports = sources.exports
    # A source may give readers' histories without times. Those clicks have made-up times, and must not judge a model.
    is_made_up = (exports.clicks.origin == Origin.GIVEN) & (exports.clicks.time >= holdout.start)
    exports = exports.filtered(keep_click=~is_made_up, keep_list=np.ones(len(exports.lists), bool))
    tables = training_tables(sources, _as_tables(exports))
    events = pl.concat(tables.logs, how="diagonal_relaxed")
    if events["clicked"].all():
        events = events.drop("clicked", "impression_id", strict=False)
    files = [folder / "events.parquet"]
    events.write_parquet(files[0])
    if tables.news.height:
        files.append(folder / "news.parquet")
        news = tables.news.select(NEWS.names())
        if pictures:
            news = with_pictures_under(news, pictures.as_posix())
        news.write_parquet(files[1])
    kind = sources.kind
    return build_dataset(
        files,
        folder / "dataset",
        domain=kind.domain.name or None,
        domain_share=kind.domain_share,
        valid_days=0,
        pool_hours=kind.pool_seconds / HOUR,
        segments=[f"{name}={COLUMN_PREFIX}{name}" for name in names_in(events.columns)],
        test_from=clock.written(holdout.start),
        test_until=clock.written(holdout.last + 1),
        train_on="clicks" if kind.click_log else "lists",
    )


def _as_tables(journal: Journal) -> list[pl.DataFrame]:
    """The journal's showings and clicks, in the form of a site's exported tables."""
    articles = Ids(pl.Series(journal.articles, dtype=pl.String))
    readers = pl.Series(journal.readers, dtype=pl.String).append(pl.Series([None], dtype=pl.String))  # for UNKNOWN

    def table(events: Clicks, clicked: bool) -> pl.DataFrame:
        list_ids = np.full(len(events), NO_LIST_ID) if events.answers is None else events.answers
        return pl.DataFrame(
            {
                "user_id": readers.gather(events.user),
                "news_id": articles.names_of(events.news),
                "time": clock.datetimes(events.time),
                "impression_id": pl.Series(list_ids).replace(NO_LIST_ID, None),
                **context_as_columns(events, articles),
            }
        ).with_columns(impression_id=pl.format("exported {}", "impression_id"), clicked=clicked)

    return [table(_showings(journal.lists), clicked=False), table(journal.clicks, clicked=True)]


def _showings(lists: ShownLists) -> Clicks:
    """A row for each article of each list. A showing has the same fields as a click."""
    rows = lists.candidates.rows()
    return Clicks(
        user=lists.user[rows],
        news=lists.candidates.values,
        time=lists.time[rows],
        known=lists.known[rows],
        origin=np.zeros(len(rows), np.int8),
        answers=lists.ids[rows],
        device=lists.device[rows],
        reading=lists.reading[rows],
        segments=take_segments(lists.segments, rows),
    )
