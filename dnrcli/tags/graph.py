"""The tag graph, which has two kinds of edges.

A directed edge leads from a tag to the next one in an article's ordered tags. An undirected edge joins two tags whose
vectors are similar.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from dnrcli import limits, progress
from dnrcli.errors import InputError
from dnrcli.errors import nearest as nearest_spellings
from dnrcli.settings import setting
from dnrcli.tags.tagger import Tagger, pair_cosines

KIND = pl.Enum(["directed", "undirected"])

_BLOCK = 2048  # `correlated_pairs` computes the cosines in square blocks with this many rows and columns.
_NEAREST_BLOCK = 512  # `nearest_pairs` computes the cosines of this many tags at a time.
_DEFAULT_NEAREST = 5
_WELL_KNOWN_ARTICLES = 5  # A tag with this many articles is well known.
_HALF_TRUST_ARTICLES = 3  # An edge's cosine counts half if its rarer tag has only this many articles.
_ROUNDING = 1e-6  # Two ways of computing one cosine may differ by this much.

# For choosing a threshold.
_SAMPLED_COSINES = 20_000_000
_FEWEST_SAMPLED_TAGS = 50
_MOST_PAIRS_JOINED = 0.01  # an automatic threshold joins at most this share of all pairs of tags
_HIGHEST_THRESHOLD = 0.99


@dataclass(frozen=True)
class GraphSettings:
    """Settings of the undirected edges. The user sees the value `None` as `auto`.

    Two tags are joined if their cosine is above `threshold`. A well-known tag, which is one with many articles, is also
    joined to its `nearest` other well-known tags, even below the threshold. That is meant for phrase tags, which are
    whole names and phrases and not single words.
    """

    threshold: float | None = setting(
        None, "cosine above which two tags are joined; auto aims at `degree`", low=0, high=1
    )
    degree: int = setting(20, "undirected edges for the average tag, and at most one pair in a hundred", low=1)
    nearest: int | None = setting(
        None, "neighbours of a well-known tag, even below `threshold`; auto is 5 for phrase tags", low=0
    )


class Pairs(NamedTuple):
    """Pairs of rows of a matrix of unit vectors. In each pair, `first` is the lower row."""

    first: np.ndarray
    second: np.ndarray
    cosine: np.ndarray

    @classmethod
    def concatenate(cls, parts: list["Pairs"]) -> "Pairs":
        return cls(
            first=np.concatenate([part.first for part in parts]),
            second=np.concatenate([part.second for part in parts]),
            cosine=np.concatenate([part.cosine for part in parts]),
        )


_NO_PAIRS = Pairs(first=np.zeros(0, np.int64), second=np.zeros(0, np.int64), cosine=np.zeros(0, np.float32))


@dataclass(frozen=True)
class TagGraph:
    # A tag's correlation is the sum of its undirected edges' cosines: equation 4 of the adaptive-tags paper.
    nodes: pl.DataFrame  # tag, articles (how many have it), correlation
    edges: pl.DataFrame  # source, target, kind, weight (a count if directed, or else a cosine)

    def save(self, folder: Path) -> None:
        self.nodes.write_parquet(folder / "nodes.parquet")
        self.edges.rechunk().write_parquet(folder / "edges.parquet")

    @classmethod
    def load(cls, folder: Path) -> "TagGraph":
        return cls(
            nodes=pl.read_parquet(folder / "nodes.parquet", glob=False),
            edges=pl.read_parquet(folder / "edges.parquet", glob=False),
        )

    def ranked(self) -> pl.DataFrame:
        """The edges with their `association`: how far an edge is from chance. Compare it only within one kind."""
        weight = pl.col("weight")
        is_directed = pl.col("kind") == "directed"

        # By chance, a tag would follow another in proportion to how often each is a source and a target.
        count = pl.when(is_directed).then(weight).otherwise(0)
        times_as_source = count.sum().over("source")
        times_as_target = count.sum().over("target")
        expected_count = times_as_source * times_as_target / count.sum()

        def articles_of(end: str) -> pl.Expr:
            """The number of articles of the tag at one `end` of each edge: "source" or "target"."""
            return pl.col(end).replace_strict(self.nodes["tag"], self.nodes["articles"], return_dtype=pl.UInt32)

        fewer_articles = pl.min_horizontal(articles_of("source"), articles_of("target"))
        discounted_cosine = weight * fewer_articles / (fewer_articles + _HALF_TRUST_ARTICLES)
        association = pl.when(is_directed).then(surprise(weight, expected_count)).otherwise(discounted_cosine)
        return self.edges.with_columns(association=association)

    def neighbours(self, most: int, tag: str | None = None) -> pl.DataFrame:
        """`centre`, `tag`, `relation` and `weight`. A row says that `tag` follows, precedes or is similar to `centre`.

        For each centre and relation, the `most` neighbours with the highest association are kept.
        If the argument `tag` is given, it is the only centre.
        """
        edges = self.ranked()

        def seen_from(centre: str, other_end: str, directed_relation: str) -> pl.DataFrame:
            is_directed = pl.col("kind") == "directed"
            relation = pl.when(is_directed).then(pl.lit(directed_relation)).otherwise(pl.lit("similar"))
            return edges.select(
                centre=centre, tag=other_end, relation=relation, weight="weight", association="association"
            )

        rows = pl.concat([seen_from("source", "target", "follows"), seen_from("target", "source", "precedes")])
        if tag is not None:
            rows = rows.filter(centre=tag)
        rows = rows.sort("relation", "association", "weight", "tag", descending=[True, True, True, False])
        place = pl.int_range(pl.len()).over("centre", "relation")  # 0 for the strongest neighbour
        return rows.filter(place < most).drop("association")

    def similar(self) -> pl.DataFrame:
        """The undirected edges in both directions, the strongest first."""
        edges = self.edges.filter(pl.col("kind") == "undirected").drop("kind")
        reversed_edges = edges.select(source="target", target="source", weight="weight")
        return pl.concat([edges, reversed_edges]).sort("weight", "target", descending=[True, False])

    def around(self, tag: str, most: int) -> pl.DataFrame:
        """`tag`, `relation` and `weight` of one tag's neighbours. An unknown tag is an error."""
        if not (self.nodes["tag"] == tag).any():
            suggestions = nearest_spellings(tag, self.nodes["tag"])
            raise InputError(f"The graph has no tag {tag!r}. The nearest are: {suggestions}.")
        return self.neighbours(most, tag).drop("centre")


