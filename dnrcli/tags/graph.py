"""The tag graph: directed edges between consecutive tags, undirected edges between correlated ones."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli import limits, progress
from dnrcli.errors import InputError, nearest
from dnrcli.settings import setting
from dnrcli.tags.tagger import Tagger

_BLOCK = 2048
_NEAREST = 5
_KNOWN_ARTICLES = 5  # of a tag that can be another's nearest
_DOUBT = 3  # articles; a cosine with a tag of this many counts half
KIND = pl.Enum(["directed", "undirected"])


@dataclass(frozen=True)
class GraphSettings:
    threshold: float | None = setting(None, "cosine above which two tags are joined; auto aims at `degree`", 0, 1)
    degree: int = setting(20, "undirected edges for the average tag, and at most one pair in a hundred", 1)
    nearest: int | None = setting(None, "well-known tags that each joins even below it; auto is 5 for phrase tags", 0)


@dataclass(frozen=True)
class TagGraph:
    nodes: pl.DataFrame  # tag, articles, correlation (equation 4)
    edges: pl.DataFrame  # source, target, kind, weight (a count, or a cosine)

    def save(self, folder: Path) -> None:
        self.nodes.write_parquet(folder / "nodes.parquet")
        self.edges.rechunk().write_parquet(folder / "edges.parquet")

    @classmethod
    def load(cls, folder: Path) -> "TagGraph":
        return cls(*(pl.read_parquet(folder / f"{name}.parquet", glob=False) for name in ("nodes", "edges")))

    def ranked(self) -> pl.DataFrame:
        """The edges with their `association`, which says how far an edge is from chance within its kind."""
        weight = pl.col("weight")
        directed = pl.col("kind") == "directed"
        count = pl.when(directed).then(weight).otherwise(0)
        expected = count.sum().over("source") * count.sum().over("target") / count.sum()
        rarer = pl.min_horizontal(
            pl.col(end).replace_strict(*self.nodes.select("tag", "articles"), return_dtype=pl.UInt32)
            for end in ("source", "target")
        )
        return self.edges.with_columns(
            association=pl.when(directed).then(surprise(weight, expected)).otherwise(weight * rarer / (rarer + _DOUBT))
        )

    def neighbours(self, most: int, tag: str | None = None) -> pl.DataFrame:
        """`centre`, `tag`, `relation` and `weight`: the most associated neighbours of each
        relation, of all tags or one.
        """
        edges = self.ranked()
        undirected = pl.col("kind") == "undirected"
        near = pl.concat(
            edges.select(
                centre=own,
                tag=other,
                relation=pl.when(undirected).then(pl.lit("similar")).otherwise(pl.lit(relation)),
                weight="weight",
                association="association",
            )
            for own, other, relation in (("source", "target", "follows"), ("target", "source", "precedes"))
        )
        near = near if tag is None else near.filter(centre=tag)
        near = near.sort("relation", "association", "weight", "tag", descending=[True, True, True, False])
        return near.filter(pl.int_range(pl.len()).over("centre", "relation") < most).drop("association")

    def similar(self) -> pl.DataFrame:
        """The undirected edges in both directions, the strongest first."""
        edges = self.edges.filter(pl.col("kind") == "undirected").drop("kind")
        both = pl.concat([edges, edges.select(source="target", target="source", weight="weight")])
        return both.sort("weight", "target", descending=[True, False])

    def around(self, tag: str, most: int) -> pl.DataFrame:
        """`tag`, `relation` and `weight` of the strongest neighbours of each relation."""
        if not (self.nodes["tag"] == tag).any():
            raise InputError(f"The graph has no tag {tag!r}. The nearest are: {nearest(tag, self.nodes['tag'])}.")
        return self.neighbours(most, tag).drop("centre")


def surprise(count: pl.Expr, expected: pl.Expr) -> pl.Expr:
    """Pointwise mutual information, times the count less one: what has happened only once is taken for chance."""
    return (count - 1) * (count / expected).log()


def build_graph(tags: pl.DataFrame, tagger: Tagger, settings: GraphSettings) -> tuple[TagGraph, float]:
    """The graph of `tagger`'s tags, and the threshold that was used."""
    nodes = tags.group_by("tag").len("articles").sort("articles", "tag", descending=[True, False])
    vectors = tagger.tag_vectors(nodes["tag"], composed=False)
    threshold = choose_threshold(vectors, settings)
    steps = tags.select("article", source="tag", target=pl.col("tag").shift(-1))
    steps = steps.filter(pl.col("article") == pl.col("article").shift(-1))
    directed = steps.group_by("source", "target").len("weight").sort("source", "target")
    first, second, cosine = correlated_pairs(vectors, threshold)
    closest = settings.nearest
    if closest is None:
        closest = _NEAREST if tagger.lexicon and settings.threshold is None else 0
    if closest:
        known = np.flatnonzero((nodes["articles"] >= _KNOWN_ARTICLES).to_numpy() & vectors.any(axis=1))
        added = nearest_pairs(vectors, known, closest, max(tagger.settings.alpha or 0, 0), threshold)
        first, second, cosine = map(np.concatenate, zip((first, second, cosine), added, strict=True))
    names = nodes["tag"]
    undirected = pl.DataFrame({"source": names.gather(first), "target": names.gather(second), "weight": cosine})
    edges = [
        part.select("source", "target", pl.lit(kind, KIND).alias("kind"), pl.col("weight").cast(pl.Float64))
        for kind, part in (("directed", directed), ("undirected", undirected))
    ]
    correlation = np.bincount(first, cosine, len(names)) + np.bincount(second, cosine, len(names))
    nodes = nodes.with_columns(correlation=pl.Series(correlation, dtype=pl.Float64))
    return TagGraph(nodes, pl.concat(edges)), threshold


