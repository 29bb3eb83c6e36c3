"""How near each article is to a reader's keywords."""

from dataclasses import dataclass

import numpy as np

from dnrcli.reading.terms import Terms

_HOPS = 6
_KEPT = 0.1  # of the seeds' weight, in each hop
_RARE = 5  # articles added to each term's count, so that one chance meeting means little
_CLOSE = 0.45  # a cosine with a keyword that counts as a match
_MATCHED = 0.8


@dataclass(frozen=True)
class Meanings:
    """Sentence vectors of length 1."""

    articles: np.ndarray
    keywords: np.ndarray


def widen(terms: Terms, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Spread weight from the seed articles to their terms, and from those to other articles.

    Gives a weight for each article, at most 1, and one for each term. Only what occurs with the seeds more often than
    chance would have it is above 0.
    """
    present = terms.present
    if not seeds.any():
        return np.zeros(len(seeds)), np.zeros(present.shape[1])
    counts, lengths = present.sum(axis=0), np.maximum(present.sum(axis=1), 1)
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
    """`scores` run from 0 to 1, and as many of the first `count` articles reach 0.5 as match a keyword."""

    def __init__(self, terms: Terms, count: int, keywords: list[str], meanings: Meanings | None) -> None:
        self.terms, self.keywords = terms, keywords
        self.matches = np.stack([terms.match(keyword) for keyword in keywords], axis=1)
        seeds = (self.matches / np.sqrt(np.maximum(self.matches.sum(axis=0), 1))).sum(axis=1)
        self.related, self.term_weights = widen(terms, seeds)
        strength = self.matches.max(axis=1)
        matched = strength >= _MATCHED
        self.cosines = None if meanings is None else meanings.articles @ meanings.keywords.T
        if meanings is None or self.cosines is None:
            evidence = 2 * self.related + self.matches.sum(axis=1) + 10 * matched
        else:
            # An article about the interest may pass one that only has its word, unless the word was in quotes.
            quoted = (self.matches[:, [keyword.startswith('"') for keyword in keywords]] > 0).any(axis=1)
            evidence = self._by_meaning(meanings.articles, self.cosines) + 0.5 * strength + 10 * quoted
            matched |= self.cosines.max(axis=1) >= _CLOSE
        self.scores = _calibrated(evidence[:count], int(matched[:count].sum()))

    def _by_meaning(self, vectors: np.ndarray, cosines: np.ndarray) -> np.ndarray:
        """Nearness to the keywords, and to the mean of the articles that are nearest to them."""
        centred, nearest = vectors - vectors.mean(axis=0), max(1, min(len(vectors) // 10, 10), len(vectors) // 50)
        direct, related = _standard(_standard(cosines).max(axis=1) + cosines.max(axis=1)), _standard(self.related)
        evidence = direct + 0.25 * related
        for _ in range(2):
            centre = centred[np.argsort(-evidence, kind="stable")[:nearest]].mean(axis=0)
            evidence = 0.4 * direct + 0.25 * related + _standard(centred @ centre)
        return evidence

    def reasons(self, row: int) -> list[str]:
        def named(chosen: np.ndarray) -> str:
            return ", ".join(keyword for keyword, yes in zip(self.keywords, chosen, strict=True) if yes)

        if whole := named(self.matches[row] >= _MATCHED):
            return [f"matches {whole}"]
        found = [f"matches part of {part}"] if (part := named(self.matches[row] > 0)) else []
        if self.cosines is not None and (cosine := self.cosines[row].max()) > 0.15:
            degree = "close" if cosine >= _CLOSE else "somewhat near"
            found.append(f"{degree} in meaning to {self.keywords[self.cosines[row].argmax()]}")
        if self.related[row] > 0 and (words := self.terms.strongest(row, self.term_weights)):
            found.append(f"mentions {words}, linked in these articles to {named(self.matches.max(axis=0) > 0)}")
        return found


def _calibrated(evidence: np.ndarray, matches: int) -> np.ndarray:
    """Scores in the order of the evidence. The first `matches` are from 0.5 to 1, and the others below 0.45."""
    ordered = np.sort(evidence)[::-1]
    upper = evidence >= ordered[matches - 1] if matches else np.zeros(len(evidence), bool)
    scores = np.zeros(len(evidence))
    if upper.any():
        scores[upper] = 0.6 + 0.35 * (1 - np.exp((ordered[matches - 1] - evidence[upper]) / 2))
    if not upper.all():
        rest = evidence[~upper]
        scores[~upper] = 0.45 * (rest - rest.min()) / max(np.ptp(rest), 1.0)
    return scores
