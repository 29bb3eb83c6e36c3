"""The product against the literal version of the adaptive tag algorithm."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.core.ragged import Ragged
from dnrcli.tags.adaptive import AdaptiveSettings, AdaptiveTags, TagIndex
from dnrcli.tags.reader import BETA_FLOOR, Reader, Rules
from tests.reference.adaptive import LiteralTags


def both(articles, edges, settings):
    tags = Ragged.from_lists([[tag for tag, _, _ in article] for article in articles])
    weights = [count / sum(entry[2] for entry in article) for article in articles for _, _, count in article]
    index = TagIndex(
        tags,
        np.array([source for article in articles for _, source, _ in article], int),
        np.log(weights),
        np.array([sum(cosine for _, cosine in near) for near in edges], float),
        Ragged.from_lists([[tag for tag, _ in near[: settings.neighbours]] for near in edges]),
    )
    return AdaptiveTags(index, settings), LiteralTags(articles, edges, settings)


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
    histories = {user: rng.choice(40, rng.integers(5)) for user in "abcd"}
    for user in rng.choice(list(histories), 40):
        history, candidates = histories[user], rng.choice(40, 12, replace=False)
        pool = fast.pool(candidates)
        offer = fast.offer(user, history, pool)
        keys, best = slow.recommend(user, history.tolist(), candidates.tolist())
        expected = [keys.get(article, (99, 0)) for article in candidates]
        scores = offer.over(pool).round(9)
        assert [sum(other > score for other in scores) for score in scores] == [
            sum(other < key for other in expected) for key in expected
        ]
        assert offer.best == (best and best["tag"])
        unread = sorted(key for article, key in keys.items() if article not in history)
        assert [keys[article] for article in candidates[fast.offer(user, history, pool, most=3).places]] == unread[:3]
        clicked, hit = rng.choice(candidates, rng.integers(3)), rng.random() < 0.5
        fast.feedback(user, history, clicked, offer, hit)
        slow.feedback(user, history.tolist(), clicked.tolist(), best, hit)
        state, reader = slow.users[user], fast.readers[user]
        assert list(reader.interests.items()) == [(e["tag"], (e["j"], e["r"], e["r~"])) for e in state["A"]]
        assert [reader.weight, *reader.betas] == pytest.approx([state["lambda"], *state["beta"]])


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
    assert fast.offer("new", np.array([0]), fast.pool(np.array([2, 1]))).places.tolist() == [1]
