"""Settings are frozen dataclasses; this fills one from `--set KEY=VALUE` text."""

import math
from collections.abc import Mapping
from dataclasses import field, fields
from types import NoneType, UnionType
from typing import Any, Literal, TypeVar, Union, get_args, get_origin, get_type_hints

from dnrcli.errors import UsageError

S = TypeVar("S")
_SWITCH = {"true": True, "yes": True, "on": True, "1": True, "false": False, "no": False, "off": False, "0": False}


def setting(default: Any, meaning: str, low: float = -math.inf, high: float = math.inf) -> Any:
    """A dataclass field with its meaning and, for a number, its range."""
    return field(default=default, metadata={"meaning": meaning, "low": low, "high": high})


def configure(kind: type[S], given: Mapping[str, object]) -> S:
    """Build `kind` from text or values. `preset` names an entry of its PRESETS, which other keys override."""
    values = {key.strip().lower().replace("-", "_"): value for key, value in given.items()}
    presets = getattr(kind, "PRESETS", {})
    known = {item.name: item for item in fields(kind)}  # type: ignore[arg-type]
    if presets and "preset" in values:
        preset = str(values.pop("preset")).lower()
        if preset not in presets:
            raise UsageError(f"There is no preset {preset!r}. Use one of: {', '.join(presets)}.")
        values = presets[preset] | values
    hints = get_type_hints(kind)
    for key, value in values.items():
        if key not in known:
            names = ", ".join(sorted([*known, *(["preset"] if presets else [])])) or "none"
            if key == "encoder":
                raise UsageError("This takes no encoder: it does not describe an article by one vector.")
            raise UsageError(f"There is no setting {key!r}. The settings are: {names}.")
        values[key] = _convert(key, str(value).strip(), hints[key], known[key].metadata)
    return kind(**values)


def _convert(key: str, text: str, hint: Any, limits: Mapping[str, Any]) -> object:
    if get_origin(hint) in (Union, UnionType):
        if text.lower() in ("auto", "none"):
            return None
        hint = next(option for option in get_args(hint) if option is not NoneType)
    if hint is str:
        return text
    if hint is bool or get_origin(hint) is Literal:
        choices = _SWITCH if hint is bool else {choice: choice for choice in get_args(hint)}
        if text.lower() not in choices:
            raise UsageError(f"{key} cannot be {text!r}. Use one of: {', '.join(choices)}.")
        return choices[text.lower()]
    low = limits.get("low", -math.inf)
    high = limits.get("high", math.inf)
    try:
        number = hint(text)
    except ValueError:
        number = math.nan
    if not (low <= number <= high and abs(number) < 1e15):
        wanted = "a whole number" if hint is int else "a number"
        bounds = (f" from {low:g}" if low > -math.inf else "") + (f" to {high:g}" if high < math.inf else "")
        raise UsageError(f"{key} cannot be {text!r}. Use {wanted}{bounds}.")
    return number
