"""How near each article is to one topic's keywords. The weights were chosen with tests/benchmarks/reading.py."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from dnrcli.briefing.keywords import wants_a_quoted_phrase
from dnrcli.briefing.meanings import Meanings
from dnrcli.briefing.terms import Terms

# Spreading weight between articles and terms
_HOPS = 6
_RESTART = 0.1  # the share of the weight that goes back to the seeds in each hop
_SMOOTHING = 5  # articles added to each term's count, so that one chance meeting means little
_DAMPING = 0.75  # an exponent; it keeps long articles, and strong ones, from taking all the weight

# Closeness in meaning, on the scale of `Meanings.closeness`
_CLOSE = 0.9  # this closeness puts an article on the topic
_NEAR = 0.4  # this closeness is worth naming as a reason

# The evidence that an article is on the topic is a weighted sum
_MATCH_WEIGHT = 0.6
_MATCH_EXPONENT = 4  # it weakens a match outside the title, which is often a passing mention
_ASSOCIATION_WEIGHT = 0.6  # without an encoder
_CLOSENESS_WEIGHT = 0.4  # with an encoder
_FEEDBACK_WEIGHT = 0.08  # with an encoder

# Pseudo-relevance feedback: the best articles so far say what the topic is about today
_FEEDBACK_ROUNDS = 2
_FEEDBACK_KEYWORD_WEIGHT = 0.4
_FEEDBACK_ASSOCIATION_WEIGHT = 0.25
_FEEDBACK_ABSOLUTE_WEIGHT = 0.5

_KEYWORDS_IN_A_REASON = 2
_TINY = 1e-12  # in place of a divisor of 0


def spread(terms: Terms, seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Spread weight from the seed articles to their terms, from those to other articles, and so on.

    `seeds` is [articles]: the starting weights. Gives a weight for each article, at most 1, and a weight for each term.
    A weight is above 0 only for what occurs with the seeds more often than by chance.
    """
    present = terms.present  # [articles, terms]: 1 where the article has the term
    if not seeds.any():
        return np.zeros(len(seeds)), np.zeros(present.shape[1])
    articles_with_term = present.sum(axis=0)
    is_shared = articles_with_term > 1  # a term that only one article has cannot lead to another article
    terms_in_article = np.maximum(present.sum(axis=1), 1)
    weights = seeds
    for _ in range(_HOPS):
        above_chance = present.T @ (weights - weights.mean())  # [terms]
        by_term = above_chance / (articles_with_term + _SMOOTHING) * is_shared
        by_article = (present @ by_term) / terms_in_article**_DAMPING
        reached = np.maximum(by_article, 0) ** _DAMPING
        passed_on = (1 - _RESTART) * reached * seeds.sum() / max(reached.sum(), _TINY)  # the total weight stays
        weights = _RESTART * seeds + passed_on
    return by_article / max(np.abs(by_article).max(), _TINY), by_term


