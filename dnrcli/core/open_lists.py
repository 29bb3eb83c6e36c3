"""Which list a click answers."""

from collections import deque
from collections.abc import Hashable
from dataclasses import dataclass

from dnrcli.core import ages

CLICK_WITHIN = 30 * ages.MINUTE  # after a showing


@dataclass(slots=True)
class OpenList:
    number: int
    reader: str | None
    name: str | None  # the site's own id of the list
    time: int
    known: int
    articles: list[str]
    answered: bool = False


class OpenLists:
    """The lists that became known in the last 30 minutes.

    A click answers the list that it names. If it names none of these, it answers its reader's latest list that
    showed the article, at most 30 minutes before.
    """

    def __init__(self) -> None:
        self.lists: deque[OpenList] = deque()
        self._latest: dict[Hashable, OpenList] = {}  # by name, or by reader and second
        self._by_reader: dict[str | None, deque[OpenList]] = {}

    def add(self, shown: OpenList) -> None:
        self.lists.append(shown)
        self._latest[_key(shown.reader, shown.name, shown.time)] = shown
        self._by_reader.setdefault(shown.reader, deque()).append(shown)

    def find(self, reader: str | None, name: str | None, time: int) -> OpenList | None:
        """The list that a showing with these fields is a part of."""
        return self._latest.get(_key(reader, name, time))

    def answered_by(self, reader: str | None, name: str | None, article: str, time: int) -> OpenList | None:
        if name is not None and (named := self.find(reader, name, time)):
            return named if article in named.articles else None
        if reader is None:
            return None
        latest = None
        for shown in self._by_reader.get(reader, ()):
            in_time = shown.time <= time <= shown.time + CLICK_WITHIN
            if in_time and article in shown.articles and (latest is None or shown.time >= latest.time):
                latest = shown
        return latest

    def close_old(self, now: int) -> None:
        while self.lists and self.lists[0].known + CLICK_WITHIN < now:
            old = self.lists.popleft()
            key = _key(old.reader, old.name, old.time)
            if self._latest.get(key) is old:
                del self._latest[key]
            self._by_reader[old.reader].popleft()
            if not self._by_reader[old.reader]:
                del self._by_reader[old.reader]


def _key(reader: str | None, name: str | None, time: int) -> Hashable:
    return (reader, time if name is None else name)
