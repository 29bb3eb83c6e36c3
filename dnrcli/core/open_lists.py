"""Joins a click to the shown list in which it was made. We say that the click "answers" that list."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass

from dnrcli.core import ages

CLICK_WITHIN = 30 * ages.MINUTE  # a click can answer a list for this long after the list was shown


@dataclass(slots=True)
class OpenList:
    """A list that was shown lately, so that a click may still answer it."""

    number: int  # our id of the list
    reader: str | None  # None for an anonymous reader
    name: str | None  # the site's id of the list, if it gave one
    time: int  # when it was shown
    known: int  # when we learnt of it, which may be later than `time`
    articles: list[str]
    answered: bool = False
    # The context of its first showing, which its later parts and its clicks share.
    device: str | None = None
    reading: str | None = None
    segments: tuple[tuple[str, str], ...] = ()  # names and values


class OpenLists:
    """The lists that became known in the last 30 minutes."""

    def __init__(self) -> None:
        self.lists: deque[OpenList] = deque()  # oldest first
        self._latest: dict[Hashable, OpenList] = {}  # the latest list with each `_key`
        self._by_reader: dict[str | None, deque[OpenList]] = {}

    def add(self, shown: OpenList) -> None:
        self.lists.append(shown)
        self._latest[_key(shown.reader, shown.name, shown.time)] = shown
        self._by_reader.setdefault(shown.reader, deque()).append(shown)

    def find(self, reader: str | None, name: str | None, time: int) -> OpenList | None:
        """The open list with this reader and name (or time). A site may report one list in several parts."""
        return self._latest.get(_key(reader, name, time))

    def answered_by(self, reader: str | None, name: str | None, article: str, time: int) -> OpenList | None:
        """The list that a click answers, if any.

        If the click names an open list, only that list is possible. Otherwise it is the reader's latest list that
        showed the article, at most 30 minutes before the click.
        """
        named_list = None if name is None else self.find(reader, name, time)
        if named_list:
            return named_list if article in named_list.articles else None
        if reader is None:
            return None
        latest = None
        for shown in self._by_reader.get(reader, ()):
            is_in_time = shown.time <= time <= shown.time + CLICK_WITHIN
            is_latest = latest is None or shown.time >= latest.time
            if is_in_time and is_latest and article in shown.articles:
                latest = shown
        return latest

    def close_old(self, now: int) -> None:
        """Forget the lists that became known more than 30 minutes before `now`."""
        while self.lists and self.lists[0].known + CLICK_WITHIN < now:
            old = self.lists.popleft()
            key = _key(old.reader, old.name, old.time)
            if self._latest.get(key) is old:
                del self._latest[key]
            self._by_reader[old.reader].popleft()  # the oldest list of all is also its reader's oldest
            if not self._by_reader[old.reader]:
                del self._by_reader[old.reader]


def _key(reader: str | None, name: str | None, time: int) -> Hashable:
    """A list is identified by its reader and its name. If it has no name, the time of showing is used instead."""
    return (reader, time if name is None else name)
