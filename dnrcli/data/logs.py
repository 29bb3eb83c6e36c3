"""What the readers hand to the dataset's writer."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from dnrcli.data.schema import as_news, numbers_of
from dnrcli.ragged import Ragged


class Catalogue:
    """Numbers for article ids. An id without a news row gets a number too, so that no list shifts."""

    def __init__(self, news: pl.DataFrame) -> None:
        self.described = news
        self.ids = news["news_id"]

    def numbers(self, ids: pl.Series) -> np.ndarray:
        numbers = numbers_of(ids, self.ids)
        if (numbers < 0).any():
            self.ids = pl.concat([self.ids, ids.filter(numbers < 0).unique(maintain_order=True)])
            numbers = numbers_of(ids, self.ids)
        return numbers

    @property
    def missing(self) -> pl.Series:
        return self.ids[self.described.height :]

    def news(self) -> pl.DataFrame:
        """All articles, with an empty row for each missing one."""
        return pl.concat([self.described, as_news(self.missing.to_frame("news_id"))])


@dataclass(frozen=True)
class Logs:
    """A run of impressions from one source file."""

    heads: pl.DataFrame  # source, source_id, user_id, time, labelled
    history: Ragged
    candidates: Ragged
    labels: np.ndarray  # one for each candidate

    def take(self, rows: np.ndarray) -> "Logs":
        labels = self.candidates.like(self.labels).take(rows).values
        return Logs(self.heads[rows], self.history.take(rows), self.candidates.take(rows), labels)
