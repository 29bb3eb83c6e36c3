"""The user's own log: which rows are clicks, which show an article, and whose they are."""

from collections import Counter
from dataclasses import replace
from typing import Literal

import polars as pl

from dnrcli import progress
from dnrcli.core.requests import DEVICES
from dnrcli.datasets.tables.columns import LOOSE_LISTS, ColumnRules, key, listed
from dnrcli.datasets.tables.table import UserTable
from dnrcli.datasets.tables.words import ANONYMOUS as ANONYMOUS
from dnrcli.datasets.tables.words import CLICK_EVENTS, EVENTS, NO_VALUE, OTHER_EVENTS, READ_EVENTS, SHOWN_EVENTS
from dnrcli.errors import InputError

_YES = ("true", "yes", "y", "t", "clicked", "click")
_NO = ("false", "no", "n", "f")
_NOT_CLICKED = ("0", "-1", *_NO)  # in a column of events
_LOOSE_HEADERS = ("type", "kind", "activity")  # which may say what an article is, and not what happened
_SHOWN = "impression"
_MARKED_ID = ".-[01]$"  # as MIND writes a candidate and its label
_JSON_LIST_OR_BLANK = r'^(\[\s*((["\d-]|true|false|null).*)?\])?$'
_DEVICE_NAMES = {
    "1": "desktop",
    "2": "mobile",
    "3": "tablet",
    "phone": "mobile",
    "smartphone": "mobile",
    "pc": "desktop",
    "computer": "desktop",
    "laptop": "desktop",
}
LIST_COLUMNS = ("impression_id", "device", "reading", "history")


def event_kind(word: str) -> Literal["click", "impression"] | None:
    """None if the word is not clearly either. `view`, for one, is a click in some tools and a showing in others."""
    is_click = key(word) in CLICK_EVENTS or key(word) in READ_EVENTS
    if is_click == (key(word) in SHOWN_EVENTS):
        return None
    return "click" if is_click else "impression"


def device_name(word: str) -> str:
    """One of DEVICES."""
    name = word.strip().lower()
    return name if name in DEVICES else _DEVICE_NAMES.get(name, DEVICES[0])


def as_events(table: UserTable, rules: ColumnRules, counts: Counter[str]) -> pl.DataFrame:
    """One row for each click or showing: `user_id`, `news_id`, `time` and, if some are not clicks, `clicked`.

    A table with showings keeps those of LIST_COLUMNS that it has, and one of clicks its `impression_id`. Either keeps
    its `cookie_id`. What is left out is added to `counts`.
    """
    if _has_labelled_lists(table):
        return _from_lists(table, counts)
    table = _one_article_a_row(table, rules)
    table.require("user_id", "news_id", "time")
    named = ~table.text("news_id").str.contains(NO_VALUE)
    counts["rows without an article"] += len(named) - int(named.sum())
    table = table.where(named)
    clicked = _clicked(table, rules)
    if clicked is not None:
        counts["rows of other events"] += clicked.null_count()
        table = table.where(clicked.is_not_null())
        clicked = clicked.drop_nulls()
    events = _heads(table).with_columns(news_id=table.ids("news_id"))
    if clicked is not None and not clicked.all():
        events = events.with_columns(clicked=clicked, **_context(table))
    elif table.has("impression_id"):
        events = events.with_columns(impression_id=_optional_ids(table, "impression_id"))
    return _timed(events, counts)


def numbers_its_lists(table: UserTable) -> bool:
    """Whether `as_events` gives each list its row's number as `impression_id`."""
    return not table.has("impression_id") and _has_labelled_lists(table)


def _has_labelled_lists(table: UserTable) -> bool:
    """Whether each row is a list with its clicks. Otherwise lists and clicks are rows of different events."""
    if not table.has("candidates"):
        return False
    if table.has("label") or not table.has("event"):
        return True
    return not table.has("news_id") and _are_marked(table.id_lists("candidates"))


def _are_marked(lists: pl.Series) -> bool:
    return lists.list.eval(pl.element().str.contains(_MARKED_ID)).list.all().all()


