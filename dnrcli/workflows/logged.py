"""A service's log as a source of `build-dataset`: its events become rows, like those of an export."""

from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import polars as pl

from dnrcli import progress
from dnrcli.core.news import NEWS
from dnrcli.site.events import Article, Click, Eligibility, Merge, Shown, digest, last_merged, note_merge
from dnrcli.site.journal import erased_until
from dnrcli.site.logs import open_source
from dnrcli.site.overlap import Overlap
from dnrcli.site.records import Logged
from dnrcli.site.rows import Rows
from dnrcli.site.sources import SiteSources, erasures_in

_EVENT_ROWS = pl.Schema(
    {
        "user_id": pl.String(),
        "news_id": pl.String(),
        "time": pl.Int64(),
        "clicked": pl.Boolean(),
        "impression_id": pl.String(),
        "device": pl.String(),
        "reading": pl.String(),
    }
)
_OPTIONAL = ("impression_id", "device", "reading")
_ROWS_AT_ONCE = 100_000


@dataclass
class TrainingTables:
    """What a dataset learns from: the exports and the logs together."""

    news: pl.DataFrame
    logs: list[pl.DataFrame]  # as `as_events` gives them
    merged_clicks: pl.DataFrame | None = None  # clicks whose `user_id` a merge replaced, with their `given_user_id`


@dataclass
class _Replayed:
    rows: Rows
    eligible: dict[str, bool] = field(default_factory=dict)
    merged: dict[str, str] = field(default_factory=dict)
    events: list[pl.DataFrame] = field(default_factory=list)


def with_logs(sources: SiteSources, paths: Sequence[Path]) -> SiteSources:
    for path in paths:
        with closing(open_source(path)) as log:
            sources = sources.with_log(log)
    return sources


def training_tables(sources: SiteSources, exports: Sequence[pl.DataFrame]) -> TrainingTables:
    """Each article is as it last stood. Erased readers are gone, and a merged reader has one id from the start."""
    replayed = _Replayed(Rows(sources.news))
    for events in sources.each_log():
        _replay(events, Overlap.of(sources.exports), replayed)
    until = erased_until(erasures_in(sources.logs))
    logs = [_without_erased(log, until) for log in exports] + [log for log in replayed.events if log.height]
    extras = sources.news.drop(set(NEWS.names()) - {"news_id"})
    news = replayed.rows.everything().join(extras, "news_id", "left", maintain_order="left")
    news = _with_eligibility(news, replayed.eligible)
    if not replayed.merged or not logs:
        return TrainingTables(news, logs)
    last_ids = {name: last_merged(replayed.merged, name) for name in replayed.merged}
    last_id = pl.col("user_id").replace(last_ids)
    renamed = pl.concat(log.select("user_id", "news_id", "time") for log in logs)
    renamed = renamed.filter(pl.col("user_id").is_in(list(last_ids)))
    renamed = renamed.with_columns(last_id, pl.col("time").dt.truncate("1s"), given_user_id="user_id")
    merged_clicks = renamed.unique(["user_id", "news_id", "time"], keep="first", maintain_order=True)
    return TrainingTables(news, [log.with_columns(last_id) for log in logs], merged_clicks)


def _with_eligibility(news: pl.DataFrame, logged: dict[str, bool]) -> pl.DataFrame:
    if not logged:
        return news
    from_the_log = pl.col("news_id").replace_strict(logged, default=None, return_dtype=pl.Boolean)
    if "eligible" not in news.columns:
        return news.with_columns(eligible=from_the_log)
    overruled = news.filter(from_the_log & ~pl.col("eligible"))["news_id"]
    if len(overruled):
        progress.note(
            f"The news table withdraws {len(overruled):,} articles that the service's log has made eligible, such as "
            f"{overruled[0]}. The log's word stands: to withdraw them, post that to /articles."
        )
    return news.with_columns(eligible=from_the_log.fill_null(pl.col("eligible")))


def _replay(events: Iterable[Logged], overlap: Overlap, replayed: _Replayed) -> None:
    rows: list[tuple[object, ...]] = []
    for logged in events:
        match event := overlap.new_part(logged.event):
            case Article():
                replayed.rows.update(event)
            case Eligibility(news_id, eligible):
                replayed.eligible[news_id] = eligible
            case Merge():
                note_merge(replayed.merged, event)
            case Click(user_id, news_id, time, context):
                rows.append((user_id, news_id, time, True, context.list_id, context.device, context.reading))
            case Shown(user_id, news_ids, time, context):
                for news_id in news_ids:
                    rows.append((user_id, news_id, time, False, context.list_id, context.device, context.reading))
        if len(rows) >= _ROWS_AT_ONCE:
            replayed.events.append(_as_table(rows))
            rows = []
    replayed.events.append(_as_table(rows))


def _as_table(rows: list[tuple[object, ...]]) -> pl.DataFrame:
    table = pl.DataFrame(rows, _EVENT_ROWS, orient="row").with_columns(pl.from_epoch("time").cast(NEWS["time"]))
    return table.drop(name for name in _OPTIONAL if table[name].null_count() == table.height)


def _without_erased(log: pl.DataFrame, until: dict[str, int]) -> pl.DataFrame:
    if not until:
        return log
    digests = {name: digest(name) for name in log["user_id"].drop_nulls().unique()}
    erased = {name: until[own] for name, own in digests.items() if own in until}
    last_time = pl.col("user_id").replace_strict(erased, default=None, return_dtype=pl.Int64)
    return log.filter((pl.col("time").dt.epoch("s") > last_time).fill_null(True))
