"""Metrics beyond accuracy. They describe the top of each list, apart from whether it was clicked.

Each runs from 0 to 1. For example, a higher diversity means a more diverse list.
An article's category here is `catalogue.topic`: its subcategory, or else its category.
"""

import numpy as np
from scipy import sparse

from dnrcli.core.catalogue import NO_TOPIC
from dnrcli.core.past import Past
from dnrcli.core.ragged import Ragged, spans
from dnrcli.errors import InputError

NAMES = ("diversity", "novelty", "coverage", "calibration")
OF_CATEGORIES = ("diversity", "calibration")  # These need the articles' categories.
OF_ALL_LISTS = ("coverage",)  # This is not a mean of independent impressions, so it has no interval and no test.
_CLICKS_AT_ONCE = 2**22  # of the histories


def measure(name: str, top: Ragged, past: Past) -> np.ndarray:
    """A value for each impression of `past`, or NaN where there is none. `top` has each one's best articles."""
    has_categories = past.catalogue.topic.any()  # NO_TOPIC is 0
    if name in OF_CATEGORIES and not has_categories:
        raise InputError(f"{name} goes by the articles' categories, and this dataset has none.")
    functions = {"diversity": diversity, "novelty": novelty, "coverage": coverage, "calibration": calibration}
    with np.errstate(divide="ignore", invalid="ignore"):
        return functions[name](top, past)


def diversity(top: Ragged, past: Past) -> np.ndarray:
    """The share of a list's pairs of articles whose categories differ."""
    counts = _category_counts(top, past)
    length = counts.sum(axis=1)
    # Ordered pairs. An article with itself is a pair of one category, so the subtraction removes those too.
    differing_pairs = length**2 - counts.multiply(counts).sum(axis=1)
    all_pairs = length**2 - length
    return differing_pairs / all_pairs


def novelty(top: Ragged, past: Past) -> np.ndarray:
    """How seldom a list's articles were clicked in this split. An article without a click counts 1.

    This is the self-information of a click on the article, divided by the highest that is possible.
    """
    shown = past.impressions
    clicks = np.bincount(shown.candidates.values[shown.labels.values], minlength=len(past.catalogue))
    per_article = 1 - np.log1p(clicks[top.values]) / np.log1p(clicks.sum())
    return top.with_values(per_article).sums() / top.lengths


def coverage(top: Ragged, past: Past) -> np.ndarray:
    """The mean of these values is the share of the offered articles that reach the top of any list.

    Each such article counts once. Its credit is divided among the lists that have it.
    """
    # `newest=0` leaves out the articles that are only in histories.
    offered = past.named_articles(newest=0) if past.is_click_log else np.unique(past.impressions.candidates.values)
    lists_per_article = np.bincount(top.values)
    credit = top.with_values(1 / lists_per_article[top.values]).sums()
    return credit * len(top) / len(offered)


def calibration(top: Ragged, past: Past) -> np.ndarray:
    """One minus the Jensen-Shannon divergence, in bits, between the categories of the list and of the history."""
    history = past.impressions.history
    values = []
    for span in spans(history.lengths + 1, _CLICKS_AT_ONCE):  # + 1, so that empty histories fill a span too
        listed = _as_shares(_category_counts(top.take(span), past))
        read = _as_shares(_category_counts(history.take(span).lists(), past))
        divergence = _entropy((listed + read) / 2) - (_entropy(listed) + _entropy(read)) / 2
        both_have_categories = (listed.sum(axis=1) > 0) & (read.sum(axis=1) > 0)
        values.append(np.where(both_have_categories, 1 - divergence, np.nan))
    return np.concatenate(values)


def _category_counts(articles: Ragged, past: Past) -> sparse.csr_array:
    """[lists, categories]: how many articles of each list are in each category. Those without one are left out."""
    topics = articles.with_values(past.catalogue.topic[articles.values])
    topics = topics.where(topics.values != NO_TOPIC)
    shape = (len(topics), len(past.catalogue.topics))
    counts = sparse.csr_array((np.ones(len(topics.values)), topics.values, topics.offsets), shape)
    counts.sum_duplicates()
    return counts


def _as_shares(counts: sparse.csr_array) -> sparse.csr_array:
    """Each row divided by its sum. An empty row stays empty."""
    return sparse.diags_array(1 / np.maximum(counts.sum(axis=1), 1)) @ counts


def _entropy(shares: sparse.csr_array) -> np.ndarray:
    """Of each row, in bits."""
    return Ragged(-shares.data * np.log2(shares.data), shares.indptr).sums()
