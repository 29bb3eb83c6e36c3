"""dnr-plus: its compiled features against their definitions, its trees against LightGBM, and its rankers."""

import os
import sys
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
from dnrcli.core.ids import UNKNOWN, Ids
from dnrcli.core.news import as_news
from dnrcli.core.ragged import Ragged
from dnrcli.core.replay import EXPOSURES, FROZEN, HOURLY, REPLAY
from dnrcli.core.requests import Impressions, Requests
from dnrcli.core.segments import Segments
from dnrcli.errors import InputError
from dnrcli.evaluation import scoring
from dnrcli.models import registry
from dnrcli.models.plus import boosting, training
from dnrcli.models.plus.examples import Examples, collect_examples
from dnrcli.models.plus.features import covisits, habits, seen
from dnrcli.models.plus.features.space import Descriptions, Space
from dnrcli.models.plus.features.stack import GROUPS, FeatureStack
from dnrcli.models.plus.ranker import Ranker
from dnrcli.text import pretrained
from dnrcli.text.vectors import unit
from tests.reference.features import Article, Click, Limits, LiteralFeatures, Request, Shown

START = 1_700_000_000
ARTICLES = 9
PAUSES = [0, 0, 30, 200, 2500, 60_000]  # seconds between two steps
LIMITS = Limits(
    next_pairs=3, together_pairs=7, clicks=habits.CLICKS_PER_READER, sightings=seen.SIGHTINGS_PER_READER, history=6
)

SEGMENT_VALUES = {"device": [1, 2], "kind of page": [1, 2], "region": [7, 8], "referrer": [8, 7]}  # 9 is not known


def random_articles(rng):
    """The descriptions of a new catalogue with three readers, and the same articles for the literal version."""
    serials = rng.choice(500, ARTICLES, replace=False)
    published = [None, START - 999, START + 10**7] * 3
    categories = rng.choice(["", "a", "b"], ARTICLES)
    subcategories = rng.choice(["", "x", "y"], ARTICLES)
    news = {
        "news_id": [f"N{serial}" for serial in serials],
        "category": categories,
        "subcategory": subcategories,
        "time": [time and datetime(1970, 1, 1) + timedelta(seconds=time) for time in published],
    }
    catalogue = Catalogue(as_news(pl.DataFrame(news)), Ids(list("abc")))
    text = unit(rng.normal(size=(ARTICLES, 5))).astype(np.float32)
    pictures = unit(rng.normal(size=(ARTICLES, 4))).astype(np.float32)
    own_vectors = unit(rng.normal(size=(ARTICLES, 2))).astype(np.float32)
    described = np.hstack([text, pictures, own_vectors])
    projection = rng.normal(size=(described.shape[1], 3)).astype(np.float32)
    space = Space(
        centre=np.zeros(text.shape[1], np.float32),
        topics=pl.Series([], dtype=pl.String),
        origin=np.zeros(described.shape[1], np.float32),
        projection=projection,
        signal_widths={"pictures": pictures.shape[1], "article-vectors": own_vectors.shape[1]},
    )
    descriptions = Descriptions(catalogue, lambda rows: described[catalogue.articles.numbers(rows["news_id"])], space)
    articles = [
        Article(
            serial=int(serials[row]),
            category=categories[row],
            subcategory=subcategories[row] or categories[row],
            published=published[row],
            text=text[row],
            picture=pictures[row],
            vector=own_vectors[row],
            projected=unit(described[row] @ projection),
        )
        for row in range(ARTICLES)
    ]
    return descriptions, articles


def column(rows, field, dtype):
    return np.array([getattr(row, field) for row in rows], dtype)


def segments_of(rows):
    names = ("referrer", "region")
    codes = [[row.segments[name] for name in names] for row in rows]
    return Segments(names, np.array(codes, np.uint32).reshape(-1, len(names)))


def as_events(lists, clicks):
    """In each list, the first `click_count` articles are the clicked ones."""
    candidates = Ragged.from_lists([shown.articles for shown in lists])
    labels = candidates.places() < column(lists, "click_count", int).repeat(candidates.lengths)
    shown = Impressions.of(
        ids=np.ones(len(lists), np.int64),
        user=column(lists, "user", np.int32),
        time=column(lists, "time", np.int64),
        history=Histories.empty(len(lists)),
        candidates=candidates,
        labels=candidates.with_values(labels),
    )
    clicked = Clicks.of(
        column(clicks, "user", np.int32), column(clicks, "article", np.int32), column(clicks, "time", np.int64)
    )
    clicked = replace(
        clicked,
        device=column(clicks, "device", np.int8),
        reading=column(clicks, "reading", np.int32),
        segments=segments_of(clicks),
    )
    return Events(replace(shown, reading=column(lists, "reading", np.int32)), clicked)


