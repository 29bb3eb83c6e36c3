"""Converts between seconds and the ages that users type, such as 12h."""

import re

from dnrcli.errors import UsageError

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_UNIT_SECONDS = {"m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}
_NUMBER = r"\d{1,5}(?:\.\d+)?"  # up to five digits, with optional decimals
_UNIT = r"m|mins?|minutes?|h|hours?|d|days?|w|weeks?"
_AGE = re.compile(rf"(?P<number>{_NUMBER})\s*(?P<unit>{_UNIT})")  # as in "12h" or "1.5 days"


def parse_age(text: str, option: str) -> int:
    """The age in seconds. `option` is the name of the command-line option, for the error message."""
    age = _AGE.fullmatch(text.strip().lower())
    if not age:
        raise UsageError(f"{option} cannot be {text!r}. Give an age such as 90m, 12h, 2d or 1w.")
    unit_letter = age["unit"][0]
    return round(float(age["number"]) * _UNIT_SECONDS[unit_letter])


def written_age(age: int) -> str:
    """The reverse of `parse_age`: 7200 is `2h`, and 5400 is `90m`."""
    if age % DAY == 0:
        return f"{age / DAY:g}d"
    if age % HOUR == 0:
        return f"{age / HOUR:g}h"
    return f"{age / MINUTE:g}m"
