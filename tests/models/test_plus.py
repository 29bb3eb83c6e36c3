"""dnr-plus: its compiled features against their definitions, its trees against LightGBM, and its rankers."""

from dataclasses import replace
from datetime import datetime, timedelta

import lightgbm
import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Clicks, Events
from dnrcli.core.histories import Histories
from dnrcli.core.ids import Ids
from dnrcli.core.news import as_news
from dnrcli.core.ragged import Ragged
from dnrcli.core.replay import EXPOSURES, FROZEN, HOURLY, REPLAY
from dnrcli.core.requests import Impressions, Requests
from dnrcli.evaluation import scoring
from dnrcli.models import registry
from dnrcli.models.plus import model as plus
from dnrcli.models.plus.blend import Logged
from dnrcli.models.plus.features import habits, seen, trails
from dnrcli.models.plus.features.space import Descriptions, Space
from dnrcli.models.plus.features.stack import GROUPS, FeatureStack
from dnrcli.models.plus.ranker import Ranker
from dnrcli.models.plus.trees import Trees
from dnrcli.text import pretrained
from dnrcli.text.vectors import unit
from tests.reference.features import Article, Click, LiteralFeatures, Request, Shown

START, ARTICLES, READERS = 1_700_000_000, 9, 3
GAPS = [0, 0, 30, 200, 2500, 60_000]


def random_world(rng):
    """A catalogue with its descriptions, and the same articles for the literal version."""
    serials, published = rng.choice(500, ARTICLES, replace=False), [None, START - 999, START + 10**7] * 3
    categories, subcategories = rng.choice(["", "a", "b"], ARTICLES), rng.choice(["", "x", "y"], ARTICLES)
    times = [time and datetime(1970, 1, 1) + timedelta(seconds=time) for time in published]
    news = {"news_id": [f"N{n}" for n in serials], "category": categories, "subcategory": subcategories, "time": times}
    catalogue = Catalogue(as_news(pl.DataFrame(news)), Ids(list("abc")))
    text, projection = (
        unit(rng.normal(size=(ARTICLES, 5))).astype(np.float32),
        rng.normal(size=(5, 3)).astype(np.float32),
    )
    space = Space(np.zeros(5, np.float32), pl.Series([], dtype=pl.String), np.zeros(5, np.float32), projection)
    descriptions = Descriptions(catalogue, lambda rows: text[catalogue.articles.numbers(rows["news_id"])], space)
    topics = np.where(subcategories != "", subcategories, categories)
    columns = (serials.tolist(), categories, topics, published, text, unit(text @ projection))
    return descriptions, [Article(*fields) for fields in zip(*columns, strict=True)]


def as_events(lists, clicks):
    users, times, readings, articles, counts = zip(*lists, strict=True) if lists else [()] * 5
    candidates = Ragged.from_lists(articles)
    labels = candidates.like(candidates.places() < np.array(counts, int).repeat(candidates.lengths))
    columns = (np.ones(len(lists), np.int64), np.array(users, np.int32), np.array(times, np.int64))
    shown = replace(
        Impressions.of(*columns, Histories.empty(len(lists)), candidates, labels), reading=np.array(readings, np.int32)
    )
    user, article, time = np.array(clicks, np.int64).reshape(-1, 3).T
    return Events(shown, Clicks.of(user.astype(np.int32), article.astype(np.int32), time.copy()))


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6))
def test_every_compiled_feature_follows_its_definition(seed, monkeypatch):
    monkeypatch.setattr(trails, "NEXT_KEPT", 3)
    monkeypatch.setattr(trails, "TOGETHER_KEPT", 7)
    rng = np.random.default_rng(seed)
    descriptions, articles = random_world(rng)
    stack, lists, clicks, now = FeatureStack(descriptions.catalogue, list(GROUPS), descriptions, 6), [], [], START
    kept = {"next": 3, "together": 7, "clicks": habits.KEPT, "sightings": seen.KEPT, "history": 6}

    def reader():
        return int(rng.choice([-1, 0, 0, 0, 0, 1, 2]))

    def some(most, fewest=0):
        return rng.choice(ARTICLES, rng.integers(fewest, most + 1), replace=False).tolist()

    for steps in (0, 6, 100 if seed % 5 == 0 else 15):  # a hundred steps overflow a reader's own rings
        shown_before, clicked_before = len(lists), len(clicks)
        for _ in range(steps):
            now += int(rng.choice(GAPS))
            lists.append(
                Shown(reader(), now, int(rng.integers(-4, ARTICLES).clip(-1)), some(6, 2), int(rng.integers(3)))
            )
            clicks += [Click(reader(), article, now) for article in some(2)]
        stack.observe(as_events(lists[shown_before:], clicks[clicked_before:]))
        now += int(rng.choice(GAPS))
        asked = [
            Request(reader(), now + n, some(4), some(5, 1), n, int(rng.integers(-4, ARTICLES).clip(-1)))
            for n in range(2)
        ]
        user, time, history, candidates, device, reading = zip(*asked, strict=True)
        columns = (np.array(device, np.int8), np.array(reading, np.int32))
        requests = Requests(
            np.array(user, np.int32), np.array(time), *map(Ragged.from_lists, (history, candidates)), *columns
        )
        literal = [row for request in asked for row in LiteralFeatures(articles, lists, clicks, kept).of(request)]
        for feature, values in zip(stack.features, stack.compute(requests), strict=True):
            assert values == pytest.approx([row[feature.name] for row in literal], abs=2e-4), feature.name
            assert feature.phrase is None or all(0 < len(feature.phrase(float(value))) <= 80 for value in values)


