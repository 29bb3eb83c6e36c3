"""What every model promises, as checks on generated data. Your own model can run them too:

from dnrcli.contract import check_model
check_model("nrms", {"epochs": 4})

A *session* is a trained model in use. Under the protocol FROZEN it learns nothing after training. Under REPLAY it
observes each event once that has happened. A `Past` holds the impressions of some days, and all events up to their end.
In a click log, each click is ranked among recent articles (the *pool*), and not within a list that was shown.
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

_REQUESTS = 40  # most checks score this many impressions
_LAST_REQUESTS = 10  # two sessions are compared on this many requests
_FEW_STEPS = 2  # training steps, for checks that do not need a good model
_TOP = 5  # the length of a top list
_MIN_AUC = 0.57  # random scores get 0.5
_MIN_GAIN_FROM_HISTORY = 0.03  # in AUC
_TEST_DAY = "11/13/2019"  # the last day of the generated impressions, as behaviors.tsv writes it
_OPEN_FORMATS = {".parquet", ".safetensors", ".json", ".txt", ".py"}  # a saved model may have these, but no pickle


@dataclass
class Samples:
    """Generated datasets, built in `folder` when first needed."""

    folder: Path

    @cached_property
    def _lists_source(self) -> Path:
        """The files of `lists`. Clicks depend on the reader's history, and hardly on an article's popularity."""
        # `appeal_spread` is how much the articles differ in popularity. The generator's default is three times as much.
        write_sample(self.folder / "lists", impressions=1500, articles=240, days=5, appeal_spread=0.4)
        return self.folder / "lists"

    @cached_property
    def lists(self) -> Dataset:
        """An impression log."""
        return build_dataset([self._lists_source], self.folder / "lists-data")

    @cached_property
    def flipped(self) -> Dataset:
        """The same as `lists`, but every label of the test day is the opposite."""
        source = shutil.copytree(self._lists_source, self.folder / "flipped")
        behaviors = source / "behaviors.tsv"
        lines = behaviors.read_text("utf-8").splitlines(keepends=True)
        flipped_lines = [_flip_labels(line) if f"\t{_TEST_DAY}" in line else line for line in lines]
        behaviors.write_text("".join(flipped_lines), "utf-8")
        return build_dataset([source], self.folder / "flipped-data")

    @cached_property
    def clicks(self) -> Dataset:
        """A click log."""
        write_click_sample(self.folder / "clicks", clicks=1500, articles=120, days=5)
        return build_dataset([self.folder / "clicks"], self.folder / "clicks-data")


def _flip_labels(line: str) -> str:
    """Turn "N1-0 N2-1" into "N1-1 N2-0". The "-x" is a placeholder during the swap."""
    return line.replace("-0", "-x").replace("-1", "-0").replace("-x", "-1")


@dataclass
class Subject:
    """A model under test. It is trained once on each sample, and the checks share the results."""

    name: str
    settings: Mapping[str, object]
    samples: Samples

    def brief_settings(self) -> dict[str, object]:
        """For checks that need a trained model, but not a good one."""
        settings = dict(self.settings)
        if hasattr(registry.create(self.name).settings, "max_steps"):
            settings["max_steps"] = _FEW_STEPS
        return settings

    def fit(
        self, dataset: Dataset, settings: Mapping[str, object], seed: int = 0, validate: bool = False
    ) -> Recommender:
        model = registry.create(self.name, settings, Options(seed))
        past = dataset.past("train", "valid")  # these splits' impressions, and all events up to their end
        valid_from, _ = dataset.spans["valid"]  # the times of the split's first and last impression
        valid = past.since(valid_from if validate else FOREVER)  # since FOREVER: no impressions to validate on
        model.fit(past.before(valid_from), valid)
        return model

    @cached_property
    def model(self) -> Recommender:
        """Trained in full on the impression log."""
        return self.fit(self.samples.lists, self.settings, validate=True)

    @cached_property
    def click_model(self) -> Recommender:
        """Trained briefly on the click log."""
        return self.fit(self.samples.clicks, self.brief_settings())

    @cached_property
    def test(self) -> Past:
        return self.samples.lists.past("test")

    @cached_property
    def requests(self) -> Requests:
        """The first impressions of the test day, without their labels."""
        return self.test.impressions.requests(slice(_REQUESTS))

    def score(self, requests: Requests) -> np.ndarray:
        return self.model.session(self.test.catalogue).score(requests)

    def click_case(self) -> tuple[Recommender, Past]:
        return self.click_model, self.samples.clicks.past("test")

    def cases(self) -> list[tuple[Recommender, Past]]:
        """Each trained model with its test day. The days are loaded afresh, so a check may change them."""
        return [(self.model, self.samples.lists.past("test")), self.click_case()]


def _assert_close(first: np.ndarray, second: np.ndarray) -> None:
    np.testing.assert_allclose(first, second, atol=3e-5, rtol=1e-5)


def _session_with_events(
    model: Recommender, past: Past, protocol: Protocol = REPLAY, until: int | None = None
) -> Session:
    """A session that has observed the events before `until`, which by default is the first impression's time."""
    session = model.session(past.catalogue, protocol)
    if until is None:
        until = int(past.impressions.time[0])
    if session.adapts:  # whether it learns from events
        session.observe(past.events.between(NEVER, until))
    return session