def _one_article_a_row(table: UserTable, rules: ColumnRules) -> UserTable:
    """An event that holds a list of articles becomes one row for each."""
    if table.has("news_id") and _holds_lists(table, "news_id"):
        table = _exploded(table, table.id_lists("news_id"))
    if not table.has("candidates"):
        return table
    ids = table.text("news_id") if table.has("news_id") else pl.repeat("", table.rows.height, eager=True)
    lists = table.id_lists("candidates")
    is_list = lists.list.len() > 0
    alone = is_list & (ids == "")
    may_be_counts = key(table.source["candidates"]) in LOOSE_LISTS and not rules.given("candidates")
    beside = is_list & ~alone & (not may_be_counts)  # a click that comes with the list that it was made in
    if table.has("news_id") and not (alone | beside).any():
        return table
    kinds = table.ids("event", filled=False)
    rows = table.numbered().rows.drop("candidates").with_columns(news_id=ids, event=kinds)
    shown = rows.with_columns(news_id=lists)
    parts = [
        shown.filter(beside).explode("news_id").with_columns(event=pl.lit(_SHOWN)),
        shown.filter(alone).explode("news_id").with_columns(pl.col("event").replace("", _SHOWN)),
        rows.filter(~alone & ~(beside & kinds.is_in(_showings(kinds.unique().to_list())))),
    ]
    return replace(table, rows=pl.concat(parts), source={"news_id": table.source["candidates"]} | table.source)


def _holds_lists(table: UserTable, name: str) -> bool:
    column = table.rows[name]
    if column.dtype != pl.String:
        return column.dtype == pl.List
    return column.str.starts_with("[").any() and column.str.contains(_JSON_LIST_OR_BLANK).all()


def _exploded(table: UserTable, ids: pl.Series) -> UserTable:
    """A row with an empty list stays, as a row without an article."""
    padded = pl.when(ids.list.len() > 0).then(ids).otherwise(pl.lit([""]))
    rows = table.numbered().rows.with_columns(news_id=padded)
    if not table.has("label") or not _holds_lists(table, "label"):
        return replace(table, rows=rows.explode("news_id"))
    labels = table.id_lists("label")
    uneven = (labels.list.len() != ids.list.len()).arg_true()
    if len(uneven):
        raise table.complain(uneven[0], "its articles and labels differ in number. Give each article a label.")
    rows = rows.with_columns(label=labels).filter(ids.list.len() > 0)
    return replace(table, rows=rows.explode("news_id", "label"))


def readers(ids: pl.Series) -> pl.Series:
    """Null for the placeholders that exports write for an unknown reader."""
    return _without(ids, ANONYMOUS)


def _without(ids: pl.Series, placeholders: str) -> pl.Series:
    absent = ids.str.contains(placeholders)
    return ids.set(absent, None) if absent.any() else ids


def _optional_ids(table: UserTable, name: str) -> pl.Series:
    return _without(table.ids(name, filled=False), NO_VALUE)


def _heads(table: UserTable) -> pl.DataFrame:
    """Who and when. The time is null where the cell is a placeholder."""
    time = table.times()
    if time.has_nulls():
        blank = table.blank_times().arg_true()
        if len(blank):
            raise table.complain(blank[0], "time is empty.")
        if time.null_count() == len(time):
            raise table.complain(0, "no row has a real time. Name another column with --column time=THEIRS.")
    ids = {name: readers(table.ids(name, filled=False)) for name in ("user_id", "cookie_id") if table.has(name)}
    return pl.DataFrame(ids | {"time": time})


def _timed(rows: pl.DataFrame, counts: Counter[str]) -> pl.DataFrame:
    if not rows["time"].has_nulls():
        return rows
    counts["rows without a time"] += rows["time"].null_count()
    return rows.drop_nulls("time")


def _context(table: UserTable) -> dict[str, pl.Series]:
    found = {name: _optional_ids(table, name) for name in ("impression_id", "reading") if table.has(name)}
    if table.has("device"):
        found["device"] = device_names(table.ids("device", filled=False))
    if table.has("history"):
        found["history"] = table.id_lists("history")
    return found


def device_names(values: pl.Series) -> pl.Series:
    names = values.cast(pl.String).str.to_lowercase().replace(_DEVICE_NAMES)
    return names.replace_strict(DEVICES, DEVICES, default=DEVICES[0])


