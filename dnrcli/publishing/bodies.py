"""What clients may send, and the log entries that it becomes."""

import re
import time
import unicodedata
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, TypeAdapter

from dnrcli import limits
from dnrcli.core import clock
from dnrcli.datasets.event_log import Entry, digest
from dnrcli.datasets.log_tables import ANONYMOUS

_CLOCK_SKEW = 5 * clock.MINUTE
_EARLIEST, _LATEST = 10**8, 2**32  # 1973 and 2106


def _as_id(value: Any) -> Any:
    return str(value) if type(value) is int else value.strip() if isinstance(value, str) else value


def _seconds(moment: datetime) -> int:
    seconds = int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())
    if not _EARLIEST <= seconds < _LATEST:
        raise ValueError("this is no time between 1973 and 2106; write 2024-01-31T09:30:00Z, or Unix seconds")
    return seconds


def _not_ahead(seconds: Any) -> int:
    if seconds > time.time() + _CLOCK_SKEW:
        raise ValueError("this is in the future")
    return seconds


def _as_list(value: Any) -> Any:
    return [part.strip() for part in re.split("[;|,]", value) if part.strip()] if isinstance(value, str) else value


Id = Annotated[
    str, Field(min_length=1, max_length=limits.ID_CHARACTERS, pattern=r"^[^\x00-\x1f]+$"), BeforeValidator(_as_id)
]
Reader = Annotated[Id | None, BeforeValidator(lambda value: None if re.match(ANONYMOUS, str(_as_id(value))) else value)]
Time = Annotated[datetime, AfterValidator(_seconds)]
Category = Annotated[
    str, AfterValidator(lambda name: unicodedata.normalize("NFKC", name).strip().lower()), BeforeValidator(_as_id)
]
Top = Annotated[int, Field(ge=1, le=limits.TOP)]


class Event(BaseModel):
    user_id: Reader
    news_id: Id
    time: Annotated[Time, AfterValidator(_not_ahead)] | None = None
    type: Annotated[Literal["click", "impression"], BeforeValidator(lambda text: str(text).lower())] = "click"
    id: Id | None = None

    def key(self) -> str:
        """Without an id, a known reader's event with a time is known by its fields, as in a dataset."""
        if self.id:
            return digest("id", self.id)
        return digest(self.type, self.user_id, self.news_id, self.time) if self.user_id and self.time else ""


class Article(BaseModel):
    news_id: Id
    title: str | None = None
    category: Category | None = None
    subcategory: Category | None = None
    abstract: str | None = None
    body: str | None = None
    url: str | None = None
    time: Time | None = None
    tags: Annotated[list[str], BeforeValidator(_as_list)] | None = None
    eligible: bool | None = None


class Ranking(BaseModel):
    user_id: Reader = None
    news_ids: list[Id] = Field(max_length=limits.RANKED)
    at: Time | None = None


class Recommending(BaseModel):
    user_id: Reader = None
    top: Top = 10
    category: Category | None = None
    at: Time | None = None


class Relating(BaseModel):
    news_id: Id
    top: Top = 10
    at: Time | None = None


EVENTS = TypeAdapter(Annotated[list[Event], Field(max_length=limits.POSTED_ROWS)])
ARTICLES = TypeAdapter(Annotated[list[Article], Field(max_length=limits.POSTED_ROWS)])


def event_entries(events: Sequence[Event]) -> list[Entry]:
    """A click is an entry. So are all impressions of one reader and second, which are one list."""
    now, groups = int(time.time()), dict[object, list[Event]]()
    for place, event in enumerate(events):
        groups.setdefault((event.user_id, event.time) if event.type == "impression" else place, []).append(event)
    entries = []
    for first, *others in groups.values():
        articles = list(dict.fromkeys(event.news_id for event in (first, *others)))
        keys = sorted({event.key() for event in (first, *others)})
        record = {"type": first.type, "user_id": first.user_id, "news_ids": articles, "time": first.time or now}
        entries.append(Entry(record, keys[0] if len(keys) == 1 else "" if "" in keys else digest(*keys)))
    return entries


def article_entries(articles: Sequence[Article]) -> list[Entry]:
    now = int(time.time())
    return [
        Entry(
            article.model_dump(exclude={"time"}, exclude_none=True)
            | {"type": "article", "time": now}
            | ({"published": article.time} if article.time else {}),
            "",
        )
        for article in articles
    ]
