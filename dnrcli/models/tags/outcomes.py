"""Adaptive tags judges a list by its clicks. On a live site those come after the list, so the list has to wait."""

import heapq
import json
from dataclasses import asdict, dataclass, field

import numpy as np

from dnrcli.core.events import Events, Origin
from dnrcli.core.open_lists import CLICK_WITHIN

_LIST, _CLICK = 0, 1  # within one second, lists come first


@dataclass
class Outcome:
    """A list with the articles that were clicked in it; or, without candidates, a click that answers no list."""

    user: int
    clicked: list[int]
    candidates: list[int] = field(default_factory=list)
    history: list[int] = field(default_factory=list)
    known: int = 0


class WaitingLists:
    """A list is judged at its first click. After 30 minutes without one, it is a miss."""

    def __init__(self) -> None:
        self._waiting: dict[int, Outcome] = {}  # by the list's id, the oldest first

    def take(self, events: Events) -> list[Outcome]:
        """What these events decide, in order."""
        shown = events.shown
        clicks = events.clicks
        lists_known = shown.time if shown.known is None else shown.known
        timeline = heapq.merge(
            ((known, _LIST, row) for row, known in enumerate(lists_known.tolist())),
            ((known, _CLICK, row) for row, known in enumerate(clicks.known.tolist())),
        )
        histories = shown.history.lists()
        outcomes: list[Outcome] = []
        for known, kind, row in timeline:
            outcomes += self._misses(known)
            if kind == _LIST and shown.ids[row] > 0 and shown.user[row] >= 0:
                candidates = shown.candidates[row]
                clicked = candidates[shown.labels[row]].tolist()
                offer = Outcome(int(shown.user[row]), clicked, [], histories[row].tolist(), known)
                if clicked:
                    outcomes.append(offer)
                else:
                    offer = self._waiting.setdefault(int(shown.ids[row]), offer)
                offer.candidates += candidates.tolist()
            elif kind == _CLICK and clicks.origin[row] == Origin.LOOSE and clicks.user[row] >= 0:
                answers = 0 if clicks.answers is None else int(clicks.answers[row])
                outcomes.append(self._answer(answers, int(clicks.user[row]), int(clicks.news[row])))
        return outcomes

    def _misses(self, now: int) -> list[Outcome]:
        old = []
        for list_id, offer in self._waiting.items():
            if offer.known + CLICK_WITHIN >= now:
                break
            old.append(list_id)
        return [self._waiting.pop(list_id) for list_id in old]

    def _answer(self, list_id: int, user: int, article: int) -> Outcome:
        if list_id not in self._waiting or article not in self._waiting[list_id].candidates:
            return Outcome(user, [article])
        offer = self._waiting.pop(list_id)
        offer.clicked = [article]
        return offer

    def forget(self, user: int) -> None:
        self._waiting = {list_id: offer for list_id, offer in self._waiting.items() if offer.user != user}

    def snapshot(self) -> np.ndarray:
        offers = [(list_id, asdict(offer)) for list_id, offer in self._waiting.items()]
        return np.frombuffer(json.dumps(offers).encode(), np.uint8)

    def restore(self, snapshot: np.ndarray) -> None:
        self._waiting = {list_id: Outcome(**offer) for list_id, offer in json.loads(snapshot.tobytes())}
