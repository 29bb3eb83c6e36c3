"""An event that two sources have counts once: an export may repeat the dataset, or hold what the service logged too."""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from dnrcli.core.clock import NEVER
from dnrcli.core.session import Snapshot
from dnrcli.site.events import Click, Event, Shown
from dnrcli.site.journal import Journal

_CLICK, _SHOWING, _LIST = range(3)
_HASH_BITS = 29
_KIND_BITS = 2
Number = TypeVar("Number", int, np.ndarray)


class Overlap:
    """The events of earlier sources, by which those of a later one are recognised.

    A known reader's list is recognised by the reader and the second. An anonymous click or showing is recognised by
    the article and the second, as often as the earlier sources have it. A known reader's click needs no key: it counts
    once in any case.
    """

    def __init__(self, keys: np.ndarray, unused: np.ndarray) -> None:
        self._keys = keys  # distinct and ascending
        self._unused = unused  # how many more times each key is recognised
        self._repeated_lists: set[tuple[str | None, str | None]] = set()  # by name: their rows may have later times
        self._newest = int((keys[-1] >> (_HASH_BITS + _KIND_BITS)) if len(keys) else NEVER)

    @classmethod
    def of(cls, journal: Journal) -> "Overlap":
        return cls(*np.unique(np.concatenate(_keys_of(journal)), return_counts=True))

    def new_part(self, event: Event) -> Event | None:
        """The event without what the earlier sources have; None if they have all of it."""
        if isinstance(event, Shown) and (event.user_id, event.context.list_id) in self._repeated_lists:
            return None
        if not isinstance(event, Click | Shown) or event.time > self._newest:
            return event
        if isinstance(event, Click):
            is_repeat = event.user_id is None and self._recognises(_key(_CLICK, _hash(event.news_id), event.time))
            return None if is_repeat else event
        if event.user_id is not None:
            is_repeat = self._recognises(_key(_LIST, _hash(event.user_id), event.time), use=False)
            if is_repeat and event.context.list_id:
                self._repeated_lists.add((event.user_id, event.context.list_id))
            return None if is_repeat else event
        new = tuple(name for name in event.news_ids if not self._recognises(_key(_SHOWING, _hash(name), event.time)))
        return replace(event, news_ids=new) if new else None

    def new_events(self, journal: Journal) -> Journal:
        """The same for all events of an export. An anonymous list stays if any of its articles is new."""
        click_keys, showing_keys, list_keys = _keys_of(journal)
        new_clicks = np.ones(len(journal.clicks), bool)
        new_clicks[journal.clicks.user < 0] = self._are_new(click_keys)
        anonymous = journal.lists.user < 0
        showings = journal.lists.candidates.take(np.flatnonzero(anonymous))
        new_lists = np.ones(len(journal.lists), bool)
        new_lists[anonymous] = showings.like(self._are_new(showing_keys)).sums() > 0
        new_lists[~anonymous] = ~np.isin(list_keys, self._keys)
        return journal.where(new_clicks, new_lists)

    def _are_new(self, keys: np.ndarray) -> np.ndarray:
        new = np.ones(len(keys), bool)
        for row in np.flatnonzero(np.isin(keys, self._keys)).tolist():
            new[row] = not self._recognises(keys[row])
        return new

    def _recognises(self, key: int, use: bool = True) -> bool:
        place = self._keys.searchsorted(key)
        if place == len(self._keys) or self._keys[place] != key or not self._unused[place]:
            return False
        if use:
            self._unused[place] -= 1
        return True

    def snapshot(self) -> Snapshot:
        return {"keys": self._keys, "unused": self._unused}


def _hash(name: str) -> int:
    return zlib.crc32(name.encode()) % 2**_HASH_BITS


def _key(kind: int, name_hash: Number, time: Number) -> Number:
    """The time is in the highest bits, so that the last key has the newest."""
    return (time << _KIND_BITS | kind) << _HASH_BITS | name_hash


def _hashes(names: Sequence[str], numbers: np.ndarray) -> np.ndarray:
    if not len(numbers):
        return np.zeros(0, np.int64)
    return np.array([_hash(name) for name in names], np.int64)[numbers]


def _keys_of(journal: Journal) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Of the anonymous clicks, of the anonymous showings, and of the known readers' lists."""
    clicks = journal.clicks.take(np.flatnonzero(journal.clicks.user < 0))
    lists = journal.lists
    anonymous = lists.take(np.flatnonzero(lists.user < 0))
    showings = anonymous.candidates
    return (
        _key(_CLICK, _hashes(journal.articles, clicks.news), clicks.time),
        _key(_SHOWING, _hashes(journal.articles, showings.values), anonymous.time.repeat(showings.lengths)),
        _key(_LIST, _hashes(journal.readers, lists.user[lists.user >= 0]), lists.time[lists.user >= 0]),
    )
