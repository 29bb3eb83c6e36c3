"""From MIND's files, EB-NeRD's, or the user's own tables, to a dataset."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from dnrcli import progress
from dnrcli.core import ages, clock
from dnrcli.core.catalogue import Catalogue, Domain
from dnrcli.core.dataset import DOMAIN_SHARE, LATER, SPLITS, Dataset
from dnrcli.core.news import NEWS, has_text
from dnrcli.datasets import ebnerd, mind
from dnrcli.datasets.click_log import numbered_clicks, write_click_log
from dnrcli.datasets.domains import PAPER_TEST_DAYS, find_domain, is_the_papers
from dnrcli.datasets.gather import InputTables, gather
from dnrcli.datasets.impression_tables import Lists, gather_lists, has_showings, only_clicks
from dnrcli.datasets.splits import SplitRule
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.datasets.tables.times import parse_time
from dnrcli.datasets.writer import IN_HISTORY, ListWriter, Written
from dnrcli.errors import InputError, UsageError
from dnrcli.site.exports import journal_of_tables, without_future
from dnrcli.site.logs import is_log
from dnrcli.site.site import SiteKind
from dnrcli.site.sources import LOG_COPY, SiteSources
from dnrcli.store import artifacts
from dnrcli.workflows.logged import TrainingTables, training_tables, with_logs

_SUSPICIOUS_REREADING = 0.25  # of the clicks
_KIND_NOT_YET_KNOWN = SiteKind(0, has_news_table=False, click_log=False, given_histories=False, domain=Domain())


def build_dataset(
    sources: Sequence[Path],
    output: Path,
    domain: str | None = None,
    test_days: int | None = None,
    valid_days: int = 1,
    pool_hours: float = 48,
    *,
    columns: Sequence[str] = (),
    click_when: Sequence[str] = (),
    test_from: str | None = None,
    test_until: str | None = None,
    domain_share: float = DOMAIN_SHARE,
    train_on: str | None = None,
) -> Dataset:
    """`train_on` is clicks or lists, for tables that have both. By default it goes by what the exports hold."""
    if train_on not in (None, "clicks", "lists"):
        raise UsageError(f"--train-on takes clicks or lists, not {train_on!r}.")
    if not 0 < pool_hours < 1e6:
        raise UsageError("--pool-hours must be above 0 and below 1,000,000.")
    if not 0 <= domain_share < 1:
        raise UsageError("--domain-share must be at least 0 and below 1, as in 0.3.")
    if test_from is not None and test_days is not None:
        raise UsageError("Give either --test-from or --test-days.")
    start = None if test_from is None else parse_time(test_from, "--test-from")
    end = None if test_until is None else parse_time(test_until, "--test-until")
    pool_seconds = round(pool_hours * ages.HOUR)
    rules = ColumnRules.parse(columns, click_when)
    with artifacts.write(output, "dataset") as draft:
        log_paths = [path for path in sources if is_log(path)]
        found = gather([path for path in sources if path not in log_paths], output, rules, may_be_empty=bool(log_paths))
        found.logs, found.counts["events in the future"] = without_future(found.logs)
        news = found.articles()
        has_news_table = bool(news.height) and not found.titles_from_logs
        site_sources = None  # stored only where the dataset's other tables do not hold all events
        if log_paths:
            site_sources, tables = _read_service_logs(draft.folder, found, news, log_paths)
            lists = _lists_to_train_on(found, tables.logs, train_on)
            news = tables.news
            found.logs = tables.logs
            del tables  # so that the events can be freed once they are numbered
        else:
            lists = _lists_to_train_on(found, found.logs, train_on)
        catalogue = Catalogue(news, domain=find_domain(domain, news, found.aliases))
        default_days = PAPER_TEST_DAYS if is_the_papers(catalogue.domain) else 1
        rule = SplitRule(default_days if test_days is None else test_days, valid_days, start, end)
        if has_showings(found.logs) and lists is None:  # the clicks are the examples, and the site keeps the lists
            site_sources = site_sources or _sources_of(news, found.logs)
            for log in found.logs:
                catalogue.numbers(log["news_id"].unique(maintain_order=True))
        pooled = False
        if found.folders:
            written = _write_ebnerd(draft.folder, found, catalogue, domain_share, rule, test_days is not None)
        elif lists:
            written = _write_own_lists(draft.folder, lists, catalogue, domain_share, rule)
        elif sum(map(len, found.logs)):
            pooled = True
            found.logs = only_clicks(found.logs)
            clicks = numbered_clicks(found.logs, catalogue)
            written = write_click_log(draft.folder, clicks, catalogue, pool_seconds, domain_share, rule)
        else:
            written = _write_mind(draft.folder, found, catalogue, domain_share, rule)
        _write_catalogue(draft.folder, found, catalogue, news)
        if site_sources:
            kind = SiteKind(pool_seconds, has_news_table, pooled, written.histories != "clicks", catalogue.domain)
            replace(site_sources, kind=kind).save(draft.folder)
        draft.manifest = {
            "settings": {"domain": catalogue.domain.name, "categories": list(catalogue.domain.categories)}
            | ({"domain_share": domain_share} if domain else {})
            | {"test_days": rule.test_days, "valid_days": valid_days, "test_from": test_from, "test_until": test_until}
            | {"pool_hours": pool_hours},
            "news_table": has_news_table,
            "bounds": [int(bound) for bound in written.bounds],
            "exposed": not pooled,
            "histories": written.histories,
            "delayed_clicks": bool(lists and lists.delayed),
            "source_sizes": dict(written.source_sizes),
            **_summary(draft.folder, found, written, described=news.height, missing=len(catalogue) - news.height),
        }
        if domain and sum(written.source_sizes.values()) and not draft.manifest["counts"]["logs"]:
            raise InputError(
                f"None of the {sum(written.source_sizes.values()):,} logs has more than {domain_share:.0%} of its "
                f"history "
                f"and a candidate in the domain {domain!r}. Widen --domain, or lower --domain-share."
            )
    return Dataset.open(output)


def _sources_of(news: pl.DataFrame, exports: Sequence[pl.DataFrame]) -> SiteSources:
    return SiteSources(_KIND_NOT_YET_KNOWN, news, journal_of_tables(exports), LOG_COPY.to_frame())


def _read_service_logs(
    folder: Path, found: InputTables, news: pl.DataFrame, paths: Sequence[Path]
) -> tuple[SiteSources, TrainingTables]:
    """Gives the site's sources, and the exports and logs together. It writes the table of merged clicks."""
    if found.behaviors or found.folders:
        raise InputError("A service's log cannot be added to MIND's or EB-NeRD's files. Build one dataset from each.")
    sources = with_logs(_sources_of(news, found.logs), paths)
    tables = training_tables(sources, found.logs)
    if not tables.news.height and not tables.logs:
        raise InputError(f"No articles and no clicks in {', '.join(path.name for path in paths)}.")
    if tables.merged_clicks is not None:
        tables.merged_clicks.write_parquet(folder / "merged-clicks.parquet")
    return sources, tables


