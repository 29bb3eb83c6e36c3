"""A network's weights in format 1."""

from collections.abc import Collection, Mapping
from typing import TypeVar

Weight = TypeVar("Weight")


def with_current_names(stored: Mapping[str, Weight], current_names: Collection[str]) -> dict[str, Weight]:
    """Format 1 kept the news encoder's weights among the scorer's. Today their names begin with `encoder.`."""
    renamed = {}
    for name, weight in stored.items():
        current_name = name if name in current_names else f"encoder.{name}"
        renamed[current_name] = weight
    return renamed
