"""The last few articles that each reader has clicked."""

import numpy as np

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.compiled import compiled
from dnrcli.core.events import Clicks
from dnrcli.core.ids import UNKNOWN
from dnrcli.models.state import State

WINDOW = 5  # clicks that are remembered for each reader

# Columns of a window.
LAST = -1
SECOND_LAST = -2


class RecentClicks(State):
    """A window for each reader: their last articles, in the order of the clicks' times.

    The newest is on the right. A reader who clicked 7 and then 3 has [UNKNOWN, UNKNOWN, UNKNOWN, 7, 3].
    """

    def __init__(self, catalogue: Catalogue) -> None:
        super().__init__()
        # `table` makes a [readers, WINDOW] array that grows when new readers come.
        self.articles = self.table("articles", catalogue.readers, np.int32, WINDOW, fill=UNKNOWN)
        self.times = self.table("times", catalogue.readers, np.uint32, WINDOW)  # when each of them was clicked

    def push(self, clicks: Clicks) -> np.ndarray:
        """Remember these clicks. Returns [clicks, WINDOW]: the articles that the reader had clicked before each."""
        return _push(self.articles, self.times, clicks.user, clicks.news, clicks.time)

    def replace_history(self, reader: int, articles: np.ndarray, times: np.ndarray) -> None:
        """Replace the reader's window by the clicks on `articles` at `times`. It is used when two ids are merged."""
        self.articles[reader] = UNKNOWN
        self.times[reader] = 0
        readers = np.full(len(articles), reader, np.int32)
        _push(self.articles, self.times, readers, articles, times)

    def windows_of(self, readers: np.ndarray) -> np.ndarray:
        """[readers, WINDOW]. An anonymous reader has a negative number, and gets a window full of UNKNOWN."""
        return _windows_of(self.articles, readers)


def one_column(windows: np.ndarray, column: int) -> np.ndarray:
    """[windows, 1]: one article of each window. It is a contiguous copy, as the compiled loops expect."""
    return windows[:, column, np.newaxis].copy()


@compiled
def ending_with(windows: np.ndarray, articles: np.ndarray) -> np.ndarray:
    """A copy in which `articles[row]` is appended to `windows[row]`, and the oldest article drops out.

    A window stays as it is if its new article is UNKNOWN, or is already its last one.
    """
    result = windows.copy()
    for row, article in enumerate(articles):
        if article != UNKNOWN and article != windows[row, LAST]:
            for column in range(WINDOW - 1):
                result[row, column] = windows[row, column + 1]
            result[row, LAST] = article
    return result


@compiled
def _push(
    windows: np.ndarray, window_times: np.ndarray, readers: np.ndarray, articles: np.ndarray, times: np.ndarray
) -> np.ndarray:
    """`windows` and `window_times` are [readers, WINDOW]. The other three arrays have an entry for each click."""
    clicked_before = np.full((len(readers), WINDOW), UNKNOWN, np.int32)
    for click, reader in enumerate(readers):
        if reader < 0:  # anonymous
            continue
        # A click usually goes into the last slot. A click that is reported late goes to the left of newer clicks.
        slot = WINDOW - 1
        while slot >= 0 and window_times[reader, slot] > times[click]:
            slot -= 1
        if slot < 0:  # it is older than the whole window
            continue

        # The columns 0 to `slot` hold the clicks before this one. Copy them into the result, aligned to the right.
        shift = WINDOW - 1 - slot
        for column in range(slot + 1):
            clicked_before[click, column + shift] = windows[reader, column]

        # In the window, those clicks move one column to the left, which frees `slot`. The oldest click drops out.
        for column in range(slot):
            windows[reader, column] = windows[reader, column + 1]
            window_times[reader, column] = window_times[reader, column + 1]
        windows[reader, slot] = articles[click]
        window_times[reader, slot] = times[click]
    return clicked_before


@compiled
def _windows_of(windows: np.ndarray, readers: np.ndarray) -> np.ndarray:
    chosen = np.full((len(readers), WINDOW), UNKNOWN, np.int32)
    for row, reader in enumerate(readers):
        if reader >= 0:
            chosen[row] = windows[reader]
    return chosen
