"""What can happen on a site. Times are Unix seconds, and a reader of None is anonymous."""

import hashlib
import json
from dataclasses import dataclass, field
from typing import Any

Fields = dict[str, Any]
"""Some columns of a row of the news table. Its `time` is in Unix seconds."""


@dataclass(frozen=True, slots=True)
class Article:
    """A row of the news table. It changes only the fields that it has."""

    news_id: str
    fields: Fields
    arrived: int  # a new article without a time counts as new from this moment
    attributes: dict[str, Any] = field(default_factory=dict)  # the site's own keys


@dataclass(frozen=True, slots=True)
class Eligibility:
    """In or out, until said otherwise."""

    news_id: str
    eligible: bool


@dataclass(frozen=True, slots=True)
class Context:
    list_id: str | None = None
    device: str | None = None
    reading: str | None = None  # the article on whose page it happened


@dataclass(frozen=True, slots=True)
class Shown:
    """Articles of one list, in its order. The list is that of `list_id`, or else that of this reader and second."""

    user_id: str | None
    news_ids: tuple[str, ...]
    time: int
    context: Context = Context()


@dataclass(frozen=True, slots=True)
class Click:
    user_id: str | None
    news_id: str
    time: int
    context: Context = Context()


@dataclass(frozen=True, slots=True)
class Merge:
    """From now on, two ids are one reader."""

    user_id: str
    into: str


@dataclass(frozen=True, slots=True)
class Erase:
    """One id's events up to this time no longer count, in any source."""

    reader: str  # the `digest` of the id, which is itself kept nowhere
    time: int
    clock: int  # the site's, at that moment. The service no longer takes the id's events from until then.


Change = Article | Eligibility | Merge
Event = Change | Shown | Click | Erase


def digest(*parts: object) -> str:
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:32]


def last_merged(merged: dict[str, str], user_id: str) -> str:
    """The id that a reader has now. `merged` gives the id that each merged one went into."""
    while user_id in merged:
        user_id = merged[user_id]
    return user_id


def note_merge(merged: dict[str, str], merge: Merge) -> tuple[str, str] | None:
    """Add a merge to `merged`. Gives the id that ends and the one that stays; None if they were one reader already."""
    source = last_merged(merged, merge.user_id)
    target = last_merged(merged, merge.into)
    if source == target:
        return None
    merged[source] = target
    return source, target
