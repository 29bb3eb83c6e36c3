"""What every registered model promises."""

from dataclasses import asdict, replace

import numpy as np
import polars as pl
import pytest

from dnrcli.core.news import Clicks, Impressions, as_news
from dnrcli.core.ragged import Ragged
from dnrcli.evaluation import metrics
from dnrcli.models import registry
from dnrcli.models.base import Session, Training, replay
from tests.conftest import ENCODER, SMALL

QUICK = SMALL | {"epochs": 4, "heads": 4, "topic_width": 8, "encoder": ENCODER, "half_life": 48, "title_length": 10}
FIM = {"history": 8, "title_length": 5, "epochs": 2, "batch_size": 32, "dropout": 0}


def create(name, **changes):
    known = asdict(registry.create(name).settings)
    settings = QUICK | (FIM if name == "fim" else {}) | changes
    return registry.create(name, {key: value for key, value in settings.items() if key in known})


@pytest.fixture(scope="module", params=registry.MODELS)
def name(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(name, dataset):
    model = create(name)
    model.fit(Training(dataset))
    return model


@pytest.fixture(scope="module")
def requests(dataset):
    return dataset.split("test").requests.take(slice(0, 40))


def same(first, second):
    np.testing.assert_allclose(first, second, atol=2e-5, rtol=1e-5)


def test_learns_the_planted_signal(name, fitted, dataset):
    test = dataset.split("test")
    auc = metrics.mean(test.labels, fitted.score(dataset.news, test.requests))
    assert 0.44 < auc < 0.56 if name == "random" else auc > 0.59


def test_the_seed_decides_the_scores(name, dataset, requests):
    def scores(seed):
        model = create(
            name,
            max_steps=2,
            scale="balanced" if name == "adaptive-tags" else 10,
            first="high",
            crowd=10,
            future=True,
            hottest=5,
        )
        training = Training(dataset, seed)
        training.validation = lambda: None
        model.fit(training)
        return model.score(dataset.news, requests)

    first = scores(1)
    np.testing.assert_array_equal(first, scores(1))
    assert np.array_equal(first, scores(2)) != create(name).seeded


def test_save_and_load(name, fitted, dataset, requests, tmp_path):
    fitted.save(tmp_path)
    assert {path.suffix for path in tmp_path.iterdir()} <= {".parquet", ".safetensors", ".json", ".txt"}
    loaded = registry.create(name, asdict(fitted.settings))
    loaded.load(tmp_path)
    np.testing.assert_array_equal(loaded.score(dataset.news, requests), fitted.score(dataset.news, requests))


def test_empty_histories(fitted, dataset, requests):
    nothing = Ragged.from_lists([[]] * len(requests))
    scores = fitted.score(dataset.news, replace(requests, history=nothing, interest=nothing))
    assert len(scores) == len(requests.candidates.values)
    assert np.isfinite(scores).all()


def test_unseen_users_articles_words_and_categories(fitted, dataset, requests):
    titles = ["Zyzzyva quokkas flood Xanadu", "", "洪水 来了", "the " * 200]
    new = as_news(pl.DataFrame({"news_id": list("abcd"), "title": titles, "category": ["zoology", "", "news", "x"]}))
    numbers = [dataset.news.height + n for n in range(4)]
    strangers = replace(
        requests.take(slice(0, 2)),
        user=np.array(["nobody", "nobody else"], object),
        history=Ragged.from_lists([numbers[:2], [0, numbers[2]]]),
        candidates=Ragged.from_lists([[0, *numbers], numbers[1:2]]),
        interest=Ragged.from_lists([[0], [0, 1]]),
        keywords=("zoology", "flash flood"),
    )
    scores = fitted.score(pl.concat([dataset.news, new]), strangers)
    assert scores.shape == (6,)
    assert np.isfinite(scores).all()


def test_batch_mates_do_not_matter(fitted, dataset, requests):
    together = requests.candidates.like(fitted.score(dataset.news, requests))
    for row in (requests.history.lengths.argmin(), requests.history.lengths.argmax(), 7):
        same(fitted.score(dataset.news, requests.take(np.array([row]))), together[row])
    order = np.array([5, 3, 5, 0])
    same(fitted.score(dataset.news, requests.take(order)), together.take(order).values)


def test_candidate_order_does_not_matter(fitted, dataset, requests):
    shown = requests.candidates
    order = np.argsort(shown.rows() + np.random.default_rng(0).random(len(shown.values)))
    shuffled = replace(requests, candidates=shown.like(shown.values[order]))
    same(fitted.score(dataset.news, shuffled), fitted.score(dataset.news, requests)[order])


def test_a_request_scores_alike_in_another_news_table(fitted, dataset, requests):
    extra = as_news(pl.DataFrame({"news_id": ["z"], "title": ["Police hunt new words"], "category": ["aaa"]}))
    other, last = pl.concat([extra, dataset.news.reverse()]), dataset.news.height
    history, candidates = (rows.like(last - rows.values) for rows in (requests.history, requests.candidates))
    same(
        fitted.score(other, replace(requests, history=history, candidates=candidates)),
        fitted.score(dataset.news, requests),
    )


def test_replay_does_not_leak(fitted, dataset):
    """Changing one impression's labels changes no earlier score, nor its own, nor one of the same second."""
    if not fitted.adapts:
        assert type(fitted.session(dataset.news, replay=True)).observe is Session.observe
        return
    events = dataset.events("test")
    events = events.between(events.impressions.requests.time[-200], np.inf)
    requests, labels, row = events.impressions.requests, events.impressions.labels, 120
    requests = replace(requests, time=np.where(np.arange(len(requests)) == row + 1, requests.time[row], requests.time))

    def scores(values):
        rows, shown = labels.rows()[values], Impressions(events.impressions.ids, requests, labels.like(values))
        clicks = Clicks(requests.user[rows], requests.candidates.values[values], requests.time[rows], rows < 0)
        session = fitted.session(dataset.news, replay=True)
        return replay(
            replace(events, impressions=shown, clicks=clicks), requests.time[0], session.score, session.observe
        )

    before, after = scores(labels.values), scores(labels.values ^ (labels.rows() == row))
    known = labels.offsets[row + 2]
    np.testing.assert_array_equal(before[:known], after[:known])
    assert not np.array_equal(before[known:], after[known:])
