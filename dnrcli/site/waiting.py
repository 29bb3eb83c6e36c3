"""Clicks on ids that have no row in the news table yet. No model sees such a click until the row arrives."""

from collections.abc import Collection
from typing import NamedTuple

import polars as pl

_SCHEMA = pl.Schema({"user_id": pl.String(), "news_id": pl.String(), "time": pl.Int64(), "origin": pl.Int8()})
_BUFFER_SIZE = 5000  # clicks


class WaitingClick(NamedTuple):
    user_id: str | None
    news_id: str
    time: int
    origin: int  # where the click comes from, as a value of `core.events.Origin`


class WaitingClicks:
    """All waiting clicks. A table needs little memory but is slow to extend, so new clicks go to a buffer first."""

    def __init__(self, table: pl.DataFrame | None = None) -> None:
        self._table = _SCHEMA.to_frame() if table is None else table
        self._buffer: list[WaitingClick] = []

    def __len__(self) -> int:
        return self._table.height + len(self._buffer)

    def add(self, clicks: list[WaitingClick]) -> None:
        self._buffer += clicks
        if len(self._buffer) > _BUFFER_SIZE:
            self._flush_buffer()

    def table(self) -> pl.DataFrame:
        """All waiting clicks, in the order of their arrival."""
        self._flush_buffer()
        return self._table

    def release(self, news_ids: Collection[str]) -> list[WaitingClick]:
        """Remove the clicks on these ids. Returns them in the order of their arrival."""
        return self._release_from_table(news_ids) + self._release_from_buffer(news_ids)

    def _release_from_table(self, news_ids: Collection[str]) -> list[WaitingClick]:
        if self._table.is_empty():
            return []
        is_released = self._table["news_id"].is_in(list(news_ids))
        if not is_released.any():
            return []
        released = self._table.filter(is_released)
        self._table = self._table.filter(~is_released)
        return [WaitingClick(*row) for row in released.iter_rows()]

    def _release_from_buffer(self, news_ids: Collection[str]) -> list[WaitingClick]:
        released = [click for click in self._buffer if click.news_id in news_ids]
        self._buffer = [click for click in self._buffer if click.news_id not in news_ids]
        return released

    def _flush_buffer(self) -> None:
        if self._buffer:
            self._table = self._table.vstack(pl.DataFrame(self._buffer, _SCHEMA, orient="row"))
            self._buffer = []
