"""The types of the fields that clients send. Each is a type with the checks that pydantic runs for it.

A `BeforeValidator` gets the raw JSON value, and passes on any value that it does not handle. An `AfterValidator` gets
the value after pydantic has checked its type.
"""

import re
from datetime import UTC, datetime
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field, GetPydanticSchema

from dnrcli import limits
from dnrcli.core.folding import fold_category
from dnrcli.core.segments import segment_name
from dnrcli.datasets.devices import device_name
from dnrcli.datasets.eligibility import eligibility
from dnrcli.datasets.event_kinds import event_kind
from dnrcli.datasets.segment_values import segment_value
from dnrcli.datasets.tables.words import ANONYMOUS
from dnrcli.site.clock import latest_possible

# Ids

_CONTROL_CHARACTERS = r"\x00-\x1f"  # such as a tab or a line break
_NO_CONTROL_CHARACTERS = rf"^[^{_CONTROL_CHARACTERS}]+$"  # matches "N123", but not "N1\t23"
_MEANS_NO_READER = re.compile(ANONYMOUS)  # words such as "anonymous"


def _as_text(value: object) -> object:
    """The number 17 becomes "17". Text loses the spaces around it."""
    if isinstance(value, int) and not isinstance(value, bool):
        return str(value)
    if isinstance(value, str):
        return value.strip()
    return value


def _none_if_empty(value: object) -> object:
    return None if value == "" else value


def _none_if_anonymous(value: object) -> object:
    text = str(_as_text(value))
    is_anonymous = _MEANS_NO_READER.match(text)
    return None if is_anonymous else value


def _refuse_anonymous(user_id: str) -> str:
    if _MEANS_NO_READER.match(user_id):
        raise ValueError(f"{user_id!r} stands for no reader")
    return user_id


Id = Annotated[
    str,
    Field(min_length=1, max_length=limits.ID_CHARACTERS, pattern=_NO_CONTROL_CHARACTERS),
    BeforeValidator(_as_text),
]
OptionalId = Annotated[Id | None, BeforeValidator(_none_if_empty)]
ReaderOrAnonymous = Annotated[Id | None, BeforeValidator(_none_if_anonymous)]
NamedReader = Annotated[Id, AfterValidator(_refuse_anonymous)]

# Times

_EARLIEST_TIME = 10**8  # in 1973
_LATEST_TIME = 2**32  # in 2106
# Makes pydantic parse a field as a datetime, although the field is declared as an int.
_PARSED_AS_DATETIME = GetPydanticSchema(lambda _declared_type, schema_of: schema_of(datetime))


def _as_unix_seconds(moment: datetime) -> int:
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=UTC)
    seconds = int(moment.timestamp())
    if not _EARLIEST_TIME <= seconds < _LATEST_TIME:
        raise ValueError("this is no time between 1973 and 2106; write 2024-01-31T09:30:00Z, or Unix seconds")
    return seconds


def _refuse_the_future(seconds: int) -> int:
    if seconds > latest_possible():
        raise ValueError("this is in the future")
    return seconds


Time = Annotated[int, _PARSED_AS_DATETIME, AfterValidator(_as_unix_seconds)]
"""A client sends ISO 8601 or a Unix time. The field holds Unix seconds."""

PastTime = Annotated[Time, AfterValidator(_refuse_the_future)]

# Words. They are read by the same rules as the cells of a dataset's files.

_LIST_SEPARATOR = re.compile("[;|,]")  # a semicolon, a bar or a comma


def _as_category(name: str) -> str:
    """The normalised spelling, so that "Sport" and "sport" are one category."""
    return fold_category(name).strip()


def _split_if_text(value: object) -> object:
    """For example, "flood; river" becomes ["flood", "river"]."""
    if not isinstance(value, str):
        return value
    parts = [part.strip() for part in _LIST_SEPARATOR.split(value)]
    return [part for part in parts if part]


def _as_event_type(word: object) -> str:
    event_type = event_kind(str(word))
    if event_type is None:
        raise ValueError("this must be 'click' or 'impression'")
    return event_type


def as_device(word: object) -> str | None:
    name = device_name(segment_value(word))
    return None if name == "unknown" else name


def _as_eligibility(word: object) -> bool | None:
    if word is None or isinstance(word, bool):
        return word
    return eligibility(str(word))  # True for a word that means yes, and False for one that means no


Category = Annotated[str, AfterValidator(_as_category), BeforeValidator(_as_text)]
TextList = Annotated[list[str], BeforeValidator(_split_if_text)]
EventType = Annotated[str, BeforeValidator(_as_event_type)]
Device = Annotated[str | None, BeforeValidator(as_device)]
Eligible = Annotated[bool | None, BeforeValidator(_as_eligibility)]
ListLength = Annotated[int, Field(ge=1, le=limits.TOP)]

# Segments


def _as_segment_value(value: object) -> str:
    if isinstance(value, list | dict):
        raise ValueError("this must be text, a number, true or false")
    return segment_value(value)


SegmentName = Annotated[
    str,
    Field(min_length=1, max_length=limits.SEGMENT_CHARACTERS, pattern=_NO_CONTROL_CHARACTERS),
    BeforeValidator(segment_name),
]
SegmentValue = Annotated[str, Field(max_length=limits.SEGMENT_CHARACTERS), BeforeValidator(_as_segment_value)]
"""It is empty if the value is not known."""
