"""What clients may send, and the events that it becomes."""

import re
import time
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime
from difflib import get_close_matches
from typing import Annotated, Any, ClassVar, NamedTuple, cast

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, TypeAdapter, model_validator

from dnrcli import limits
from dnrcli.core.addresses import Addresses, is_address, without_tracking
from dnrcli.core.folding import fold_category
from dnrcli.core.requests import DEVICES
from dnrcli.datasets.eligibility import eligibility, may_mean_eligibility
from dnrcli.datasets.log_tables import ANONYMOUS, device_name, event_kind
from dnrcli.datasets.tables.columns import LOG_HEADERS, NEWS_HEADERS, key
from dnrcli.site.clock import latest_possible
from dnrcli.site.events import Article, Click, Context, Eligibility, Event, Shown, digest

_EARLIEST = 10**8  # 1973
_LATEST = 2**32  # 2106
_MISSPELT = 0.8  # an article's key that is this like a known one is no attribute
_NOT_PUBLIC = ("draft", "pending", "private", "future", "trash", "unpublished", "deleted")
_IS_ANONYMOUS = re.compile(ANONYMOUS)


def _as_id(value: Any) -> Any:
    if type(value) is int:
        return str(value)
    return value.strip() if isinstance(value, str) else value


def _as_optional_id(value: Any) -> Any:
    return None if value == "" else value


def _as_reader(value: Any) -> Any:
    return None if _IS_ANONYMOUS.match(str(_as_id(value))) else value


def _someone(user_id: str) -> str:
    if _IS_ANONYMOUS.match(user_id):
        raise ValueError(f"{user_id!r} stands for no reader")
    return user_id


