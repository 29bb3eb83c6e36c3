"""From articles to stories: what stays out, how the rest is grouped, and which stories get the list's top places.

A *story* is a group of articles on one event. The list has `profile.top` *places*, one for each story that is shown.
Scores run from 0 to 1, and a story is on a topic from the score ON_TOPIC up. An *edition* is a list that was made
earlier.

A story's *lead* is its best article. An *update* is a story that continues a story of the last days. An *echo* is a
story that nearly repeats a better story of the same list.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, zip_longest
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from dnrcli.briefing import local_time
from dnrcli.briefing.article import Article
from dnrcli.briefing.encoder_choice import EncoderChoice
from dnrcli.briefing.frames import as_frame
from dnrcli.briefing.grouping import BLOCK, NO_ROW, continued_rows, echoes, story_numbers
from dnrcli.briefing.learnt import Learnt
from dnrcli.briefing.likeness import Likeness
from dnrcli.briefing.profile import Profile
from dnrcli.briefing.ranking import ON_TOPIC, Ranking, lowered
from dnrcli.briefing.story import Story
from dnrcli.briefing.title_tags import title_tags

if TYPE_CHECKING:
    from dnrcli.briefing.dataset_reader import DatasetReader

_COVERAGE_LIFT = 0.3  # wide coverage closes at most this share of the gap between a story's score and 1
_UPDATE_SHARE = 0.8  # an update keeps this share of the evidence behind its score; see `lowered`
_KNOWN_UPDATE_SHARE = 0.3  # the same share, if the reader marked the earlier story as already known
_COMPARED_STORIES = 100  # echoes are sought among this many of a topic's best stories
_COMPARED_ARTICLES = 10  # this many articles of each story are compared in that search
_FIRST_ROUND, _MAIN_ROUND, _LAST_ROUND = range(3)  # the rounds in which a topic's stories get places; see `_varied`


@dataclass(frozen=True)
class Pool:
    """What a selection is made from. `Article.num` is an article's number in the archive, not its row here."""

    articles: list[Article]  # the candidates, and other articles that only serve to tell which words are common
    out: dict[int, str]  # for each of `articles` that is not a candidate, by `Article.num`: the reason
    earlier: list[Article] = field(default_factory=list)  # articles of recent stories, for finding updates
    kept: list[Story] = field(default_factory=list)  # an edition's stories; they are not regrouped or displaced
    kept_topics: frozenset[str] = frozenset()  # a kept story of these topics stays, whatever it scores now


@dataclass
class _Group:
    """A story in the making."""

    rows: np.ndarray  # positions in `Pool.articles`, with the lead first
    topic: int  # a position in the ranking's topics
    score: float
    update: bool = False
    kept: Story | None = None  # the edition's story that this group stands for, if it is one of `Pool.kept`

    @property
    def lead(self) -> int:
        return int(self.rows[0])


