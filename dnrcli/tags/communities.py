"""Groups of tags that keep each other's company."""

import networkx
import numpy as np
import polars as pl

NONE = -1
_CORE = 2500  # the commonest tags, among which communities are found
_EDGES = 8  # of each of those


def communities(tags: pl.DataFrame, count: int, most: int) -> np.ndarray:
    """Each tag's community, the one with the most articles first; NONE beyond the `most` largest.

    `tags` has `article` and `number`, a tag's place among all `count` from the commonest on. Louvain's method groups
    the common tags by the articles that they share. A rarer tag joins the community that it meets most often.
    """
    core = tags.filter(pl.col("number") < _CORE).with_columns(articles=pl.len().over("number"))
    pairs = core.join(core, "article").filter(pl.col("number") != pl.col("number_right"))
    cosine = pl.len() / (pl.first("articles").sqrt() * pl.first("articles_right").sqrt())
    pairs = (
        pairs.group_by("number", "number_right")
        .agg(weight=cosine)
        .sort("weight", "number", "number_right", descending=[True, False, False])
    )
    graph = networkx.Graph()
    graph.add_weighted_edges_from(pairs.filter(pl.int_range(pl.len()).over("number") < _EDGES).iter_rows())
    sizes = np.bincount(tags["number"], minlength=count)
    found = np.full(count, NONE)
    groups = [list(group) for group in networkx.community.louvain_communities(graph, seed=0)]
    for place, group in enumerate(sorted(groups, key=lambda group: -sizes[group].sum())[:most]):
        found[group] = place
    placed = tags.with_columns(community=found[tags["number"].to_numpy()])
    met = tags.filter(pl.col("number") >= _CORE).join(
        placed.filter(pl.col("community") != NONE).drop("number"), "article"
    )
    votes = met.group_by("number").agg(pl.col("community").mode().min())
    found[votes["number"].to_numpy()] = votes["community"].to_numpy()
    return found
