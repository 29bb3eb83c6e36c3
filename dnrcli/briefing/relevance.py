"""How near each article is to one topic's keywords."""

import numpy as np

from dnrcli.briefing.meanings import Meanings
from dnrcli.briefing.terms import Terms

_HOPS = 6
_KEPT = 0.1  # of the seeds' weight, in each hop
_RARE = 5  # articles added to each term's count, so that one chance meeting means little
_CLOSE, _NEAR = 0.9, 0.4  # closeness in meaning that puts an article on topic, and that is worth naming
# Weights of the evidence, chosen on the development keywords of tests/benchmarks/reading.py.
_SHARPNESS = 4  # a mention outside the title is often in passing
_MATCH = 0.6
_COMPANY = 0.6
_CLOSENESS = 0.4
_MEANING = 0.08


def widen(terms: Terms, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Spread weight from the seed articles to their terms, and from those to other articles.

    Gives a weight for each article, at most 1, and one for each term. Only what occurs with the seeds more often than
    chance would have it is above 0.
    """
    present = terms.present
    if not seeds.any():
        return np.zeros(len(seeds)), np.zeros(present.shape[1])
    counts = present.sum(axis=0)
    lengths = np.maximum(present.sum(axis=1), 1)
    weights = seeds
    for _ in range(_HOPS):
        by_term = present.T @ (weights - weights.mean()) / (counts + _RARE) * (counts > 1)
        by_article = present @ by_term / lengths**0.75
        reached = np.maximum(by_article, 0) ** 0.75
        weights = _KEPT * seeds + (1 - _KEPT) * reached * seeds.sum() / max(reached.sum(), 1e-12)
    return by_article / max(np.abs(by_article).max(), 1e-12), by_term


def _standard(values: np.ndarray) -> np.ndarray:
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-6)


class Relevance:
    """An article is `on_topic` if it has a keyword, or is close to one in meaning.

    `degree` runs from 0 to 1, both among those that are and among those that are not.
    """

    def __init__(self, terms: Terms, keywords: list[str], meanings: Meanings | None) -> None:
        self.terms = terms
        self.keywords = keywords
        self.matches = np.stack([terms.match(keyword) for keyword in keywords], axis=1)
        seeds = (self.matches / np.sqrt(np.maximum(self.matches.sum(axis=0), 1))).sum(axis=1)
        self.company, self.term_weights = widen(terms, seeds)
        self.matched: np.ndarray = self.matches.max(axis=1) > 0
        self.closeness = np.zeros(self.matches.shape) if meanings is None else meanings.closeness(keywords)
        literal = np.array([keyword.startswith('"') for keyword in keywords])
        self.about = (self.matches > 0) | ((self.closeness >= _CLOSE) & ~literal)  # [articles, keywords]
        self.on_topic: np.ndarray = self.about.max(axis=1)
        evidence = _MATCH * (self.matches**_SHARPNESS).sum(axis=1)
        if meanings is None:
            wider = self.company
            evidence += _COMPANY * np.maximum(wider, 0)
        else:
            wider = self._by_meaning(meanings.articles)
            evidence += _CLOSENESS * self.closeness.max(axis=1) + _MEANING * wider
        wider = (wider - wider.min()) / max(np.ptp(wider), 1.0)
        self.degree = np.where(self.on_topic, 1 - np.exp(-np.maximum(evidence, 0)), wider)

    def _by_meaning(self, vectors: np.ndarray) -> np.ndarray:
        """Nearness to the keywords, and to the mean of the articles that are nearest to them, in
        standard deviations.
        """
        centred = vectors - vectors.mean(axis=0)
        nearest = max(1, min(len(vectors) // 10, 10), len(vectors) // 50)
        direct = _standard(_standard(self.closeness).max(axis=1) + self.closeness.max(axis=1) / 2)
        company = _standard(self.company)
        evidence = direct + 0.25 * company
        for _ in range(2):
            centre = centred[np.argsort(-evidence, kind="stable")[:nearest]].mean(axis=0)
            evidence = 0.4 * direct + 0.25 * company + _standard(centred @ centre)
        return evidence

    def reason(self, row: int) -> str:
        """Empty if nothing ties the article to the topic."""
        if self.matched[row]:
            strongest = np.argsort(-self.matches[row], kind="stable")[:2]
            return "matches " + ", ".join(self.keywords[place] for place in strongest if self.matches[row, place])
        if self.closeness[row].max() >= _NEAR:
            nearest = self.keywords[self.closeness[row].argmax()]
            return f"{'close' if self.on_topic[row] else 'somewhat near'} in meaning to {nearest}"
        words = self.company[row] > 0 and self.terms.strongest(row, self.term_weights)
        return f"mentions {words}, as today's matches do" if words else ""