@dataclass(frozen=True)
class Relevance:
    """What ties each article to one topic."""

    terms: Terms
    keywords: list[str]
    matches: np.ndarray  # [articles, keywords]: 1 in the title, less in a later field, and 0 if it is absent
    closeness: np.ndarray  # [articles, keywords]: in meaning; 0 without an encoder
    about: np.ndarray  # [articles, keywords]: True if it has the keyword, or is close to it in meaning
    association: np.ndarray  # [articles]: how typical its terms are of the articles that have a keyword; see `spread`
    term_weights: np.ndarray  # [terms]: how typical each term is of those articles
    # [articles]: from 0 to 1. The articles on the topic and those off it have separate scales, so a degree can be
    # compared only within one of these two groups.
    degree: np.ndarray

    @classmethod
    def of(cls, terms: Terms, keywords: list[str], meanings: Meanings | None) -> "Relevance":
        """`terms` has the articles' words. `meanings` has their sentence vectors, and is None without an encoder."""
        matches = np.stack([terms.match(keyword) for keyword in keywords], axis=1)
        commonness = np.sqrt(np.maximum(matches.sum(axis=0), 1))  # a common keyword's matches each weigh less
        association, term_weights = spread(terms, seeds=(matches / commonness).sum(axis=1))
        evidence = _MATCH_WEIGHT * (matches**_MATCH_EXPONENT).sum(axis=1)
        # `indirect` is [articles]: evidence that needs no match. Articles off the topic are ordered by it alone.
        if meanings is None:
            closeness = np.zeros(matches.shape)
            indirect = association
            evidence += _ASSOCIATION_WEIGHT * np.maximum(association, 0)
        else:
            closeness = meanings.closeness(keywords)
            indirect = _with_feedback(meanings.articles, closeness, association)
            evidence += _CLOSENESS_WEIGHT * closeness.max(axis=1) + _FEEDBACK_WEIGHT * indirect
        is_quoted = np.array([wants_a_quoted_phrase(keyword) for keyword in keywords])
        is_close = (closeness >= _CLOSE) & ~is_quoted  # a quoted keyword must occur as written
        is_close &= ~np.stack([terms.rules_out(keyword) for keyword in keywords], axis=1)
        about = (matches > 0) | is_close
        degree_on_topic = 1 - np.exp(-np.maximum(evidence, 0))
        # Min-max scaling. A range below 1 is not stretched, so that tiny differences stay tiny.
        degree_off_topic = (indirect - indirect.min()) / max(np.ptp(indirect), 1.0)
        return cls(
            terms=terms,
            keywords=keywords,
            matches=matches,
            closeness=closeness,
            about=about,
            association=association,
            term_weights=term_weights,
            degree=np.where(about.any(axis=1), degree_on_topic, degree_off_topic),
        )

    @cached_property
    def matched(self) -> np.ndarray:
        """[articles]: True if it has a keyword."""
        return self.matches.max(axis=1) > 0

    @cached_property
    def on_topic(self) -> np.ndarray:
        """[articles]: True if it is about any keyword."""
        return np.asarray(self.about.any(axis=1))

    def reason(self, row: int) -> str:
        """A phrase that says why the article in this row fits the topic. It is empty if nothing ties the two."""
        if self.matched[row]:
            strongest = np.argsort(-self.matches[row], kind="stable")[:_KEYWORDS_IN_A_REASON]
            found = [self.keywords[column] for column in strongest if self.matches[row, column]]
            return "matches " + ", ".join(self.terms.matched_words(keyword, row) for keyword in found)
        if self.closeness[row].max() >= _NEAR:
            nearest = self.keywords[self.closeness[row].argmax()]
            return f"{'close' if self.on_topic[row] else 'somewhat near'} in meaning to {nearest}"
        if self.association[row] > 0:
            words = self.terms.strongest(row, self.term_weights)
            if words:
                return f"mentions {words}, as today's matches do"
        return ""


def _with_feedback(vectors: np.ndarray, closeness: np.ndarray, association: np.ndarray) -> np.ndarray:
    """[articles]: nearness to the keywords, and to the mean vector of the best articles, in standard deviations."""
    centred = vectors - vectors.mean(axis=0)
    best_count = _best_count(len(vectors))
    # An article counts by its best keyword, in two ways: compared with the other articles, and by plain closeness.
    relative = _standardised(closeness).max(axis=1)
    absolute = closeness.max(axis=1)
    by_keywords = _standardised(relative + _FEEDBACK_ABSOLUTE_WEIGHT * absolute)
    by_association = _FEEDBACK_ASSOCIATION_WEIGHT * _standardised(association)
    evidence = by_keywords + by_association
    for _ in range(_FEEDBACK_ROUNDS):
        best = np.argsort(-evidence, kind="stable")[:best_count]
        by_best = _standardised(centred @ centred[best].mean(axis=0))
        evidence = _FEEDBACK_KEYWORD_WEIGHT * by_keywords + by_association + by_best
    return evidence


def _best_count(articles: int) -> int:
    """How many of the best articles give feedback.

    With up to 100 articles it is a tenth of them. With 100 to 500 it is ten. With more it is a fiftieth of them.
    """
    return max(1, min(articles // 10, 10), articles // 50)


def _standardised(values: np.ndarray) -> np.ndarray:
    """Each column gets the mean 0 and the standard deviation 1."""
    return (values - values.mean(axis=0)) / np.maximum(values.std(axis=0), 1e-6)
