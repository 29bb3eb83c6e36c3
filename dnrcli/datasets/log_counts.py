"""Counts that describe an impression log, for the summary of its dataset."""

from collections import Counter

import numpy as np

from dnrcli.core.compiled import compiled
from dnrcli.core.histories import LONGEST
from dnrcli.core.ragged import grown
from dnrcli.datasets.logs import Logs

IN_HISTORY = "clicks on an article already in the history"
_LONG_HISTORY = 50  # clicks
_FEW_UNCLICKED = 3  # an impression with at most this many unclicked candidates has "few"


class LogCounter:
    """Adds up `counts` over the batches of a log."""

    def __init__(self, news_rows: int) -> None:
        """`news_rows` is the length of the news table. Articles that it lacks are numbered from `news_rows` upwards."""
        self.counts: Counter[str] = Counter()
        self._news_rows = news_rows
        self._is_mentioned = np.zeros(0, bool)  # for each article: whether some list or history has it

    @property
    def mentioned_articles(self) -> int:
        """The number of distinct articles among all candidates and histories."""
        return int(self._is_mentioned.sum())

    def add(self, logs: Logs, article_count: int) -> None:
        """`article_count` is the number of articles so far, including those that only the log names."""
        history = logs.history
        candidates = logs.candidates
        self._is_mentioned = grown(self._is_mentioned, article_count)
        self._is_mentioned[candidates.values] = True
        history.mark(self._is_mentioned)  # sets True for each article of a history
        if article_count > self._news_rows:
            is_missing = np.arange(article_count) >= self._news_rows
            missing_in_histories = history.count(is_missing).sum()
            missing_in_candidates = is_missing[candidates.values].sum()
            self.counts["mentions of missing articles"] += int(missing_in_histories + missing_in_candidates)

        is_labelled = logs.list_rows["labelled"].to_numpy()  # False where the clicks are withheld, as in a test set
        labels_by_impression = candidates.with_values(logs.labels)
        click_counts = labels_by_impression.sums()[is_labelled]  # for each labelled impression
        unclicked_counts = candidates.lengths[is_labelled] - click_counts
        has_few_unclicked = (unclicked_counts >= 1) & (unclicked_counts <= _FEW_UNCLICKED)
        flags_by_name = {
            "empty histories": history.lengths == 0,
            f"histories over {_LONG_HISTORY}": history.lengths > _LONG_HISTORY,
            "impressions with no click": click_counts == 0,
            "impressions with only clicks": unclicked_counts == 0,
            f"impressions with 1-{_FEW_UNCLICKED} unclicked": has_few_unclicked,
        }
        for name, flags in flags_by_name.items():
            self.counts[name] += int(flags.sum())
        self.counts["labelled clicks"] += int(click_counts.sum())
        self.counts[IN_HISTORY] += _count_clicks_in_history(
            history_articles=history.articles,
            history_starts=history.starts,
            history_stops=history.stops,
            candidates=candidates.values,
            candidate_offsets=candidates.offsets,
            labels=logs.labels,
        )


@compiled
def _count_clicks_in_history(
    history_articles: np.ndarray,
    history_starts: np.ndarray,
    history_stops: np.ndarray,
    candidates: np.ndarray,
    candidate_offsets: np.ndarray,
    labels: np.ndarray,
) -> int:
    """Count the clicked candidates that are also in the history of their impression. A `row` is one impression."""
    count = 0
    for row in range(len(history_starts)):
        stop = history_stops[row]
        start = max(history_starts[row], stop - LONGEST)  # LONGEST is the most clicks that a history may have
        for place in range(candidate_offsets[row], candidate_offsets[row + 1]):
            if labels[place] and candidates[place] in history_articles[start:stop]:
                count += 1
    return count
