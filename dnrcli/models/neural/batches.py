"""What networks are fed: articles and readers as arrays."""

from dataclasses import dataclass, replace

import numpy as np

from dnrcli.core.ragged import Ragged, compact


@dataclass(frozen=True)
class Phrases:
    """Categories or keywords. A known one has a row in a trained table; a new one has row 0 and its own vector."""

    rows: np.ndarray  # [phrases]
    extra: np.ndarray  # [phrases, word width], zero for the known


@dataclass(frozen=True)
class Articles:
    """One row an article. The fields that a network does not ask for are empty."""

    title: Ragged  # words; never empty
    abstract: Ragged  # words
    entities: Ragged  # one for each word of the title; 0 for none
    tags: Ragged  # the words of the article's tags
    tag_weights: Ragged  # their TF-IDF
    topic: np.ndarray  # the subcategory or else the category, as a place in `topics`
    category: np.ndarray  # a place in `topics`
    identity: np.ndarray  # 0 for an article that training did not meet
    topics: Phrases

    def __len__(self) -> int:
        return len(self.title)

    def _lists(self) -> tuple[Ragged, ...]:
        return self.title, self.abstract, self.entities, self.tags, self.tag_weights

    def _numbers(self) -> tuple[np.ndarray, ...]:
        return self.topic, self.category, self.identity

    def take(self, rows: np.ndarray | slice) -> "Articles":
        title, abstract, entities, tags, weights = (column.take(rows) for column in self._lists())
        topic, category, identity = (column[rows] for column in self._numbers())
        return Articles(title, abstract, entities, tags, weights, topic, category, identity, self.topics)

    def extended(self, more: "Articles") -> "Articles":
        """These rows and then those of `more`, whose topics begin with these."""
        title, abstract, entities, tags, weights = map(
            Ragged.concatenate, zip(self._lists(), more._lists(), strict=True)
        )
        topic, category, identity = map(np.concatenate, zip(self._numbers(), more._numbers(), strict=True))
        return Articles(title, abstract, entities, tags, weights, topic, category, identity, more.topics)


@dataclass(frozen=True)
class Batch:
    """Requests, one a row, over a table of articles."""

    articles: Articles
    user: np.ndarray  # 0 for a user that training did not meet
    history: Ragged  # rows of `articles`, oldest first
    candidates: Ragged  # rows of `articles`
    interest: Ragged  # places in `keywords`
    keywords: Phrases

    def __len__(self) -> int:
        return len(self.user)

    def take(self, rows: np.ndarray | slice) -> "Batch":
        lists = (self.history.take(rows), self.candidates.take(rows), self.interest.take(rows))
        return Batch(self.articles, self.user[rows], *lists, self.keywords)

    def compact(self) -> "Batch":
        """The same requests over only the articles that they name, each once."""
        distinct, history, candidates = compact(self.history, self.candidates, len(self.articles))
        return replace(self, articles=self.articles.take(distinct), history=history, candidates=candidates)
