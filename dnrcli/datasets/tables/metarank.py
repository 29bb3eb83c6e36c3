"""Reads the events of Metarank, a ranking service.

One file holds articles (`item`), shown lists (`ranking`) and what readers did (`interaction`).
"""

from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.datasets.tables.nested import Row, flat_row

_REQUIRED_KEYS = {  # by kind of event
    "item": {"timestamp", "item", "fields"},
    "user": {"timestamp", "user", "fields"},
    "ranking": {"timestamp", "items", "id"},
    "interaction": {"timestamp", "item", "type"},
}


def kind_of(row: Row) -> str | None:
    """`item`, `user`, `ranking` or `interaction`. None if the row is not one of Metarank's events."""
    kind = row.get("event")
    if not isinstance(kind, str) or kind not in _REQUIRED_KEYS:
        return None
    has_required_keys = _REQUIRED_KEYS[kind] <= row.keys()
    return kind if has_required_keys else None


def as_article(row: Row, rules: ColumnRules) -> Row:
    """An `item` event as a row of a news table. Its time is that of an edit, not of publication, so it is dropped."""
    # Flattening turns `fields: [{name: title, value: Flood}]` into `{"fields.title": "Flood"}`.
    fields = flat_row({"fields": row["fields"]}, rules)
    article = {name.removeprefix("fields."): value for name, value in fields.items()}
    return article | {"news_id": row["item"]}


def as_event(row: Row, rules: ColumnRules) -> Row:
    """A ranking or an interaction as a row of a log. `impression_id` joins an interaction to its ranking."""
    event = {"user": None} | row  # Metarank leaves the key out for an anonymous reader
    if row["event"] == "ranking":
        event["type"] = "ranking"
        event["impression_id"] = event.pop("id")
    else:
        event["impression_id"] = event.pop("ranking", None)
    # The kind of event, such as `click`, is in `type`. A key named `event` would be read in its place, so it is
    # removed, unless the user has named it in --column or --click-when.
    if not rules.is_in_options("event"):
        del event["event"]
    return event
