"""Building a dataset from MIND's files, EB-NeRD's, a site's exported tables, or a service's log.

There are two kinds of dataset. In an impression log, the training examples are lists that readers were shown.
In a click log they are clicks, and the candidates of a click are the pool: the articles that were recent at its time.

Exports are tables from a site's own systems. A service's log holds the events that `dnr serve` has recorded.
A showing is one article shown to one reader. A domain is a set of categories to which a dataset can be limited.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dnrcli import progress
from dnrcli.core import ages
from dnrcli.core.catalogue import Catalogue, Domain
from dnrcli.core.dataset import DOMAIN_SHARE, Dataset
from dnrcli.core.news import NEWS, has_text
from dnrcli.core.segments import names_in
from dnrcli.datasets import ebnerd, mind
from dnrcli.datasets.click_log import numbered_clicks, write_click_log
from dnrcli.datasets.domains import PAPER_TEST_DAYS, find_domain, is_the_papers
from dnrcli.datasets.gather import InputTables, gather
from dnrcli.datasets.impression_tables import Lists, gather_lists, has_showings
from dnrcli.datasets.splits import SplitRule
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.datasets.tables.times import parse_time
from dnrcli.datasets.writer import ListWriter, Written, write_lists_beside_clicks
from dnrcli.errors import InputError, UsageError
from dnrcli.site.exports import journal_of_tables, without_future
from dnrcli.site.logs import is_log
from dnrcli.site.site import SiteKind
from dnrcli.site.sources import LOG_COPY, SiteSources
from dnrcli.store import artifacts
from dnrcli.workflows.build_summary import summarise_dataset
from dnrcli.workflows.logged import TrainingTables, training_tables, with_logs

_MAX_POOL_HOURS = 1_000_000
# A placeholder. `build_dataset` puts the real kind in its place before the site's sources are saved.
_KIND_NOT_YET_KNOWN = SiteKind(
    pool_seconds=0, has_news_table=False, click_log=False, given_histories=False, domain=Domain()
)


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
    segments: Sequence[str] = (),
    test_from: str | None = None,
    test_until: str | None = None,
    domain_share: float = DOMAIN_SHARE,
    train_on: str | None = None,
) -> Dataset:
    """`train_on` is "clicks" or "lists", for tables that have both. By default, what the exports hold decides."""
    _check_options(train_on, pool_hours, domain_share)
    if test_from is not None and test_days is not None:
        raise UsageError("Give either --test-from or --test-days.")
    test_start = None if test_from is None else parse_time(test_from, "--test-from")
    test_end = None if test_until is None else parse_time(test_until, "--test-until")
    pool_seconds = round(pool_hours * ages.HOUR)
    column_rules = ColumnRules.parse(columns, click_when, segments)
    with artifacts.write(output, "dataset") as draft:
        # Read the inputs. `inputs.logs` are the tables of events.
        service_logs = [path for path in sources if is_log(path)]
        exports = [path for path in sources if path not in service_logs]
        inputs = gather(exports, output, column_rules, may_be_empty=bool(service_logs))
        inputs.logs, future_events = without_future(inputs.logs)
        inputs.counts["events in the future"] = future_events
        news = inputs.articles()
        has_news_table = news.height > 0 and not inputs.titles_from_logs  # titles can also come from tables of events
        # `site_sources` holds all of the site's events, so that evaluation can replay them. It stays None if the
        # dataset's other tables already hold every event.
        site_sources = None
        # Below, `lists` is set if the shown lists are the training examples. If there are shown lists but the clicks
        # are the training examples, `lists_beside_clicks` is set instead.
        if service_logs:
            site_sources, tables = _read_service_logs(draft.folder, inputs, news, service_logs, column_rules)
            lists, lists_beside_clicks = _shown_lists(inputs, tables.logs, train_on, has_service_log=True)
            news = tables.news
            inputs.logs = tables.logs
            del tables  # so that the events can be freed once they are numbered
        else:
            lists, lists_beside_clicks = _shown_lists(inputs, inputs.logs, train_on, has_service_log=False)

        catalogue = Catalogue(news, domain=find_domain(domain, news, inputs.aliases))
        is_domain_of_dnr_paper = is_the_papers(catalogue.domain)
        default_test_days = PAPER_TEST_DAYS if is_domain_of_dnr_paper else 1
        split_rule = SplitRule(
            test_days=default_test_days if test_days is None else test_days,
            valid_days=valid_days,
            test_from=test_start,
            test_until=test_end,
        )
        if lists_beside_clicks:
            # A replay of the site needs the showings as well as the clicks, so `site_sources` must keep all events.
            site_sources = site_sources or _site_sources_of(news, inputs.logs)
            for events in inputs.logs:
                # The lists may name articles that nobody clicked. Asking for their numbers adds them to the catalogue.
                catalogue.numbers(events["news_id"].unique(maintain_order=True))

        # Write the impressions and the clicks.
        target = _Target(draft.folder, catalogue, domain_share, split_rule)
        is_click_log = False
        if inputs.ebnerd_logs:
            written = _write_ebnerd(target, inputs, column_rules, test_days_given=test_days is not None)
        elif lists:
            written = _write_shown_lists(target, lists)
        elif any(events.height for events in inputs.logs):
            is_click_log = True
            written = _write_clicks(target, inputs, lists_beside_clicks, pool_seconds)
        else:
            written = _write_mind(target, inputs)
        stored_columns = _columns_of_clicks(draft.folder)  # the clicks have every segment that the impressions have
        column_rules.check_segments(stored_columns)

        # Write the articles, the readers and the manifest.
        _write_catalogue(draft.folder, inputs, catalogue, news)
        if site_sources:
            has_given_histories = written.histories_from != "clicks"  # otherwise they are made from the clicks
            kind = SiteKind(
                pool_seconds=pool_seconds,
                has_news_table=has_news_table,
                click_log=is_click_log,
                given_histories=has_given_histories,
                domain=catalogue.domain,
                domain_share=domain_share,
            )
            replace(site_sources, kind=kind).save(draft.folder)
        share_setting = {"domain_share": domain_share} if domain else {}
        summary = summarise_dataset(
            draft.folder,
            inputs,
            written,
            articles_with_row=news.height,
            articles_without_row=len(catalogue) - news.height,
        )
        draft.manifest = {
            "settings": {
                "domain": catalogue.domain.name,
                "categories": list(catalogue.domain.categories),
                **share_setting,
                "test_days": split_rule.test_days,
                "valid_days": valid_days,
                "test_from": test_from,
                "test_until": test_until,
                "pool_hours": pool_hours,
                "segments": column_rules.segments,  # as the user named them
            },
            "segments": list(names_in(stored_columns)),
            "news_table": has_news_table,
            "bounds": [int(bound) for bound in written.bounds],  # the times at which the splits start and end
            "exposed": not is_click_log,  # whether the candidates are what readers were shown
            "histories": written.histories_from,  # the name of the table that holds the readers' histories
            "delayed_clicks": bool(lists and lists.delayed),  # whether clicks have later times than their lists
            "source_sizes": dict(written.source_sizes),
            **summary,
        }
        impressions_read = sum(written.source_sizes.values())
        impressions_kept = draft.manifest["counts"]["logs"]  # DNR's paper calls an impression a log
        if domain and impressions_read and not impressions_kept:
            raise InputError(
                f"None of the {impressions_read:,} logs has more than {domain_share:.0%} of its history "
                f"and a candidate in the domain {domain!r}. Widen --domain, or lower --domain-share."
            )
    return Dataset.open(output)


def _check_options(train_on: str | None, pool_hours: float, domain_share: float) -> None:
    if train_on not in (None, "clicks", "lists"):
        raise UsageError(f"--train-on takes clicks or lists, not {train_on!r}.")
    if not 0 < pool_hours < _MAX_POOL_HOURS:
        raise UsageError(f"--pool-hours must be above 0 and below {_MAX_POOL_HOURS:,}.")
    if not 0 <= domain_share < 1:
        raise UsageError("--domain-share must be at least 0 and below 1, as in 0.3.")


def _site_sources_of(news: pl.DataFrame, exports: Sequence[pl.DataFrame]) -> SiteSources:
    no_service_logs = LOG_COPY.to_frame()  # an empty table with the schema of copied logs
    return SiteSources(_KIND_NOT_YET_KNOWN, news, journal_of_tables(exports), no_service_logs)


def _read_service_logs(
    folder: Path, inputs: InputTables, news: pl.DataFrame, paths: Sequence[Path], rules: ColumnRules
) -> tuple[SiteSources, TrainingTables]:
    """Add services' logs to the exports.

    A log may have merged two ids of one reader, as after a login. Then this also writes `merged-clicks.parquet`,
    which has the id that each of that reader's events was sent with.
    """
    if inputs.mind_logs or inputs.ebnerd_logs:
        raise InputError("A service's log cannot be added to MIND's or EB-NeRD's files. Build one dataset from each.")
    sources = with_logs(_site_sources_of(news, inputs.logs), paths)
    tables = training_tables(sources, inputs.logs, rules.chosen_segments)
    if not tables.news.height and not tables.logs:
        raise InputError(f"No articles and no clicks in {', '.join(path.name for path in paths)}.")
    if tables.given_ids is not None:
        tables.given_ids.write_parquet(folder / "merged-clicks.parquet")
    return sources, tables


class _ShownLists(NamedTuple):
    """A site's lists, in one of two roles. Both are None if it has no lists."""

    to_train_on: Lists | None = None
    beside_clicks: Lists | None = None  # the clicks are the training examples


