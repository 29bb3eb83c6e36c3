"""The state of a site, and what each event does to it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from dnrcli.core import ages, clock
from dnrcli.core.catalogue import Catalogue, Domain
from dnrcli.core.events import NOTHING_SHOWN, Clicks, Events, Origin
from dnrcli.core.histories import Histories
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.pool import Pool
from dnrcli.core.ragged import grown
from dnrcli.core.reading import ReadingRecord
from dnrcli.core.replay import REPLAY, Protocol
from dnrcli.core.requests import Impressions
from dnrcli.core.session import Session
from dnrcli.models.base import Recommender
from dnrcli.models.baselines.trending import TrendingSession
from dnrcli.site.copies import Copies
from dnrcli.site.events import Article, Eligibility, Fields, Merge, last_merged, note_merge
from dnrcli.site.journal import ShownLists
from dnrcli.site.rows import Rows
from dnrcli.site.waiting import WaitingClicks
from dnrcli.site.window import KEEP_DAYS, window_start

_NEW_READERS_HALF_LIFE = 1.0  # hours


@dataclass(frozen=True)
class SiteKind:
    """What a dataset says about its site."""

    pool_seconds: int
    has_news_table: bool  # if so, only ids with a row are articles
    click_log: bool  # if so, its models know no lists
    given_histories: bool  # whether its histories hold more than the clicks that a model follows
    domain: Domain


@dataclass(frozen=True)
class SiteConfig:
    model: Recommender | None  # None where the scores come from a file
    protocol: Protocol = REPLAY
    keep_days: int = KEEP_DAYS


class Site:
    """Its state depends on the events and on when each became known, and not on how they were batched.

    The catalogue holds the readers and articles of the window. Eligibility, rows and merges outlive it.
    """

    def __init__(
        self, config: SiteConfig, kind: SiteKind, catalogue: Catalogue, rows: Rows, start: int, withdrawn: set[str]
    ) -> None:
        self.config = config
        self.kind = kind
        self.catalogue = catalogue
        self.rows = rows
        self.start = start  # of the window. Earlier clicks and lists are passed over.
        self.days: list[int] = []  # that have had events
        self.withdrawn = withdrawn
        self.merged: dict[str, str] = {}  # each merged id, with the id that it went into
        self.waiting = WaitingClicks()
        self.record = ReadingRecord()
        self.pool = Pool(catalogue, kind.pool_seconds)
        self.copies = Copies(catalogue, self.pool)
        # These three end with a spare False, so that the index UNKNOWN (-1) gives False.
        self.exists = np.zeros(0, bool)  # for each article: the catalogue may know its text before its row comes
        self.listable = np.zeros(0, bool)  # it exists and is eligible
        self.has_events = np.zeros(1, bool)  # for each reader
        self.learning = True  # whether the sessions observe events
        self._corrected: set[str] = set()  # ids whose row in the catalogue is out of date
        self._index_articles(np.arange(len(catalogue)))
        self._make_room_for_readers()
        self.sessions: dict[str, Session] = {}
        if config.model:
            self.sessions["model"] = config.model.session(catalogue, config.protocol)
        if config.model and config.model.needs_text:  # it has nothing for a reader without a history
            self.sessions["new readers"] = TrendingSession(catalogue, _NEW_READERS_HALF_LIFE, adapts=True)

    @property
    def clock(self) -> int:
        return self.pool.clock

    @property
    def window_has_moved(self) -> bool:
        """Whether the window has moved since this was built."""
        return window_start(self.days, self.config.keep_days) > self.start

    # Ids and numbers

    def build_indexes(self, pause: float) -> None:
        """Build now the dictionaries of ids that the first request would have to build."""
        for ids in (self.catalogue.readers, self.catalogue.articles, self.rows.ids):
            ids.build_index(pause)

    def is_article(self, news_id: str) -> bool:
        if news_id in self.rows:
            return True
        return not self.kind.has_news_table and self.catalogue.articles.number(news_id) >= 0

    def admit_articles(self, ids: Iterable[str], coming: Mapping[str, Fields] | None = None) -> None:
        """Give the catalogue those that it lacks. `coming` has the first rows of articles that do not exist yet."""
        new = [name for name in dict.fromkeys(ids) if self.catalogue.articles.number(name) < 0]
        if new:
            articles = self.catalogue.add(self.rows.news(new, coming))
            self._index_articles(articles)
            not_yet = articles[[name in (coming or ()) for name in new]]
            self.exists[not_yet] = False
            self.listable[not_yet] = False

    def _index_articles(self, articles: np.ndarray) -> None:
        ids = self.catalogue.news["news_id"].gather(articles).to_list()
        self.exists = grown(self.exists, len(self.catalogue) + 1)
        self.listable = grown(self.listable, len(self.catalogue) + 1)
        self.exists[articles] = [not self.kind.has_news_table or name in self.rows for name in ids]
        self.listable[articles] = self.exists[articles] & np.array([name not in self.withdrawn for name in ids], bool)
        self.copies.update(articles)

    def admit_readers(self, ids: Sequence[str | None]) -> np.ndarray:
        numbers = self.catalogue.readers.add([name and last_merged(self.merged, name) for name in ids])
        self._make_room_for_readers()
        return numbers

    def _make_room_for_readers(self) -> None:
        self.record.make_room(len(self.catalogue.readers))
        self.has_events = grown(self.has_events, len(self.catalogue.readers) + 1)

    def reader(self, user_id: str | None) -> int:
        """UNKNOWN for an anonymous reader, and for one without an event."""
        number = self.catalogue.readers.number(user_id and last_merged(self.merged, user_id))
        return number if self.has_events[number] else UNKNOWN

    def same_reader(self, user_id: str) -> list[str]:
        """All ids of this reader."""
        last = last_merged(self.merged, user_id)
        return [last, *(name for name in self.merged if last_merged(self.merged, name) == last)]

    # Events

    def set_eligibility(self, event: Eligibility) -> None:
        if event.eligible:
            self.withdrawn.discard(event.news_id)
        else:
            self.withdrawn.add(event.news_id)
        if (number := self.catalogue.articles.number(event.news_id)) >= 0:
            self.listable[number] = event.eligible and self.exists[number]

    def update_article(self, event: Article, already_in_catalogue: bool) -> None:
        """`already_in_catalogue` says that the catalogue was given this very row ahead."""
        is_new = event.news_id not in self.rows
        self.rows.update(event)
        number = self.catalogue.articles.number(event.news_id)
        if number < 0:
            return
        if not already_in_catalogue:
            self._corrected.add(event.news_id)
        self.exists[number] = True
        self.listable[number] = event.news_id not in self.withdrawn
        if is_new and "time" not in event.fields and event.arrived >= self.start:
            self.pool.keep_from(number, event.arrived)

    def apply_corrections(self) -> None:
        """Corrections are gathered, because changing the catalogue takes milliseconds."""
        if self._corrected:
            self.copies.update(self.catalogue.add(self.rows.news(sorted(self._corrected))))
            self._corrected.clear()

    def merge(self, event: Merge) -> tuple[int, int] | None:
        """Gives the number that ends and the number that replaces it, if any does."""
        ids = note_merge(self.merged, event)
        if ids is None or (source := self.catalogue.readers.number(ids[0])) < 0:
            return None
        target = int(self.admit_readers([ids[1]])[0])
        if self.has_events[source]:
            self.has_events[source] = False
            self.has_events[target] = True
            self.record.move(source, target)
            self.apply_corrections()
            for session in self._learners():
                session.forget(source)
                session.recall(target, *self.record.clicks_of(target))
        return source, target

    def pass_time(self, known: np.ndarray) -> None:
        """`known` ascends, and has an entry for every click and list: also for those that do not count."""
        self.pool.advance(known)
        if not self.days or known[-1] // ages.DAY > self.days[-1]:
            self.days = sorted({*self.days, *np.unique(known // ages.DAY).tolist()})

    def observe(self, clicks: Clicks, lists: ShownLists) -> None:
        """Take in clicks and lists of the window, on articles that exist."""
        self.apply_corrections()
        self._note_events(clicks.user)
        is_counted = self.record.add(clicks.user, clicks.news, clicks.time)
        if self.kind.given_histories:
            is_counted &= clicks.origin != Origin.GIVEN
        if not is_counted.all():
            clicks = clicks.take(is_counted)
        self.pool.touch(clicks.news, clicks.time)
        shown = NOTHING_SHOWN
        if len(lists):
            self._note_events(lists.user)
            self.pool.touch(lists.candidates.values, lists.time.repeat(lists.candidates.lengths))
            shown = shown if self.kind.click_log else self._with_histories(lists)
        events = Events(shown, clicks, self.kind.pool_seconds if self.kind.click_log else None, delayed=True)
        if len(events):
            for session in self._learners():
                session.observe(events)

    def _note_events(self, users: np.ndarray) -> None:
        self.has_events[users] = True
        self.has_events[UNKNOWN] = False

    def _with_histories(self, lists: ShownLists) -> Impressions:
        if not self.kind.given_histories:  # then a session has observed all that these readers have read
            return lists.as_impressions(Histories.empty(len(lists)))
        return lists.as_impressions(replace(self.record.histories(lists.user).before(lists.time), times=None))

    def _learners(self) -> list[Session]:
        return [session for session in self.sessions.values() if session.adapts and self.learning]


def new_site(config: SiteConfig, kind: SiteKind, news: pl.DataFrame, days: Sequence[int]) -> Site:
    """A site with the rows of `news` and no event, whose window will be that of these days."""
    start = window_start(days, config.keep_days)
    recent = news if start == clock.NEVER else news.filter(clock.seconds(news["time"]) >= start)
    withdrawn = set(news.filter(~pl.col("eligible"))["news_id"]) if "eligible" in news.columns else set()
    return Site(config, kind, Catalogue(recent, domain=kind.domain), Rows(news), start, withdrawn)
