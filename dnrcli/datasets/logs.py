"""What the readers of impression logs hand to the dataset's writer."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from dnrcli.core.histories import Histories
from dnrcli.core.ragged import Ragged


@dataclass(frozen=True)
class Logs:
    """A run of impressions from one source file."""

    heads: pl.DataFrame  # source, source_id, user_id, time, labelled; perhaps device, reading and history_row
    history: Histories
    candidates: Ragged
    labels: np.ndarray  # one for each candidate

    def take(self, rows: np.ndarray) -> "Logs":
        labels = self.candidates.like(self.labels).take(rows).values
        return Logs(self.heads[rows], self.history.take(rows), self.candidates.take(rows), labels)
