"""Ages as users type them, such as 12h, in seconds."""

import re

from dnrcli.errors import UsageError

MINUTE = 60
HOUR = 60 * MINUTE
DAY = 24 * HOUR
_UNITS = {"m": MINUTE, "h": HOUR, "d": DAY, "w": 7 * DAY}


def parse_age(text: str, option: str) -> int:
    found = re.fullmatch(r"(\d{1,5}(?:\.\d+)?)\s*(m|min(?:ute)?s?|h|hours?|d|days?|w|weeks?)", text.strip().lower())
    if not found:
        raise UsageError(f"{option} cannot be {text!r}. Give an age such as 90m, 12h, 2d or 1w.")
    return round(float(found[1]) * _UNITS[found[2][0]])


def written_age(age: int) -> str:
    """The reverse of `parse_age`."""
    unit = next((unit for unit in "dh" if age % _UNITS[unit] == 0), "m")
    return f"{age / _UNITS[unit]:g}{unit}"
