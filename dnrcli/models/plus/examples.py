"""A ranker's training examples: the features that replay has at each impression, before its clicks are known."""

import numpy as np

from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.replay import Protocol, replay
from dnrcli.machine import release_memory
from dnrcli.models.plus.blend import Logged
from dnrcli.models.plus.ranker import FeatureSession

_RECENCY = 2.0  # halvings of a list's weight from the last training day back to the first
_DRAWN_FROM_POOL = 30  # where there is no retrieval


def log_features(
    past: Past, session: FeatureSession, protocol: Protocol, negatives: int, rng: np.random.Generator
) -> tuple[Logged | None, float]:
    """The lists that have a click and a negative, each with at most `negatives`; and the share that
    held their click.
    """
    asked = past.impressions
    features = []
    lists = []
    labels = []
    times = []
    held = 0
    for question in replay(past, session, protocol):
        requests = question.requests
        truth = asked.candidates.take(question.rows)
        if question.pool is None:
            clicked = asked.labels.take(question.rows)
        else:
            if session.inputs.retrieved:
                requests = requests.about(session.retrieve(requests, question.pool)[0])
            else:
                requests = requests.about(_with_random_rivals(truth.values, question.pool, requests.history, rng))
            clicked = requests.candidates.like(
                requests.candidates.values == truth.values.repeat(requests.candidates.lengths)
            )
        clicks = clicked.sums()
        held += int(np.count_nonzero(clicks))
        usable = (clicks > 0) & (clicks < clicked.lengths)
        if usable.any():
            keep = _sample_negatives(clicked, negatives, rng) & usable.repeat(clicked.lengths)
            features.append(session.features(requests)[:, keep])
            lists.append(requests.candidates.where(keep).take(np.flatnonzero(usable)))
            labels.append(clicked.values[keep])
            times.append(asked.time[question.rows][usable])
    del session  # its state is as large as the features, which are copied next
    release_memory()
    if not features:
        return None, 0.0
    time = np.concatenate(times)
    weights = 0.5 ** (_RECENCY * (time[-1] - time) / max(time[-1] - time[0], 1))
    matrix = np.concatenate(features, axis=1, out=np.empty((len(features[0]), sum(map(len, labels))), np.float32))
    return Logged(matrix, Ragged.concatenate(lists), np.concatenate(labels), weights), held / len(asked)


def _sample_negatives(labels: Ragged, most: int, rng: np.random.Generator) -> np.ndarray:
    """Marks every click, and up to `most` other candidates of each list."""
    keep = labels.values.copy()
    order = np.lexsort((rng.random(len(keep)), labels.values, labels.rows()))
    keep[order[labels.places() < most]] = True
    return keep


def _with_random_rivals(clicked: np.ndarray, pool: np.ndarray, read: Ragged, rng: np.random.Generator) -> Ragged:
    rows = []
    for row, article in enumerate(clicked):
        drawn = rng.choice(pool, min(len(pool), _DRAWN_FROM_POOL), replace=False)
        rows.append(np.union1d(np.setdiff1d(drawn, read[row]), [article]).tolist())
    return Ragged.from_lists(rows)
