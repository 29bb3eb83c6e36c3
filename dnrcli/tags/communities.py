"""Communities: groups of tags that often share articles."""

import networkx
import numpy as np
import polars as pl

NONE = -1  # the community of a tag that is in none
_COMMON_TAGS = 2500  # Communities are found among this many of the commonest tags.
_EDGES_PER_TAG = 8  # In the graph, each tag is joined to this many of the tags that are most like it.


def communities(tags: pl.DataFrame, tag_count: int, most: int) -> np.ndarray:
    """[tag_count]: each tag's community. Community 0 is the largest, and only the `most` largest are kept.

    `tags` has a row for each tag of each article: `article`, and the tag's `number`. Tags are numbered from 0 to
    `tag_count - 1`, the commonest first. Louvain's method groups the common tags. Each rarer tag then joins the
    community that it most often shares an article with.
    """
    is_common = pl.col("number") < _COMMON_TAGS
    graph = _co_occurrence_graph(tags.filter(is_common))
    groups = [list(group) for group in networkx.community.louvain_communities(graph, seed=0)]
    articles_per_tag = np.bincount(tags["number"], minlength=tag_count)
    groups.sort(key=lambda group: -articles_per_tag[group].sum())  # the group whose tags are used most comes first

    community_of = np.full(tag_count, NONE)
    for community, group in enumerate(groups[:most]):
        community_of[group] = community

    # In an article that has a rare tag, each tag with a community casts a vote for the rare tag to join it.
    tag_numbers = tags["number"].to_numpy()
    placed = tags.select("article", community=community_of[tag_numbers])
    placed = placed.filter(pl.col("community") != NONE)
    votes = tags.filter(~is_common).join(placed, "article")
    most_voted = pl.col("community").mode().min()  # In a tie the lowest number wins, which is the largest community.
    winners = votes.group_by("number").agg(most_voted)
    community_of[winners["number"].to_numpy()] = winners["community"].to_numpy()
    return community_of


def _co_occurrence_graph(tags: pl.DataFrame) -> networkx.Graph:
    """Joins each tag to the tags that are most like it. An edge's weight is the cosine of their sets of articles."""
    tags = tags.with_columns(articles=pl.len().over("number"))
    pairs = tags.join(tags, "article", suffix="_other").filter(pl.col("number") != pl.col("number_other"))
    shared_articles = pl.len()  # within the group of one pair of tags
    cosine = shared_articles / (pl.first("articles").sqrt() * pl.first("articles_other").sqrt())
    edges = pairs.group_by("number", "number_other").agg(weight=cosine)
    edges = edges.sort("weight", "number", "number_other", descending=[True, False, False])
    place = pl.int_range(pl.len()).over("number")  # 0 for each tag's heaviest edge
    graph = networkx.Graph()
    graph.add_weighted_edges_from(edges.filter(place < _EDGES_PER_TAG).iter_rows())
    return graph
