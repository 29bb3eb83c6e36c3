"""A trained model's view of today's articles."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from dnrcli.briefing import local_time
from dnrcli.briefing.keywords import wanted_words
from dnrcli.briefing.phrases import quoted
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.news import NEWS, as_news
from dnrcli.core.ragged import Ragged
from dnrcli.core.reasons import RANKED
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.errors import InputError
from dnrcli.workflows.train import TrainedModel

_TRIED_CAUSES = 50  # to explain a score, each of this many newest articles of the history is left out in turn
_ROUNDING = 1e-6  # a score that falls by less has not changed


@dataclass(frozen=True)
class History:
    articles: pl.DataFrame  # the articles that the reader has read, the oldest first
    categories: list[str]  # the categories that the reader is most interested in


@dataclass(frozen=True)
class ModelOpinion:
    """A model's scores of today's articles for one reader, and what is needed to explain them."""

    name: str  # of the model
    session: Session
    request: Requests  # a single request, with all of today's articles as its candidates
    causes: list[str]  # for each article of the request's history, the words that name it in a reason
    scores: np.ndarray  # of today's articles, from 0 to 1

    @classmethod
    def of(
        cls, model: TrainedModel, news: pl.DataFrame, history: History, keywords: Sequence[str], user: str | None
    ) -> "ModelOpinion":
        """Keywords reach the model twice: as the request's `keywords`, and as titles at the end of the history."""
        refusal = model.recommender.refusal  # why the model cannot score new articles, if it cannot
        if refusal:
            raise InputError(
                f"The model {model.name} cannot make a reading list: {refusal}. Leave it out, or use another."
            )
        words = [wanted_words(keyword) for keyword in keywords]
        keyword_articles = as_news(pl.DataFrame({"title": words}, schema={"title": pl.String}))
        parts = (news, history.articles, keyword_articles)
        articles = pl.concat(part.select(NEWS.names()) for part in parts)
        catalogue = Catalogue(_with_distinct_ids(articles))
        session = model.recommender.personal_session(catalogue)
        read = Ragged.from_lists([range(news.height, articles.height)])  # all rows after today's articles
        candidates = Ragged.from_lists([range(news.height)])
        reader_numbers = catalogue.readers.add([user or None])
        request = Requests.of(reader_numbers, local_time.now(), read, candidates)
        request = replace(request, keywords=(*history.categories, *words))
        causes = [*map(quoted, history.articles["title"]), *(f"your interest {word}" for word in words)]
        return cls(model.name, session, request, causes, _between_0_and_1(session.score(request)))

    def reasons(self, rows: np.ndarray) -> list[str]:
        """The model's own reasons, if it has one for each row. Otherwise `strongest_causes` finds them."""
        reasons = self.session.reasons(self.request, Ragged.from_lists([rows.tolist()]))
        if RANKED in reasons:
            return strongest_causes(self.name, self.session, self.request, rows, self.causes)
        return [reason.phrase for reason in reasons]


def _with_distinct_ids(articles: pl.DataFrame) -> pl.DataFrame:
    """An id may stand both among the candidates and in the history, and the articles made from keywords have none."""
    needs_new_id = ~pl.col("news_id").is_first_distinct() | (pl.col("news_id") == "")
    id_from_row = pl.format("#{}", pl.row_index())
    return articles.with_columns(news_id=pl.when(needs_new_id).then(id_from_row).otherwise("news_id"))


def _between_0_and_1(scores: np.ndarray) -> np.ndarray:
    """Squash the scores, keeping their order. The mean becomes 0.5, and one standard deviation above it 0.75."""
    scores = scores.astype(np.float64)
    standardised = (scores - scores.mean()) / (scores.std() or 1)
    return 0.5 + np.arctan(standardised) / np.pi


def strongest_causes(
    name: str, session: Session, request: Requests, articles: np.ndarray, causes: Sequence[str]
) -> list[str]:
    """For each article, a reason that names the part of the history without which it would score lowest.

    `name` is the model's. `causes` has a name for each part of the request's history.
    """
    history = request.history.values
    tried = range(len(history))[-_TRIED_CAUSES:]  # the last positions of the history
    histories = [history, *(np.delete(history, position) for position in tried)]
    trials = replace(
        request.take(np.zeros(len(histories), np.int64)),  # a copy of the request for each history
        history=Ragged.from_lists([each.tolist() for each in histories]),
        candidates=Ragged.from_lists([articles.tolist()] * len(histories)),
    )
    trial_scores = session.score(trials).reshape(len(histories), len(articles))
    reasons = []
    for scores in trial_scores.T:  # of one article
        with_all = scores[0]
        without_one = scores[1:]
        if len(tried) and without_one.min() < with_all - _ROUNDING:
            strongest = tried[without_one.argmin()]
            reasons.append(f"{name}: because of {causes[strongest]}")
        else:
            reasons.append(f"{name}: through no single earlier article")
    return reasons