def _lists_to_train_on(found: InputTables, events: Sequence[pl.DataFrame], train_on: str | None) -> Lists | None:
    """None if the clicks are the examples. `events` are the exports of `found`, and perhaps a service's events too.

    What a service logs never changes the kind of dataset that the exports give.
    """
    if train_on == "clicks" and (found.behaviors or found.folders):
        raise UsageError("--train-on clicks is for your own tables. To rank this log's pool, use evaluate --pool.")
    if not has_showings(events) or train_on == "clicks":
        if train_on == "lists" and events:
            raise InputError("--train-on lists needs shown lists, and these tables have only clicks.")
        return None
    counts = Counter[str]()
    lists = gather_lists(pl.concat(events, how="diagonal"), counts)
    if train_on == "lists" and not lists.come_in_lists:
        raise InputError("--train-on lists needs lists, and most showings here stand alone. Check impression_id.")
    if train_on is None:
        deciding: Lists | None = lists
        exports = found.logs
        if events is not exports and any(log.height for log in exports):
            deciding = gather_lists(pl.concat(exports, how="diagonal"), Counter()) if has_showings(exports) else None
        if not (deciding and deciding.come_in_lists and deciding.hold_most_clicks):
            found.counts["shown lists, kept beside the clicks"] = lists.heads.height
            if lists.come_in_lists:
                progress.note(
                    "The clicks are the training examples. To train on the shown lists, add --train-on lists."
                )
            return None
        if lists.loose_clicks:
            progress.note(
                f"The shown lists are the training examples, and {lists.loose_clicks:,} clicks answer none of them. "
                "To train on every click, add --train-on clicks."
            )
    found.counts += counts
    return lists


