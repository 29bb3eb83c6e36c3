"""Events as the JSON objects that the service's log stores. Every released form must stay readable."""

import json
from dataclasses import dataclass
from typing import Any

from dnrcli.core.clock import NEVER
from dnrcli.errors import InputError
from dnrcli.site.events import Article, Click, Context, Eligibility, Erase, Event, Merge, Shown

Record = dict[str, Any]
_TEXT_FIELDS = ("title", "category", "subcategory", "abstract", "body", "url", "tags", "images")
_CONTEXT = ("list_id", "device", "reading")
_NO_CONTEXT = Context()
ERASURE_START = '{"type": "forget"'  # of the JSON of an `Erase`, by which it is found without parsing every record


@dataclass(frozen=True, slots=True)
class Logged:
    """An event becomes known at its own time or at `clock_at_arrival`, whichever is later."""

    event: Event
    clock_at_arrival: int = NEVER  # the site's clock, not the wall's. Format 2 did not record it.


def to_record(logged: Logged) -> Record:
    return _fields(logged.event) | {"clock": logged.clock_at_arrival}


def _fields(event: Event) -> Record:
    match event:
        case Click(user_id, news_id, time, context):
            return {"type": "click", "user_id": user_id, "news_ids": [news_id], "time": time, **_given(context)}
        case Shown(user_id, news_ids, time, context):
            return {"type": "impression", "user_id": user_id, "news_ids": news_ids, "time": time, **_given(context)}
        case Article(news_id, fields, arrived, attributes):
            record = {"published" if name == "time" else name: value for name, value in fields.items()}
            own = {"attributes": attributes} if attributes else {}
            return {"type": "article", "news_id": news_id, "time": arrived, **record, **own}
        case Eligibility(news_id, eligible):
            return {"type": "article", "news_id": news_id, "eligible": eligible}
        case Merge(user_id, into):
            return {"type": "merge", "user_id": user_id, "into": into}
        case Erase(reader, time, clock):
            return {"type": "forget", "reader": reader, "time": time, "until": clock}


def _given(context: Context) -> Record:
    return {name: getattr(context, name) for name in _CONTEXT if getattr(context, name) is not None}


def from_record(record: Record) -> list[Logged]:
    arrival = record.get("clock", NEVER)
    return [Logged(event, arrival) for event in _events(record)]


def _events(record: Record) -> list[Event]:
    match record["type"]:
        case "click":
            return [Click(record["user_id"], record["news_ids"][0], record["time"], _context(record))]
        case "impression":
            return [Shown(record["user_id"], tuple(record["news_ids"]), record["time"], _context(record))]
        case "article":
            return _article_events(record)
        case "merge":
            return [Merge(record["user_id"], record["into"])]
        case "forget":
            return [Erase(record["reader"], record["time"], record.get("until", NEVER))]
    raise InputError(f"The log has an entry of the type {record['type']!r}, which a newer dnr wrote. Upgrade dnr.")


def _context(record: Record) -> Context:
    if record.keys().isdisjoint(_CONTEXT):
        return _NO_CONTEXT
    return Context(*map(record.get, _CONTEXT))


def _article_events(record: Record) -> list[Event]:
    """Format 2 stored a row and its eligibility as one record."""
    fields = {name: record[name] for name in _TEXT_FIELDS if name in record}
    if "published" in record:
        fields["time"] = record["published"]
    events: list[Event] = []
    if "eligible" in record:
        events.append(Eligibility(record["news_id"], record["eligible"]))
    if fields or not events:
        events.append(Article(record["news_id"], fields, record["time"], record.get("attributes", {})))
    return events


def parsed(texts: list[str]) -> list[Record]:
    return json.loads(f"[{','.join(texts)}]")


def events_in(texts: list[str]) -> list[Logged]:
    return [logged for record in parsed(texts) for logged in from_record(record)]
