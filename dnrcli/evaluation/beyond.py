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
OF_ALL_LISTS = ("coverage",)  # Its values depend on each other, so it gets no confidence interval or test.
_CLICKS_AT_ONCE = 2**22  # Calibration takes the histories in batches of about this many clicks.


def measure(name: str, top: Ragged, past: Past) -> np.ndarray:
    """A value for each impression of `past`, or NaN where there is none.

    `past` is the split that is measured. `top` has a list for each of its impressions: the best-ranked articles.
    """
    has_categories = past.catalogue.topic.any()  # an article without a category has NO_TOPIC, which is 0
    if name in OF_CATEGORIES and not has_categories:
        raise InputError(f"{name} goes by the articles' categories, and this dataset has none.")
    functions = {"diversity": diversity, "novelty": novelty, "coverage": coverage, "calibration": calibration}
    with np.errstate(divide="ignore", invalid="ignore"):  # 0 / 0 gives the NaN of a list that has no value
        return functions[name](top, past)


def diversity(top: Ragged, past: Past) -> np.ndarray:
    """The share of a list's pairs of articles whose categories differ."""
    counts = _category_counts(top, past)
    length = counts.sum(axis=1)
    # Pairs are ordered, so (a, b) and (b, a) both count. `length**2` also pairs each article with itself. But so does
    # `pairs_of_one_category`, so these pairs cancel out in `differing_pairs`.
    pairs_of_one_category = counts.multiply(counts).sum(axis=1)
    differing_pairs = length**2 - pairs_of_one_category
    all_pairs = length**2 - length
    return differing_pairs / all_pairs


def novelty(top: Ragged, past: Past) -> np.ndarray:
    """How seldom a list's articles were clicked in this split. An article without a click counts 1.

    An article's novelty is 1 - log(1 + its clicks) / log(1 + all clicks), which is its normalised self-information.
    """
    shown = past.impressions
    clicked_articles = shown.candidates.values[shown.labels.values]
    clicks = np.bincount(clicked_articles, minlength=len(past.catalogue))  # by article number
    popularity = np.log1p(clicks[top.values]) / np.log1p(clicks.sum())  # from 0 to 1, for each article of each list
    return top.with_values(1 - popularity).sums() / top.lengths


def coverage(top: Ragged, past: Past) -> np.ndarray:
    """Coverage is the share of the offered articles that reach the top of any list.

    Like the other metrics, it is given as one value for each list, and the mean of these values is the coverage.
    For that, each article that reaches a top has a credit of 1, which is divided among the lists that have it.
    """
    # A click log has no shown lists, so it offers a pool of recent articles. `named_articles` includes that pool, and
    # `newest=0` leaves out the articles that are only in histories.
    offered = past.named_articles(newest=0) if past.is_click_log else np.unique(past.impressions.candidates.values)
    lists_per_article = np.bincount(top.values)
    credit = top.with_values(1 / lists_per_article[top.values]).sums()
    return credit * len(top) / len(offered)  # Taking the mean will divide by `len(top)` again.


def calibration(top: Ragged, past: Past) -> np.ndarray:
    """One minus the Jensen-Shannon divergence, in bits, between the categories of the list and of the history."""
    history = past.impressions.history
    values = []
    # A span is a slice of the impressions. The + 1 limits its length even if the histories are empty.
    for span in spans(history.lengths + 1, _CLICKS_AT_ONCE):
        # Both are [impressions, categories].
        listed = _as_shares(_category_counts(top.take(span), past))
        read = _as_shares(_category_counts(history.take(span).lists(), past))
        mixture = (listed + read) / 2
        mean_entropy = (_entropy(listed) + _entropy(read)) / 2
        divergence = _entropy(mixture) - mean_entropy
        both_have_categories = (listed.sum(axis=1) > 0) & (read.sum(axis=1) > 0)
        values.append(np.where(both_have_categories, 1 - divergence, np.nan))
    return np.concatenate(values)


def _category_counts(articles: Ragged, past: Past) -> sparse.csr_array:
    """[lists, categories]: how many articles of each list are in each category. Articles without one are ignored."""
    topics = articles.with_values(past.catalogue.topic[articles.values])
    topics = topics.where(topics.values != NO_TOPIC)
    shape = (len(topics), len(past.catalogue.topics))
    ones = np.ones(len(topics.values))  # Each article puts a 1 in its list's row and its category's column.
    counts = sparse.csr_array((ones, topics.values, topics.offsets), shape)
    counts.sum_duplicates()
    return counts


def _as_shares(counts: sparse.csr_array) -> sparse.csr_array:
    """Each row divided by its sum. An empty row stays empty."""
    row_sums = np.maximum(counts.sum(axis=1), 1)
    return sparse.diags_array(1 / row_sums) @ counts


def _entropy(shares: sparse.csr_array) -> np.ndarray:
    """The entropy of each row, in bits."""
    terms = -shares.data * np.log2(shares.data)  # one for each share that is not zero
    return Ragged(terms, offsets=shares.indptr).sums()