def surprise(count: pl.Expr, expected: pl.Expr) -> pl.Expr:
    """Pointwise mutual information, times the count minus one. So what happened only once scores 0."""
    return (count - 1) * (count / expected).log()


def build_graph(tags: pl.DataFrame, tagger: Tagger, settings: GraphSettings) -> tuple[TagGraph, float]:
    """The graph, and the threshold that was used. `tags` has a row for each tag of each article, in their order."""
    nodes = tags.group_by("tag").len("articles").sort("articles", "tag", descending=[True, False])
    names = nodes["tag"]
    vectors = tagger.tag_vectors(names, composed=False)  # [tags, width]; zeros for a tag without a reliable vector
    threshold = choose_threshold(vectors, settings)

    pairs = correlated_pairs(vectors, threshold)
    nearest_count = _nearest_count(tagger, settings)
    if nearest_count:
        has_enough_articles = (nodes["articles"] >= _WELL_KNOWN_ARTICLES).to_numpy()
        well_known = np.flatnonzero(has_enough_articles & vectors.any(axis=1))
        # `alpha` is the tagger's own threshold. By default it is a cosine that two random words seldom exceed.
        chance_cosine = max(tagger.settings.alpha or 0, 0)
        weaker_pairs = nearest_pairs(vectors, well_known, nearest_count, low=chance_cosine, high=threshold)
        pairs = Pairs.concatenate([pairs, weaker_pairs])

    sum_as_first = np.bincount(pairs.first, weights=pairs.cosine, minlength=len(names))
    sum_as_second = np.bincount(pairs.second, weights=pairs.cosine, minlength=len(names))
    nodes = nodes.with_columns(correlation=pl.Series(sum_as_first + sum_as_second, dtype=pl.Float64))
    similar = pl.DataFrame({"source": names[pairs.first], "target": names[pairs.second], "weight": pairs.cosine})
    edges = pl.concat([_as_edges(_consecutive_tags(tags), "directed"), _as_edges(similar, "undirected")])
    return TagGraph(nodes, edges), threshold


def _nearest_count(tagger: Tagger, settings: GraphSettings) -> int:
    """The setting `nearest`. By default only phrase tags with an automatic threshold get such edges."""
    if settings.nearest is not None:
        return settings.nearest
    has_phrase_tags = tagger.lexicon is not None
    return _DEFAULT_NEAREST if has_phrase_tags and settings.threshold is None else 0


def _consecutive_tags(tags: pl.DataFrame) -> pl.DataFrame:
    """`source`, `target` and `weight`: how often the target comes straight after the source in an article."""
    steps = tags.select("article", source="tag", target=pl.col("tag").shift(-1))
    steps = steps.filter(pl.col("article") == pl.col("article").shift(-1))
    return steps.group_by("source", "target").len("weight").sort("source", "target")


