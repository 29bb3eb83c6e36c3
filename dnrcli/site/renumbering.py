"""Each journal and each site numbers readers and articles in its own way. This translates between two of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from dnrcli.core.events import Clicks
from dnrcli.core.ids import UNKNOWN
from dnrcli.site.shown_lists import ShownLists


@dataclass(frozen=True)
class Renumbering:
    """A map from old numbers to new ones: `readers[old]` and `articles[old]` are the new numbers.

    Both arrays end with one extra UNKNOWN. As UNKNOWN is -1, it indexes that entry, and so stays UNKNOWN.
    """

    readers: np.ndarray
    articles: np.ndarray

    def of_clicks(self, clicks: Clicks) -> Clicks:
        return Clicks(
            user=self.readers[clicks.user],
            news=self.articles[clicks.news],
            time=clicks.time,
            known=clicks.known,
            origin=clicks.origin,
            answers=clicks.answers,
            device=clicks.device,
            reading=None if clicks.reading is None else self.articles[clicks.reading],
            segments=clicks.segments,
        )

    def of_lists(self, lists: ShownLists) -> ShownLists:
        return replace(
            lists,
            user=self.readers[lists.user],
            reading=self.articles[lists.reading],
            candidates=lists.candidates.with_values(self.articles[lists.candidates.values]),
            already_shown=lists.already_shown.with_values(self.articles[lists.already_shown.values]),
        )


def ending_in_unknown(numbers: np.ndarray) -> np.ndarray:
    """These numbers with the extra entry that a `Renumbering` needs."""
    return np.append(numbers, np.int32(UNKNOWN))


def union_of_ids(first: Sequence[str], second: Sequence[str]) -> tuple[list[str], np.ndarray]:
    """Returns the union of the ids, and an array with the place in that union of each id of `second`.

    The union is `first`, followed by the ids that only `second` has. The array ends with an extra UNKNOWN.
    """
    union = list(first)
    number_of = {name: number for number, name in enumerate(union)}
    for name in second:
        if name not in number_of:
            number_of[name] = len(union)
            union.append(name)
    new_numbers = np.array([number_of[name] for name in second], np.int32)
    return union, ending_in_unknown(new_numbers)
