"""What networks are fed: articles and readers as arrays, and training batches with fresh negatives."""

from dataclasses import dataclass, replace

import numpy as np

from dnrcli.ragged import Ragged, compact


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

    def take(self, rows: np.ndarray | slice) -> "Articles":
        lists = (self.title, self.abstract, self.entities, self.tags, self.tag_weights)
        title, abstract, entities, tags, weights = (column.take(rows) for column in lists)
        numbers = (self.topic[rows], self.category[rows], self.identity[rows])
        return Articles(title, abstract, entities, tags, weights, *numbers, self.topics)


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


class Clicked:
    """Training samples: each click that has an unclicked candidate beside it."""

    def __init__(self, candidates: Ragged, labels: np.ndarray, negatives: int) -> None:
        self.unclicked, self.negatives = candidates.where(~labels), negatives
        places = np.flatnonzero(labels)
        rows = candidates.offsets.searchsorted(places, "right") - 1
        usable = self.unclicked.lengths[rows] > 0
        self.rows, self.clicked = rows[usable], candidates.values[places[usable]]

    def __len__(self) -> int:
        return len(self.rows)

    def draw(self, samples: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """[samples, 1 + negatives]: the click, then negatives, which repeat only where there are too few."""
        pool = self.unclicked.take(self.rows[samples])
        shuffled = pool.values[np.argsort(pool.rows() + rng.random(len(pool.values)))]
        places = pool.offsets[:-1, None] + np.arange(self.negatives) % pool.lengths[:, None]
        return np.column_stack([self.clicked[samples], shuffled[places]])


class Batcher:
    def __init__(self, requests: Batch, labels: np.ndarray, negatives: int) -> None:
        self.requests, self.clicks = requests, Clicked(requests.candidates, labels, negatives)

    def __len__(self) -> int:
        return len(self.clicks)

    def batch(self, samples: np.ndarray, rng: np.random.Generator, share: slice) -> Batch:
        """This process's share of the batch. Negatives are drawn for all of it, so that shares agree."""
        drawn = self.clicks.draw(samples, rng)[share]
        candidates = Ragged(drawn.ravel(), np.arange(len(drawn) + 1) * drawn.shape[1])
        return replace(self.requests.take(self.clicks.rows[samples[share]]), candidates=candidates).compact()
