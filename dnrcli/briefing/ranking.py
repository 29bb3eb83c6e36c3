"""A score for each article, its topic and its reason, from a reader's keywords, feedback and model.

A *topic* is a group of the reader's keywords. A *degree* says how well an article suits the reader, from 0 to 1.
It becomes a score of 0.5 to 1 for an article on a topic, and of 0 to 0.45 for an article on none.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import polars as pl

from dnrcli.briefing.encoder_choice import EncoderChoice
from dnrcli.briefing.frames import as_frame
from dnrcli.briefing.keywords import UNNAMED
from dnrcli.briefing.learnt import Learnt
from dnrcli.briefing.meanings import Meanings
from dnrcli.briefing.profile import Profile
from dnrcli.briefing.relevance import Relevance
from dnrcli.briefing.taste import Taste
from dnrcli.briefing.terms import Terms
from dnrcli.core.news import NEWS

if TYPE_CHECKING:
    from dnrcli.briefing.by_model import ModelOpinion
    from dnrcli.briefing.dataset_reader import DatasetReader

Degree = TypeVar("Degree", float, np.ndarray)

ON_TOPIC = 0.5  # the lowest score of an article that is on a topic
_BEST_OFF_TOPIC = 0.45  # the highest score of an article that is on no topic
_REMEMBERED = 200  # only this many of the latest likes count, and this many of the latest skips
_LIKING_LIFT = 0.7  # likes move a degree at most this share of the way to 1
_DISTASTE_LOSS = 0.4  # skips take at most this share of a degree's evidence; see `lowered`
_DISTASTE_LOSS_WITHOUT_TOPICS = 0.8  # for a reader without topics, skips take at most this share of a score
_LEAST_WITH_SKIPS = 0.05  # with skips but no topics or model, scores start here, so that a skip can lower them
_REJECTING_LIKENESS = 0.5  # an article this much like a skipped one is off the topic, unless it has a keyword


def lowered(degree: Degree, kept_share: Degree) -> Degree:
    """Lower a degree. Think of it as 1 - exp(-evidence); this multiplies the evidence by `kept_share`.

    So a degree near 1 stays near 1.
    """
    return 1 - (1 - degree) ** kept_share


@dataclass(frozen=True)
class Ranking:
    """The scores of a set of articles for one reader.

    In `terms`, `meanings`, `taste` and `relevance`, the first `count` rows are the articles to rank. Then come the
    liked, the skipped and the earlier articles.
    """

    count: int
    earlier: np.ndarray  # the rows of the earlier articles, which are those of the last days' stories
    topics: list[str]
    terms: Terms  # the articles' stemmed words
    meanings: Meanings | None  # their sentence vectors, if there is an encoder
    taste: Taste  # each article's likeness to the liked ones (`liking`) and the skipped ones (`distaste`), from 0 to 1
    relevance: list[Relevance]  # to each topic; empty if the reader has none
    opinion: "ModelOpinion | None"  # a trained model's scores, if the user named a model

    @classmethod
    def of(
        cls,
        articles: pl.DataFrame,
        earlier: pl.DataFrame,
        profile: Profile,
        learnt: Learnt,
        encoder: EncoderChoice,
        reader: "DatasetReader | None",
    ) -> "Ranking":
        """`earlier` are articles of the last days' stories. They are not ranked, but new stories may continue them.

        `reader` gives a history from a dataset, or a trained model's scores. `learnt` comes from likes and skips.
        """
        opinion = reader.opinion(articles, profile.keywords, learnt.liked) if reader else None
        liked = as_frame(learnt.liked[-_REMEMBERED:]).select(NEWS.names())
        if reader and not opinion:  # a model reads the history itself; without one, the history counts as liked
            liked = pl.concat([reader.history.articles, liked]).tail(_REMEMBERED)
        skipped = as_frame(learnt.skipped[-_REMEMBERED:])
        parts = (articles, liked, skipped, earlier)
        news = pl.concat(part.select(NEWS.names()) for part in parts)
        count = articles.height
        ends = np.cumsum([count, liked.height, skipped.height])
        _, liked_rows, skipped_rows, earlier_rows = np.split(np.arange(news.height), ends)
        feeds = articles["feed"].extend_constant("", news.height - count)  # only the articles to rank name their feed
        terms = Terms.of(news, feeds=feeds)
        meanings = encoder.meanings(news, terms.languages[:count], articles["feed"], profile.keywords)
        return cls(
            count=count,
            earlier=earlier_rows,
            topics=list(profile.topics) or [UNNAMED],  # a reader without topics has one, with an empty name
            terms=terms,
            meanings=meanings,
            taste=Taste(news, terms, meanings, liked=liked_rows, skipped=skipped_rows, tag_model=learnt.tag_model),
            relevance=[Relevance.of(terms, keywords, meanings) for keywords in profile.topics.values()],
            opinion=opinion,
        )

    @cached_property
    def _scores_by_topic(self) -> np.ndarray:
        """[articles, topics]"""
        if not self.relevance:
            return self._scores_without_topics()[:, None]
        return np.stack([self._scores_in(relevance) for relevance in self.relevance], axis=1)

    @cached_property
    def scores(self) -> np.ndarray:
        """[articles]: each article's score in its best topic."""
        return self._scores_by_topic.max(axis=1)

    @cached_property
    def best_topic(self) -> np.ndarray:
        """[articles]: a position in `topics`."""
        return self._scores_by_topic.argmax(axis=1)

    def _scores_in(self, relevance: Relevance) -> np.ndarray:
        """[articles]: the scores in one topic. An article that has a keyword stays on it, whatever the feedback."""
        ranked = slice(self.count)
        distaste = self.taste.distaste[ranked]
        lift = _LIKING_LIFT * self.taste.liking[ranked]
        degree = 1 - (1 - relevance.degree[ranked]) * (1 - lift)  # `lift` is a share of the way to 1
        if self.opinion:
            degree = (degree + self.opinion.scores) / 2
        degree = lowered(degree, kept_share=1 - _DISTASTE_LOSS * distaste)
        has_keyword = relevance.matched[ranked]
        is_unlike_skips = distaste < _REJECTING_LIKENESS
        on_topic = has_keyword | (relevance.on_topic[ranked] & is_unlike_skips)
        return np.where(on_topic, ON_TOPIC + (1 - ON_TOPIC) * degree, _BEST_OFF_TOPIC * degree)

    def _scores_without_topics(self) -> np.ndarray:
        """[articles]: the scores from likes, from the model, or the mean of both. Skips then lower them."""
        scores = self.taste.liking[: self.count]
        if self.opinion:
            scores = (scores + self.opinion.scores) / 2 if len(self.taste.liked) else self.opinion.scores
        elif len(self.taste.skipped):
            scores = _LEAST_WITH_SKIPS + (1 - _LEAST_WITH_SKIPS) * scores
        return scores * (1 - _DISTASTE_LOSS_WITHOUT_TOPICS * self.taste.distaste[: self.count])

    def reasons(self, rows: list[int]) -> list[str]:
        """A reason for each row. An article that is on a topic gets that topic's reason.

        An article on no topic gets the first reason that exists: the model's, a liked article or a weak tie to a topic.
        """
        reasons = {row: self._topic_reason(row) for row in rows}
        # A row whose topic gives no reason is treated as off topic too.
        off_topic = [row for row in rows if not reasons[row] or self.scores[row] < ON_TOPIC]
        by_model = {}
        if self.opinion and off_topic:
            by_model = dict(zip(off_topic, self.opinion.reasons(np.array(off_topic)), strict=True))
        for row in off_topic:
            reasons[row] = (
                by_model.get(row) or self.taste.reason(row) or reasons[row] or "matches nothing in particular"
            )
        return [reasons[row] for row in rows]

    def _topic_reason(self, row: int) -> str:
        """What ties the article to its best topic. It is empty if nothing does."""
        if not self.relevance:
            return ""
        topic = self.best_topic[row]
        return self.relevance[topic].reason(row)