def _shown_lists(
    inputs: InputTables, events: Sequence[pl.DataFrame], train_on: str | None, has_service_log: bool
) -> _ShownLists:
    """Gather the shown lists, and decide whether they or the clicks are the training examples.

    `events` are the exports in `inputs`, and the service's events if it has a log. This adds to `inputs.counts`.
    """
    is_public_log = bool(inputs.mind_logs or inputs.ebnerd_logs)
    if train_on == "clicks" and is_public_log:
        raise UsageError("--train-on clicks is for your own tables. To rank this log's pool, use evaluate --pool.")
    if not has_showings(events):
        if train_on == "lists" and events:
            raise InputError("--train-on lists needs shown lists, and these tables have only clicks.")
        return _ShownLists()
    counts = Counter[str]()
    lists = gather_lists(pl.concat(events, how="diagonal"), counts)
    if train_on == "clicks":
        return _ShownLists(beside_clicks=lists)
    # `come_in_lists` is false if most showings stand alone, and do not form lists of several articles.
    if train_on == "lists" and not lists.come_in_lists:
        raise InputError("--train-on lists needs lists, and most showings here stand alone. Check impression_id.")
    if train_on is None:
        if not _are_mostly_lists(inputs.logs, lists, has_service_log):
            inputs.counts["shown lists, kept beside the clicks"] = lists.list_rows.height
            if lists.come_in_lists:
                progress.note(
                    "The clicks are the training examples. To train on the shown lists, add --train-on lists."
                )
            return _ShownLists(beside_clicks=lists)
        if lists.loose_clicks:  # the number of clicks outside any list
            progress.note(
                f"The shown lists are the training examples, and {lists.loose_clicks:,} clicks answer none of them. "
                "To train on every click, add --train-on clicks."
            )
    inputs.counts += counts  # what `gather_lists` counted is reported only if the lists are trained on
    return _ShownLists(to_train_on=lists)


