"""The product against the literal version of the adaptive tag algorithm."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.core.ragged import offsets_of
from dnrcli.tags import adaptive
from dnrcli.tags.adaptive import AGE, FUTURE_AGE, HELD, LAMBDA, NONE, SOURCE, TAG, AdaptiveSettings, Readers, TagIndex
from dnrcli.tags.reader import BETA_FLOOR, Reader, Rules
from tests.reference.adaptive import LiteralTags

USERS = 4


def both(articles, edges, settings):
    """The arguments of the compiled functions, and the literal version."""
    entries = [
        (tag, source, count / sum(e[2] for e in article)) for article in articles for tag, source, count in article
    ]
    tags, sources, weights = np.array(entries).reshape(-1, 3).T
    offsets, neighbours = offsets_of([len(article) for article in articles]), np.full((len(edges), 3), NONE, np.int32)
    for tag, near in enumerate(edges):
        kept = near[: settings.neighbours]
        neighbours[tag, : len(kept)] = [other for other, _ in kept]
    correlation = np.array([sum(cosine for _, cosine in near) for near in edges], float)
    spans = np.column_stack([offsets[:-1], offsets[1:]])
    index = TagIndex(
        spans,
        tags.astype(np.int32),
        sources.astype(np.int8),
        np.log(weights),
        correlation,
        neighbours,
        np.arange(len(correlation)),
    )
    readers = Readers(
        np.zeros((USERS, settings.size, 5), np.int32),
        np.zeros((USERS, settings.size)),
        np.zeros((USERS, 4)),
        np.zeros((USERS, 7), np.int64),
        np.zeros(len(edges)),
        np.zeros(4, np.int64),
        np.zeros((500, 2), np.int32),
        np.zeros((len(edges), 3)),
    )
    return (index, readers, settings.compiled()), LiteralTags(articles, edges, settings)


def world(rng, settings, tags=25):
    articles = [
        [(int(tag), int(rng.integers(3)), int(rng.integers(1, 4))) for tag in rng.choice(tags, rng.integers(6), False)]
        for _ in range(40)
    ]
    edges = [[(int(tag), rng.random()) for tag in rng.choice(tags, rng.integers(4), False)] for _ in range(tags)]
    return both(articles, [sorted(near, key=lambda edge: -edge[1]) for near in edges], settings)


SETTINGS = st.builds(
    AdaptiveSettings,
    size=st.integers(1, 12),
    scale=st.sampled_from(["literal", "balanced"]),
    first=st.sampled_from(["high", "low"]),
    graph_term=st.sampled_from(["always", "after-miss"]),
    crowd=st.integers(0, 3),
    future=st.booleans(),
    hottest=st.sampled_from([0, 3]),
    neighbours=st.integers(0, 3),
    delta=st.sampled_from([0.035, 0.3]),
)


@given(st.integers(0, 10**6), SETTINGS)
def test_agrees_with_the_literal_version_over_random_clicks(seed, settings):
    rng = np.random.default_rng(seed)
    fast, slow = world(rng, replace(settings, top=3))
    histories, readers = [rng.choice(40, rng.integers(5)).astype(np.int32) for _ in range(USERS)], fast[1]
    for user in rng.integers(USERS, size=40).tolist():
        history, candidates = histories[user], rng.choice(40, 12, replace=False).astype(np.int32)
        scores, reached, tag, source = adaptive.offer(*fast, user, history, candidates)
        keys, best = slow.recommend(user, history.tolist(), candidates.tolist())
        expected, scores = [keys.get(article, (99, 0)) for article in candidates], scores.round(9)
        assert [sum(other > score for other in scores) for score in scores] == [
            sum(other < key for other in expected) for key in expected
        ]
        assert tag == (best["tag"] if best else NONE)
        for article, by in zip(candidates, reached, strict=True):
            assert abs(keys[article][1]) == slow.share(by, article, 1.0) if article in keys else by == NONE
        clicked, hit = rng.choice(candidates, rng.integers(3)), rng.random() < 0.5
        adaptive.feedback(*fast, user, history, clicked, 1 if hit else -1, tag, source)
        slow.feedback(user, history.tolist(), clicked.tolist(), best, hit)
        state, interests = slow.users[user], readers.interests[user, : readers.status[user, HELD]][::-1]
        assert interests[:, [TAG, SOURCE, AGE, FUTURE_AGE]].tolist() == [
            [e["tag"], e["j"], e["r"], e["r~"]] for e in state["A"]
        ]
        assert readers.weights[user, : LAMBDA + 1].tolist() == pytest.approx([*state["beta"], state["lambda"]])
        assert not readers.work.any()


@given(st.lists(st.booleans(), max_size=80))
def test_lambda_and_beta_stay_in_range(hits):
    reader = Reader.new(Rules())
    for hit in hits:
        (reader.hit if hit else reader.miss)(None, 0, 0.035)
        assert 0 <= reader.weight <= 1
        assert BETA_FLOOR <= reader.betas[0] <= 1


def test_the_graph_reaches_articles_that_share_no_tag_with_the_history():
    settings = AdaptiveSettings(scale="balanced", first="high")
    fast, _ = both([[(0, 0, 1)], [(1, 0, 1)], [(2, 0, 1)]], [[(1, 0.9)], [(0, 0.9)], []], settings)
    scores = adaptive.offer(*fast, 0, np.array([0], np.int32), np.array([2, 1], np.int32))[0]
    assert (scores > 0).tolist() == [False, True]
