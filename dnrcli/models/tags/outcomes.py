"""Adaptive tags judges a list by its clicks. On a live site those come after the list, so the list has to wait."""

import heapq
import json
from dataclasses import asdict, dataclass, field

import numpy as np

from dnrcli.core.events import Events, Origin
from dnrcli.core.open_lists import CLICK_WITHIN

# The kinds of event. Within one second, lists sort before clicks.
_LIST = 0
_CLICK = 1


@dataclass
class Outcome:
    """A list, with the articles that were clicked in it. Without candidates, it is a click outside any list."""

    user: int
    clicked: list[int]
    candidates: list[int] = field(default_factory=list)
    history: list[int] = field(default_factory=list)
    known: int = 0  # the time at which the list became known


class WaitingLists:
    """The shown lists that have no click yet. A list is judged at its first click, or as a miss after 30 minutes."""

    def __init__(self) -> None:
        self._waiting: dict[int, Outcome] = {}  # by the list's id, the oldest first

    def take(self, events: Events) -> list[Outcome]:
        """Take in new events. Returns the outcomes that they decide, in order."""
        shown = events.shown
        clicks = events.clicks
        # Events are ordered by the time at which they became known, which may be after they happened.
        lists_known = shown.time if shown.known is None else shown.known
        timeline = heapq.merge(
            ((known, _LIST, row) for row, known in enumerate(lists_known.tolist())),
            ((known, _CLICK, row) for row, known in enumerate(clicks.known.tolist())),
        )
        histories = shown.history.lists()
        outcomes: list[Outcome] = []
        for known, kind, row in timeline:
            outcomes += self._pop_expired(now=known)
            # Skipped are anonymous readers, who have a negative number, and lists outside the domain, which have id 0.
            # A click counts only if it is neither the label of a list nor background data.
            if kind == _LIST and shown.ids[row] > 0 and shown.user[row] >= 0:
                candidates = shown.candidates[row]
                outcome = Outcome(
                    user=int(shown.user[row]),
                    clicked=candidates[shown.labels[row]].tolist(),
                    candidates=candidates.tolist(),
                    history=histories[row].tolist(),
                    known=known,
                )
                if outcome.clicked:
                    outcomes.append(outcome)
                else:
                    self._wait(int(shown.ids[row]), outcome)
            elif kind == _CLICK and clicks.origin[row] == Origin.OUTSIDE_IMPRESSIONS and clicks.user[row] >= 0:
                # `answers` has the id of the list in which each click was made, or 0.
                list_id = 0 if clicks.answers is None else int(clicks.answers[row])
                outcomes.append(self._outcome_of_click(list_id, int(clicks.user[row]), int(clicks.news[row])))
        return outcomes

    def _wait(self, list_id: int, outcome: Outcome) -> None:
        """A list may be reported in parts. Later parts add their candidates to the first."""
        if list_id in self._waiting:
            self._waiting[list_id].candidates += outcome.candidates
        else:
            self._waiting[list_id] = outcome

    def _pop_expired(self, now: int) -> list[Outcome]:
        """The lists that are too old to get a click. They stop waiting."""
        expired = []
        for list_id, outcome in self._waiting.items():
            if outcome.known + CLICK_WITHIN >= now:
                break
            expired.append(list_id)
        return [self._waiting.pop(list_id) for list_id in expired]

    def _outcome_of_click(self, list_id: int, user: int, article: int) -> Outcome:
        """The waiting list in which the click was made, or else the click alone."""
        if list_id not in self._waiting or article not in self._waiting[list_id].candidates:
            return Outcome(user, clicked=[article])
        outcome = self._waiting.pop(list_id)
        outcome.clicked = [article]
        return outcome

    def forget(self, user: int) -> None:
        self._waiting = {list_id: outcome for list_id, outcome in self._waiting.items() if outcome.user != user}

    def snapshot(self) -> np.ndarray:
        """The waiting lists, as the bytes of a JSON text."""
        waiting = [(list_id, asdict(outcome)) for list_id, outcome in self._waiting.items()]
        return np.frombuffer(json.dumps(waiting).encode(), np.uint8)

    def restore(self, snapshot: np.ndarray) -> None:
        self._waiting = {list_id: Outcome(**fields) for list_id, fields in json.loads(snapshot.tobytes())}