def _final_scores(session: Session, past: Past) -> np.ndarray:
    """Score the last few requests, one second after the last impression. By then, every event is in the past.

    On a click log, their candidates are the articles that are clicked on the test day and that the reader has not read.
    """
    requests = past.impressions.requests(slice(-_LAST_REQUESTS, None))
    after_the_end = past.impressions.time[-1] + 1
    requests = replace(requests, time=np.full(len(requests), after_the_end))
    if not past.is_click_log:
        return session.score(requests)
    pool = np.unique(past.impressions.candidates.values)
    histories = [requests.history[row] for row in range(len(requests))]
    is_unread = np.stack([~np.isin(pool, history) for history in histories])  # [requests, pool]
    without_candidates = requests.with_candidates(Ragged.empty(len(requests)))
    return session.score_pool(without_candidates, pool)[is_unread]


def _one_at_a_time(events: Events) -> list[Events]:
    """Each shown list and each click as Events of its own, in the order in which they became known."""
    no_rows = slice(0, 0)
    single_lists = [events.take(shown=slice(row, row + 1), clicks=no_rows) for row in range(len(events.shown))]
    single_clicks = [events.take(shown=no_rows, clicks=slice(row, row + 1)) for row in range(len(events.clicks))]
    singles = single_lists + single_clicks
    times = np.concatenate([events.shown.time, events.clicks.known])
    return [singles[index] for index in np.argsort(times, kind="stable")]


def history_gain(subject: Subject) -> tuple[float, float]:
    """The AUC on the test day, and the AUC when readers get each other's histories."""

    def auc_on(past: Past) -> float:
        session = subject.model.session(past.catalogue)
        return scoring.score(past, session, FROZEN).mean("auc")

    impressions = subject.test.impressions
    random_order = np.random.default_rng(0).permutation(len(impressions))
    swapped = replace(impressions, history=impressions.history.take(random_order))
    return auc_on(subject.test), auc_on(replace(subject.test, impressions=swapped))


def learns_from_histories(subject: Subject) -> None:
    auc, swapped_auc = history_gain(subject)
    assert auc > _MIN_AUC, f"an AUC of {auc:.3f} on data in which clicks follow histories"
    assert auc > swapped_auc + _MIN_GAIN_FROM_HISTORY, (
        f"an AUC of {auc:.3f}, and {swapped_auc:.3f} with other readers' histories"
    )


def never_reads_the_test_days(subject: Subject) -> None:
    """With every test label flipped, training saves exactly the same files. A fingerprint is a hash of those files.

    With `refit`, training also learns from the validation days, and so comes closest to the test days.
    """

    def fingerprint_after_training(dataset: Dataset) -> str | None:
        with tempfile.TemporaryDirectory() as folder:
            output = Path(folder, "model")
            model = train(dataset.path, output, subject.name, settings=subject.brief_settings(), refit=True)
        return model.fingerprint if model else None  # under torchrun, only the first process gets the saved model

    original = subject.samples.lists
    flipped = subject.samples.flipped
    assert original.artifact.fingerprint != flipped.artifact.fingerprint
    assert fingerprint_after_training(original) == fingerprint_after_training(flipped), (
        "the test labels changed the saved model"
    )


def the_seed_decides_the_scores(subject: Subject) -> None:
    """The same seed gives the same scores. Another seed gives other scores if, and only if, the model is `seeded`."""

    def scores_with(seed: int) -> np.ndarray:
        model = subject.fit(subject.samples.lists, subject.brief_settings(), seed)
        return model.session(subject.test.catalogue).score(subject.requests)

    scores = scores_with(seed=1)
    np.testing.assert_array_equal(scores, scores_with(seed=1))
    seed_matters = not np.array_equal(scores, scores_with(seed=2))
    assert seed_matters == subject.model.seeded, "`seeded` does not say what the seed does"


def saves_and_loads(subject: Subject) -> None:
    """The model saves only open formats, and gives exactly the same scores after loading."""
    loaded = registry.create(subject.name, asdict(subject.model.settings))
    with tempfile.TemporaryDirectory() as folder:
        subject.model.save(Path(folder))
        assert {path.suffix for path in Path(folder).iterdir()} <= _OPEN_FORMATS
        loaded.load(Path(folder))
    for protocol in (FROZEN, REPLAY):
        loaded_scores = _session_with_events(loaded, subject.test, protocol).score(subject.requests)
        original_scores = _session_with_events(subject.model, subject.test, protocol).score(subject.requests)
        np.testing.assert_array_equal(loaded_scores, original_scores)


