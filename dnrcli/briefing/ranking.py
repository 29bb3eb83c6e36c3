"""A score for each article and topic, and its reason, from a reader's keywords, feedback and model."""

from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from dnrcli.briefing.encoder_choice import EncoderChoice
from dnrcli.briefing.frames import as_frame
from dnrcli.briefing.keywords import UNNAMED
from dnrcli.briefing.learnt import Learnt
from dnrcli.briefing.profile import Profile
from dnrcli.briefing.relevance import Relevance
from dnrcli.briefing.taste import Taste
from dnrcli.briefing.terms import Terms
from dnrcli.core.news import NEWS

if TYPE_CHECKING:
    from dnrcli.briefing.by_model import ModelOpinion

ON_TOPIC = 0.5  # the lowest score of an article that is on topic; no other reaches it
_OFF_TOPIC = 0.45  # the highest of one that is not
_REMEMBERED = 200  # newest liked articles, and as many skipped ones
_LIKING, _DISTASTE = 0.7, 0.4  # the most that likes lift a degree towards 1, and that skips take of its evidence
_REJECTED = 0.5  # likeness with a skipped article that takes off the topic what only resembles it


def lowered(degree: Any, kept: Any) -> Any:
    """The degree that the share `kept` of its evidence gives, so that strong evidence stays strong."""
    return 1 - (1 - degree) ** kept


class Ranking:
    """Its rows are the `articles`, then the liked and skipped ones, and last the `earlier` ones.

    `read` are articles of a dataset that count as liked.
    """

    def __init__(
        self,
        articles: pl.DataFrame,
        profile: Profile,
        learnt: Learnt,
        read: pl.DataFrame,
        earlier: pl.DataFrame,
        encoder: EncoderChoice,
        opinion: "ModelOpinion | None" = None,
    ) -> None:
        liked = pl.concat([read, as_frame(learnt.liked[-_REMEMBERED:]).drop("feed")]).tail(_REMEMBERED)
        skipped = as_frame(learnt.skipped[-_REMEMBERED:])
        news = pl.concat(part.select(NEWS.names()) for part in (articles, liked, skipped, earlier))
        self.count = articles.height
        ends = np.cumsum([self.count, liked.height, skipped.height])
        _, liked_rows, skipped_rows, self.earlier = np.split(np.arange(news.height), ends)
        self.opinion = opinion
        self.keywords = profile.keywords
        self.terms = Terms(news, articles["feed"].extend_constant("", news.height - self.count))
        self.meanings = encoder.meanings(news, self.terms.languages[: self.count], articles["feed"], self.keywords)
        self.taste = Taste(news, self.terms, liked_rows, skipped_rows, learnt.reader, self.meanings)
        self.relevance = [Relevance(self.terms, keywords, self.meanings) for keywords in profile.topics.values()]
        self.topics = list(profile.topics) or [UNNAMED]
        columns = [self._in_topic(relevance) for relevance in self.relevance] or [self._by_taste(liked.height > 0)]
        scores = np.stack(columns, axis=1)
        self.topic = scores.argmax(axis=1)
        self.scores = scores.max(axis=1)

    def _in_topic(self, relevance: Relevance) -> np.ndarray:
        """Feedback and a model reorder. Neither takes an article that has a keyword off the topic."""
        own = slice(self.count)
        degree = 1 - (1 - relevance.degree[own]) * (1 - _LIKING * self.taste.liking[own])
        if self.opinion:
            degree = (degree + self.opinion.scores) / 2
        degree = lowered(degree, 1 - _DISTASTE * self.taste.distaste[own])
        on_topic = relevance.matched[own] | (relevance.on_topic[own] & (self.taste.distaste[own] < _REJECTED))
        return np.where(on_topic, ON_TOPIC + (1 - ON_TOPIC) * degree, _OFF_TOPIC * degree)

    def _by_taste(self, any_liked: bool) -> np.ndarray:
        scores = self.taste.liking[: self.count]
        if self.opinion:
            scores = (scores + self.opinion.scores) / 2 if any_liked else self.opinion.scores
        elif len(self.taste.skipped):
            scores = 0.05 + 0.95 * scores  # so that a skip has something to lower
        return scores * (1 - 2 * _DISTASTE * self.taste.distaste[: self.count])

    def reasons(self, rows: np.ndarray) -> list[str]:
        """One phrase each: the topic's for an article that is on it, else the model's, a like's or a weaker tie."""
        found = [self.relevance[self.topic[row]].reason(row) if self.relevance else "" for row in rows.tolist()]
        weak = [place for place, row in enumerate(rows) if not found[place] or self.scores[row] < ON_TOPIC]
        by_model = self.opinion.reasons(rows[weak]) if self.opinion and weak else [""] * len(weak)
        for place, model_reason in zip(weak, by_model, strict=True):
            reason = model_reason or self.taste.reason(int(rows[place])) or found[place]
            found[place] = reason or "matches nothing in particular"
        return found
