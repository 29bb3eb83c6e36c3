"""What every model promises, as checks on generated data that your own model can run too.

from dnrcli.contract import check_model
check_model("nrms", {"epochs": 4})
"""

import shutil
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.dataset import Dataset
from dnrcli.core.events import Events
from dnrcli.core.ids import Ids
from dnrcli.core.news import as_news
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged
from dnrcli.core.replay import FROZEN, REPLAY, Protocol
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.evaluation import scoring
from dnrcli.models import registry
from dnrcli.models.base import Options, Recommender
from dnrcli.sources.synthetic import write_click_sample, write_sample
from dnrcli.workflows.build import build_dataset
from dnrcli.workflows.train import train

_REQUESTS = 40
_FEW_STEPS = 2


@dataclass
class Samples:
    """Generated datasets, built in `folder` when first needed."""

    folder: Path

    @cached_property
    def lists(self) -> Dataset:
        """Impressions in which a click follows the reader's history, and little else."""
        write_sample(self.folder / "lists", impressions=1500, articles=240, days=5, appeal_spread=0.4)
        return build_dataset([self.folder / "lists"], self.folder / "lists-data")

    @cached_property
    def flipped(self) -> Dataset:
        """The same with every label of the test day turned over."""
        source = shutil.copytree(self.lists.path.parent / "lists", self.folder / "flipped")
        lines = (source / "behaviors.tsv").read_text("utf-8").splitlines(keepends=True)
        turned = [
            line.replace("-0", "-x").replace("-1", "-0").replace("-x", "-1") if "\t11/13/2019" in line else line
            for line in lines
        ]
        (source / "behaviors.tsv").write_text("".join(turned), "utf-8")
        return build_dataset([source], self.folder / "flipped-data")

    @cached_property
    def clicks(self) -> Dataset:
        write_click_sample(self.folder / "clicks", clicks=1500, articles=120, days=5)
        return build_dataset([self.folder / "clicks"], self.folder / "clicks-data")


@dataclass
class Subject:
    """A model under test. The trained ones are shared by the checks."""

    name: str
    settings: Mapping[str, object]
    samples: Samples

    def brief_settings(self) -> dict[str, object]:
        """For checks that need a trained model, but not a good one."""
        has_steps = hasattr(registry.create(self.name).settings, "max_steps")
        return {**self.settings, **({"max_steps": _FEW_STEPS} if has_steps else {})}

    def fit(
        self, dataset: Dataset, settings: Mapping[str, object], seed: int = 0, validate: bool = False
    ) -> Recommender:
        model = registry.create(self.name, settings, Options(seed))
        known = dataset.past("train", "valid")
        valid_from = dataset.spans["valid"][0]
        model.fit(known.before(valid_from), known.since(valid_from if validate else FOREVER))
        return model

    @cached_property
    def model(self) -> Recommender:
        return self.fit(self.samples.lists, self.settings, validate=True)

    @cached_property
    def click_model(self) -> Recommender:
        return self.fit(self.samples.clicks, self.brief_settings())

    @cached_property
    def test(self) -> Past:
        return self.samples.lists.past("test")

    @cached_property
    def requests(self) -> Requests:
        return self.test.impressions.requests(slice(_REQUESTS))

    def score(self, requests: Requests) -> np.ndarray:
        return self.model.session(self.test.catalogue).score(requests)

    def cases(self) -> list[tuple[Recommender, Past]]:
        return [(self.model, self.samples.lists.past("test")), (self.click_model, self.samples.clicks.past("test"))]


def _same(first: np.ndarray, second: np.ndarray) -> None:
    np.testing.assert_allclose(first, second, atol=3e-5, rtol=1e-5)


def history_gain(subject: Subject) -> tuple[float, float]:
    """The AUC on planted data, and what is left of it when readers get each other's histories."""
    test = subject.test
    shown = subject.test.impressions
    swapped = replace(shown, history=shown.history.take(np.random.default_rng(0).permutation(len(shown))))
    own, others = (
        scoring.score(past, subject.model.session(test.catalogue), FROZEN).mean()
        for past in (test, replace(test, impressions=swapped))
    )
    return own, others


def learns_from_histories(subject: Subject) -> None:
    own, others = history_gain(subject)
    assert own > 0.57, f"an AUC of {own:.3f} on planted data"
    assert own > others + 0.03, f"an AUC of {own:.3f}, and {others:.3f} with other readers' histories"


