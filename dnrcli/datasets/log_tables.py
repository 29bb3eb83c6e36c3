"""The user's own log: which rows are clicks, which show an article, and whose they are."""

from collections import Counter

import polars as pl

from dnrcli.core.requests import DEVICES
from dnrcli.datasets.tables.columns import ColumnRules, key, listed
from dnrcli.datasets.tables.reading import UserTable
from dnrcli.errors import InputError

ANONYMOUS = r"(?i)^(|null|none|nil|nan|#?n/?a|<na>|\\n|-|-1|undefined|unknown|anon|anonymous|guest|\((not set|none)\))$"
_YES, _NO = ("true", "yes", "y", "t", "clicked", "click"), ("false", "no", "n", "f", "")
_CLICK_EVENTS = ("click", "clicked", "clicks", "tap", "select", "select_content", "select_item", "article_click")
_READ_EVENTS = ("view", "read", "open", "pageview", "page_view")  # clicks, in a log that has nothing else
_SHOWN_EVENTS = (
    "impression",
    "impressions",
    "shown",
    "show",
    "view",
    "display",
    "exposure",
    "inview",
    "0",
    "-1",
    *_NO[:-1],
)
_LOOSE_HEADERS = ("type",)  # which may say what an article is, and not what happened
_DEVICE_NAMES = {
    "1": "desktop",
    "2": "mobile",
    "3": "tablet",
    "phone": "mobile",
    "smartphone": "mobile",
    "pc": "desktop",
}
LIST_COLUMNS = ("impression_id", "device", "reading", "history")


def as_events(table: UserTable, rules: ColumnRules, counts: Counter[str]) -> pl.DataFrame:
    """One row for each click or showing: `user_id`, `news_id`, `time` and, if some are not clicks, `clicked`.

    A table with showings keeps those of LIST_COLUMNS that it has. What is left out is added to `counts`.
    """
    if table.has("candidates"):
        return _from_lists(table)
    table.require("user_id", "news_id", "time")
    named = table.text("news_id") != ""
    counts["rows without an article"] += len(named) - int(named.sum())
    table = table.where(named)
    clicked = _clicked(table, rules)
    if clicked is None or clicked.all(ignore_nulls=False):
        return _heads(table).with_columns(news_id=table.ids("news_id"))
    counts["rows of other events"] += clicked.null_count()
    table, clicked = table.where(clicked.is_not_null()), clicked.drop_nulls()
    events = _heads(table).with_columns(news_id=table.ids("news_id"))
    return events if clicked.all() else events.with_columns(clicked=clicked, **_context(table))


def readers(ids: pl.Series) -> pl.Series:
    """Null for the placeholders that exports write for an unknown reader."""
    anonymous = ids.str.contains(ANONYMOUS)
    return ids.set(anonymous, None) if anonymous.any() else ids


def _heads(table: UserTable) -> pl.DataFrame:
    time = table.times()
    if time.has_nulls():
        raise table.complain(time.is_null().arg_true()[0], "time is empty.")
    return pl.DataFrame({"user_id": readers(table.ids("user_id", filled=False)), "time": time})


def _context(table: UserTable) -> dict[str, pl.Series]:
    found = {
        name: table.ids(name, filled=False).replace("", None)
        for name in ("impression_id", "reading")
        if table.has(name)
    }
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
    kinds = table.text("event").str.to_lowercase().unique(maintain_order=True).to_list()
    clicks, reads = set(kinds) & set(_CLICK_EVENTS), set(kinds) & set(_READ_EVENTS)
    if clicks and reads <= set(_SHOWN_EVENTS):
        return _by_event(table, sorted(clicks))
    if kinds and not reads and set(kinds) <= set(_SHOWN_EVENTS):  # its clicks are in another table
        return pl.repeat(False, table.rows.height, eager=True)
    only_reading = len(kinds) == len(reads) <= 1
    no_events = key(table.source["event"]) in _LOOSE_HEADERS and not set(kinds) & {*clicks, *reads, *_SHOWN_EVENTS}
    if only_reading or no_events:
        return None
    raise _unclear(table, "event", kinds)


def _by_event(table: UserTable, click_values: list[str]) -> pl.Series:
    values = table.ids("event", filled=False).str.to_lowercase()
    clicked = values.is_in(click_values)
    if len(values) and not clicked.any():
        raise _unclear(table, "event", values.unique(maintain_order=True).to_list())
    shown = values.is_in(_SHOWN_EVENTS)
    if table.has("impression_id"):
        shown |= table.text("impression_id") != ""
    return clicked.set(~clicked & ~shown, None)


def _by_label(table: UserTable) -> pl.Series:
    values = table.text("label").str.to_lowercase()
    numbers = values.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    clicked = (numbers > 0).fill_null(
        values.replace_strict({**dict.fromkeys(_YES, True), **dict.fromkeys(_NO, False)}, default=None)
    )
    if clicked.has_nulls():
        raise _unclear(table, "label", values.unique(maintain_order=True).to_list())
    return clicked


def _unclear(table: UserTable, name: str, values: list[str]) -> InputError:
    column = table.source[name]
    return InputError(
        f"{table.file}: it is unclear which rows are clicks. The column {column} holds: {listed(values, 8)}.\n"
        f"Say which with --click-when {column}=VALUE."
    )


def _from_lists(table: UserTable) -> pl.DataFrame:
    """One row a list: its candidates, and either its clicked ids, a 0 or 1 for each, or MIND's -0 and -1 after each."""
    table.require("user_id", "time")
    lists = _heads(table).with_columns(news_id=table.id_lists("candidates"), **_context(table))
    if "impression_id" not in lists.columns:
        lists = lists.with_columns(impression_id=pl.int_range(1, pl.len() + 1).cast(pl.String))
    article, given = pl.col("news_id"), pl.col("given")
    if table.has("label"):
        lists = lists.with_columns(given=table.id_lists("label"))
        flags = (given.list.len() == article.list.len()) & given.list.eval(pl.element().is_in(["0", "1"])).list.all()
        if lists.select(flags.all()).item():
            lists = lists.with_columns(given=article.list.gather(given.list.eval(pl.element().eq("1").arg_true())))
    elif lists["news_id"].list.eval(pl.element().str.contains(".-[01]$")).list.all().all():
        clicked = article.list.eval(pl.element().filter(pl.element().str.ends_with("-1")).str.head(-2))
        lists = lists.with_columns(given=clicked, news_id=article.list.eval(pl.element().str.head(-2)))
    else:
        table.require("label")
    stray = lists.select(given.list.set_difference(article).list.len() > 0).to_series().arg_true()
    if len(stray):
        raise table.complain(stray[0], "a clicked article is not among its candidates.")
    rows = lists.filter(article.list.len() > 0).explode("news_id")
    return rows.with_columns(clicked=given.list.contains(article)).drop("given")
