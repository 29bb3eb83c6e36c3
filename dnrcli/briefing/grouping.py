"""Grouping articles into stories, and relating stories to each other. It only arranges articles, and hides none.

A *story* is a group of articles about one event, and its *lead* is the article that stands for it. The *likeness* of
two articles is their similarity, up to 1. Two articles are *linked* if their likeness reaches a threshold.
"""

import numpy as np
import polars as pl
from scipy import sparse
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import squareform

from dnrcli.briefing.likeness import Likeness
from dnrcli.core.folding import fold_column

BLOCK = 2000  # articles are compared with each other in blocks of this size, so that the time grows linearly
NO_ROW = -1

# Articles of one story have similar relevance scores. So a gap of 0.1 between two scores takes 13% off the likeness.
_SCORE_GAP_PENALTY = 1.3
_UPDATE_MARGIN = 0.05  # to continue an earlier article, a story must exceed the threshold for a link by this much


def story_numbers(titles: pl.Series, rows: np.ndarray, likeness: Likeness, scores: np.ndarray) -> np.ndarray:
    """A story number for each of `rows`. The rows index `titles`, `scores` and the articles of `likeness`.

    Only rows of one block are compared, so the caller sorts them by score. Rows with the same title join one story even
    across blocks.
    """
    clusters = np.arange(len(rows))
    for start in range(0, len(rows) - 1, BLOCK):  # a last block of one row needs no clustering
        block = slice(start, start + BLOCK)
        clusters[block] = start + _clusters(rows[block], likeness, scores)  # `start` keeps blocks' numbers apart
    normalised_titles = fold_column(titles.gather(rows))
    return _joined_groups(pl.Series(clusters), normalised_titles)


def _clusters(rows: np.ndarray, likeness: Likeness, scores: np.ndarray) -> np.ndarray:
    """A cluster's number for each row, by average linkage.

    The articles of a large story have a low average likeness, so the threshold for clustering is low. That also joins
    some unrelated articles. So each cluster is then split: articles stay together only if a chain of links joins them.
    """
    row_scores = scores[rows].astype(np.float32)
    score_gaps = np.abs(row_scores[:, None] - row_scores)
    alike = likeness.within(rows) * (1 - _SCORE_GAP_PENALTY * score_gaps)  # [rows, rows]
    distances = squareform(np.maximum(1 - alike, 0), checks=False)
    tree = linkage(distances, method="average")
    clusters = fcluster(tree, t=1 - likeness.thresholds.story, criterion="distance")
    in_same_cluster = clusters[:, None] == clusters  # [rows, rows]
    links = likeness.linked(rows, rows, alike) & in_same_cluster
    _, components = connected_components(sparse.csr_array(links), directed=False)
    return components


def _joined_groups(*labellings: pl.Series) -> np.ndarray:
    """A group's number for each row. Two rows that have the same label in any labelling are in one group."""
    count = len(labellings[0])
    links = sparse.coo_array((count, count))
    for labels in labellings:
        table = pl.DataFrame({"label": labels}).with_row_index("row")
        first_with_label = table.select(pl.col("row").first().over("label")).to_series().to_numpy()
        edges = (np.arange(count), first_with_label)  # from each row to the first row that has its label
        links += sparse.coo_array((np.ones(count), edges), shape=(count, count))
    _, groups = connected_components(links, directed=False)
    return groups


def echoes(stories: list[np.ndarray], likeness: Likeness) -> np.ndarray:
    """True for each echo: a story whose lead is nearly linked to an article of a higher-ranked story.

    "Nearly" means that their likeness is at most `echo_margin` below the threshold for a link.
    The higher-ranked story must be an original, and not itself an echo.
    `stories` are in rank order. Each is the rows of its articles, with its lead first.
    """
    rows = np.concatenate(stories)
    starts = np.cumsum([0, *map(len, stories[:-1])])  # where each story begins in `rows`
    leads = rows[starts]
    least_likeness = likeness.thresholds.link - likeness.thresholds.echo_margin
    article_is_near = likeness.between(rows, leads) >= least_likeness  # [articles, leads]
    # A story is near a lead if any of its articles is.
    story_is_near = np.logical_or.reduceat(article_is_near, starts)  # [stories, leads]
    is_echo = np.zeros(len(stories), bool)
    for story in range(len(stories)):
        higher_ranked = slice(0, story)
        is_near_this_lead = story_is_near[higher_ranked, story]
        is_original = ~is_echo[higher_ranked]
        is_echo[story] = (is_near_this_lead & is_original).any()
    return is_echo


def continued_rows(leads: np.ndarray, earlier: np.ndarray, likeness: Likeness) -> np.ndarray:
    """For each lead, the row of the earlier article whose story it continues, or NO_ROW.

    `leads` and `earlier` both hold rows of `likeness`. Of several linked earlier articles, the most similar is chosen.
    """
    continued = np.full(len(leads), NO_ROW)
    if not len(earlier):
        return continued
    for start in range(0, len(leads), BLOCK):
        block = slice(start, start + BLOCK)
        alike = likeness.between(leads[block], earlier)  # [leads of the block, earlier]
        is_linked = likeness.linked(leads[block], earlier, alike - _UPDATE_MARGIN)
        nearest = np.where(is_linked, alike, 0).argmax(axis=1)
        continued[block] = np.where(is_linked.any(axis=1), earlier[nearest], NO_ROW)
    return continued
