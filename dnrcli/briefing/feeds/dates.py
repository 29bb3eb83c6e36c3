"""Reads the dates in feeds, including those that follow no standard or are not in English."""

import re
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from functools import cached_property
from typing import Any

# The format of e-mail and RSS, as in "Mon, 04 Jan 2027 08:30:00 +0100 (CET)".
_MAIL_DATE = re.compile(
    r"(?i)(\w{3},? )?"  # an optional weekday
    r"\d\d? [a-z]{3} \d{2,4}"  # the day, month and year
    r" [\d:]+"  # the time
    r"( ([+-]\d{4}|GMT|UTC?|Z|[ECMP][SD]T))?"  # an optional zone: an offset, UTC, or a US zone such as EST
    r"( \(\w+\))?"  # an optional comment
)
_WEEKDAY = re.compile(r"^[^\W\d]+\.?,\s*")  # a first word and its comma, as in "lundi, " or "Mo., "
_AMBIGUOUS_ZONE = re.compile(r"\bIST\b")  # India, Ireland and Israel all call their time zone IST
_ONE_TO_TWELVE = r"0?[1-9]|1[0-2]"
# A date such as 03/04/27, which could be in March or in April. 03/03/27 and 13/04/27 are clear, and do not match.
_AMBIGUOUS_ORDER = re.compile(
    rf"(?P<first>{_ONE_TO_TWELVE})(?P<separator>[/-])"
    r"(?!(?P=first)(?P=separator))"  # the second number must not repeat the first
    rf"(?:{_ONE_TO_TWELVE})(?P=separator)"
    r"\d\d"  # the year, or its start
)
_LONGEST_DATE = 100  # characters; the rest is cut off, so that a huge text cannot stall the parser
_GIVE_UP_AFTER = 20  # after this many failures in a row, the slow parser for any language is no longer tried


class DateReader:
    """Reads the dates of one feed, which share a language. `unread` counts those that it could not read."""

    def __init__(self) -> None:
        self.unread = 0
        self._failures = 0  # how many dates in a row the slow parser has failed on

    def __call__(self, text: str) -> datetime | None:
        """The date as a naive datetime in UTC, or None if it cannot be read."""
        text = " ".join(text.split())
        if not text:
            return None
        time = self._read(text[:_LONGEST_DATE])
        if time is None or not 1900 < time.year < 9999:  # other years are placeholders or errors
            self.unread += 1
            return None
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time

    def _read(self, text: str) -> datetime | None:
        """Try the format of e-mail or ISO 8601 first. Then try the slow parser, unless the date is ambiguous."""
        with suppress(ValueError, OverflowError):
            return parsedate_to_datetime(text) if _MAIL_DATE.fullmatch(text) else datetime.fromisoformat(text)
        if _AMBIGUOUS_ZONE.search(text) or _AMBIGUOUS_ORDER.match(text) or self._failures >= _GIVE_UP_AFTER:
            return None
        time = None
        with suppress(ValueError, OverflowError):
            without_weekday = _WEEKDAY.sub("", text)  # the weekday adds nothing, and can only mislead the parser
            time = self._any_language.get_date_data(without_weekday).date_obj
        self._failures = 0 if time else self._failures + 1
        return time

    @cached_property
    def _any_language(self) -> Any:
        from dateparser.date import DateDataParser

        # A date must have its day, month and year. Relative dates such as "yesterday" are not read.
        settings: Any = {"STRICT_PARSING": True, "PARSERS": ["timestamp", "absolute-time"], "TIMEZONE": "UTC"}
        return DateDataParser(settings=settings)