def _are_mostly_lists(exports: Sequence[pl.DataFrame], lists: Lists, has_service_log: bool) -> bool:
    """Whether showings come in lists, and most clicks were made in one. `lists` are the exports' and the service's.

    If there are exports, they alone decide. So what a service logs never changes the kind of dataset.
    """
    if has_service_log and any(events.height for events in exports):
        if not has_showings(exports):
            return False
        lists = gather_lists(pl.concat(exports, how="diagonal"), Counter())
    return lists.come_in_lists and lists.hold_most_clicks


@dataclass(frozen=True)
class _Target:
    """Where impressions are written, and by which rules."""

    folder: Path
    catalogue: Catalogue
    domain_share: float
    split_rule: SplitRule

    def writer(self, histories_from: str) -> ListWriter:
        """`histories_from` is the table in which the dataset will find histories: lists, histories or clicks."""
        return ListWriter(self.folder, self.catalogue, self.domain_share, histories_from)


def _write_mind(target: _Target, inputs: InputTables) -> Written:
    """A build of news alone also comes here, with no behaviors files."""
    writer = target.writer(histories_from="lists")
    blocks_by_file = (mind.read_behaviors(file, name, target.catalogue) for name, file in inputs.mind_logs.items())
    writer.write(chain.from_iterable(blocks_by_file))
    for name, file in inputs.mind_logs.items():
        if not writer.source_sizes[name]:
            raise InputError(f"{file} holds no impressions.")
    clicked_candidates = writer.labels_as_clicks()
    return writer.finish(clicked_candidates, target.split_rule)