def never_reads_the_test_days(subject: Subject) -> None:
    """With every test label flipped, `dnr train --refit` saves the very same files."""
    with tempfile.TemporaryDirectory() as folder:
        datasets = (subject.samples.lists, subject.samples.flipped)
        saved = [
            train(data.path, Path(folder, data.path.name), subject.name, settings=subject.brief_settings(), refit=True)
            for data in datasets
        ]
    assert len({data.artifact.fingerprint for data in datasets}) == 2
    assert len({artifact and artifact.fingerprint for artifact in saved}) == 1, (
        "the test labels changed the saved model"
    )


def the_seed_decides_the_scores(subject: Subject) -> None:
    def scores(seed: int) -> np.ndarray:
        model = subject.fit(subject.samples.lists, subject.brief_settings(), seed)
        return model.session(subject.test.catalogue).score(subject.requests)

    first = scores(1)
    np.testing.assert_array_equal(first, scores(1))
    assert np.array_equal(first, scores(2)) != subject.model.seeded, "`seeded` does not say what the seed does"


def saves_and_loads(subject: Subject) -> None:
    loaded = registry.create(subject.name, asdict(subject.model.settings))
    with tempfile.TemporaryDirectory() as folder:
        subject.model.save(Path(folder))
        assert {path.suffix for path in Path(folder).iterdir()} <= {".parquet", ".safetensors", ".json", ".txt", ".py"}
        loaded.load(Path(folder))
    for protocol in (FROZEN, REPLAY):
        stored, fresh = (
            _warm(model, subject.test, protocol).score(subject.requests) for model in (loaded, subject.model)
        )
        np.testing.assert_array_equal(stored, fresh)


def scores_strangers(subject: Subject) -> None:
    """Empty histories, and readers, articles, words and categories that training never met."""
    session = subject.model.session(subject.samples.lists.catalogue())
    assert np.isfinite(session.score(replace(subject.requests, history=Ragged.empty(_REQUESTS)))).all()
    titles = ["Zyzzyva quokkas flood Xanadu", "", "洪水 来了", "the " * 200]
    news = as_news(pl.DataFrame({"news_id": list("abcd"), "title": titles, "category": ["zoology", "", "news", "x"]}))
    new = session.add_articles(news).tolist()
    lists = (Ragged.from_lists([new[:2], [0, new[2]]]), Ragged.from_lists([[0, *new], new[1:2]]))
    strangers = Requests.of(session.catalogue.readers.add(["nobody", None]), int(subject.requests.time[0]), *lists)
    for keywords in ((), ("zoology", "flash flood")):
        scores = session.score(replace(strangers, keywords=keywords))
        assert scores.shape == (6,)
        assert np.isfinite(scores).all()


def batch_mates_and_order_do_not_matter(subject: Subject) -> None:
    requests = subject.requests
    shown = subject.requests.candidates
    together = shown.like(subject.score(requests))
    for row in (int(requests.history.lengths.argmin()), int(requests.history.lengths.argmax()), 7):
        _same(subject.score(requests.take(np.array([row]))), together[row])
    rows = np.array([5, 3, 5, 0])
    _same(subject.score(requests.take(rows)), together.take(rows).values)
    order = np.lexsort((np.random.default_rng(0).random(len(shown.values)), shown.rows()))
    _same(subject.score(requests.about(shown.like(shown.values[order]))), together.values[order])


def scores_alike_in_another_catalogue(subject: Subject) -> None:
    old = subject.test.catalogue
    requests = subject.requests
    extra = as_news(pl.DataFrame({"news_id": ["z"], "title": ["Police hunt new words"], "category": ["aaa"]}))
    other = Catalogue(pl.concat([extra, old.news.reverse()]), Ids(old.readers.names.reverse()))
    history, candidates = (rows.like(len(old) - rows.values) for rows in (requests.history, requests.candidates))
    moved = replace(requests, user=len(old.readers) - 1 - requests.user, history=history, candidates=candidates)
    _same(subject.model.session(other).score(moved), subject.score(requests))


def _warm(model: Recommender, past: Past, protocol: Protocol = REPLAY, until: int | None = None) -> Session:
    session = model.session(past.catalogue, protocol)
    if session.adapts:
        session.observe(past.events.between(NEVER, int(past.impressions.time[0]) if until is None else until))
    return session


def _answers(session: Session, past: Past) -> np.ndarray:
    """The scores of the last requests: of their candidates, or of the articles that are clicked on the test day."""
    requests = past.impressions.requests(slice(-10, None))
    requests = replace(requests, time=np.full(len(requests), past.impressions.time[-1] + 1))
    if not past.pooled:
        return session.score(requests)
    pool = np.unique(past.impressions.candidates.values)
    unread = np.stack([~np.isin(pool, requests.history[row]) for row in range(len(requests))])
    return session.score_pool(requests.about(Ragged.empty(len(requests))), pool)[unread]


