"""Articles that are copies of one story: those whose titles have the same words in the same order."""

import numpy as np

from dnrcli.core.catalogue import Catalogue, Encodings
from dnrcli.core.compiled import compiled
from dnrcli.core.ids import Ids
from dnrcli.core.ragged import Ragged, appended


class Copies:
    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue, self.titles = catalogue, Ids()
        self.encodings, self.story = Encodings(catalogue, self._append), np.zeros(0, np.int32)
        self.count = 0  # articles that repeat an earlier one's title

    def _append(self, articles: np.ndarray) -> None:
        titles = self.catalogue.news["title"].gather(articles).str.normalize("NFKC").str.to_lowercase()
        titles = titles.str.replace_all(r"[^\w]+", " ").str.strip_chars().replace("", None)
        before = len(self.titles)
        self.story = appended(self.story, self.encodings.count, self.titles.add(titles))
        self.count += len(titles) - titles.null_count() - (len(self.titles) - before)

    def firsts(self, listed: Ragged, read: Ragged, most: int) -> np.ndarray:
        """Marks up to `most` of each list: the first of each story that the reader has not read."""
        stories = [self.encodings.lists(lists) for lists in (listed, read)]
        return _firsts(self.story, stories[0].values, stories[0].offsets, stories[1].values, stories[1].offsets, most)

    def any(self) -> bool:
        """Whether the catalogue has copies at all."""
        if self.encodings.count < len(self.catalogue) + len(self.catalogue.revised):
            self.encodings.rows(np.arange(len(self.catalogue)))
        return self.count > 0


@compiled
def _firsts(
    story: np.ndarray, listed: np.ndarray, offsets: np.ndarray, read: np.ndarray, read_offsets: np.ndarray, most: int
) -> np.ndarray:
    keep = np.zeros(len(listed), np.bool_)
    for row in range(len(offsets) - 1):
        told, kept = set(story[read[read_offsets[row] : read_offsets[row + 1]]]), 0
        for place in range(offsets[row], offsets[row + 1]):
            own = story[listed[place]]
            if kept < most and (own < 0 or own not in told):
                keep[place], kept = True, kept + 1
                told.add(own)
    return keep
