"""Finds the events that two sources both have, so that each counts once.

For example, an export may repeat a day of the dataset, or hold clicks that the service has logged too.
The events of a source come either one at a time, or all together as a `Journal`, which has arrays of clicks and lists.
"""

import zlib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from dnrcli.core.clock import NEVER
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.session import Snapshot
from dnrcli.site.events import Click, Event, Shown
from dnrcli.site.journal import Journal

IntOrArray = TypeVar("IntOrArray", int, np.ndarray)

# A key is one int64 that stands for an event. From its highest bits down, it holds a time, a kind and an id's hash.
_KIND_BITS = 2
_HASH_BITS = 29  # this leaves 32 bits for the time, and one for the sign
_TIME_SHIFT = _KIND_BITS + _HASH_BITS

# The kinds of keys. A showing is one article in one shown list.
# A known reader's click needs no key, because the site counts only their first click on an article anyway.
_ANONYMOUS_CLICK = 0  # its key has the hash of the article's id
_ANONYMOUS_SHOWING = 1  # its key has the hash of the article's id
_READERS_LIST = 2  # a whole list that a known reader was shown; its key has the hash of the reader's id


class Overlap:
    """Holds the keys of the earlier sources' events, and removes their repeats from a later source.

    Two anonymous events may have the same key and still be two events. So if the earlier sources have such a key
    three times, the first three later events with that key are repeats, and a fourth is new.
    """

    def __init__(self, keys: np.ndarray, unmatched: np.ndarray) -> None:
        self._keys = keys  # distinct and ascending
        self._unmatched = unmatched  # for each key, how many earlier events no later event has matched yet
        # An event after this time cannot be a repeat. Keys sort by time first, so the last key has the newest time.
        self._newest_time = _time_of(keys[-1]) if len(keys) else NEVER
        # The `user_id` and `list_id` of repeated lists. A later part of such a list may have another time.
        self._repeated_lists: set[tuple[str | None, str | None]] = set()

    @classmethod
    def of(cls, earlier: Journal) -> "Overlap":
        keys_of_all_kinds = np.concatenate(_keys_of(earlier))
        keys, counts = np.unique(keys_of_all_kinds, return_counts=True)
        return cls(keys, unmatched=counts)

    def snapshot(self) -> Snapshot:
        return {"keys": self._keys, "unmatched": self._unmatched}

    @classmethod
    def restored(cls, snapshot: Snapshot) -> "Overlap":
        return cls(snapshot["keys"], snapshot["unmatched"])

    # One event of a log

    def new_part(self, event: Event) -> Event | None:
        """The event without what the earlier sources have; None if they have all of it."""
        if isinstance(event, Click):
            return None if self._is_repeated_click(event) else event
        if not isinstance(event, Shown):  # only clicks and shown lists can be counted twice
            return event
        if event.user_id is not None:
            return None if self._is_repeated_list(event.user_id, event) else event
        return self._new_anonymous_showings(event)

    def _is_repeated_click(self, click: Click) -> bool:
        if click.user_id is not None or click.time > self._newest_time:
            return False
        return self._use_up(_key(_ANONYMOUS_CLICK, _hash(click.news_id), click.time))

    def _is_repeated_list(self, user_id: str, shown: Shown) -> bool:
        list_id = shown.context.list_id
        if (user_id, list_id) in self._repeated_lists:
            return True
        if shown.time > self._newest_time:
            return False
        # This key is not used up: all that one reader was shown in one second counts as the same list.
        key = _key(_READERS_LIST, _hash(user_id), shown.time)
        is_repeat = self._place_of(key) is not None
        if is_repeat and list_id:
            self._repeated_lists.add((user_id, list_id))
        return is_repeat

    def _new_anonymous_showings(self, shown: Shown) -> Shown | None:
        if shown.time > self._newest_time:
            return shown
        new_ids = []
        for news_id in shown.news_ids:
            is_repeat = self._use_up(_key(_ANONYMOUS_SHOWING, _hash(news_id), shown.time))
            if not is_repeat:
                new_ids.append(news_id)
        return replace(shown, news_ids=tuple(new_ids)) if new_ids else None

    # All events of an export

    def new_events(self, journal: Journal) -> Journal:
        """The journal without its repeats. An anonymous list stays whole if any of its showings is new."""
        keys = _keys_of(journal)

        is_anonymous_click = journal.clicks.user == UNKNOWN
        is_new_click = np.ones(len(journal.clicks), bool)
        is_new_click[is_anonymous_click] = ~self._use_up_each(keys.anonymous_clicks)

        is_anonymous = journal.lists.user == UNKNOWN
        anonymous_lists = journal.lists.candidates.take(np.flatnonzero(is_anonymous))  # a row of articles for each list
        is_new_showing = ~self._use_up_each(keys.anonymous_showings)  # for each article of those rows
        new_showings_per_list = anonymous_lists.with_values(is_new_showing).sums()
        is_new_list = np.ones(len(journal.lists), bool)
        is_new_list[is_anonymous] = new_showings_per_list > 0
        # As in `_is_repeated_list`, the key of a known reader's list is not used up.
        is_new_list[~is_anonymous] = ~np.isin(keys.readers_lists, self._keys)

        return journal.filtered(is_new_click, is_new_list)

    # Matching

    def _use_up_each(self, keys: np.ndarray) -> np.ndarray:
        """`_use_up` for each key. Returns whether each is a repeat."""
        is_repeat = np.zeros(len(keys), bool)
        for row in np.flatnonzero(np.isin(keys, self._keys)).tolist():
            is_repeat[row] = self._use_up(keys[row])
        return is_repeat

    def _use_up(self, key: int) -> bool:
        """Use up one earlier event with this key. Returns False if none is left."""
        place = self._place_of(key)
        if place is None or self._unmatched[place] == 0:
            return False
        self._unmatched[place] -= 1
        return True

    def _place_of(self, key: int) -> int | None:
        """The key's index in `_keys`, or None if no earlier event has this key."""
        place = int(self._keys.searchsorted(key))
        if place < len(self._keys) and self._keys[place] == key:
            return place
        return None