def _seconds(moment: datetime) -> int:
    seconds = int((moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp())
    if not _EARLIEST <= seconds < _LATEST:
        raise ValueError("this is no time between 1973 and 2106; write 2024-01-31T09:30:00Z, or Unix seconds")
    return seconds


def _not_ahead(seconds: Any) -> int:
    if seconds > latest_possible():
        raise ValueError("this is in the future")
    return seconds


def _as_list(value: Any) -> Any:
    return [part.strip() for part in re.split("[;|,]", value) if part.strip()] if isinstance(value, str) else value


def _as_kind(word: Any) -> str:
    if (kind := event_kind(str(word))) is None:
        raise ValueError("this must be 'click' or 'impression'")
    return kind


def _as_device(word: Any) -> str | None:
    """None for a device that models do not tell apart, as in a table."""
    name = device_name(str(word))
    return None if name == DEVICES[0] else name


def _as_eligibility(word: Any) -> Any:
    return word if word is None or isinstance(word, bool) else eligibility(str(word))


Id = Annotated[
    str, Field(min_length=1, max_length=limits.ID_CHARACTERS, pattern=r"^[^\x00-\x1f]+$"), BeforeValidator(_as_id)
]
OptionalId = Annotated[Id | None, BeforeValidator(_as_optional_id)]
Reader = Annotated[Id | None, BeforeValidator(_as_reader)]
NamedReader = Annotated[Id, AfterValidator(_someone)]
Time = Annotated[datetime, AfterValidator(_seconds)]
Category = Annotated[str, AfterValidator(lambda name: fold_category(name).strip()), BeforeValidator(_as_id)]
Words = Annotated[list[str], BeforeValidator(_as_list)]
Device = Annotated[str | None, BeforeValidator(_as_device)]
Top = Annotated[int, Field(ge=1, le=limits.TOP)]


def _spellings(headers: Mapping[str, str], ours: Mapping[str, str]) -> dict[str, str]:
    """The field that each of a table's headers means. `ours` gives the field for each column that is read."""
    return {key(header): ours[column] for column in ours for header in headers[column].split()}


class Body(BaseModel):
    """It refuses a key that it does not know, and names the nearest right one."""

    spellings: ClassVar[dict[str, str]] = {}

    @model_validator(mode="before")
    @classmethod
    def _with_our_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.keys() <= cls.model_fields.keys():
            return given
        found = {name: value for name, value in given.items() if name in cls.model_fields}
        for name in given:
            if name in cls.model_fields:
                continue
            ours = cls.spellings.get(key(name))
            if ours and ours not in found:
                found[ours] = given[name]
            else:
                cls._other_key(found, name, given[name])
        return found

    @classmethod
    def _other_key(cls, found: dict[str, Any], name: str, value: Any) -> None:
        if ours := cls.spellings.get(key(name)):
            raise ValueError(f"{name!r} means {ours}, which is given too; send one of them")
        raise _unknown(name, cls.model_fields)


def _unknown(name: str, known: Iterable[str]) -> ValueError:
    (nearest,) = get_close_matches(name[:100].lower(), list(known), n=1, cutoff=0)
    return ValueError(f"{name[:100]!r} is not known; the nearest name is {nearest}")


class InContext(Body):
    device: Device = None
    reading: OptionalId = None

    def context(self, addresses: Addresses, list_id: str | None = None) -> Context:
        return Context(list_id, self.device, self.reading and addresses.resolve(self.reading))


class PostedEvent(InContext):
    spellings = {"id": "id", "eventid": "id"} | _spellings(
        LOG_HEADERS,
        {name: name for name in ("user_id", "news_id", "time", "device", "reading")}
        | {"event": "type", "impression_id": "list_id"},
    )
    user_id: Reader
    news_id: Id
    time: Annotated[Time, AfterValidator(_not_ahead)] | None = None
    type: Annotated[str, BeforeValidator(_as_kind)] = "click"
    id: Id | None = None
    list_id: OptionalId = None

    def event(self, addresses: Addresses, now: int) -> Click | Shown:
        news_id = addresses.resolve(self.news_id)
        when = now if self.time is None else cast(int, self.time)
        context = self.context(addresses, self.list_id)
        if self.type == "click":
            return Click(self.user_id, news_id, when, context)
        return Shown(self.user_id, (news_id,), when, context)

    def key(self) -> str:
        """Equal for an event and its repeat; empty if nothing tells them from two events.

        The showings of one list may share an `id`.
        """
        if self.id:
            return digest("id", self.id) if self.type == "click" else digest("id", self.id, self.news_id)
        if self.list_id and self.type == "impression":
            return digest(self.type, self.user_id, self.news_id, "list", self.list_id)
        return digest(self.type, self.user_id, self.news_id, self.time) if self.user_id and self.time else ""


class PostedArticle(Body):
    spellings = _spellings(NEWS_HEADERS, {name: name for name in NEWS_HEADERS} | {"date": "time"})
    news_id: Id
    title: str | None = None
    category: Category | None = None
    subcategory: Category | None = None
    abstract: str | None = None
    body: str | None = None
    url: str | None = None
    time: Time | None = None
    tags: Words | None = None
    images: Words | None = None
    eligible: Annotated[bool | None, BeforeValidator(_as_eligibility)] = None
    attributes: dict[str, Any] = {}

    @classmethod
    def _other_key(cls, found: dict[str, Any], name: str, value: Any) -> None:
        """The site's own keys are attributes. A misspelt `eligible` must not pass for one."""
        if key(name) not in cls.spellings and (near := get_close_matches(key(name), cls.spellings, 1, _MISSPELT)):
            raise _unknown(name, [cls.spellings[near[0]]])
        is_not_public = key(name) in ("status", "poststatus") and str(value).lower() in _NOT_PUBLIC
        if (is_not_public or (may_mean_eligibility(name) and value)) and "eligible" not in found:
            raise ValueError(
                f"{name!r} is not read; only eligible, or a time to come, keeps an article out. Add eligible"
            )
        attributes = found.get("attributes", {})
        if isinstance(attributes, dict):
            found["attributes"] = attributes | {name: value}

    def events(self, addresses: Addresses, now: int) -> list[Event]:
        """The eligibility comes first, so that a withdrawn article is never listed in between."""
        news_id = self.news_id
        if is_address(news_id):  # its fragment stays: a live blog's entries differ in it
            news_id = addresses.find(news_id) or without_tracking(news_id)
        fields = self.model_dump(exclude={"news_id", "eligible", "attributes"}, exclude_none=True, warnings=False)
        events: list[Event] = [] if self.eligible is None else [Eligibility(news_id, self.eligible)]
        if fields or self.attributes or not events:
            events.append(Article(news_id, fields, now, self.attributes))
        return events


class Ranking(InContext):
    user_id: Reader = None
    news_ids: list[Id] = Field(max_length=limits.RANKED)
    at: Time | None = None


class Recommending(InContext):
    user_id: Reader = None
    top: Top = 10
    category: Category | None = None
    exclude: list[Id] = Field([], max_length=limits.RANKED)
    at: Time | None = None


class Relating(Body):
    news_id: Id
    top: Top = 10
    at: Time | None = None


class Merging(Body):
    into: NamedReader


EVENTS = TypeAdapter(Annotated[list[PostedEvent], Field(max_length=limits.POSTED_ROWS)])
ARTICLES = TypeAdapter(Annotated[list[PostedArticle], Field(max_length=limits.POSTED_ROWS)])
READER = TypeAdapter(NamedReader)


class Posted(NamedTuple):
    event: Click | Shown
    key: str
    has_own_time: bool


def posted_events(body: bytes, addresses: Addresses) -> list[Posted]:
    now = int(time.time())
    return [Posted(row.event(addresses, now), row.key(), row.time is not None) for row in EVENTS.validate_json(body)]


def posted_articles(body: bytes, addresses: Addresses) -> tuple[Sequence[Event], int]:
    """The events, and the number of rows."""
    rows = ARTICLES.validate_json(body)
    now = int(time.time())
    return [event for row in rows for event in row.events(addresses, now)], len(rows)
