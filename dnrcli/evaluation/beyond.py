"""What the top of each list is like, apart from being clicked.

Each metric runs from 0 to 1, and higher is more of it.
"""

import numpy as np
from scipy import sparse

from dnrcli.core.catalogue import NO_TOPIC
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged, spans
from dnrcli.errors import InputError

NAMES = ("diversity", "novelty", "coverage", "calibration")
OF_CATEGORIES = ("diversity", "calibration")
OF_ALL_LISTS = ("coverage",)  # not a mean of independent impressions, so it has no interval and no test
_CLICKS_AT_ONCE = 2**22


def measure(name: str, top: Ragged, past: Past) -> np.ndarray:
    """A value for each impression of `past`, whose best articles are `top`; NaN where it has none."""
    if name in OF_CATEGORIES and not past.catalogue.topic.any():
        raise InputError(f"{name} goes by the articles' categories, and this dataset has none.")
    with np.errstate(divide="ignore", invalid="ignore"):
        return {"diversity": diversity, "novelty": novelty, "coverage": coverage, "calibration": calibration}[name](
            top, past
        )


def _categories(articles: Ragged, past: Past) -> sparse.csr_array:
    """[lists, categories] counts. Articles without a category are left out."""
    topics = articles.like(past.catalogue.topic[articles.values])
    topics = topics.where(topics.values != NO_TOPIC)
    counts = sparse.csr_array(
        (np.ones(len(topics.values)), topics.values, topics.offsets), (len(topics), len(past.catalogue.topics))
    )
    counts.sum_duplicates()
    return counts


def diversity(top: Ragged, past: Past) -> np.ndarray:
    """The share of a list's pairs whose categories differ."""
    counts = _categories(top, past)
    size = counts.sum(axis=1)
    return (size**2 - counts.multiply(counts).sum(axis=1)) / (size**2 - size)


def novelty(top: Ragged, past: Past) -> np.ndarray:
    """The mean self-information of a click on each article in this split, over that of an article that none clicked."""
    shown = past.impressions
    clicks = np.bincount(shown.candidates.values[shown.labels.values], minlength=len(past.catalogue))
    return top.like(1 - np.log1p(clicks[top.values]) / np.log1p(clicks.sum())).sums() / top.lengths


def coverage(top: Ragged, past: Past) -> np.ndarray:
    """The share of the offered articles that reach any top. Each counts once, shared among the lists that have it."""
    offered = past.named_articles(newest=0) if past.pooled else np.unique(past.impressions.candidates.values)
    return top.like(1 / np.bincount(top.values)[top.values]).sums() * len(top) / len(offered)


def calibration(top: Ragged, past: Past) -> np.ndarray:
    """One less the Jensen-Shannon divergence, in bits, between the categories of the list and of the history."""
    history = past.impressions.history
    values = []
    for span in spans(history.lengths + 1, _CLICKS_AT_ONCE):
        counts = [_categories(lists, past) for lists in (top.take(span), history.take(span).lists())]
        sizes = [part.sum(axis=1) for part in counts]
        listed, read = (
            sparse.diags_array(1 / np.maximum(size, 1)) @ part for size, part in zip(sizes, counts, strict=True)
        )
        divergence = _entropy((listed + read) / 2) - (_entropy(listed) + _entropy(read)) / 2
        values.append(np.where(sizes[0] * sizes[1] > 0, 1 - divergence, np.nan))
    return np.concatenate(values)


def _entropy(shares: sparse.csr_array) -> np.ndarray:
    return Ragged(-shares.data * np.log2(shares.data), shares.indptr).sums()