class _Keys(NamedTuple):
    """The keys of a journal's events, each array in the journal's order."""

    anonymous_clicks: np.ndarray
    anonymous_showings: np.ndarray
    readers_lists: np.ndarray


def _keys_of(journal: Journal) -> _Keys:
    clicks = journal.clicks.take(np.flatnonzero(journal.clicks.user == UNKNOWN))
    click_hashes = _hashes(journal.articles, clicks.news)

    is_anonymous = journal.lists.user == UNKNOWN
    anonymous_lists = journal.lists.take(np.flatnonzero(is_anonymous))
    showing_hashes = _hashes(journal.articles, anonymous_lists.candidates.values)
    reader_hashes = _hashes(journal.readers, journal.lists.user[~is_anonymous])

    return _Keys(
        anonymous_clicks=_key(_ANONYMOUS_CLICK, click_hashes, clicks.time),
        anonymous_showings=_key(_ANONYMOUS_SHOWING, showing_hashes, anonymous_lists.showing_times()),
        readers_lists=_key(_READERS_LIST, reader_hashes, journal.lists.time[~is_anonymous]),
    )


def _key(kind: int, id_hash: IntOrArray, time: IntOrArray) -> IntOrArray:
    return (time << _TIME_SHIFT) | (kind << _HASH_BITS) | id_hash


def _time_of(key: int) -> int:
    return int(key >> _TIME_SHIFT)


def _hash(name: str) -> int:
    return zlib.crc32(name.encode()) % 2**_HASH_BITS


def _hashes(ids: Sequence[str], numbers: np.ndarray) -> np.ndarray:
    """The hash of `ids[number]` for each number."""
    if not len(numbers):
        return np.zeros(0, np.int64)
    hash_of_each_id = np.array([_hash(name) for name in ids], np.int64)
    return hash_of_each_id[numbers]
