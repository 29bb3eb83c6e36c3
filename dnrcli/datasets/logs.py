"""The form in which an impression log is passed to the dataset's writer, whatever format it was read from."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from dnrcli.core.histories import Histories
from dnrcli.core.ragged import Ragged


@dataclass(frozen=True)
class Logs:
    """A batch of impressions from one source file. Its first three fields have one row for each impression."""

    # The table of impressions, without their lists. It has the columns source, source_id (the impression's id in that
    # source), user_id, time, and labelled (whether its clicks are known). It may also have:
    # - device;
    # - reading: the article on whose page the list was shown;
    # - a column for each segment;
    # - history_row: its row in the dataset's table `histories`;
    # - scored_only: True for a list that no reader ever saw.
    list_rows: pl.DataFrame
    history: Histories
    candidates: Ragged  # a list of article numbers for each impression; `values` holds all lists end to end
    labels: np.ndarray  # whether each of `candidates.values` was clicked

    def take(self, rows: np.ndarray) -> "Logs":
        """Only the impressions with these row numbers."""
        labels_by_impression = self.candidates.with_values(self.labels)
        labels = labels_by_impression.take(rows).values
        return Logs(self.list_rows[rows], self.history.take(rows), self.candidates.take(rows), labels)