def _write_mind(folder: Path, found: InputTables, catalogue: Catalogue, share: float, rule: SplitRule) -> Written:
    writer = ListWriter(folder, catalogue, share, "lists")
    files = found.behaviors.items()
    writer.write(logs for name, file in files for logs in mind.read_behaviors(file, name, catalogue))
    for name, file in files:
        if not writer.source_sizes[name]:
            raise InputError(f"{file} holds no impressions.")
    return writer.finish(writer.labels_as_clicks(), rule)


def _write_ebnerd(
    folder: Path, found: InputTables, catalogue: Catalogue, share: float, rule: SplitRule, days_given: bool
) -> Written:
    writer = ListWriter(folder, catalogue, share, "histories")
    bundle = ebnerd.Bundle(found.folders, catalogue, found.unused_columns)
    writer.write(bundle.logs(folder / "histories.parquet"))
    return writer.finish(bundle.with_histories(writer.labels_as_clicks()), bundle.split_rule(rule, days_given))


def _write_own_lists(folder: Path, lists: Lists, catalogue: Catalogue, share: float, rule: SplitRule) -> Written:
    writer = ListWriter(folder, catalogue, share, "lists" if "history" in lists.heads.columns else "clicks")
    logs = lists.logs(catalogue)
    catalogue.numbers(lists.clicks["news_id"])
    writer.write([replace(logs, heads=logs.heads.with_row_index("list"))])
    made = writer.own.heads().select("list", "impression_id") if writer.own.count else None
    clicks = lists.clicks.with_columns(impression_id=pl.lit(None, pl.Int64))
    if made is not None:
        clicks = lists.clicks.join(made, "list", "left", maintain_order="left")
    if lists.delayed:  # a click is no label of its list, but answers it later
        clicks = clicks.with_columns(answers="impression_id", impression_id=pl.lit(None, pl.Int64))
    return writer.finish(clicks.drop("list"), rule)


def _write_catalogue(folder: Path, found: InputTables, catalogue: Catalogue, given: pl.DataFrame) -> None:
    extras = given.drop(NEWS.names())
    news = (
        catalogue.news.hstack(pl.concat([extras, extras.clear(len(catalogue) - given.height)]))
        if extras.width
        else catalogue.news
    )
    tables = {"news": news, "readers": catalogue.readers.names.to_frame("user_id")}
    if found.entity_vectors:
        tables["entities"] = pl.concat(found.entity_vectors).unique("id", keep="first", maintain_order=True)
    for name, table in tables.items():
        table.rechunk().write_parquet(folder / f"{name}.parquet", compression="lz4")
    missing = catalogue.articles.names[given.height :]
    if not has_text(catalogue.news):
        progress.note("The articles have no titles, so only dnr-plus and the floors that count clicks can run.")
    elif len(missing):
        progress.note(
            f"{len(missing):,} article ids have no news row ({', '.join(missing.head(3))}); they stay, without text."
        )


def _summary(folder: Path, found: InputTables, written: Written, described: int, missing: int) -> dict[str, Any]:
    heads = pl.scan_parquet(folder / "impressions.parquet", glob=False)
    second = pl.col("time").dt.epoch("s")
    by_split = heads.group_by("split").agg(pl.len(), first=second.min(), last=second.max()).sort("split").collect()
    sizes = dict(by_split.select("split", "len").iter_rows())
    counts = written.counts
    users = (
        heads.filter(pl.col("split") != LATER, pl.col("user_num") >= 0)
        .select(pl.col("user_num").n_unique())
        .collect()
        .item()
    )
    if counts[IN_HISTORY] > _SUSPICIOUS_REREADING * max(counts["labelled clicks"], 1):
        progress.note(
            f"{counts[IN_HISTORY] / counts['labelled clicks']:.0%} of the clicks are on an article that is "
            f"already in that "
            "impression's history. If the histories were taken after the clicks, they give the labels away."
        )
    del counts["labelled clicks"]
    counts.update(found.counts)
    return {
        "counts": {
            "logs": sum(sizes.get(split, 0) for split in SPLITS),
            **{split: sizes.get(split, 0) for split in SPLITS},
            "users": users,
            "articles": described,
            "missing articles": missing,
            **({"impressions after the test days": sizes[LATER]} if LATER in sizes else {}),
            **{name: int(count) for name, count in counts.items()},
        },
        "splits": {
            split: {"first": clock.written(first), "last": clock.written(last)}
            for split, _, first, last in by_split.iter_rows()
            if split != LATER
        },
        "ignored": found.ignored(),
    }
