"""The form in which each reader of an impression log passes it to the dataset's writer."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from dnrcli.core.histories import Histories
from dnrcli.core.ragged import Ragged


@dataclass(frozen=True)
class Logs:
    """A batch of impressions from one source file. Its first three fields have one row for each impression."""

    # The columns that are not lists: source, source_id, user_id, time and labelled.
    # There may also be device, reading, history_row and scored_only.
    heads: pl.DataFrame
    history: Histories
    candidates: Ragged  # article numbers
    labels: np.ndarray  # whether each of `candidates.values` was clicked

    def take(self, rows: np.ndarray) -> "Logs":
        labels = self.candidates.with_values(self.labels).take(rows).values
        return Logs(self.heads[rows], self.history.take(rows), self.candidates.take(rows), labels)