def as_requests(requests):
    return Requests(
        user=column(requests, "user", np.int32),
        time=column(requests, "time", np.int64),
        history=Ragged.from_lists([request.history for request in requests]),
        candidates=Ragged.from_lists([request.candidates for request in requests]),
        device=column(requests, "device", np.int8),
        reading=column(requests, "reading", np.int32),
        segments=segments_of(requests),
    )


@settings(max_examples=25)
@given(seed=st.integers(0, 10**6), open_article_counts=st.booleans())
def test_every_compiled_feature_follows_its_definition(seed, open_article_counts, monkeypatch):
    monkeypatch.setattr(covisits, "NEXT_PAIRS_PER_ARTICLE", LIMITS.next_pairs)
    monkeypatch.setattr(covisits, "TOGETHER_PAIRS_PER_ARTICLE", LIMITS.together_pairs)
    rng = np.random.default_rng(seed)
    descriptions, articles = random_articles(rng)
    stack = FeatureStack(descriptions, LIMITS.history, SEGMENT_VALUES)
    layout = stack.layout(list(GROUPS))

    def reader():
        return int(rng.choice([UNKNOWN, 0, 0, 0, 0, 1, 2]))

    def some_articles(fewest, most):
        return rng.choice(ARTICLES, rng.integers(fewest, most + 1), replace=False).tolist()

    def open_article():
        return max(int(rng.integers(-4, ARTICLES)), UNKNOWN)

    def context():
        segments = {name: int(rng.choice([0, 7, 8, 9])) for name in ("region", "referrer")}
        return {"device": int(rng.integers(4)), "reading": open_article(), "segments": segments}

    lists = []
    clicks = []
    now = START
    for steps in (0, 6, 100 if seed % 5 == 0 else 15):  # a hundred steps overflow a reader's ring buffers
        new_lists = []
        new_clicks = []
        for _ in range(steps):
            now += int(rng.choice(PAUSES))
            new_lists.append(Shown(reader(), now, open_article(), some_articles(2, 6), int(rng.integers(3))))
            new_clicks += [Click(reader(), article, now, **context()) for article in some_articles(0, 2)]
        stack.observe(as_events(new_lists, new_clicks))
        lists += new_lists
        clicks += new_clicks

        now += int(rng.choice(PAUSES))
        requests = [
            Request(
                user=reader(),
                time=now + index,
                history=some_articles(0, 4),
                candidates=some_articles(1, 5),
                **context(),
            )
            for index in range(2)
        ]
        literal = LiteralFeatures(articles, lists, clicks, LIMITS, SEGMENT_VALUES, open_article_counts)
        expected = [candidate for request in requests for candidate in literal.of(request)]
        batch = as_requests(requests)
        matrix = stack.compute(batch, stack.read_so_far(batch, open_article_counts), layout)
        for feature, values in zip(layout.features, matrix, strict=True):
            assert values == pytest.approx([candidate[feature.name] for candidate in expected], abs=2e-4), feature.name


@pytest.fixture(scope="module")
def examples():
    """2,000 lists of ten candidates. Only the first three of the six features decide the clicks."""
    rng = np.random.default_rng(0)
    features = np.round(rng.normal(size=(6, 20_000)), 1).astype(np.float32)
    lists = Ragged(np.zeros(20_000, np.int32), np.arange(0, 20_001, 10))
    labels = features[0] * features[1] + features[2] + rng.normal(size=20_000) > 1.5
    return Examples(features, lists, labels, weights=np.linspace(0.25, 1, 2000), with_showings=np.ones(2000, bool))


def fit_trees(examples):
    return training.fit_trees(examples, list("abcdef"), tree_count=20, seed=3)


def test_the_trees_score_as_lightgbm_does(examples):
    trees = fit_trees(examples)
    features = np.ascontiguousarray(examples.features[:, :333])
    scores = trees.score(features)
    expected = lightgbm.Booster(model_str=trees.text).predict(features.T.astype(np.float64))
    np.testing.assert_allclose(scores, expected, atol=1e-5)
    contributions = trees.contributions(features)
    root_values = trees.values[:, 0]
    np.testing.assert_allclose(contributions.sum(axis=0) + root_values.sum(), scores, atol=1e-4)
    assert np.abs(contributions[:3]).mean() > 5 * np.abs(contributions[3:]).mean()


