"""A trained model's view of today's articles."""

import time
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import polars as pl

from dnrcli.briefing.phrases import quoted
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.news import NEWS, as_news
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.errors import InputError
from dnrcli.models.base import Recommender

_HISTORY = 50


class ModelOpinion:
    """Keywords reach the model as its interest and as one-line articles at the end of the history."""

    def __init__(
        self,
        name: str,
        model: Recommender,
        news: pl.DataFrame,
        read: pl.DataFrame,
        keywords: Sequence[str],
        user: str,
        categories: Sequence[str],
    ) -> None:
        if model.refusal:
            raise InputError(
                f"The model {name} cannot make a reading list: {model.refusal}. Leave it out, or use another."
            )
        words = [keyword.strip('"') for keyword in keywords]
        typed = as_news(pl.DataFrame({"title": words}, {"title": pl.String}))
        history = pl.concat([read.select(NEWS.names()), typed])
        self.name = name
        self.causes = [quoted(title) for title in read["title"]] + [f"your interest {w}" for w in words]
        articles = pl.concat([news.select(NEWS.names()), history])
        # An id may stand both among the candidates and in the history, and typed keywords have none.
        repeated = ~pl.col("news_id").is_first_distinct() | (pl.col("news_id") == "")
        articles = articles.with_columns(
            pl.when(repeated).then(pl.format("#{}", pl.row_index())).otherwise("news_id").alias("news_id")
        )
        catalogue = Catalogue(articles)
        self.session = model.session(catalogue)
        lists = (Ragged.from_lists([range(news.height, articles.height)]), Ragged.from_lists([range(news.height)]))
        request = Requests.of(catalogue.readers.add([user or None]), int(time.time()), *lists)
        self.request = replace(request, keywords=(*categories, *words))
        raw = self.session.score(self.request).astype(np.float64)
        self.scores = 0.5 + np.arctan((raw - raw.mean()) / (raw.std() or 1)) / np.pi

    def reasons(self, rows: np.ndarray) -> list[str]:
        chosen = Ragged.from_lists([rows.tolist()])
        own = self.session.reasons(self.request, chosen)
        return own if all(own) else strongest_causes(self.name, self.session, self.request, rows, self.causes)


def strongest_causes(
    name: str, session: Session, request: Requests, articles: np.ndarray, causes: Sequence[str]
) -> list[str]:
    """For each article, the part of the history without which it would score lowest. `causes` name those parts."""
    history = request.history.values
    places = range(max(0, len(history) - _HISTORY), len(history))
    trials = replace(
        request.take(np.zeros(len(places) + 1, np.int64)),
        history=Ragged.from_lists([history.tolist(), *(np.delete(history, place).tolist() for place in places)]),
        candidates=Ragged.from_lists([articles.tolist()] * (len(places) + 1)),
    )
    scores = session.score(trials).reshape(-1, len(articles))
    return [
        f"{name}: because of {causes[places[cause - 1]]}"
        if column[cause] < column[0] - 1e-6
        else f"{name}: through no single earlier article"
        for column, cause in zip(scores.T, scores.argmin(axis=0), strict=True)
    ]