def choose_threshold(vectors: np.ndarray, settings: GraphSettings) -> float:
    """The given threshold or the one for the given degree, judged on a sample of the tags."""
    known = vectors[vectors.any(axis=1)]
    if len(known) < 2:
        return settings.threshold or 1.0
    probes = np.random.default_rng(0).permutation(len(known))[: max(50, 20_000_000 // len(known))]
    cosines = known[probes] @ known.T
    cosines[np.arange(len(probes)), probes] = -1
    threshold = settings.threshold
    if threshold is None:
        threshold = round(float(np.quantile(cosines, 1 - min(0.01, settings.degree / len(known))).clip(0, 0.99)), 3)
    edges = (cosines > threshold).mean() * len(known) ** 2 / 2
    if edges > limits.GRAPH_EDGES:
        raise InputError(
            f"A threshold of {threshold} gives about {edges:,.0f} edges; the limit is {limits.GRAPH_EDGES:,}. Raise it."
        )
    return threshold


def nearest_pairs(
    vectors: np.ndarray, known: np.ndarray, count: int, low: float, high: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each of the `known` rows with its `count` nearest among them, once a pair, if the product lies between the
    bounds.

    Rare tags that share an article have the highest cosines, so a threshold alone leaves common tags without edges.
    """
    count = min(count, len(known) - 1)
    found = [np.zeros((0, 2), np.int64)]
    among = vectors[known].T
    for start in range(0, len(known) if count > 0 else 0, _BLOCK // 4):
        rows = known[start : start + _BLOCK // 4]
        cosines = vectors[rows] @ among
        cosines[np.arange(len(rows)), start + np.arange(len(rows))] = -1
        found.append(np.column_stack([rows.repeat(count), known[np.argpartition(cosines, -count)[:, -count:]].ravel()]))
    first, second = np.unique(np.sort(np.concatenate(found), axis=1), axis=0).T
    cosine = np.einsum("ij,ij->i", vectors[first], vectors[second])
    kept = (cosine > low) & (cosine < high - 1e-6)  # higher ones are edges already
    return first[kept], second[kept], cosine[kept]


def correlated_pairs(vectors: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each pair of rows with a product above `threshold`, once: exact, from blocks of the upper triangle."""
    rows = np.flatnonzero(vectors.any(axis=1))
    known = vectors[rows]
    found = [(rows[:0], rows[:0], np.zeros(0, np.float32))]
    blocks = [(top, left) for top in range(0, len(rows), _BLOCK) for left in range(top, len(rows), _BLOCK)]
    with progress.task("Correlating tags", len(blocks)) as advance:
        for top, left in blocks:
            cosines = known[top : top + _BLOCK] @ known[left : left + _BLOCK].T
            first, second = np.divmod(np.flatnonzero(cosines > threshold), cosines.shape[1])
            upper = top + first < left + second
            first = first[upper]
            second = second[upper]
            found.append((rows[top + first], rows[left + second], cosines[first, second]))
            advance(1)
    first, second, cosine = (np.concatenate(column) for column in zip(*found, strict=True))
    return first, second, cosine