def _one_at_a_time(events: Events) -> list[Events]:
    times = np.concatenate([events.shown.time, events.clicks.known])
    lists = [events.take(slice(row, row + 1), slice(0, 0)) for row in range(len(events.shown))]
    singles = lists + [events.take(slice(0, 0), slice(row, row + 1)) for row in range(len(events.clicks))]
    return [singles[place] for place in np.argsort(times, kind="stable")]


def state_depends_on_the_events_alone(subject: Subject) -> None:
    """In bulk or one at a time, and across a snapshot."""
    for model, past in subject.cases():
        middle = int(past.impressions.time[len(past.impressions) // 2])
        bulk = _warm(model, past, until=FOREVER)
        first = _warm(model, past, until=middle)
        snapshot = first.snapshot()
        second = model.session(past.catalogue, REPLAY)
        for event in _one_at_a_time(past.events.between(middle, FOREVER)) if first.adapts else ():
            first.observe(event)
        second.restore(snapshot)
        if second.adapts:
            second.observe(past.events.between(middle, FOREVER))
        for session in (first, second):
            _same(_answers(session, past), _answers(bulk, past))


def takes_articles_later(subject: Subject) -> None:
    """An article that is added just before its first event, or described after an id stood for it, scores the same."""
    for model, past in subject.cases():
        whole = past.catalogue
        known = len(past.catalogue) // 2
        blanked = whole.news.head(known).with_columns(
            title=pl.when(pl.row_index() % 2 == 0).then("title").otherwise(pl.lit(""))
        )
        session = model.session(Catalogue(blanked, Ids(whole.readers.names), whole.domain), REPLAY)
        early = Ragged.from_lists([range(known)])
        session.score(Requests.of([0], int(past.impressions.time[0]), early, early))
        session.add_articles(whole.news[: known + 5])
        session.add_articles(whole.news[known + 5 :])
        if session.adapts:
            session.observe(past.events)
        _same(_answers(session, past), _answers(_warm(model, past, until=FOREVER), past))


def replay_does_not_leak(subject: Subject) -> None:
    """Other labels from some moment on change no score until after that moment."""
    past = subject.test
    shown = past.impressions
    row = len(past.impressions) // 2
    before = scoring.score(past, subject.model.session(past.catalogue, REPLAY), REPLAY).scores
    events = past.events
    later = (events.shown.time >= shown.time[row]).repeat(events.shown.labels.lengths)
    lists = replace(events.shown, labels=events.shown.labels.like(events.shown.labels.values ^ later))
    news = np.where(events.clicks.time >= shown.time[row], events.clicks.news[::-1], events.clicks.news)
    changed = replace(past, events=replace(events, shown=lists, clicks=replace(events.clicks, news=news)))
    session = subject.model.session(past.catalogue, REPLAY)
    after = scoring.score(changed, session, REPLAY).scores
    known = shown.labels.offsets[row + 1]
    np.testing.assert_array_equal(before[:known], after[:known])
    assert np.array_equal(before[known:], after[known:]) != session.adapts, "`adapts` does not say what events do"


def ranks_a_pool_as_it_ranks_a_list(subject: Subject) -> None:
    """`top` gives unread articles, the best first. A model that scores a whole pool scores it as it would that list."""
    model, past = subject.cases()[1]
    session = _warm(model, past)
    pool = np.unique(past.impressions.candidates.values)
    requests = past.impressions.requests(slice(1)).about(Ragged.empty(1))
    unread = np.setdiff1d(pool, requests.history.values)
    top, scores = session.top(requests, pool, 5)
    assert len(top.values) == 5
    assert set(top.values) <= set(unread)
    listed = session.score(requests.about(Ragged.from_lists([unread.tolist()])))
    _same(scores, np.sort(listed)[::-1][:5])
    assert len(session.reasons(requests, top, pool)) == 5


CHECKS: tuple[Callable[[Subject], None], ...] = (
    learns_from_histories,
    never_reads_the_test_days,
    the_seed_decides_the_scores,
    saves_and_loads,
    scores_strangers,
    batch_mates_and_order_do_not_matter,
    scores_alike_in_another_catalogue,
    state_depends_on_the_events_alone,
    takes_articles_later,
    replay_does_not_leak,
    ranks_a_pool_as_it_ranks_a_list,
)


def check_model(name: str, settings: Mapping[str, object] | None = None, personalised: bool = True) -> None:
    """Raise AssertionError at the first promise that the model breaks."""
    with tempfile.TemporaryDirectory() as folder:
        subject = Subject(name, settings or {}, Samples(Path(folder)))
        for check in CHECKS:
            if personalised or check is not learns_from_histories:
                check(subject)