def _clicked(table: UserTable, rules: ColumnRules) -> pl.Series | None:
    """True for a click, False for a showing and null for anything else. None if the table does not tell them apart."""
    if table.has("event") and rules.tells_clicks(table.source["event"]):
        return _by_event(table, rules.click_values)
    if table.has("label"):
        return _by_label(table)
    if not table.has("event"):
        return None
    kinds = _kinds(table).unique(maintain_order=True).to_list()
    clicks = [kind for kind in kinds if key(kind) in CLICK_EVENTS]
    reads = {key(kind) for kind in kinds} & READ_EVENTS
    showings = _showings(kinds)
    if clicks and reads <= SHOWN_EVENTS:
        unknown = [kind for kind in kinds if key(kind) not in EVENTS and kind not in showings]
        if any(unknown):
            column = table.source["event"]
            progress.note(
                f"{table.file}: {listed(unknown, 8)} in the column {column} did not count as clicks. "
                f"To choose the clicks, repeat --click-when {column}=VALUE."
            )
        return _by_event(table, clicks)
    others = [kind for kind in kinds if key(kind) in OTHER_EVENTS]
    if showings and not reads and len(showings) + len(others) == len(kinds):  # its clicks are in another table
        return _by_event(table, [])
    only_reading = len(reads) <= 1 and all(key(kind) in reads for kind in kinds)
    is_loose = key(table.source["event"]) in _LOOSE_HEADERS
    if only_reading or (is_loose and not (clicks or reads or showings or others)):
        return None
    raise _unclear(table, "event", kinds)


def _kinds(table: UserTable) -> pl.Series:
    return table.ids("event", filled=False).str.to_lowercase()


def _showings(kinds: list[str]) -> list[str]:
    return [kind for kind in kinds if key(kind) in SHOWN_EVENTS or kind.lower() in _NOT_CLICKED]


def _by_event(table: UserTable, click_values: list[str]) -> pl.Series:
    values = _kinds(table)
    kinds = values.unique(maintain_order=True).to_list()
    showings = _showings(kinds)
    clicked = values.is_in(click_values)
    if click_values and not clicked.any() and len(showings) < len(kinds):
        raise _unclear(table, "event", kinds)
    shown = values.is_in(showings)
    if table.has("impression_id"):
        shown |= _optional_ids(table, "impression_id").is_not_null()
    return clicked.set(~clicked & ~shown, None)


def _by_label(table: UserTable) -> pl.Series:
    values = table.text("label").str.to_lowercase()
    numbers = values.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    meanings = dict.fromkeys(_YES, True) | dict.fromkeys((*_NO, "", "null", "\\n"), False)
    clicked = (numbers.fill_nan(0) > 0).fill_null(values.replace_strict(meanings, default=None))
    if clicked.has_nulls():
        raise _unclear(table, "label", values.unique(maintain_order=True).to_list())
    return clicked


def _unclear(table: UserTable, name: str, values: list[str]) -> InputError:
    column = table.source[name]
    return InputError(
        f"{table.file}: it is unclear which rows are clicks. The column {column} holds: {listed(values, 8)}.\n"
        f"Say which with --click-when {column}=VALUE."
    )


def _from_lists(table: UserTable, counts: Counter[str]) -> pl.DataFrame:
    """One row a list: its candidates, and either its clicked ids, a 0 or 1 for each, or MIND's -0 and -1 after each."""
    table.require("user_id", "time")
    lists = _heads(table).with_columns(news_id=table.id_lists("candidates"), **_context(table))
    if "impression_id" not in lists.columns:
        lists = lists.with_columns(impression_id=pl.int_range(1, pl.len() + 1).cast(pl.String))
    article = pl.col("news_id")
    given = pl.col("given")
    if table.has("label"):
        lists = lists.with_columns(given=table.id_lists("label"))
        is_flag = pl.element().is_in(["0", "1", "false", "true", "null"])
        flags = (given.list.len() == article.list.len()) & given.list.eval(is_flag).list.all()
        if lists.select(flags.all()).item():
            places = given.list.eval(pl.element().is_in(["1", "true"]).arg_true())
            lists = lists.with_columns(given=article.list.gather(places))
    elif _are_marked(lists["news_id"]):
        clicked = article.list.eval(pl.element().filter(pl.element().str.ends_with("-1")).str.head(-2))
        lists = lists.with_columns(given=clicked, news_id=article.list.eval(pl.element().str.head(-2)))
    else:
        table.require("label")
    stray = lists.select(given.list.set_difference(article).list.len() > 0).to_series().arg_true()
    if len(stray):
        raise table.complain(stray[0], "a clicked article is not among its candidates.")
    rows = _timed(lists, counts).filter(article.list.len() > 0).explode("news_id")
    return rows.with_columns(clicked=given.list.contains(article)).drop("given")
