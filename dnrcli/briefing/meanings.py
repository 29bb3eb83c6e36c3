"""Sentence vectors of the articles and keywords at hand, on a scale that is the same for every encoder."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from dnrcli.text.encoder_spec import EncoderSpec
from dnrcli.text.sentences import SentenceEncoder, article_texts

# Invented headlines that are about their keyword without using it, and about none of the others.
_PROBES = {
    "flood": "Homes under water after the river bursts its banks",
    "election": "Voters go to the polls to choose a new parliament",
    "inflation": "Consumer prices rise at the fastest pace in a decade",
    "football": "Striker scores twice as champions win the cup final",
    "vaccine": "Children to be offered a new jab against measles",
    "cyberattack": "Hackers knock a hospital's computer systems offline",
    "wildfire": "Crews battle a blaze that has burnt a whole forest",
    "spaceflight": "Rocket carries three astronauts into orbit",
    "cinema": "Director's new film tops the weekend box office",
    "strike": "Rail workers walk out in a dispute over pay",
}
_BACKGROUND = 30  # articles from which their median cosine with a keyword is that of an unrelated one


@dataclass(frozen=True)
class Meanings:
    articles: np.ndarray  # of length 1, as are the keywords
    keywords: dict[str, np.ndarray]
    unrelated: float  # the cosine of a keyword with a headline about something else
    related: float  # and with one about it
    strangers: float  # the cosine of two unrelated headlines

    @classmethod
    def of(cls, name: str, news: pl.DataFrame, keywords: list[str]) -> "Meanings":
        documents = [*article_texts(news), *_PROBES.values()]
        queries = [*(keyword.strip('"') for keyword in keywords), *_PROBES]
        sentences = SentenceEncoder(EncoderSpec.find(name))
        articles, headlines = np.split(sentences.encode(documents), [news.height])
        typed, words = np.split(sentences.encode(queries, queries=True), [len(keywords)])
        cosines = words @ headlines.T
        others = ~np.eye(len(_PROBES), dtype=bool)
        scale = (cosines[others].mean(), cosines.diagonal().mean(), (headlines @ headlines.T)[others].mean())
        return cls(articles, dict(zip(keywords, typed, strict=True)), *map(float, scale))

    def closeness(self, keywords: list[str]) -> np.ndarray:
        """[articles, keywords]: about 0 for an unrelated article, and 1 for a typical one about the keyword."""
        cosines = self.articles @ np.stack([self.keywords[keyword] for keyword in keywords]).T
        floor = np.maximum(self.unrelated, np.median(cosines, axis=0) if len(cosines) >= _BACKGROUND else -1)
        return (cosines - floor) / max(self.related - self.unrelated, 1e-3)

    def likeness(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Between two sets of vectors: about 0 for unrelated articles, and 1 for the same text."""
        return (first @ second.T - self.strangers) / max(1 - self.strangers, 1e-3)
