"""Matches shown lists with their clicks, for the adaptive tag algorithm.

The algorithm learns from a list together with its clicks. On a live site the clicks arrive after the list, so the list
has to wait for them.
"""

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
        list_events = ((known, _LIST, row) for row, known in enumerate(lists_known.tolist()))
        click_events = ((known, _CLICK, row) for row, known in enumerate(clicks.known.tolist()))
        timeline = heapq.merge(list_events, click_events)
        histories = shown.history.lists()
        outcomes: list[Outcome] = []
        for known, kind, row in timeline:
            outcomes += self._pop_expired(now=known)
            if kind == _LIST:
                is_anonymous = shown.user[row] < 0
                is_in_domain = shown.ids[row] > 0  # a list outside the dataset's chosen categories has the id 0
                if is_anonymous or not is_in_domain:
                    continue
                candidates = shown.candidates[row]
                was_clicked = shown.labels[row]  # a boolean for each candidate
                outcome = Outcome(
                    user=int(shown.user[row]),
                    clicked=candidates[was_clicked].tolist(),
                    candidates=candidates.tolist(),
                    history=histories[row].tolist(),
                    known=known,
                )
                if outcome.clicked:
                    outcomes.append(outcome)
                else:
                    self._wait(int(shown.ids[row]), outcome)
            else:
                is_anonymous = clicks.user[row] < 0
                # Only a click that was reported as an event of its own is taken here. It may answer a waiting list.
                # A click that came as a label was taken with its list, above. Background clicks teach nothing.
                was_reported_separately = clicks.origin[row] == Origin.OUTSIDE_IMPRESSIONS
                if is_anonymous or not was_reported_separately:
                    continue
                # `answers` has the id of the list in which each click was made, or 0.
                list_id = 0 if clicks.answers is None else int(clicks.answers[row])
                outcome = self._outcome_of_click(list_id, user=int(clicks.user[row]), article=int(clicks.news[row]))
                outcomes.append(outcome)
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
        waiting = json.loads(snapshot.tobytes())
        self._waiting = {list_id: Outcome(**fields) for list_id, fields in waiting}