def scores_new_readers_and_articles(subject: Subject) -> None:
    """Scores are finite for empty histories, and for readers, articles, words and categories that are new."""
    session = subject.model.session(subject.samples.lists.catalogue())
    without_histories = replace(subject.requests, history=Ragged.empty(_REQUESTS))
    assert np.isfinite(session.score(without_histories)).all()

    titles = ["Zyzzyva quokkas flood Xanadu", "", "洪水 来了", "the " * 200]
    news = as_news(pl.DataFrame({"news_id": list("abcd"), "title": titles, "category": ["zoology", "", "news", "x"]}))
    unknown_words, blank, chinese, very_long = session.add_articles(news).tolist()
    known_article = 0
    histories = Ragged.from_lists([[unknown_words, blank], [known_article, chinese]])
    candidates = Ragged.from_lists([[known_article, unknown_words, blank, chinese, very_long], [blank]])
    readers = session.catalogue.readers.add(["nobody", None])  # a new reader, and an anonymous one
    requests = Requests.of(readers, int(subject.requests.time[0]), histories, candidates)
    for keywords in ((), ("zoology", "flash flood")):  # a request may also state the reader's interests as keywords
        scores = session.score(replace(requests, keywords=keywords))
        assert scores.shape == candidates.values.shape
        assert np.isfinite(scores).all()


def batch_mates_and_order_do_not_matter(subject: Subject) -> None:
    """A score depends neither on the other requests of its batch, nor on the order of the candidates."""
    requests = subject.requests
    candidates = requests.candidates
    in_one_batch = candidates.with_values(subject.score(requests))  # a Ragged with a row of scores for each request
    row_of_shortest = int(requests.history.lengths.argmin())
    row_of_longest = int(requests.history.lengths.argmax())
    arbitrary_row = 7
    for row in (row_of_shortest, row_of_longest, arbitrary_row):
        alone = requests.take(np.array([row]))
        _assert_close(subject.score(alone), in_one_batch[row])

    rows_with_a_repeat = np.array([5, 3, 5, 0])
    small_batch = requests.take(rows_with_a_repeat)
    _assert_close(subject.score(small_batch), in_one_batch.take(rows_with_a_repeat).values)

    random_keys = np.random.default_rng(0).random(len(candidates.values))
    shuffled_within_lists = np.lexsort((random_keys, candidates.rows()))  # by request first, then by the random key
    shuffled_candidates = candidates.with_values(candidates.values[shuffled_within_lists])
    shuffled = requests.with_candidates(shuffled_candidates)
    _assert_close(subject.score(shuffled), in_one_batch.values[shuffled_within_lists])


def scores_alike_in_another_catalogue(subject: Subject) -> None:
    """Scores depend on the ids of articles and readers, and not on their numbers."""
    catalogue = subject.test.catalogue
    requests = subject.requests
    # The other catalogue has one extra article first, and then everything in reverse order.
    extra = as_news(pl.DataFrame({"news_id": ["z"], "title": ["Police hunt new words"], "category": ["aaa"]}))
    other_news = pl.concat([extra, catalogue.news.reverse()])
    other_readers = Ids(catalogue.readers.names.reverse())
    other = Catalogue(other_news, other_readers)
    # So article 0 is now `last_article`, and the old last article is now 1, just after the extra one.
    last_article = len(other) - 1
    last_reader = len(other.readers) - 1
    renumbered = replace(
        requests,
        user=last_reader - requests.user,
        history=requests.history.with_values(last_article - requests.history.values),
        candidates=requests.candidates.with_values(last_article - requests.candidates.values),
    )
    _assert_close(subject.model.session(other).score(renumbered), subject.score(requests))


