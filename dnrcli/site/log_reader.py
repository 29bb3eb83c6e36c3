"""Turns a log's events into journals, one after another. The result does not depend on where the log is cut."""

from array import array
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from dnrcli.core.events import Clicks, Origin
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.open_lists import OpenList, OpenLists
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import DEVICES
from dnrcli.site.clock import Clock
from dnrcli.site.events import Click, Erase, Shown
from dnrcli.site.journal import NO_LISTS, Journal, PlacedChange, ShownLists
from dnrcli.site.overlap import Overlap
from dnrcli.site.records import Logged

_LONGEST_LIST = 1000  # articles; later ones begin another list
_CLICK_COLUMNS = 5


@dataclass(slots=True)
class _ListPart:
    list_id: int
    user: int
    time: int
    known: int
    device: int
    reading: int
    already_shown: list[int]
    candidates: list[int] = field(default_factory=list)


class _Draft:
    """A journal that is being written."""

    def __init__(self) -> None:
        self._articles: dict[str, int] = {}
        self._readers: dict[str, int] = {}
        self.clicks = array("q")  # for each click: its reader, article, time, when it became known, and its list
        self.lists: list[_ListPart] = []
        self.changes: list[PlacedChange] = []

    @property
    def click_count(self) -> int:
        return len(self.clicks) // _CLICK_COLUMNS

    def article(self, name: str | None) -> int:
        return UNKNOWN if name is None else self._articles.setdefault(name, len(self._articles))

    def reader(self, name: str | None) -> int:
        return UNKNOWN if name is None else self._readers.setdefault(name, len(self._readers))

    def finish(self) -> Journal:
        user, news, time, known, answers = np.array(self.clicks, np.int64).reshape(-1, _CLICK_COLUMNS).T.copy()
        origin = np.full(len(time), Origin.LOOSE, np.int8)
        clicks = Clicks(user.astype(np.int32), news.astype(np.int32), time, known, origin, answers)
        lists = _as_columns(self.lists) if self.lists else NO_LISTS
        return Journal(list(self._articles), list(self._readers), clicks, lists, self.changes)


class LogReader:
    """`overlap` holds the events of the site's earlier sources, and `last_list_id` is the highest id of their lists."""

    def __init__(self, overlap: Overlap, last_list_id: int) -> None:
        self.overlap = overlap
        self.erasures: list[Erase] = []
        self._clock = Clock()
        self._open = OpenLists()
        self._last_list_id = last_list_id

    def read(self, events: Iterable[Logged]) -> Journal:
        draft = _Draft()
        for logged in events:
            self._clock.now = max(self._clock.now, logged.clock_at_arrival)
            match event := self.overlap.new_part(logged.event):
                case None:
                    continue
                case Click():
                    self._click(event, draft)
                case Shown():
                    self._shown(event, draft)
                case Erase():
                    self.erasures.append(event)
                case _:
                    draft.changes.append(PlacedChange(event, self._clock.now, draft.click_count, len(draft.lists)))
        return draft.finish()

    def _click(self, click: Click, draft: _Draft) -> None:
        known = self._clock.tick(click.time, click.user_id)
        time = min(click.time, known)
        self._open.close_old(known)
        shown = self._open.answered_by(click.user_id, click.context.list_id, click.news_id, click.time)
        if shown:
            shown.answered = True
        answers = shown.number if shown else 0
        draft.clicks.extend((draft.reader(click.user_id), draft.article(click.news_id), time, known, answers))

    def _shown(self, event: Shown, draft: _Draft) -> None:
        self._open.close_old(self._clock.now)
        for article in event.news_ids:
            shown = self._open.find(event.user_id, event.context.list_id, event.time)
            repeated = shown is not None and article in shown.articles
            if repeated and (event.user_id or event.context.list_id):
                continue
            # Anonymous showings of one second are one list, until an article comes again.
            if shown is None or repeated or shown.answered or len(shown.articles) >= _LONGEST_LIST:
                shown = self._new_list(event)
            elif not self._clock.is_too_far(event.time):  # a list's own later rows do not confirm its leap
                self._clock.tick(event.time, event.user_id)
            self._part_of(shown, event, draft).candidates.append(draft.article(article))
            shown.articles.append(article)

    def _new_list(self, event: Shown) -> OpenList:
        self._last_list_id += 1
        known = self._clock.tick(event.time, event.user_id)
        shown = OpenList(self._last_list_id, event.user_id, event.context.list_id, event.time, known, [])
        self._open.add(shown)
        return shown

    def _part_of(self, shown: OpenList, event: Shown, draft: _Draft) -> _ListPart:
        """The journal's last row if it is of this list and nothing has changed since; or else a new row."""
        known = self._clock.now
        changed = bool(draft.changes) and draft.changes[-1].lists == len(draft.lists)
        if draft.lists and not changed and (draft.lists[-1].list_id, draft.lists[-1].known) == (shown.number, known):
            return draft.lists[-1]
        part = _ListPart(
            list_id=shown.number,
            user=draft.reader(event.user_id),
            time=min(shown.time, shown.known),
            known=known,
            device=DEVICES.index(event.context.device or DEVICES[0]),
            reading=UNKNOWN if shown.articles else draft.article(event.context.reading),  # one page view a list
            already_shown=[draft.article(article) for article in shown.articles],
        )
        draft.lists.append(part)
        return part

    def facts(self) -> dict[str, Any]:
        """Its state apart from `overlap`, for JSON."""
        return {
            "erasures": [asdict(erasure) for erasure in self.erasures],
            "clock": asdict(self._clock),
            "open": [asdict(shown) for shown in self._open.lists],
            "last_list_id": self._last_list_id,
        }

    @classmethod
    def restored(cls, overlap: Overlap, facts: dict[str, Any]) -> "LogReader":
        reader = cls(overlap, 0)
        reader.erasures = [Erase(**erasure) for erasure in facts["erasures"]]
        reader._clock = Clock(**facts["clock"])
        reader._last_list_id = facts["last_list_id"]
        for shown in facts["open"]:
            reader._open.add(OpenList(**shown))
        return reader


def _as_columns(parts: list[_ListPart]) -> ShownLists:
    candidates = Ragged.from_lists([part.candidates for part in parts])
    return ShownLists(
        ids=np.array([part.list_id for part in parts], np.int64),
        user=np.array([part.user for part in parts], np.int32),
        time=np.array([part.time for part in parts], np.int64),
        known=np.array([part.known for part in parts], np.int64),
        device=np.array([part.device for part in parts], np.int8),
        reading=np.array([part.reading for part in parts], np.int32),
        candidates=candidates,
        labels=candidates.like(np.zeros(len(candidates.values), bool)),
        already_shown=Ragged.from_lists([part.already_shown for part in parts]),
    )
