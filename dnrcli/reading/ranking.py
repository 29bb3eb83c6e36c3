"""One score, and its reasons, from a reader's keywords, feedback and model."""

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.core.news import NEWS
from dnrcli.errors import InputError
from dnrcli.reading.by_model import ModelOpinion
from dnrcli.reading.relevance import Meanings, Relevance
from dnrcli.reading.taste import Taste
from dnrcli.reading.terms import Terms
from dnrcli.tags.reader import Reader
from dnrcli.text import pretrained
from dnrcli.text.sentences import SMALL_ENGLISH, SentenceEncoder, article_texts, choose_encoder

_REMEMBERED = 200  # newest liked articles, and as many skipped ones


class Ranking:
    def __init__(
        self,
        articles: pl.DataFrame,
        keywords: list[str],
        liked: pl.DataFrame,
        skipped: pl.DataFrame,
        reader: Reader[str],
        encoder: str,
        opinion: ModelOpinion | None = None,
    ) -> None:
        """`encoder` is a name, `none`, or `auto` for the default one if it can be had."""
        liked, skipped, count = liked.tail(_REMEMBERED), skipped.tail(_REMEMBERED), articles.height
        news = pl.concat([articles.select(NEWS.names()), liked, skipped])
        self.terms, self.opinion = Terms(news), opinion
        meanings = _meanings(encoder, news, keywords) if keywords or news.height > count else None
        self.relevance = Relevance(self.terms, count, keywords, meanings) if keywords else None
        rated = np.split(np.arange(count, news.height), [liked.height])
        self.taste = Taste(news, self.terms, rated[0], rated[1], reader, meanings.articles if meanings else None)
        scores = self.taste.liking[:count]
        if self.relevance:
            scores = 1 - (1 - self.relevance.scores) * (1 - 0.7 * scores)
        if opinion:
            scores = (scores + opinion.scores) / 2 if keywords or liked.height else opinion.scores
        elif not keywords and skipped.height:
            scores = 0.05 + 0.95 * scores  # so that a skip has something to lower
        self.scores = scores * (1 - 0.8 * self.taste.distaste[:count])

    def reasons(self, rows: np.ndarray) -> list[str]:
        found = [
            (self.relevance.reasons(row) if self.relevance else []) + self.taste.reasons(row) for row in rows.tolist()
        ]
        if self.opinion and len(rows):
            found = [[*own, model] for own, model in zip(found, self.opinion.reasons(rows), strict=True)]
        return ["; ".join(parts) or "matches nothing in particular" for parts in found]


def _meanings(encoder: str, news: pl.DataFrame, keywords: list[str]) -> Meanings | None:
    automatic = encoder.lower() == "auto"
    if encoder.lower() == "none" or (automatic and not pretrained.installed()):
        return None
    name = choose_encoder(None if automatic else encoder, news["title"], SMALL_ENGLISH)
    try:
        vectors = SentenceEncoder(name).encode([*article_texts(news), *(keyword.strip('"') for keyword in keywords)])
    except InputError:
        if not automatic:
            raise
        progress.note(f"{name} could not be loaded, so this list goes by words alone.")
        return None
    return Meanings(vectors[: news.height], vectors[news.height :])
