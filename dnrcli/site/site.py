"""The state of a site, and what each event does to it.

A *row* is an article's row of the news table. The *window* is the span of recent days that the site remembers.
The *catalogue* gives a number to each article and reader of the window. The site's arrays are indexed by those numbers.
A *merge* makes two ids one reader, as after a login.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from dnrcli.core import ages, clock
from dnrcli.core.catalogue import Catalogue, Domain
from dnrcli.core.dataset import DOMAIN_SHARE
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
from dnrcli.site.arms import Arm
from dnrcli.site.copies import Copies
from dnrcli.site.events import Action, Article, Eligibility, Fields, Merge, add_merge, present_id
from dnrcli.site.exploration import DEFAULT_SHARE, Exploration
from dnrcli.site.placements.actions import Actions
from dnrcli.site.placements.attributes import Attributes
from dnrcli.site.placements.choosing import compile_ahead
from dnrcli.site.placements.placement import MODEL_ARM, Placement
from dnrcli.site.placements.showings import Showings
from dnrcli.site.rows import Rows
from dnrcli.site.shown_lists import ShownLists
from dnrcli.site.waiting import WaitingClicks
from dnrcli.site.window import KEEP_DAYS, window_start


@dataclass(frozen=True)
class SiteKind:
    """What a dataset says about its site. Datasets store these fields by name, so do not rename them."""

    pool_seconds: int  # for how long an article stays a candidate after its publication or its last event
    has_news_table: bool  # if so, only ids with a row are articles. Otherwise every clicked or shown id is one.
    click_log: bool  # if so, its examples are clicks, which are ranked in the pool
    given_histories: bool  # whether the source gave readers' histories apart from the clicks, as MIND does
    domain: Domain  # the categories that the dataset is about, if it is limited to some
    domain_share: float = DOMAIN_SHARE  # the share of a history that makes its reader follow the domain


@dataclass(frozen=True)
class SiteConfig:
    """What the user chose."""

    model: Recommender | None  # None if the scores come from a file
    protocol: Protocol = REPLAY  # which events the model may learn from
    keep_days: int = KEEP_DAYS  # the length of the window
    explore: float | None = None  # the share of a list's places that goes to new articles; None leaves it to the model
    # The other models that placements' experiments use, by the names of their arms.
    other_arms: Mapping[str, Recommender] = field(default_factory=dict)
    has_placements: bool = False  # if so, the site remembers what each reader was shown

    @property
    def models(self) -> dict[str, Recommender]:
        """By arm. The served model is first."""
        return {} if self.model is None else {MODEL_ARM: self.model, **dict(sorted(self.other_arms.items()))}

    def explored_share(self, arm: str = MODEL_ARM) -> float:
        if self.model is None:
            return 0.0
        if self.explore is not None:
            return self.explore
        return DEFAULT_SHARE if self.models[arm].explores else 0.0


class Site:
    """A site's articles, readers and running models, after the events that it has taken in.

    The state depends on the events and on when each became known. It does not depend on how they were batched.
    The catalogue holds only the readers and articles of the window. Rows, eligibility and merges are kept for good.
    Use `new_site` to make one.
    """

    def __init__(
        self, config: SiteConfig, kind: SiteKind, catalogue: Catalogue, rows: Rows, start: int, ineligible: set[str]
    ) -> None:
        self.config = config
        self.kind = kind
        self.start = start  # the time at which the window starts. Earlier clicks and lists do not count.
        self.days: list[int] = []  # the days that have had events, ascending, counted from 1970

        # Articles. `exists` and `listable` have a flag for each article, and spare False entries at the end.
        # So the index UNKNOWN (-1) gives False.
        self.catalogue = catalogue
        self.rows = rows
        self.ineligible = ineligible  # the ids that the news table, or an event, marks so
        self.actions = Actions()  # the editors' pins, boosts and withdrawals
        self.withdrawn = set(ineligible)  # the ids that are not eligible, or that an editor has withdrawn everywhere
        self.attributes = Attributes(catalogue, rows)
        self.exists = np.zeros(0, bool)  # False while the catalogue has an article whose row has not arrived
        self.listable = np.zeros(0, bool)  # whether the article exists and is eligible
        self.pool = Pool(catalogue, kind.pool_seconds)  # the recent articles, from which lists are chosen
        self.copies = Copies(catalogue, self.pool)  # finds articles that tell the same story
        self.exploration = Exploration(self.pool, config.explored_share())  # gives new articles their chance
        self._outdated_ids: set[str] = set()  # articles with a correction that the catalogue does not have yet
        self._index_articles(np.arange(len(catalogue)))

        # Readers. `has_events` has spare False entries too.
        self.record = ReadingRecord()  # what each reader has read
        self.has_events = np.zeros(1, bool)  # whether the reader has clicked or was shown a list
        self.merged: dict[str, str] = {}  # for each merged id, the id that it was merged into
        self.showings = Showings()  # what each reader was shown
        self.waiting = WaitingClicks()  # clicks on ids that have no row yet
        self._make_room_for_readers()

        self.arms = {name: Arm.start(model, catalogue, config.protocol) for name, model in config.models.items()}
        self.learning = True  # whether the sessions observe new events

    @property
    def clock(self) -> int:
        """When the newest click or list became known."""
        return self.pool.clock

    @property
    def window_has_moved(self) -> bool:
        """Whether old days should have left the window by now. The site must then be rebuilt."""
        return window_start(self.days, self.config.keep_days) > self.start

    @property
    def model_session(self) -> Session:
        return self.arms[MODEL_ARM].session

    @property
    def sessions(self) -> list[Session]:
        """Those of all arms. A session is a model at work: it observes events and scores articles."""
        return [session for arm in self.arms.values() for session in arm.sessions]

    def build_indexes(self, pause: float) -> None:
        """Build the dictionaries from ids to numbers, and compile the rules' loops, so that no request waits for them.

        It sleeps for `pause` seconds between its steps, to let other threads run.
        """
        for ids in (self.catalogue.readers, self.catalogue.articles, self.rows.ids):
            ids.build_index(pause)
        compile_ahead()
        # Any placement may get these rules later, and reading the titles of a large pool takes 50 ms.
        pool = self.candidates(self.clock) if self.config.has_placements else np.zeros(0, np.int32)
        self.attributes["category"].has_any(pool, values=())
        self.attributes.title_words.codes(pool)

    # Articles

    def in_catalogue(self, news_id: str) -> bool:
        return self.catalogue.articles.number(news_id) != UNKNOWN

    def is_article(self, news_id: str) -> bool:
        if news_id in self.rows:
            return True
        return not self.kind.has_news_table and self.in_catalogue(news_id)

    def candidates(self, now: int) -> np.ndarray:
        """The pool: the articles that were clicked, shown or published lately, and that may be listed. They ascend."""
        return self.pool.at(now, self.listable, not_before=self.start)

    def may_be_shown(self, articles: np.ndarray, now: int) -> np.ndarray:
        """Whether each article is eligible and already published. It need not be in the pool."""
        is_published = self.catalogue.published[articles] <= self.pool.published_by(now)
        return self.listable[articles] & is_published

    def is_in_category(self, articles: np.ndarray, category: str) -> np.ndarray:
        """Whether each is of a category or a subcategory, whose name is spelt as by `fold_category`."""
        wanted = self.catalogue.topics.number(category)  # categories and subcategories are numbered together
        in_category = self.catalogue.category[articles] == wanted
        in_subcategory = self.catalogue.topic[articles] == wanted  # a topic is a subcategory, if the article has one
        return in_category | in_subcategory

    def admit_articles(self, ids: Iterable[str], coming: Mapping[str, Fields] | None = None) -> None:
        """Add these articles to the catalogue, unless they are already in it.

        `coming` maps ids to rows that the site will get in later events. The catalogue gets those rows now, but their
        articles are marked as not existing until the events arrive.
        """
        coming = coming or {}
        new_ids = [news_id for news_id in dict.fromkeys(ids) if not self.in_catalogue(news_id)]
        if not new_ids:
            return
        articles = self.catalogue.add(self.rows.news(new_ids, coming))
        self._index_articles(articles)
        is_coming = [news_id in coming for news_id in new_ids]
        coming_articles = articles[is_coming]
        self.exists[coming_articles] = False
        self.listable[coming_articles] = False

    def _index_articles(self, articles: np.ndarray) -> None:
        """Fill in `exists`, `listable` and `copies` for articles that are new in the catalogue."""
        ids = self.catalogue.news["news_id"].gather(articles).to_list()
        self.exists = grown(self.exists, len(self.catalogue) + 1)
        self.listable = grown(self.listable, len(self.catalogue) + 1)
        if self.kind.has_news_table:
            self.exists[articles] = [news_id in self.rows for news_id in ids]
        else:
            self.exists[articles] = True
        is_eligible = np.array([news_id not in self.withdrawn for news_id in ids], bool)
        self.listable[articles] = self.exists[articles] & is_eligible
        self.copies.update(articles)

    def set_eligibility(self, event: Eligibility) -> None:
        if event.eligible:
            self.ineligible.discard(event.news_id)
        else:
            self.ineligible.add(event.news_id)
        self._update_withdrawn(event.news_id)

    def take_action(self, action: Action) -> None:
        # The site's clock may be a little ahead of a request's time, so a day is spared.
        self.actions.forget_those_ended_before(self.clock - ages.DAY)
        self.actions.take(action)
        self._update_withdrawn(action.news_id)

    def _update_withdrawn(self, news_id: str) -> None:
        """Eligibility and an editor's withdrawal are apart, so that a publishing system cannot undo the editor's."""
        is_withdrawn = news_id in self.ineligible or self.actions.is_withdrawn_everywhere(news_id)
        if is_withdrawn:
            self.withdrawn.add(news_id)
        else:
            self.withdrawn.discard(news_id)
        number = self.catalogue.articles.number(news_id)
        if number != UNKNOWN:
            self.listable[number] = not is_withdrawn and self.exists[number]

    def update_article(self, event: Article, was_preloaded: bool) -> None:
        """Take in a new or corrected row.

        `was_preloaded` is true if the catalogue already has this row, from the argument `coming` of `admit_articles`.
        """
        is_first_row = event.news_id not in self.rows
        self.rows.update(event)
        number = self.catalogue.articles.number(event.news_id)
        if number == UNKNOWN:  # it is older than the window
            return
        self.attributes.outdate(number)
        if not was_preloaded:
            self._outdated_ids.add(event.news_id)
        self.exists[number] = True
        self.listable[number] = event.news_id not in self.withdrawn
        is_new_and_undated = is_first_row and event.published is None
        if is_new_and_undated and event.arrived >= self.start:
            self.pool.keep_from(number, event.arrived)  # it stays in the pool as if it were published on arrival

    def apply_corrections(self) -> None:
        """Bring the catalogue up to date with `rows`. That takes milliseconds, so corrections are applied together."""
        if self._outdated_ids:
            articles = self.catalogue.add(self.rows.news(sorted(self._outdated_ids)))
            self.copies.update(articles)
            self.attributes.forget_results()  # some hold the catalogue's times of publication
            self._outdated_ids.clear()

    # Readers

    def admit_readers(self, ids: Sequence[str | None]) -> np.ndarray:
        """Add these readers to the catalogue, unless they are already in it. Returns the number of each reader."""
        numbers = self.catalogue.readers.add([self._present_id(user_id) for user_id in ids])
        self._make_room_for_readers()
        return numbers

    def _make_room_for_readers(self) -> None:
        self.record.make_room(len(self.catalogue.readers))
        self.has_events = grown(self.has_events, len(self.catalogue.readers) + 1)

    def _present_id(self, user_id: str | None) -> str | None:
        """The id that the reader has now, after all merges. None stands for an anonymous reader."""
        return None if user_id is None else present_id(self.merged, user_id)

    def reader(self, user_id: str | None) -> int:
        """The reader's number. It is UNKNOWN for an anonymous reader, and for one who has had no event yet."""
        number = self.catalogue.readers.number(self._present_id(user_id))
        return number if self.has_events[number] else UNKNOWN

    def arm_of(self, user_id: str | None, placement: Placement) -> str:
        """The reader's arm in the placement's experiment. Merged ids have the arm of the id that stays."""
        return placement.arm_of(self._present_id(user_id))

    def all_ids_of(self, user_id: str) -> list[str]:
        """The reader's present id, and every id that was merged into it."""
        reader = present_id(self.merged, user_id)
        earlier_ids = [other for other in self.merged if present_id(self.merged, other) == reader]
        return [reader, *earlier_ids]

    def merge(self, event: Merge) -> tuple[int, int] | None:
        """Make two ids one reader. Returns the numbers of the old reader and of the reader who replaces them.

        Returns None if the ids were one reader already, or if the old id is not in the catalogue.
        """
        ids = add_merge(self.merged, event)
        if ids is None:
            return None
        old_id, new_id = ids
        old_reader = self.catalogue.readers.number(old_id)
        if old_reader == UNKNOWN:
            return None
        new_reader = self.admit_readers([new_id]).item()
        if self.has_events[old_reader]:
            self._move_history(old_reader, new_reader)
        return old_reader, new_reader

    def _move_history(self, old_reader: int, new_reader: int) -> None:
        self.has_events[old_reader] = False
        self.has_events[new_reader] = True
        self.record.move(old_reader, new_reader)
        self.showings.move(old_reader, new_reader)
        self.apply_corrections()  # the sessions are about to read the catalogue
        for session in self._learning_sessions():
            articles, times = self.record.clicks_of(new_reader)
            session.forget(old_reader)
            session.recall(new_reader, articles, times)  # sets the reader's whole history

    # Clicks and lists

    def pass_time(self, known: np.ndarray) -> None:
        """Move the clock. `known` has the ascending times at which the next clicks and lists became known."""
        self.pool.advance(known)
        newest_day = known[-1] // ages.DAY
        if not self.days or newest_day > self.days[-1]:
            days = np.unique(known // ages.DAY).tolist()
            self.days = sorted({*self.days, *days})

    def observe(self, clicks: Clicks, lists: ShownLists) -> None:
        """Take in clicks and lists. They must be within the window, and on articles that exist."""
        self.apply_corrections()
        counted_clicks = self._record_clicks(clicks)
        shown = self._record_lists(lists)
        if self.learning:
            self.exploration.observe(counted_clicks, lists)
        pool_seconds = self.kind.pool_seconds if self.kind.click_log else None
        events = Events(shown, counted_clicks, pool_seconds, delayed=True)  # a list's clicks may come after it
        if len(events):
            for session in self._learning_sessions():
                session.observe(events)

    def _record_clicks(self, clicks: Clicks) -> Clicks:
        """Returns the clicks that count for popularity.

        A reader's second click on an article does not count. Nor does a click with the origin GIVEN: that is no
        logged click, but an entry of a history that the source gave.
        """
        self._mark_as_active(clicks.user)
        is_counted = self.record.add(clicks.user, clicks.news, clicks.time)  # [clicks]: False for a repeated click
        if self.kind.given_histories:
            is_counted &= clicks.origin != Origin.GIVEN
        if not is_counted.all():
            clicks = clicks.take(is_counted)
        self.pool.touch(clicks.news, clicks.time)  # a click keeps its article in the pool for longer
        return clicks

    def _record_lists(self, lists: ShownLists) -> Impressions:
        """Returns what the sessions should observe of these lists."""
        if not len(lists):
            return NOTHING_SHOWN
        self._mark_as_active(lists.user)
        if self.config.has_placements:
            self.showings.observe(lists)
        self.pool.touch(lists.candidates.values, lists.showing_times())
        if not self.kind.given_histories:  # the sessions have observed every click, so they need no histories
            return lists.as_impressions(Histories.empty(len(lists)))
        histories = self.record.histories(lists.user).before(lists.time)
        return lists.as_impressions(replace(histories, times=None))  # given histories have no true times

    def _mark_as_active(self, readers: np.ndarray) -> None:
        self.has_events[readers] = True
        self.has_events[UNKNOWN] = False  # An anonymous reader is UNKNOWN (-1), and would leave the spare entry set.

    def _learning_sessions(self) -> list[Session]:
        if not self.learning:
            return []
        return [session for session in self.sessions if session.adapts]  # `adapts`: it learns from events


def new_site(config: SiteConfig, kind: SiteKind, news: pl.DataFrame, days: Sequence[int]) -> Site:
    """A site with the rows of `news` and no events yet.

    `days` are the days of the events that the site will be given. They decide where the window starts.
    """
    start = window_start(days, config.keep_days)
    news_in_window = news
    if start != clock.NEVER:  # NEVER means that the window holds all days
        news_in_window = news.filter(clock.seconds(news["time"]) >= start)
    ineligible: set[str] = set()
    if "eligible" in news.columns:
        not_eligible = news.filter(~pl.col("eligible"))
        ineligible = set(not_eligible["news_id"])
    catalogue = Catalogue(news_in_window, domain=kind.domain)
    return Site(config, kind, catalogue, Rows(news), start, ineligible)