@dataclass(frozen=True)
class Selection:
    """Chooses the stories of one pool for one profile. The rows of `news` and of `ranking` are the pool's articles."""

    pool: Pool
    profile: Profile
    news: pl.DataFrame
    ranking: Ranking
    likeness: Likeness

    @classmethod
    def of(
        cls, pool: Pool, profile: Profile, learnt: Learnt, encoder: EncoderChoice, reader: "DatasetReader | None"
    ) -> "Selection":
        news = as_frame(pool.articles)
        ranking = Ranking.of(news, as_frame(pool.earlier), profile, learnt, encoder, reader)
        return cls(pool, profile, news, ranking, Likeness.of(ranking.terms, ranking.meanings, profile.keywords))

    @cached_property
    def row_of(self) -> dict[int, int]:
        """Each article's position in `pool.articles`, by `Article.num`."""
        return {article.num: row for row, article in enumerate(self.pool.articles)}

    @property
    def min_score(self) -> float:
        return self.profile.options.get("min_score", ON_TOPIC if self.profile.topics else 0.0)

    @cached_property
    def out(self) -> dict[int, str]:
        """Why an article is not a candidate, by `Article.num`. It adds the profile's reasons to `pool.out`."""
        oldest = local_time.now() - self.profile.options.get("since", math.inf)
        too_old = [article.num for article in self.pool.articles if article.time is not None and article.time < oldest]
        return dict.fromkeys(too_old, "it is older than --since") | self.excluded | self.pool.out

    @cached_property
    def excluded(self) -> dict[int, str]:
        """The part of `out` that the reader's exclusions cause."""
        causes: dict[int, str] = {}
        for word in self.profile.exclusions:
            matches = self.ranking.terms.match(word)[: self.news.height]  # later rows are not the pool's articles
            for row in np.flatnonzero(matches):
                causes.setdefault(self.pool.articles[row].num, f"it has the excluded {word}")
        return causes

    def stories(self) -> list[Story]:
        """The stories, the best first. A story without a place is included only if it is on a topic, or is kept."""
        kept_or_none = [self._kept_group(story) for story in self.pool.kept]
        kept = [group for group in kept_or_none if group is not None]
        kept_rows = {row for group in kept for row in group.rows.tolist()}
        groups = kept + self._new_groups(taken=kept_rows)
        self._weigh_coverage_and_updates(groups)
        groups.sort(key=self._sort_key)
        # A group's claim is its rank in the contest for the `top` places, from 0.
        claims = {position: claim for claim, position in enumerate(self._in_order_of_claim(groups))}
        listed = {}  # by claim
        for position, group in enumerate(groups):
            on_topic = bool(self.profile.topics) and group.score >= ON_TOPIC
            if claims[position] < self.profile.top or on_topic or group.kept:
                listed[claims[position]] = group
        reasons = self.ranking.reasons([group.lead for group in listed.values()])
        return [
            self._story(group, claim, reason) for (claim, group), reason in zip(listed.items(), reasons, strict=True)
        ]

    def _kept_group(self, story: Story) -> _Group | None:
        """The group for a story of `pool.kept`. None if all its articles are now excluded or score too low."""
        rows = np.array([self.row_of[each.num] for each in story.articles if each.num not in self.excluded], int)
        if not len(rows):
            return None
        scores = self.ranking.scores
        if story.topic in self.pool.kept_topics:
            return _Group(rows, self.ranking.topics.index(story.topic), scores[rows[0]], kept=story)
        # An article that is on a topic stays in a kept story, even if the reader's `min_score` is higher.
        rows = rows[scores[rows] >= min(self.min_score, ON_TOPIC)]
        if not len(rows):
            return None
        lead = rows[0]
        return _Group(rows, self.ranking.best_topic[lead], scores[lead], kept=story)

    def _new_groups(self, taken: set[int]) -> list[_Group]:
        """Group the candidates that are not `taken`. A group's lead must reach `min_score`; its other rows need not."""
        scores = self.ranking.scores
        times = self.news["time"].dt.epoch("s").fill_null(0).to_numpy()
        rows = np.array([row for num, row in self.row_of.items() if num not in self.out and row not in taken], int)
        rows = rows[np.lexsort((-times[rows], -scores[rows]))]  # the best first, and among equals the newest
        # Grouping compares BLOCK rows at a time. Take the whole blocks that hold a possible lead.
        blocks = math.ceil(np.count_nonzero(scores[rows] >= self.min_score) / BLOCK)
        rows = rows[: blocks * BLOCK]
        if not len(rows):
            return []
        numbers = story_numbers(self.news["title"], rows, self.likeness, scores)  # each row's story, from 0
        rows_by_story = rows[np.argsort(numbers, kind="stable")]  # within each story, the best row is still first
        story_ends = np.bincount(numbers).cumsum()[:-1]
        groups = []
        for story_rows in np.split(rows_by_story, story_ends):
            lead = story_rows[0]
            groups.append(_Group(story_rows, self.ranking.best_topic[lead], scores[lead]))
        return [group for group in groups if group.score >= self.min_score]

    def _publisher_count(self, rows: np.ndarray) -> int:
        return len({self.pool.articles[row].publisher for row in rows})

    def _weigh_coverage_and_updates(self, groups: list[_Group]) -> None:
        """Raise the score of a story that many outlets report. Lower that of an update, but keep it on its topic."""
        leads = np.array([group.lead for group in groups], int)
        lowest = max(ON_TOPIC, self.min_score)  # scores move only between this and 1
        # For each lead, the ranking's row of the earlier article that it continues.
        earlier_rows = continued_rows(leads, self.ranking.earlier, self.likeness)  # or NO_ROW for a new story
        for group, earlier_row in zip(groups, earlier_rows, strict=True):
            group.update = bool(earlier_row != NO_ROW)
            if not (self.profile.topics and lowest <= group.score < 1):
                continue
            scores_enough = self.ranking.scores[group.rows] >= lowest
            publishers = self._publisher_count(group.rows[scores_enough])
            coverage = 1 - 1 / publishers  # 0 for one publisher, and nearly 1 for many
            group.score += (1 - group.score) * _COVERAGE_LIFT * coverage
            if group.update:
                # The articles of `pool.earlier` have consecutive rows in the ranking, in the same order.
                first_earlier_row = self.ranking.earlier[0]
                continued = self.pool.earlier[earlier_row - first_earlier_row]
                kept_share = _KNOWN_UPDATE_SHARE if continued.verdict == "knew" else _UPDATE_SHARE
                degree = (group.score - lowest) / (1 - lowest)  # the score, rescaled to run from 0 to 1
                group.score = lowest + (1 - lowest) * lowered(degree, kept_share)

    def _sort_key(self, group: _Group) -> tuple[float, int, int]:
        """The highest score comes first, then the most publishers, and then the newest lead."""
        lead_time = self.pool.articles[group.lead].time or 0
        return -group.score, -self._publisher_count(group.rows), -lead_time

    def _in_order_of_claim(self, groups: list[_Group]) -> list[int]:
        """Positions in `groups`, in the order in which they get places. Topics take turns; off-topic ones are last."""
        queues: list[list[int]] = [[] for _ in self.ranking.topics]
        off_topic: list[int] = []
        for position, group in enumerate(groups):
            queue = queues[group.topic] if group.score >= ON_TOPIC else off_topic
            queue.append(position)
        for topic, relevance in enumerate(self.ranking.relevance):
            order = self._varied([groups[position] for position in queues[topic]], relevance.about)
            queues[topic] = [queues[topic][index] for index in order]
        return [*_in_turn(queues), *off_topic]

    def _varied(self, groups: list[_Group], about: np.ndarray) -> np.ndarray:
        """Positions in one topic's `groups`, in a varied order.

        First comes one story for each keyword that has news, then the other stories, and last the echoes.
        `about` is [articles, keywords]: True where the article is about the keyword.
        """
        rounds = np.full(len(groups), _LAST_ROUND)
        if groups:
            compared = [group.rows[:_COMPARED_ARTICLES] for group in groups[:_COMPARED_STORIES]]
            is_echo = echoes(compared, self.likeness)
            rounds[:_COMPARED_STORIES] = np.where(is_echo, _LAST_ROUND, _MAIN_ROUND)
        served = np.zeros(about.shape[1], bool)  # the keywords that have a story in the first round
        for position in np.argsort(rounds, kind="stable"):
            keywords = about[groups[position].lead]
            if (keywords & ~served).any():
                rounds[position] = _FIRST_ROUND
                served |= keywords
        return np.argsort(rounds, kind="stable")

    def _story(self, group: _Group, claim: int, reason: str) -> Story:
        # The lengths may differ: for a reader without topics, `topics` has one unnamed entry and `relevance` is empty.
        relevance_by_topic = zip(self.ranking.topics, self.ranking.relevance, strict=False)
        topics = [name for name, relevance in relevance_by_topic if relevance.on_topic[group.rows].any()]
        topic = self.ranking.topics[group.topic]
        return Story(
            articles=[self.pool.articles[row] for row in group.rows],
            scores=self.ranking.scores[group.rows].tolist(),
            score=float(group.score),
            topic=topic,
            reason=reason,
            other_topics=[name for name in topics if name != topic],
            update=group.kept.update if group.kept else group.update,
            placed=claim < self.profile.top or bool(group.kept and group.kept.placed),
            claim=claim,
        )

    def title_tags(self, stories: Sequence[Story]) -> dict[int, list[str]]:
        """The tags of each title, by `Article.num`, for the articles of the stories that have a place."""
        nums = [article.num for story in stories if story.placed for article in story.articles]
        tags = title_tags(self.news, self.ranking.terms.languages, [self.row_of[num] for num in nums])
        return {num: tags.get(self.row_of[num], []) for num in nums}

    def why(self, article: Article) -> str:
        """Why an article of the pool is in the list, or out of it."""
        row = self.row_of[article.num]
        (reason,) = self.ranking.reasons([row])
        its_score = f"It scores {self.ranking.scores[row]:.2f}: {reason}."
        if article.num in self.out:
            return f"Out: {self.out[article.num]}. {its_score}"
        no_place = f"other stories took the {self.profile.top:,} places"
        for story in self.stories():
            if any(each.num == article.num for each in story.articles):
                where = f", in {story.topic}" if story.topic else ""
                if story.lead.num != article.num:
                    where += f", under “{story.lead.title}”"
                return f"In{where}. {its_score}" if story.placed else f"Out{where}: {no_place}. {its_score}"
        if self.ranking.scores[row] >= self.min_score:
            return f"Out: {no_place}. {its_score}"
        return f"Out: a place takes a score of {self.min_score:g}. {its_score}"


def _in_turn(queues: Sequence[Sequence[int]]) -> Iterator[int]:
    """The first of each queue, then the second of each, and so on."""
    return (entry for entry in chain.from_iterable(zip_longest(*queues)) if entry is not None)