def state_depends_on_the_events_alone(subject: Subject) -> None:
    """Scores are the same whether events come all at once, one at a time, or before and after a snapshot."""
    for model, past in subject.cases():
        middle = int(past.impressions.time[len(past.impressions) // 2])
        later_events = past.events.between(middle, FOREVER)
        all_at_once = _session_with_events(model, past, until=FOREVER)

        one_by_one = _session_with_events(model, past, until=middle)
        snapshot = one_by_one.snapshot()
        if one_by_one.adapts:
            for event in _one_at_a_time(later_events):
                one_by_one.observe(event)

        restored = model.session(past.catalogue, REPLAY)
        restored.restore(snapshot)
        if restored.adapts:
            restored.observe(later_events)

        for session in (one_by_one, restored):
            _assert_close(_final_scores(session, past), _final_scores(all_at_once, past))


def takes_articles_later(subject: Subject) -> None:
    """An article scores the same if it is added to a running session, or gets its title only later."""
    for model, past in subject.cases():
        catalogue = past.catalogue
        early_count = len(catalogue) // 2
        every_second_title = pl.when(pl.row_index() % 2 == 0).then("title").otherwise(pl.lit(""))
        early_news = catalogue.news.head(early_count).with_columns(title=every_second_title)
        # `domain` is the choice of categories that the dataset was limited to.
        early_catalogue = Catalogue(early_news, Ids(catalogue.readers.names), catalogue.domain)
        session = model.session(early_catalogue, REPLAY)
        # Score the early articles once. A session that caches their vectors must then notice the corrected titles.
        early = Ragged.from_lists([range(early_count)])
        first_time = int(past.impressions.time[0])
        session.score(Requests.of(user=[0], time=first_time, history=early, candidates=early))

        first_batch_end = early_count + 5  # the first batch has both corrected and new articles
        session.add_articles(catalogue.news[:first_batch_end])
        session.add_articles(catalogue.news[first_batch_end:])
        if session.adapts:
            session.observe(past.events)
        complete_from_the_start = _session_with_events(model, past, until=FOREVER)
        _assert_close(_final_scores(session, past), _final_scores(complete_from_the_start, past))


def replay_does_not_leak(subject: Subject) -> None:
    """Changing the events from some moment on changes no score up to that moment.

    Later scores change if, and only if, the session says that it `adapts`, which means that it learns from events.
    """
    past = subject.test
    middle_row = len(past.impressions) // 2
    middle_time = int(past.impressions.time[middle_row])
    changed_past = replace(past, events=_changed_from(past.events, middle_time))
    original_session = subject.model.session(past.catalogue, REPLAY)
    scores = scoring.score(past, original_session, REPLAY).scores  # one for each candidate of each impression
    session = subject.model.session(past.catalogue, REPLAY)
    changed_scores = scoring.score(changed_past, session, REPLAY).scores
    end_of_middle_row = past.impressions.labels.offsets[middle_row + 1]
    np.testing.assert_array_equal(scores[:end_of_middle_row], changed_scores[:end_of_middle_row])
    events_matter = not np.array_equal(scores[end_of_middle_row:], changed_scores[end_of_middle_row:])
    assert events_matter == session.adapts, "`adapts` does not say what events do"


def _changed_from(events: Events, moment: int) -> Events:
    """From `moment` on, every label is flipped, and every click gets another click's article."""
    labels = events.shown.labels
    is_flipped = (events.shown.time >= moment).repeat(labels.lengths)  # one flag for each label
    shown = replace(events.shown, labels=labels.with_values(labels.values ^ is_flipped))
    clicked_news = np.where(events.clicks.time >= moment, events.clicks.news[::-1], events.clicks.news)
    return replace(events, shown=shown, clicks=replace(events.clicks, news=clicked_news))


def ranks_a_pool_as_it_ranks_a_list(subject: Subject) -> None:
    """`top` gives unread articles with the best first, and with the scores that they would get as a list."""
    model, past = subject.click_case()
    session = _session_with_events(model, past)
    pool = np.unique(past.impressions.candidates.values)
    one_request = past.impressions.requests(slice(1)).with_candidates(Ragged.empty(1))
    unread = np.setdiff1d(pool, one_request.history.values)
    top_articles, top_scores = session.top(one_request, pool, _TOP)
    assert len(top_articles.values) == _TOP
    assert set(top_articles.values) <= set(unread)
    unread_as_list = Ragged.from_lists([unread.tolist()])
    list_scores = session.score(one_request.with_candidates(unread_as_list))
    best_first = np.sort(list_scores)[::-1]
    _assert_close(top_scores, best_first[:_TOP])
    assert len(session.reasons(one_request, top_articles, pool)) == _TOP  # an explanation for each listed article


CHECKS: tuple[Callable[[Subject], None], ...] = (
    learns_from_histories,
    never_reads_the_test_days,
    the_seed_decides_the_scores,
    saves_and_loads,
    scores_new_readers_and_articles,
    batch_mates_and_order_do_not_matter,
    scores_alike_in_another_catalogue,
    state_depends_on_the_events_alone,
    takes_articles_later,
    replay_does_not_leak,
    ranks_a_pool_as_it_ranks_a_list,
)


def check_model(name: str, settings: Mapping[str, object] | None = None, personalised: bool = True) -> None:
    """Raise AssertionError at the first promise that the model breaks.

    A model that is not `personalised` need not learn from readers' histories.
    """
    with tempfile.TemporaryDirectory() as folder:
        subject = Subject(name, settings or {}, Samples(Path(folder)))
        for check in CHECKS:
            if personalised or check is not learns_from_histories:
                check(subject)
