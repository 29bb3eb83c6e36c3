"""From MIND's files, EB-NeRD's, or the user's own tables, to a dataset."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from dnrcli import progress
from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.dataset import LATER, SPLITS, Dataset
from dnrcli.core.news import NEWS, has_text
from dnrcli.datasets import ebnerd, mind
from dnrcli.datasets.click_log import numbered_clicks, write_click_log
from dnrcli.datasets.domains import PAPER_TEST_DAYS, find_domain, is_the_papers
from dnrcli.datasets.gather import Sources, gather
from dnrcli.datasets.impression_tables import Lists, gather_lists
from dnrcli.datasets.splits import SplitRule
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.datasets.tables.times import parse_time
from dnrcli.datasets.writer import IN_HISTORY, ListWriter, Written
from dnrcli.errors import InputError, UsageError
from dnrcli.store import artifacts

_SUSPICIOUS_REREADING = 0.25  # of the clicks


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
    domain_share: float = 0.5,
) -> Dataset:
    if not 0 < pool_hours < 1e6:
        raise UsageError("--pool-hours must be above 0 and below 1,000,000.")
    if not 0 <= domain_share < 1:
        raise UsageError("--domain-share must be at least 0 and below 1, as in 0.3.")
    if test_from is not None and test_days is not None:
        raise UsageError("Give either --test-from or --test-days.")
    start = None if test_from is None else parse_time(test_from, "--test-from")
    end = None if test_until is None else parse_time(test_until, "--test-until")
    rules = ColumnRules.parse(columns, click_when)
    with artifacts.write(output, "dataset") as draft:
        found = gather(sources, output, rules)
        news = found.articles()
        catalogue = Catalogue(news, domain=find_domain(domain, news, found.aliases))
        default_days = PAPER_TEST_DAYS if is_the_papers(catalogue.domain) else 1
        rule = SplitRule(default_days if test_days is None else test_days, valid_days, start, end)
        lists, pooled = _own_lists(found), False
        if found.folders:
            written = _write_ebnerd(draft.folder, found, catalogue, domain_share, rule, test_days is not None)
        elif lists:
            written = _write_own_lists(draft.folder, lists, catalogue, domain_share, rule)
        elif sum(map(len, found.logs)):
            pooled, clicks = True, numbered_clicks(found.logs, catalogue)
            written = write_click_log(
                draft.folder, clicks, catalogue, round(pool_hours * clock.HOUR), domain_share, rule
            )
        else:
            written = _write_mind(draft.folder, found, catalogue, domain_share, rule)
        _write_catalogue(draft.folder, found, catalogue, news)
        draft.manifest = {
            "settings": {"domain": catalogue.domain.name, "categories": list(catalogue.domain.categories)}
            | ({"domain_share": domain_share} if domain else {})
            | {"test_days": rule.test_days, "valid_days": valid_days, "test_from": test_from, "test_until": test_until}
            | ({"pool_hours": pool_hours} if pooled else {}),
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


def _own_lists(found: Sources) -> Lists | None:
    """The lists that the user's logs show. Without any, `found.logs` is left with only its clicks."""
    if not any("clicked" in log.columns for log in found.logs):
        return None
    lists = gather_lists(pl.concat(found.logs, how="diagonal"), found.counts)
    if lists is None:
        given = sum(map(len, found.logs))
        found.logs = [log.filter("clicked") if "clicked" in log.columns else log for log in found.logs]
        found.counts["rows that are no click and in no list"] = given - sum(map(len, found.logs))
    return lists


def _write_mind(folder: Path, found: Sources, catalogue: Catalogue, share: float, rule: SplitRule) -> Written:
    writer, files = ListWriter(folder, catalogue, share, "lists"), found.behaviors.items()
    writer.write(logs for name, file in files for logs in mind.read_behaviors(file, name, catalogue))
    for name, file in files:
        if not writer.source_sizes[name]:
            raise InputError(f"{file} holds no impressions.")
    return writer.finish(writer.labels_as_clicks(), rule)


def _write_ebnerd(
    folder: Path, found: Sources, catalogue: Catalogue, share: float, rule: SplitRule, days_given: bool
) -> Written:
    writer, bundle = (
        ListWriter(folder, catalogue, share, "histories"),
        ebnerd.Bundle(found.folders, catalogue, found.unused_columns),
    )
    writer.write(bundle.logs(folder / "histories.parquet"))
    return writer.finish(bundle.with_histories(writer.labels_as_clicks()), bundle.split_rule(rule, days_given))


def _write_own_lists(folder: Path, lists: Lists, catalogue: Catalogue, share: float, rule: SplitRule) -> Written:
    writer = ListWriter(folder, catalogue, share, "lists" if "history" in lists.heads.columns else "clicks")
    logs = lists.logs(catalogue)
    catalogue.numbers(lists.clicks["news_id"])
    writer.write([replace(logs, heads=logs.heads.with_row_index("list"))])
    made = writer.own.heads().select("list", "impression_id") if writer.own.count else None
    clicks = lists.clicks.with_columns(impression_id=pl.lit(None, pl.Int64))
    if made is not None and not lists.delayed:
        clicks = lists.clicks.join(made, "list", "left", maintain_order="left")
    return writer.finish(clicks.drop("list"), rule)


def _write_catalogue(folder: Path, found: Sources, catalogue: Catalogue, given: pl.DataFrame) -> None:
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


def _summary(folder: Path, found: Sources, written: Written, described: int, missing: int) -> dict[str, Any]:
    heads = pl.scan_parquet(folder / "impressions.parquet", glob=False)
    second = pl.col("time").dt.epoch("s")
    by_split = heads.group_by("split").agg(pl.len(), first=second.min(), last=second.max()).sort("split").collect()
    sizes, counts = dict(by_split.select("split", "len").iter_rows()), written.counts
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
