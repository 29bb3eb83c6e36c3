"""A site as of one moment, from a model's dataset and what has happened since."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from time import time as wall_clock

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.core import clock
from dnrcli.core.dataset import Dataset
from dnrcli.core.news import NEWS
from dnrcli.datasets.eligibility import may_mean_eligibility, read_eligible
from dnrcli.datasets.gather import gather
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.errors import InputError
from dnrcli.site.events import Eligibility
from dnrcli.site.exports import journal_of_tables, without_future
from dnrcli.site.intake import take_in
from dnrcli.site.journal import Journal, PlacedChange
from dnrcli.site.logs import is_log
from dnrcli.site.rows import articles_of
from dnrcli.site.site import Site, SiteConfig
from dnrcli.site.sources import SiteSources, erasures_in
from dnrcli.workflows.logged import with_logs


@dataclass(frozen=True)
class Updates:
    """What has happened since a dataset was built."""

    paths: Sequence[Path] = ()  # tables of events or of articles, and services' logs
    eligible: Path | None = None  # a table of the only articles that may be listed
    rules: ColumnRules = field(default_factory=ColumnRules)


def site_at(dataset: Dataset, config: SiteConfig, at: int | None, updates: Updates | None = None) -> tuple[Site, int]:
    """The site after the events before `at`; and `at` itself, which by default is just after the last one."""
    updates = updates or Updates()
    sources = SiteSources.of(dataset)
    known = dataset.news.head(dataset.news_rows) if sources.kind.has_news_table else dataset.news
    allowed = read_eligible(updates.eligible, updates.rules, known) if updates.eligible else None
    logs = [path for path in dict.fromkeys(updates.paths) if is_log(path)]
    news, exports = _read_tables([path for path in updates.paths if path not in logs], updates.rules, known)
    for journal in exports:
        sources = sources.with_exports(journal.without(erasures_in(sources.logs)))
    if at is not None:
        sources = replace(sources, exports=sources.exports.before(at))
    is_new = ~news["news_id"].is_in(sources.news["news_id"].implode())
    sources = with_logs(replace(sources, news=_with_rows(sources.news, news)), logs)
    journal = sources.journal()
    site = sources.site(config, journal if at is None else journal.before(at))
    take_in(site, _corrections(site, news.filter(~is_new)))
    now = _just_after(site, news.filter(is_new)) if at is None else at
    _finish_new_rows(site, news.filter(is_new), now)
    for news_id in news.filter(~pl.col("eligible"))["news_id"]:  # a table's no stands, whatever a log says
        site.set_eligibility(Eligibility(news_id, eligible=False))
    if allowed is not None:
        for news_id in set(site.catalogue.articles.names) - set(allowed):
            site.set_eligibility(Eligibility(news_id, eligible=False))
    return site, now


def _read_tables(paths: Sequence[Path], rules: ColumnRules, known: pl.DataFrame) -> tuple[pl.DataFrame, list[Journal]]:
    """The articles, with a column `eligible`; and the events."""
    no_news = NEWS.to_frame().with_columns(eligible=pl.lit(None, pl.Boolean))
    found = gather(paths, Path(), rules, may_be_empty=True, known=known)
    if found.behaviors or found.folders:
        raise InputError("New clicks must be a table with user_id, news_id and time.")
    for file, columns in found.unused_columns.items():
        hiding = next(filter(may_mean_eligibility, columns), None)
        if hiding and not any("eligible" in table.columns for table in found.news):
            raise InputError(
                f"{file} has a column {hiding}, but only `eligible` keeps an article out.\n"
                "Add that column, or map one of yes and no with --column eligible=THEIRS."
            )
    for line in found.ignored():
        progress.note(f"Not read: {line}.")
    news = no_news if found.titles_from_logs else pl.concat([no_news, found.articles()], how="diagonal_relaxed")
    logs, _ = without_future(found.logs)
    return news.select(no_news.columns), [journal_of_tables(group) for group in _distinct_exports(logs)]


def _distinct_exports(logs: Sequence[pl.DataFrame]) -> list[list[pl.DataFrame]]:
    """Tables are read together, as for a dataset. One that repeats an anonymous event begins another group.

    `Overlap` then counts that event once.
    """
    groups: list[list[pl.DataFrame]] = [[]]
    seen: set[tuple[object, ...]] = set()
    for log in logs:
        anonymous = set(log.filter(pl.col("user_id").is_null()).select("news_id", "time").iter_rows())
        if not seen.isdisjoint(anonymous):
            groups.append([])
            seen = set()
        seen |= anonymous
        groups[-1].append(log)
    return [group for group in groups if group]


def _with_rows(table: pl.DataFrame, news: pl.DataFrame) -> pl.DataFrame:
    """New rows are there from the start, as in a dataset, and so is a table's word on eligibility."""
    if not news.height:
        return table
    both = pl.concat([table, news], how="diagonal_relaxed")
    both = both.with_columns(pl.col("eligible").drop_nulls().last().over("news_id"))
    return both.unique("news_id", keep="first", maintain_order=True)


def _corrections(site: Site, news: pl.DataFrame) -> Journal:
    """As in a dataset, a field that a service's log has given comes after the table's."""
    changes = []
    for article in articles_of(news, site.clock):
        logged = site.rows.changed.get(article.news_id, {})
        fields = {name: value for name, value in article.fields.items() if name not in logged}
        changes.append(PlacedChange(replace(article, fields=fields), site.clock, 0, 0))
    return Journal(changes=changes)


def _just_after(site: Site, new_rows: pl.DataFrame) -> int:
    """An article that came after the last event is out by now, unless its time is still to come."""
    posted = [fields["time"] for fields in site.rows.changed.values() if "time" in fields]
    published = np.array([*clock.seconds(new_rows["time"]).tolist(), *posted], np.int64)
    newest = int(published[published <= wall_clock()].max(initial=site.clock))
    return 1 + min(newest, int(wall_clock()))


def _finish_new_rows(site: Site, new_rows: pl.DataFrame, now: int) -> None:
    """One without a time is new at this moment."""
    undated = new_rows.filter(pl.col("time").is_null())["news_id"].to_list()
    site.admit_articles(undated)
    for number in site.catalogue.articles.numbers(undated).tolist():
        site.pool.keep_from(number, now)
