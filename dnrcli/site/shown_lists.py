"""The lists that readers were shown, as one array for each field."""

from dataclasses import dataclass

import numpy as np

from dnrcli.core.histories import Histories
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Impressions
from dnrcli.core.segments import Segments, concatenate_segments, take_segments


@dataclass(frozen=True)
class ShownLists:
    """A table of shown lists. A row is one list, or one part of a list that was reported in several parts.

    This is `Impressions` without the histories. Each array has an entry for each row, and each `Ragged` has a list.
    """

    # Do not rename these fields. `journal_files` takes its stored column names from them, through `vars`.
    ids: np.ndarray  # int64; the parts of one list have the same id
    user: np.ndarray  # int32 reader numbers; UNKNOWN for an anonymous reader
    time: np.ndarray  # int64: when the list was shown
    known: np.ndarray  # int64: when this row became known to the site; ascending
    device: np.ndarray  # int8: the kind of the reader's device, as an index into `core.requests.DEVICES`
    reading: np.ndarray  # int32: the article on whose page the list stood, or UNKNOWN
    candidates: Ragged  # the articles that were shown
    labels: Ragged  # whether each of them was clicked
    already_shown: Ragged  # the articles of the same list's earlier parts
    segments: Segments | None = None  # such as the reader's region; None if no list has any

    @classmethod
    def of(cls, shown: Impressions) -> "ShownLists":
        """Each impression becomes one whole list, which became known at the time when it was shown."""
        return cls(
            ids=shown.ids,
            user=shown.user,
            time=shown.time,
            known=shown.time,
            device=shown.device,
            reading=shown.reading,
            candidates=shown.candidates,
            labels=shown.labels,
            already_shown=Ragged.empty(len(shown)),
            segments=shown.segments,
        )

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray | slice) -> "ShownLists":
        return ShownLists(
            ids=self.ids[rows],
            user=self.user[rows],
            time=self.time[rows],
            known=self.known[rows],
            device=self.device[rows],
            reading=self.reading[rows],
            candidates=self.candidates.take(rows),
            labels=self.labels.take(rows),
            already_shown=self.already_shown.take(rows),
            segments=take_segments(self.segments, rows),
        )

    def followed_by(self, other: "ShownLists") -> "ShownLists":
        return ShownLists(
            ids=np.concatenate([self.ids, other.ids]),
            user=np.concatenate([self.user, other.user]),
            time=np.concatenate([self.time, other.time]),
            known=np.concatenate([self.known, other.known]),
            device=np.concatenate([self.device, other.device]),
            reading=np.concatenate([self.reading, other.reading]),
            candidates=Ragged.concatenate([self.candidates, other.candidates]),
            labels=Ragged.concatenate([self.labels, other.labels]),
            already_shown=Ragged.concatenate([self.already_shown, other.already_shown]),
            segments=concatenate_segments([self.segments, other.segments], [len(self), len(other)]),
        )

    def showing_times(self) -> np.ndarray:
        """For each article in `candidates.values`, the time of its list."""
        return self.time.repeat(self.candidates.lengths)

    def as_impressions(self, history: Histories) -> Impressions:
        return Impressions(history=history, **vars(self))


NO_LISTS = ShownLists.of(Impressions.none())
