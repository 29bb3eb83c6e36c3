"""From today's articles to a briefing: what stays out, the stories of the rest, and each topic's share of the list."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import chain, islice, zip_longest
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import polars as pl

from dnrcli.briefing.profile import Profile, as_table
from dnrcli.briefing.ranking import ON_TOPIC, Ranking, lowered
from dnrcli.briefing.rendering import Item, Section, as_item
from dnrcli.briefing.stories import BLOCK, Likeness, story_numbers
from dnrcli.briefing.title_tags import title_tags

if TYPE_CHECKING:
    from dnrcli.briefing.by_model import ModelOpinion

T = TypeVar("T")
_FOLLOWED_FOR = timedelta(days=7)  # a story that was shown since then can have updates
_FOLLOWED = 500  # at most so many articles
_COVERAGE = 0.3  # the most that many outlets lift a story towards a score of 1
_UPDATED, _KNOWN = 0.8, 0.3  # the share of its evidence that counts for an update, and for one on a known story
_MORE_STORIES = 30  # of each topic that the page can unfold
_COMPARED, _COMPARED_ARTICLES = 100, 10  # a topic's best stories, and articles of each, among which echoes are sought
_CENTURY = timedelta(days=36_500)


@dataclass(frozen=True)
class Choices:
    top: int = 10
    since: float | None = None  # seconds
    min_score: float | None = None  # without one, a list with topics holds only what is on them
    encoder: str = "auto"
    again: bool = False


@dataclass
class Story:
    rows: np.ndarray  # its articles, the lead first
    topic: int
    outlets: int
    score: float
    update: bool = False


def _in_turn(queues: Sequence[Sequence[T]]) -> Iterator[T]:
    return (entry for entry in chain.from_iterable(zip_longest(*queues)) if entry is not None)


class Edition:
    """`read` are articles of a dataset that the reader has read."""

    def __init__(
        self,
        articles: pl.DataFrame,
        profile: Profile,
        choices: Choices,
        now: datetime,
        read: pl.DataFrame,
        opinion: "ModelOpinion | None" = None,
    ) -> None:
        self.articles, self.profile, self.choices, self.now = articles, profile, choices, now
        self.out: list[str | None] = self._met_before(read)  # for each article, why it is no candidate
        self.fresh = np.array([cause is None for cause in self.out], bool)
        self.followed = self._followed()
        history = read.clear() if opinion else read  # a model has read the history, so it does not count twice
        earlier = as_table([profile.shown[key] for key in self.followed])
        self.ranking = Ranking(articles, profile, history, earlier, choices.encoder, opinion)
        self._leave_out_unwanted()
        self.least = choices.min_score if choices.min_score is not None else ON_TOPIC if profile.topics else 0.0
        self.likeness = Likeness(self.ranking.terms, self.ranking.meanings, self.ranking.keywords)
        self.stories = self._stories()
        self.listed = self._share_places()

    def _met_before(self, read: pl.DataFrame) -> list[str | None]:
        profile, causes = self.profile, {}
        if not self.choices.again:
            causes = dict.fromkeys(
                chain(*profile.covered.values()), "an earlier list covered it, without a place for it"
            )
        known = set(profile.known)
        for short_id, item in profile.shown.items():
            if short_id in profile.verdicts or short_id in known:
                cause = f"you marked it as {profile.verdict(short_id)}"
            elif self.choices.again:
                continue
            else:
                cause = f"it was shown on {item['day']}"
            causes.update(dict.fromkeys(item["keys"], cause))
            if item["news_id"] != short_id or item["url"]:
                causes[short_id] = cause
        was_read = set(zip(read["news_id"], read["title"], strict=True))
        return [
            "the reader has read it"
            if (news_id, title) in was_read
            else next((causes[key] for key in (short_id, *keys) if key in causes), None)
            for short_id, keys, news_id, title in self.articles.select("id", "keys", "news_id", "title").iter_rows()
        ]

    def _followed(self) -> list[str]:
        since, fresh = (self.now - _FOLLOWED_FOR).date().isoformat(), self.articles.filter(self.fresh)
        again = set(fresh["keys"].explode())
        shown = self.profile.shown.items()
        return [key for key, item in shown if item["day"] >= since and again.isdisjoint(item["keys"])][-_FOLLOWED:]

    def _leave_out_unwanted(self) -> None:
        marks = {f"it has the excluded {word}": self.ranking.terms.match(word) > 0 for word in self.profile.exclusions}
        if self.choices.since is not None:
            oldest = self.now - min(timedelta(seconds=self.choices.since), _CENTURY)
            marks["it is older than --since"] = (self.articles["time"] < oldest).fill_null(False).to_numpy()
        for cause, marked in marks.items():
            for row in np.flatnonzero(marked[: self.articles.height]):
                self.out[row] = self.out[row] or cause

    def _stories(self) -> list[Story]:
        """Those that reach the least score, the best first."""
        scores, times = self.ranking.scores, self.articles["time"].dt.epoch("s").fill_null(0).to_numpy()
        rows = np.flatnonzero([cause is None for cause in self.out])
        rows = rows[np.lexsort((-times[rows], -scores[rows]))]
        rows = rows[: -(-np.count_nonzero(scores[rows] >= self.least) // BLOCK) * BLOCK]
        if not len(rows):
            return []
        numbers, outlets = story_numbers(self.articles, rows, self.likeness, scores), self.articles["outlet"].to_numpy()
        groups = np.split(rows[np.argsort(numbers, kind="stable")], np.bincount(numbers).cumsum()[:-1])
        stories = [
            Story(group, self.ranking.topic[group[0]], len(set(outlets[group])), scores[group[0]])
            for group in groups
            if scores[group[0]] >= self.least
        ]
        leads, known = np.array([story.rows[0] for story in stories]), set(self.profile.known)
        for story, earlier in zip(stories, self.likeness.follows(leads, self.ranking.earlier), strict=True):
            story.update = bool(earlier >= 0)
            floor = max(ON_TOPIC, self.least)
            if self.profile.topics and floor <= story.score < 1:
                covering = len(set(outlets[story.rows[scores[story.rows] >= floor]]))
                story.score += (1 - story.score) * _COVERAGE * (1 - 1 / covering)
                if story.update:
                    knew = self.followed[earlier - self.ranking.earlier[0]] in known
                    degree = lowered((story.score - floor) / (1 - floor), _KNOWN if knew else _UPDATED)
                    story.score = floor + (1 - floor) * degree
        return sorted(stories, key=lambda story: (-story.score, -story.outlets, -times[story.rows[0]]))

    def _share_places(self) -> set[int]:
        """Places in `stories`. Topics take turns, and what is on none of them comes last."""
        queues: list[list[int]] = [[] for _ in self.ranking.topics]
        padding: list[int] = []
        for place, story in enumerate(self.stories):
            (queues[story.topic] if story.score >= ON_TOPIC else padding).append(place)
        for topic, relevance in enumerate(self.ranking.relevance):
            queues[topic] = self._varied(queues[topic], relevance.about)
        return set(islice(chain(_in_turn(queues), padding), self.choices.top))

    def _varied(self, queue: list[int], about: np.ndarray) -> list[int]:
        """Each keyword that has news gets a story first. Stories that echo a better one wait for the others."""
        stories = [self.stories[place].rows[:_COMPARED_ARTICLES] for place in queue]
        waiting, served = np.zeros(len(queue), int), np.zeros(about.shape[1], bool)
        if stories:
            waiting[:_COMPARED] = self.likeness.echoes(stories[:_COMPARED])
            waiting[_COMPARED:] = 1
        for position in np.argsort(waiting, kind="stable"):
            if (keywords := about[stories[position][0]] & ~served).any():
                waiting[position], served = -1, served | keywords
        return [queue[position] for position in np.argsort(waiting, kind="stable")]

    def sections(self) -> list[Section]:
        sections = []
        for topic, name in enumerate(self.ranking.topics):
            own = [(place, story) for place, story in enumerate(self.stories) if story.topic == topic]
            rest = [story for place, story in own if place not in self.listed and story.score >= ON_TOPIC]
            items = self._items([story for place, story in own if place in self.listed])
            elsewhere = bool(self.ranking.relevance) and any(
                self.ranking.relevance[topic].on_topic[story.rows].any() for story in ([] if own else self.stories)
            )
            more = sum(len(story.rows) for story in rest) if self.profile.topics else 0
            sections.append(Section(name, items, more, self._items(rest[:_MORE_STORIES]) if more else [], elsewhere))
        return sections

    def _items(self, stories: list[Story]) -> list[Item]:
        rows = np.concatenate([np.zeros(0, int), *(story.rows for story in stories)])
        articles = self.articles[rows].drop("body").with_columns(score=self.ranking.scores[rows]).iter_rows(named=True)
        reasons = self.ranking.reasons(np.array([story.rows[0] for story in stories], int))
        return [
            as_item(
                list(islice(articles, len(story.rows))),
                float(story.score),
                reason,
                self.ranking.topics[story.topic],
                story.outlets - 1,
                story.update,
            )
            for story, reason in zip(stories, reasons, strict=True)
        ]

    def mark_shown(self) -> None:
        rows = [row for place in sorted(self.listed) for row in self.stories[place].rows.tolist()]
        tags = title_tags(self.articles, self.ranking.terms.languages, rows)
        for row, article in zip(rows, self.articles[rows].iter_rows(named=True), strict=True):
            self.profile.remember(article, tags.get(row, []), self.now.date().isoformat())

    def why(self, row: int) -> str:
        """Why an article is in the list, or out of it."""
        (reason,), score = self.ranking.reasons(np.array([row])), self.ranking.scores[row]
        own = f"It scores {score:.2f}: {reason}."
        if self.out[row]:
            return f"Out: {self.out[row]}. {own}"
        for place, story in enumerate(self.stories):
            if row in story.rows:
                lead: Mapping[str, Any] = self.articles.row(int(story.rows[0]), named=True)
                under = "" if row == story.rows[0] else f", under “{lead['title']}”"
                topic = self.ranking.topics[story.topic]
                where = f"{f', in {topic}' if topic else ''}{under}"
                if place in self.listed:
                    return f"In{where}. {own}"
                return f"Out{where}: other stories took the {self.choices.top:,} places. {own}"
        return f"Out: a place takes a score of {self.least:g}. {own}"