def test_the_trees_score_as_lightgbm_does():
    rng = np.random.default_rng(0)
    features = np.round(rng.normal(size=(6, 20_000)), 1).astype(np.float32)
    lists = Ragged(np.zeros(20_000, np.int32), np.arange(0, 20_001, 10))
    labels = features[0] * features[1] + features[2] + rng.normal(size=20_000) > 1.5
    trees = Trees.fit(Logged(features, lists, labels, np.ones(2000)), list("abcdef"), 20, seed=0)
    asked = np.ascontiguousarray(features[:, :333])
    scores = trees.score(asked)
    np.testing.assert_allclose(
        scores, lightgbm.Booster(model_str=trees.text).predict(asked.T.astype(np.float64)), atol=1e-5
    )
    contributions = trees.contributions(asked)
    np.testing.assert_allclose(contributions.sum(axis=0) + trees.values[:, 0].sum(), scores, atol=1e-4)
    assert np.abs(contributions[:3]).mean() > 5 * np.abs(contributions[3:]).mean()


@pytest.mark.parametrize("data", ["dataset", "click_log"])
def test_the_features_logged_for_training_are_those_of_scoring(request, data, monkeypatch):
    """Scoring is held to the past by the tests of replay, so no training feature can have seen its own click."""
    dataset, logged, scored = request.getfixturevalue(data), [], []
    log_features, score = plus.log_features, Ranker.score

    def log(past, session, protocol, *more):
        logged.append((past, protocol, log_features(past, session, protocol, 10**6, more[1])[0]))
        return log_features(past, session, protocol, *more)

    monkeypatch.setattr(plus, "log_features", log)
    monkeypatch.setattr(
        Ranker, "score", lambda self, features, prior: scored.append(features) or score(self, features, prior)
    )
    model = registry.create("dnr-plus", {"encoder": "words", "hidden": 0})
    model.refit(dataset.past("train"))
    assert [protocol for _, protocol, _ in logged] == [
        p for p in (FROZEN, EXPOSURES, REPLAY, HOURLY) if p != EXPOSURES or not dataset.pooled
    ]
    for past, protocol, examples in logged:
        if not (dataset.pooled and protocol == FROZEN):  # there, training draws a few rivals from the pool
            scored.clear()
            scoring.score(past, model.session(past.catalogue, protocol), protocol)
            columns = {column.tobytes() for column in np.hstack(scored).T}
            assert all(column.tobytes() in columns for column in examples.features.T)


def test_without_text_it_retrieves_explains_and_beats_the_floors(dnr, click_files):
    dnr("build-dataset", click_files / "clicks.csv", "-o", "data")
    dnr("train", "data", "--model", "dnr-plus", "--set", "retrieved=30", "--set", "trees=10", "-o", "plus")
    dnr("train", "data", "--model", "trending", "--refit", "-o", "trending")
    ours, floor = dnr.json("evaluate", "plus", "trending", "--metrics", "hit@5")
    assert ours["hit@5"] > floor["hit@5"] + 0.1
    facts = dnr.json("info", "plus")["training"]["rankers"]["replay"]
    assert ours["hit@5"] < facts["retrieval_recall"] < 1
    assert sum(facts["importance"].values()) == pytest.approx(1, abs=0.03)
    assert next(iter(facts["importance"])) in dnr("info", "plus").stdout


def test_without_the_extra_it_uses_the_corpuss_own_vectors(dnr, dataset, monkeypatch):
    monkeypatch.setattr(pretrained, "installed", lambda: False)
    assert "word vectors" in dnr("train", dataset.path, "--model", "dnr-plus", "-o", "model").stderr
    frozen, exposures, live = (
        dnr.json("evaluate", "model", "--protocol", p)[0]["auc"] for p in ("frozen", "exposures", "replay")
    )
    assert live > max(frozen, exposures) > 0.7
    assert "no feature group 'x'" in dnr.error(
        "train", dataset.path, "--model", "dnr-plus", "--set", "without=x", "-o", "m", status=2
    )
