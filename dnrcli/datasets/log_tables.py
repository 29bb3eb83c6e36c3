"""Turns the user's log into events: one row for each click, and for each showing of an article in a list."""

from collections import Counter
from dataclasses import replace

import polars as pl

from dnrcli.core.segments import segment_columns
from dnrcli.datasets.devices import device_names
from dnrcli.datasets.event_kinds import clicked_column, showing_kinds
from dnrcli.datasets.segment_values import segment_codes
from dnrcli.datasets.tables.table import UserTable
from dnrcli.datasets.tables.words import ANONYMOUS, LABELLED_ID, NO_VALUE

LIST_COLUMNS = ("impression_id", "device", "reading", "history")  # these describe a whole list, not one article
_SHOWING = "impression"  # the kind of event that we give to each article of a list
_START_OF_JSON_ITEM = r'(["\d-]|true|false|null)'  # how a string, a number or a constant begins
_JSON_LIST = rf"\[\s*({_START_OF_JSON_ITEM}.*)?\]"  # matches [], ["a", "b"] and [1, 2], but not [removed]
_JSON_LIST_OR_BLANK = rf"^({_JSON_LIST})?$"
_TRUE_FLAGS = ["1", "true"]
_FLAGS = [*_TRUE_FLAGS, "0", "false", "null"]


def as_events(table: UserTable, counts: Counter[str]) -> pl.DataFrame:
    """One row for each click or showing, with `user_id`, `news_id`, `time`, and `cookie_id` if the table has it.

    If there are showings, the result also has `clicked`, and each of the LIST_COLUMNS that the table has.
    If there are only clicks, it keeps `impression_id` and `device`. Segments are always kept, as their codes.
    Rows that are left out are added to `counts`.
    """
    if _has_labelled_lists(table):
        return _events_of_labelled_lists(table, counts)
    if table.has("news_id") and _holds_lists(table, "news_id"):
        table = _explode_news_ids(table)
    if table.has("candidates"):
        table = _explode_candidates(table)
    table.require("user_id", "news_id", "time")

    has_no_article = table.text("news_id").str.contains(NO_VALUE)
    counts["rows without an article"] += int(has_no_article.sum())
    table = table.where(~has_no_article)
    # True for a click, False for a showing, and null for any other event. None if every row is a click.
    clicked = clicked_column(table)
    if clicked is not None:
        counts["rows of other events"] += clicked.null_count()
        table = table.where(clicked.is_not_null())
        clicked = clicked.drop_nulls()

    events = _readers_and_times(table).with_columns(news_id=table.ids("news_id"))
    if clicked is not None and not clicked.all():
        events = events.with_columns(clicked=clicked, **_list_columns(table))
    else:
        events = events.with_columns(**_click_columns(table))
    return _drop_untimed(events, counts)


def numbers_its_lists(table: UserTable) -> bool:
    """Whether `as_events` gives each list its row's number as `impression_id`."""
    return not table.has("impression_id") and _has_labelled_lists(table)


def _has_labelled_lists(table: UserTable) -> bool:
    """Whether each row is a list together with its clicks. In other logs, a list and its clicks are separate rows."""
    if not table.has("candidates"):
        return False
    if table.has("label") or not table.has("event"):
        return True
    return not table.has("news_id") and _ids_end_in_labels(table.id_lists("candidates"))


def _ids_end_in_labels(lists: pl.Series) -> bool:
    """Whether every id of every list ends in -0 or -1, as in MIND's `N12-1`."""
    is_labelled = lists.list.eval(pl.element().str.contains(LABELLED_ID))
    is_fully_labelled = is_labelled.list.all()  # for each list
    return is_fully_labelled.all()


def _holds_lists(table: UserTable, name: str) -> bool:
    """Whether the column has the type of lists, or holds lists as JSON text."""
    column = table.rows[name]
    if column.dtype != pl.String:
        return column.dtype == pl.List
    return column.str.starts_with("[").any() and column.str.contains(_JSON_LIST_OR_BLANK).all()


def _explode_news_ids(table: UserTable) -> UserTable:
    """The column `news_id` holds lists. Make one row for each article, with its label if `label` holds lists too."""
    ids = table.id_lists("news_id")
    has_articles = ids.list.len() > 0
    # An empty list becomes a row with an empty id, which is later counted as a row without an article.
    ids_or_blank = pl.when(has_articles).then(ids).otherwise(pl.lit([""]))
    rows = table.numbered().rows.with_columns(news_id=ids_or_blank)  # numbered, so that errors name the file's row
    if not table.has("label") or not _holds_lists(table, "label"):
        return replace(table, rows=rows.explode("news_id"))
    labels = table.id_lists("label")
    uneven_rows = (labels.list.len() != ids.list.len()).arg_true()
    if len(uneven_rows):
        raise table.error_at(uneven_rows[0], "its articles and labels differ in number. Give each article a label.")
    rows = rows.with_columns(label=labels).filter(has_articles)
    return replace(table, rows=rows.explode("news_id", "label"))


