"""Clicks on ids that have no row yet. They are kept as plain columns, and no model knows of them."""

from collections.abc import Collection
from typing import NamedTuple

import polars as pl

_SCHEMA = pl.Schema({"user_id": pl.String(), "news_id": pl.String(), "time": pl.Int64(), "origin": pl.Int8()})
_LOOSE_ROWS = 5000  # that are kept as tuples before they join the table


class WaitingClick(NamedTuple):
    user_id: str | None
    news_id: str
    time: int
    origin: int


class WaitingClicks:
    def __init__(self, table: pl.DataFrame | None = None) -> None:
        self._table = _SCHEMA.to_frame() if table is None else table
        self._newest: list[WaitingClick] = []

    def __len__(self) -> int:
        return self._table.height + len(self._newest)

    def add(self, clicks: list[WaitingClick]) -> None:
        self._newest += clicks
        if len(self._newest) > _LOOSE_ROWS:
            self.table()

    def table(self) -> pl.DataFrame:
        if self._newest:
            self._table = self._table.vstack(pl.DataFrame(self._newest, _SCHEMA, orient="row"))
            self._newest = []
        return self._table

    def release(self, news_ids: Collection[str]) -> list[WaitingClick]:
        """Give up the clicks on these ids, in the order of their arrival."""
        released: list[WaitingClick] = []
        if self._table.height and (wanted := self._table["news_id"].is_in(list(news_ids))).any():
            released = [WaitingClick(*row) for row in self._table.filter(wanted).iter_rows()]
            self._table = self._table.filter(~wanted)
        released += [click for click in self._newest if click.news_id in news_ids]
        self._newest = [click for click in self._newest if click.news_id not in news_ids]
        return released