def _write_ebnerd(target: _Target, inputs: InputTables, rules: ColumnRules, test_days_given: bool) -> Written:
    writer = target.writer(histories_from="histories")
    bundle = ebnerd.Bundle(inputs.ebnerd_logs, target.catalogue, rules, inputs.unused_columns)
    writer.write(bundle.logs(target.folder / "histories.parquet"))
    clicked_candidates = writer.labels_as_clicks()
    clicks = bundle.with_histories(clicked_candidates)  # adds the recent clicks of the readers' histories
    return writer.finish(clicks, bundle.split_rule(target.split_rule, test_days_given))


def _write_clicks(target: _Target, inputs: InputTables, lists: Lists | None, pool_seconds: int) -> Written:
    """Write a click log, and any lists that were shown beside its clicks. This empties `inputs.logs`."""
    if lists:
        inputs.logs = [lists.clicks_with_repeats]  # every click row of the log, with its list and that list's context
    catalogue = target.catalogue
    clicks = numbered_clicks(inputs.logs, catalogue)  # empties `inputs.logs`, to free their memory
    written = write_click_log(target.folder, clicks, catalogue, pool_seconds, target.domain_share, target.split_rule)
    if lists:
        write_lists_beside_clicks(target.folder, lists.logs(catalogue), catalogue)
    return written


def _columns_of_clicks(folder: Path) -> list[str]:
    """The names of the columns of the clicks that were written."""
    return pl.scan_parquet(folder / "clicks.parquet", glob=False).collect_schema().names()


def _write_shown_lists(target: _Target, lists: Lists) -> Written:
    """Write the lists of a site's own tables as impressions, and give each click the id of its list's impression."""
    writer = target.writer(histories_from="lists" if "history" in lists.list_rows.columns else "clicks")
    batch = lists.logs(target.catalogue)  # the same lists, in the form that the writer takes
    target.catalogue.numbers(lists.clicks["news_id"])  # this adds ids that were clicked but never shown
    numbered_rows = batch.list_rows.with_row_index("list")  # a click names its list by this number
    writer.write([replace(batch, list_rows=numbered_rows)])
    no_impression = pl.lit(None, pl.Int64)
    impressions = writer.impressions  # only the lists inside the dataset's domain have become impressions
    if impressions.count:  # the number that were written
        impression_ids = impressions.impression_rows().select("list", "impression_id")
        clicks = lists.clicks.join(impression_ids, on="list", how="left", maintain_order="left")
    else:
        clicks = lists.clicks.with_columns(impression_id=no_impression)
    if lists.delayed:
        # Some clicks came later than their lists. So each click is stored as a separate event: the id of its list's
        # impression moves from the column `impression_id` to the column `answers`.
        clicks = clicks.with_columns(answers="impression_id", impression_id=no_impression)
    return writer.finish(clicks.drop("list"), target.split_rule)


def _write_catalogue(folder: Path, inputs: InputTables, catalogue: Catalogue, given_news: pl.DataFrame) -> None:
    """Write the articles, the readers and any entity vectors.

    The catalogue has the rows of `given_news` first, and then a blank row for each id that only events name.
    """
    ids_without_row = catalogue.articles.names[given_news.height :]
    news = catalogue.news
    extra_columns = given_news.drop(NEWS.names())
    if extra_columns.width:
        null_rows = extra_columns.clear(len(ids_without_row))  # `clear(n)` gives n rows of nulls
        news = news.hstack(pl.concat([extra_columns, null_rows]))
    tables = {"news": news, "readers": catalogue.readers.names.to_frame("user_id")}
    if inputs.entity_vectors:
        tables["entities"] = pl.concat(inputs.entity_vectors).unique("id", keep="first", maintain_order=True)
    for name, table in tables.items():
        table.rechunk().write_parquet(folder / f"{name}.parquet", compression="lz4")
    if not has_text(catalogue.news):
        progress.note("The articles have no titles, so only dnr-plus and the baselines that count clicks can run.")
    elif len(ids_without_row):
        examples = ", ".join(ids_without_row.head(3))
        progress.note(f"{len(ids_without_row):,} article ids have no news row ({examples}); they stay, without text.")