def _explode_candidates(table: UserTable) -> UserTable:
    """Some events hold a list in `candidates`. Make one row for each of its articles."""
    ids = table.text("news_id") if table.has("news_id") else pl.repeat("", table.rows.height, eager=True)
    lists = table.id_lists("candidates")
    has_list = lists.list.len() > 0
    has_only_list = has_list & (ids == "")
    # A row may have both a clicked article and the list in which it was clicked. But in such a row, a column with a
    # name such as `impressions` may hold a count, and not a list.
    is_surely_list = not table.rules.may_hold_counts(table.source["candidates"])
    has_article_and_list = has_list & (ids != "") & is_surely_list
    if table.has("news_id") and not (has_only_list | has_article_and_list).any():
        return table

    kinds = table.ids("event", filled=False)  # each row's kind of event, such as `click`; it may be empty
    rows = table.numbered().rows.drop("candidates").with_columns(news_id=ids, event=kinds)
    rows_with_lists = rows.with_columns(news_id=lists)
    # If a row has both a list and an article, the list's articles become showings. If a row has only a list, they get
    # the row's kind of event. They become showings only if that kind is empty.
    lists_beside_articles = rows_with_lists.filter(has_article_and_list).with_columns(event=pl.lit(_SHOWING))
    lists_alone = rows_with_lists.filter(has_only_list).with_columns(pl.col("event").replace("", _SHOWING))
    # The original row is kept for its `news_id`. But if that row is a showing, its list already holds the article.
    is_showing = kinds.is_in(showing_kinds(kinds.unique().to_list()))
    is_replaced_by_list = has_only_list | (has_article_and_list & is_showing)
    parts = [
        lists_beside_articles.explode("news_id"),
        lists_alone.explode("news_id"),
        rows.filter(~is_replaced_by_list),
    ]
    # If the file has no column for `news_id`, messages name its column of candidates instead.
    source = {"news_id": table.source["candidates"]} | table.source
    return replace(table, rows=pl.concat(parts), source=source)


def _readers_and_times(table: UserTable) -> pl.DataFrame:
    """The columns `user_id`, `cookie_id` and `time`. A placeholder, such as `anonymous` or 0000-00-00, becomes null."""
    time = table.times()
    if time.has_nulls():
        blank_rows = table.blank_times().arg_true()
        if len(blank_rows):
            raise table.error_at(blank_rows[0], "time is empty.")
        if time.null_count() == len(time):
            raise table.error_at(0, "no row has a real time. Name another column with --column time=THEIRS.")
    ids = {name: table.optional_ids(name, ANONYMOUS) for name in ("user_id", "cookie_id") if table.has(name)}
    return pl.DataFrame(ids | {"time": time})


def _drop_untimed(rows: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    if not rows["time"].has_nulls():
        return rows
    counts["rows without a time"] += rows["time"].null_count()
    return rows.drop_nulls("time")


def _click_columns(table: UserTable) -> dict[str, pl.Series]:
    """The table's segments, and `impression_id` and `device` if it has them."""
    columns = {name: segment_codes(table.text(name)) for name in segment_columns(table.rows.columns)}
    if table.has("impression_id"):
        columns["impression_id"] = table.optional_ids("impression_id")
    if table.has("device"):
        columns["device"] = device_names(table.ids("device", filled=False))
    return columns


def _list_columns(table: UserTable) -> dict[str, pl.Series]:
    """The table's segments, and those of LIST_COLUMNS that it has."""
    columns = _click_columns(table)
    if table.has("reading"):
        columns["reading"] = table.optional_ids("reading")
    if table.has("history"):
        columns["history"] = table.id_lists("history")
    return columns


def _events_of_labelled_lists(table: UserTable, counts: Counter[str]) -> pl.DataFrame:
    """Each row of the table is a list. Make one row for each of its candidates."""
    table.require("user_id", "time")
    lists = _readers_and_times(table).with_columns(**_list_columns(table))
    if "impression_id" not in lists.columns:
        lists = lists.with_columns(impression_id=pl.int_range(1, pl.len() + 1).cast(pl.String))
    candidates, clicked_ids = _candidates_and_clicked_ids(table)
    clicked_but_not_shown = clicked_ids.list.set_difference(candidates)
    stray_rows = (clicked_but_not_shown.list.len() > 0).arg_true()
    if len(stray_rows):
        raise table.error_at(stray_rows[0], "a clicked article is not among its candidates.")
    lists = _drop_untimed(lists.with_columns(news_id=candidates, clicked_ids=clicked_ids), counts)
    rows = lists.filter(pl.col("news_id").list.len() > 0).explode("news_id")
    return rows.with_columns(clicked=pl.col("clicked_ids").list.contains(pl.col("news_id"))).drop("clicked_ids")


def _candidates_and_clicked_ids(table: UserTable) -> tuple[pl.Series, pl.Series]:
    """Each row's list of candidates, and each row's list of clicked ids.

    A table can say in three ways that N2 was clicked and N1 was not:

    - it has no `label`, and its candidates are `N1-0 N2-1`, as in MIND;
    - its `label` has a flag for each candidate: `0 1`;
    - its `label` has the clicked ids: `N2`.
    """
    candidates = table.id_lists("candidates")
    if not table.has("label") and _ids_end_in_labels(candidates):
        labelled_id = pl.element()
        clicked = candidates.list.eval(labelled_id.filter(labelled_id.str.ends_with("-1")))
        without_label = labelled_id.str.head(-len("-1"))  # all but the last two characters
        return candidates.list.eval(without_label), clicked.list.eval(without_label)
    table.require("label")
    labels = table.id_lists("label")
    has_label_per_candidate = labels.list.len() == candidates.list.len()
    has_only_flags = labels.list.eval(pl.element().is_in(_FLAGS)).list.all()
    if (has_label_per_candidate & has_only_flags).all():
        clicked_places = labels.list.eval(pl.element().is_in(_TRUE_FLAGS).arg_true())
        return candidates, candidates.list.gather(clicked_places)
    return candidates, labels