@pytest.fixture
def child_packages(tmp_path, monkeypatch):
    """Grow trees as on macOS. A module that is put in this folder replaces the installed one in the child process."""
    monkeypatch.setattr(boosting, "_NEEDS_CHILD_PROCESS", True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    return tmp_path


def test_on_macos_the_same_trees_grow_in_a_process_with_no_second_openmp(examples, child_packages, monkeypatch):
    with monkeypatch.context() as as_on_linux:
        as_on_linux.setattr(boosting, "_NEEDS_CHILD_PROCESS", False)
        expected = fit_trees(examples).text
    for package in ("torch", "sklearn", "numba"):
        (child_packages / f"{package}.py").write_text(f"raise SystemExit('the child imported {package}')")
    monkeypatch.setitem(sys.modules, "lightgbm", None)  # this process must not import it
    assert fit_trees(examples).text == expected


@pytest.mark.parametrize(
    ("failure", "message"),
    [
        ("raise OSError('dlopen: Library not loaded: @rpath/libomp.dylib\\n  Reason: none')", "brew install libomp"),
        ("import os; os._exit(9)", "status 9"),
    ],
)
def test_on_macos_a_failure_of_lightgbm_is_explained(examples, child_packages, failure, message):
    (child_packages / "lightgbm.py").write_text(failure)
    with pytest.raises(InputError, match=message):
        fit_trees(examples)


@pytest.mark.parametrize("data", ["dataset", "click_log"])
def test_the_features_of_training_are_those_of_scoring(request, data, monkeypatch):
    """The tests of replay show that scoring sees only the past. So no training feature has seen its own click."""
    dataset = request.getfixturevalue(data)
    collected = []
    scored = []
    score = Ranker.score

    def collect_and_record(past, protocol, **options):
        with_all_negatives, _ = collect_examples(past, protocol, **options | {"most_negatives": 10**6})
        collected.append((past, protocol, with_all_negatives))
        return collect_examples(past, protocol, **options)

    def score_and_record(ranker, features, priors):
        scored.append(features)
        return score(ranker, features, priors)

    monkeypatch.setattr(training, "collect_examples", collect_and_record)
    monkeypatch.setattr(Ranker, "score", score_and_record)
    model = registry.create("dnr-plus", {"encoder": "words", "hidden": 0})
    model.refit(dataset.past("train"))
    protocols = [FROZEN, REPLAY, HOURLY]
    if not dataset.is_click_log:  # rankers for pages, and then two for the pool
        protocols = [FROZEN, EXPOSURES, REPLAY, HOURLY, REPLAY, HOURLY]
    assert [protocol for _, protocol, _ in collected] == protocols
    for past, protocol, examples in collected:
        if dataset.is_click_log and protocol == FROZEN:  # there, training draws random negatives from the pool
            continue
        scored.clear()
        scoring.score(past, model.session(past.catalogue, protocol), protocol)
        scored_candidates = {candidate.tobytes() for candidate in np.hstack(scored).T}
        assert all(candidate.tobytes() in scored_candidates for candidate in examples.features.T)


def test_a_session_for_some_readers_scores_them_as_one_for_all(dataset):
    model = registry.create("dnr-plus", {"encoder": "words", "hidden": 0})
    model.refit(dataset.past("train"))
    past = dataset.past("test").sample(10)
    limited = model.session(past.catalogue, REPLAY)
    limited.limit_to_readers(past.impressions.user)
    expected = scoring.score(past, model.session(past.catalogue, REPLAY), REPLAY)
    np.testing.assert_array_equal(scoring.score(past, limited, REPLAY).scores, expected.scores)
    assert not limited.stack.find(seen.Seen).added[10:].any()


def test_without_text_it_notes_each_stage_retrieves_explains_and_beats_trending(dnr, click_files, monkeypatch):
    dnr("build-dataset", click_files / "clicks.csv", "-o", "data")
    log = dnr("train", "data", "--model", "dnr-plus", "--set", "retrieved=30", "--set", "trees=10", "-o", "plus").stderr
    assert "Describing" in log and "Learning the projection" in log
    for kind in ("frozen", "replay", "refresh"):
        for stage in ("computing the features", "fitting the blend", "growing 10 trees"):
            assert f"Ranker for {kind}: {stage}" in log

    monkeypatch.setitem(sys.modules, "lightgbm", None)  # scoring must not load it: see boosting.py
    dnr("train", "data", "--model", "trending", "--refit", "-o", "trending")
    plus, baseline = dnr.json("evaluate", "plus", "trending", "--metrics", "hit@5")
    assert plus["hit@5"] > baseline["hit@5"] + 0.1
    facts = dnr.json("info", "plus")["training"]["rankers"]["replay"]
    assert plus["hit@5"] < facts["retrieval_recall"] < 1
    assert sum(facts["importance"].values()) == pytest.approx(1, abs=0.03)
    assert next(iter(facts["importance"])) in dnr("info", "plus").stdout


def test_without_the_extra_it_uses_word_vectors_from_the_corpus(dnr, dataset, monkeypatch):
    def auc(protocol):
        return dnr.json("evaluate", "model", "--protocol", protocol)[0]["auc"]

    monkeypatch.setattr(pretrained, "installed", lambda: False)
    assert "word vectors" in dnr("train", dataset.path, "--model", "dnr-plus", "-o", "model").stderr
    assert auc("replay") > max(auc("frozen"), auc("exposures")) > 0.7
    assert "no feature group 'x'" in dnr.error(
        "train", dataset.path, "--model", "dnr-plus", "--set", "without=x", "-o", "m", status=2
    )
