"""The context of a click or a list, as columns of a table.

The context is the reader's device, the article whose page was open (`reading`), and the reader's segments.
A table has only those of these columns that its source gave. A null means that the value is not known.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np
import polars as pl

from dnrcli.core.events import Clicks
from dnrcli.core.ids import Ids
from dnrcli.core.requests import DEVICES, Impressions, device_numbers
from dnrcli.core.segments import Segments, segment_columns

ClicksOrImpressions = TypeVar("ClicksOrImpressions", Clicks, Impressions)


def context_columns(columns: Sequence[str]) -> list[str]:
    """Those of a table's columns that hold context."""
    return [name for name in ("device", "reading") if name in columns] + segment_columns(columns)


def with_context(
    events: ClicksOrImpressions, table: pl.DataFrame, article_numbers: Callable[[pl.Series], np.ndarray]
) -> ClicksOrImpressions:
    """The events with the context in `table`, which has a row for each of them."""
    if "device" in table.columns:
        events = replace(events, device=device_numbers(table["device"]))
    if "reading" in table.columns:
        events = replace(events, reading=article_numbers(table["reading"]))
    return replace(events, segments=Segments.of_table(table))


def context_as_columns(clicks: Clicks, articles: Ids) -> dict[str, pl.Series]:
    """The reverse of `with_context`."""
    columns = {}
    if clicks.device is not None:
        columns["device"] = pl.Series(DEVICES).gather(clicks.device)
    if clicks.reading is not None:
        columns["reading"] = articles.names_of(clicks.reading)
    if clicks.segments is not None:
        columns |= clicks.segments.as_columns()
    return columns
