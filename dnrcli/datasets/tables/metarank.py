"""Metarank's events: one file holds articles (`item`), lists (`ranking`) and what readers did (`interaction`)."""

from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.datasets.tables.nested import Row, flat_row

_OWN_KEY = {"item": "item", "user": "user", "ranking": "items", "interaction": "item"}  # by kind of event


def kind_of(row: Row) -> str | None:
    """None if this is no event of Metarank's."""
    kind = row.get("event")
    if not isinstance(kind, str) or kind not in _OWN_KEY or _OWN_KEY[kind] not in row:
        return None
    detail = {"item": "fields", "user": "fields", "interaction": "type"}.get(kind, "id")
    return kind if detail in row and "timestamp" in row else None


def as_article(row: Row, rules: ColumnRules) -> Row:
    """The event's time is that of an edit, not of publishing, so it is not kept."""
    fields = flat_row({"fields": row["fields"]}, rules)
    return {name.removeprefix("fields."): value for name, value in fields.items()} | {"news_id": row["item"]}


def as_event(row: Row, rules: ColumnRules) -> Row:
    """`type` says what happened, and `impression_id` joins an interaction to its ranking."""
    event = {"user": None} | row
    if row["event"] == "ranking":
        event["type"] = "ranking"
        event["impression_id"] = event.pop("id")
    else:
        event["impression_id"] = event.pop("ranking", None)
    if not rules.names("event"):
        del event["event"]
    return event
