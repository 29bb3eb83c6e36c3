"""A ranker's training examples.

The training days are replayed. Each impression gets the features that scoring would have had at that moment, before its
clicks were known.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.replay import Protocol, Question, replay
from dnrcli.core.requests import Requests
from dnrcli.machine import release_memory
from dnrcli.models.plus.feature_session import FeatureSession, FeatureSource
from dnrcli.models.plus.features.space import Descriptions
from dnrcli.models.plus.features.stack import ReadSoFar
from dnrcli.models.plus.ranker import Inputs

_WEIGHT_HALVINGS = 2.0  # the oldest list weighs a quarter as much as the newest
_RANDOM_NEGATIVES = 30  # drawn from the pool, for a ranker that does not retrieve


@dataclass(frozen=True)
class Examples:
    """Lists of candidates, oldest first. Each list has a click and a negative, which is a candidate without a click."""

    features: np.ndarray  # float32 [features, candidates]
    candidates: Ragged  # a row for each list
    labels: np.ndarray  # for each candidate, whether it was clicked
    weights: np.ndarray  # for each list
    with_showings: np.ndarray  # for each list: whether the site then reported the lists that it showed, not just clicks

    def take(self, lists: np.ndarray | slice) -> "Examples":
        column_numbers = np.arange(len(self.labels))  # each candidate has one column of `features`
        columns_by_list = self.candidates.with_values(column_numbers)
        columns = columns_by_list.take(lists).values
        return Examples(
            features=self.features[:, columns],
            candidates=self.candidates.take(lists),
            labels=self.labels[columns],
            weights=self.weights[lists],
            with_showings=self.with_showings[lists],
        )


@dataclass(frozen=True)
class _Batch:
    """The examples from one step of the replay."""

    features: np.ndarray  # [features, candidates]
    candidates: Ragged
    labels: np.ndarray  # for each candidate
    times: np.ndarray  # for each list
    with_showings: bool


def collect_examples(
    past: Past,
    protocol: Protocol,
    *,
    inputs: Inputs,
    descriptions: Descriptions,
    history_limit: int,
    most_negatives: int,
    rng: np.random.Generator,
) -> tuple[Examples | None, float]:
    """The examples, or None if there are none; and the share of impressions whose candidates include a click.

    On a click log with retrieval, that share is the recall of the retrieval.
    `protocol` says which events the session is told during the replay. `inputs` chooses the features, and whether
    candidates are retrieved. `descriptions` has the articles' vectors.
    """
    session = FeatureSession(descriptions, [inputs], history_limit)
    session.limit_to_readers(past.impressions.user)
    (source,) = session.sources  # it computes the features that `inputs` asks for
    batches = []
    lists_with_click = 0
    # A question is a batch of requests. The session has seen only the events that came before them.
    for question in replay(past, session, protocol):
        session.grow_state()  # makes room for new articles and readers
        read = source.read_so_far(question.requests)  # the articles that each request's reader has read
        requests, labels = _labelled_requests(past, question, source, read, rng)
        clicks = labels.sums()
        lists_with_click += int(np.count_nonzero(clicks))
        is_usable = (clicks > 0) & (clicks < labels.lengths)  # for each list: it has a click and a negative
        if not is_usable.any():
            continue
        is_chosen = _clicks_and_some_negatives(labels, most_negatives, rng) & is_usable.repeat(labels.lengths)
        chosen_candidates = requests.candidates.where(is_chosen)  # an unusable list is now empty
        times = past.impressions.time[question.rows]
        # Features are computed for whole lists, because some compare a candidate with the others.
        batch = _Batch(
            features=source.features(requests, read)[:, is_chosen],
            candidates=chosen_candidates.take(np.flatnonzero(is_usable)),
            labels=labels.values[is_chosen],
            times=times[is_usable],
            with_showings=session.showings_are_reported(int(times[0])),  # a question's requests share one time
        )
        batches.append(batch)
    del session, source  # their state can be as large as the features, which are about to be copied
    release_memory()
    if not batches:
        return None, 0.0
    return _join(batches), lists_with_click / len(past.impressions)


def _labelled_requests(
    past: Past, question: Question, source: FeatureSource, read: ReadSoFar, rng: np.random.Generator
) -> tuple[Requests, Ragged]:
    """The question's requests with their candidates, and whether each candidate was clicked."""
    requests = question.requests
    if question.pool is None:  # the log says which candidates were shown
        return requests, past.impressions.labels.take(question.rows)

    # A click log has only the clicked article of each request. The candidates come from the pool of recent articles.
    clicked = past.impressions.candidates.take(question.rows).values
    if source.inputs.retrieved:  # the ranker scores only a shortlist of the pool
        candidates, _ = source.retrieve(requests, read, question.pool)
    else:
        candidates = _with_random_negatives(clicked, question.pool, requests.history, rng)
    is_clicked = candidates.values == clicked.repeat(candidates.lengths)
    labels = candidates.with_values(is_clicked)
    return requests.with_candidates(candidates), labels


def _with_random_negatives(
    clicked: np.ndarray, pool: np.ndarray, histories: Ragged, rng: np.random.Generator
) -> Ragged:
    """For each request: its clicked article, and random articles of the pool that the reader has not read."""
    lists = []
    for request, article in enumerate(clicked):
        drawn = rng.choice(pool, min(len(pool), _RANDOM_NEGATIVES), replace=False)
        unread = set(drawn.tolist()).difference(histories[request].tolist())
        lists.append(sorted({*unread, int(article)}))  # a union, because the clicked article may have been drawn
    return Ragged.from_lists(lists)


def _clicks_and_some_negatives(labels: Ragged, most_negatives: int, rng: np.random.Generator) -> np.ndarray:
    """A mask of the candidates. It has every click, and up to `most_negatives` random negatives of each list."""
    is_clicked = labels.values
    random_keys = rng.random(len(is_clicked))
    # lexsort's last key decides first: sort by list, then negatives before clicks, then at random.
    order = np.lexsort((random_keys, is_clicked, labels.rows()))
    # The sort keeps each list in its own range. So `place_in_list[i]` is also the rank of `order[i]` in its list.
    place_in_list = labels.places()
    sampled = order[place_in_list < most_negatives]
    is_chosen = is_clicked.copy()
    is_chosen[sampled] = True
    return is_chosen


def _join(batches: Sequence[_Batch]) -> Examples:
    labels = np.concatenate([batch.labels for batch in batches])
    feature_count = len(batches[0].features)
    features = np.empty((feature_count, len(labels)), np.float32)  # so that each feature's row is contiguous
    np.concatenate([batch.features for batch in batches], axis=1, out=features)
    times = np.concatenate([batch.times for batch in batches])
    ages = times[-1] - times  # the replay gave the lists oldest first
    oldest_age = max(ages[0], 1)  # never 0, because it divides
    return Examples(
        features=features,
        candidates=Ragged.concatenate([batch.candidates for batch in batches]),
        labels=labels,
        weights=0.5 ** (_WEIGHT_HALVINGS * ages / oldest_age),
        with_showings=np.concatenate([np.full(len(batch.times), batch.with_showings) for batch in batches]),
    )