def _as_edges(pairs: pl.DataFrame, kind: str) -> pl.DataFrame:
    return pairs.select("source", "target", kind=pl.lit(kind, KIND), weight=pl.col("weight").cast(pl.Float64))


def choose_threshold(vectors: np.ndarray, settings: GraphSettings) -> float:
    """The user's threshold, or else one that gives the average tag `degree` edges. It is judged on a sample of tags.

    A threshold that would give too many edges is an error.
    """
    vectors = vectors[vectors.any(axis=1)]  # a tag without a vector has a row of zeros
    tag_count = len(vectors)
    if tag_count < 2:  # there is no pair, so any threshold will do
        return settings.threshold or 1.0
    sample_size = max(_FEWEST_SAMPLED_TAGS, _SAMPLED_COSINES // tag_count)
    sample = np.random.default_rng(0).permutation(tag_count)[:sample_size]
    cosines = vectors[sample] @ vectors.T  # [sample, tags]
    cosines[np.arange(len(sample)), sample] = -1  # A tag is not its own neighbour.

    threshold = settings.threshold
    if threshold is None:
        share_joined = min(_MOST_PAIRS_JOINED, settings.degree / tag_count)
        quantile = np.quantile(cosines, 1 - share_joined)
        threshold = round(float(quantile.clip(0, _HIGHEST_THRESHOLD)), 3)
    pair_count = tag_count**2 / 2
    share_above_threshold = (cosines > threshold).mean()
    edges = share_above_threshold * pair_count
    if edges > limits.GRAPH_EDGES:
        raise InputError(
            f"A threshold of {threshold} gives about {edges:,.0f} edges; the limit is {limits.GRAPH_EDGES:,}. Raise it."
        )
    return threshold


def nearest_pairs(vectors: np.ndarray, rows: np.ndarray, count: int, low: float, high: float) -> Pairs:
    """Pair each of `rows` with the `count` nearest of the other `rows`. Keep only cosines between `low` and `high`.

    A threshold alone leaves common tags without edges, because the highest cosines are those of rare tags that share
    an article.
    """
    count = min(count, len(rows) - 1)
    if count <= 0:
        return _NO_PAIRS
    chosen = vectors[rows]
    ends = []  # for each block, an array [pairs, 2] with the two rows of `vectors` that each pair joins
    for start in range(0, len(rows), _NEAREST_BLOCK):
        block = np.arange(start, min(start + _NEAREST_BLOCK, len(rows)))
        cosines = chosen[block] @ chosen.T  # [block, chosen]
        cosines[np.arange(len(block)), block] = -1  # A tag is not its own neighbour.
        closest = np.argpartition(cosines, -count)[:, -count:]  # [block, count]: places in `chosen`
        own_rows = rows[block].repeat(count)
        neighbour_rows = rows[closest].ravel()
        ends.append(np.column_stack([own_rows, neighbour_rows]))
    lower_first = np.sort(np.concatenate(ends), axis=1)
    first, second = np.unique(lower_first, axis=0).T  # each pair once
    cosine = pair_cosines(vectors, first, second)
    in_range = (cosine > low) & (cosine < high - _ROUNDING)  # a pair at `high` may already have an edge
    return Pairs(first[in_range], second[in_range], cosine[in_range])


def correlated_pairs(vectors: np.ndarray, threshold: float) -> Pairs:
    """Every pair of rows whose cosine is above `threshold`. The upper triangle of all cosines is made in blocks."""
    rows = np.flatnonzero(vectors.any(axis=1))
    nonzero = vectors[rows]
    # Each block is named by its top left corner. `down` and `across` count from there.
    corners = []
    for top in range(0, len(rows), _BLOCK):
        corners += [(top, left) for left in range(top, len(rows), _BLOCK)]
    parts = [_NO_PAIRS]  # `concatenate` needs at least one part
    with progress.task("Correlating tags", len(corners)) as advance:
        for top, left in corners:
            cosines = nonzero[top : top + _BLOCK] @ nonzero[left : left + _BLOCK].T
            flat_places = np.flatnonzero(cosines > threshold)  # with the next line, this is a faster `np.nonzero`
            down, across = np.divmod(flat_places, cosines.shape[1])
            above_diagonal = top + down < left + across
            down = down[above_diagonal]
            across = across[above_diagonal]
            parts.append(Pairs(rows[top + down], rows[left + across], cosines[down, across]))
            advance(1)
    return Pairs.concatenate(parts)
