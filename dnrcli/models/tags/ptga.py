"""PTGA: a TF-IDF profile of a reader's tags, spread one step to the tags that occur with them.

Our only source describes it in one sentence, so this is a reconstruction.
"""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

from dnrcli.core.past import Past
from dnrcli.models.base import Facts
from dnrcli.models.baselines.tfidf import ProfileSettings, TfidfModel
from dnrcli.settings import setting
from dnrcli.tags.tagger import Tagger
from dnrcli.text.tfidf import Tfidf


@dataclass(frozen=True)
class PtgaSettings(ProfileSettings):
    spread: float = setting(0.5, "weight of the tags that are one step away", 0)
    edges: int = setting(20, "strongest edges kept for each tag", 1)


class Ptga(TfidfModel):
    Settings = PtgaSettings
    tagger: Tagger
    edges: pl.DataFrame  # source, target, weight. See `_strongest_edges`.

    def documents(self, news: pl.DataFrame) -> pl.Series:
        return self.tagger.documents(news)

    def spread(self, articles: sparse.csr_array) -> sparse.csr_array:
        """Each tag of an article also gives some of its weight to the tags at the ends of its edges."""
        tags = len(self.tfidf.terms)
        sources = self.edges["source"].to_numpy()
        targets = self.edges["target"].to_numpy()
        steps = sparse.csr_array((self.edges["weight"].to_numpy(), (sources, targets)), shape=(tags, tags))
        return articles + self.settings.spread * (articles @ steps)

    def prepare(self, past: Past) -> None:
        self.corpus(past).cache_vectors(of_tags=True)

    def fit(self, train: Past, valid: Past) -> Facts:
        self.tagger = self.corpus(train).tagger
        self.tokenizer = self.tagger.vectors.tokenizer
        documents = self.documents(train.catalogue.news)
        self.tfidf = Tfidf.fit(documents)
        has_tag = self.tfidf.transform(documents).sign()
        self.edges = _strongest_edges(has_tag, most=self.settings.edges)
        return {}

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.tagger.save(folder)
        self.edges.write_parquet(folder / "edges.parquet")

    def load(self, folder: Path) -> None:
        super().load(folder)
        self.tagger = Tagger.load(folder)
        self.edges = pl.read_parquet(folder / "edges.parquet", glob=False)


def _strongest_edges(has_tag: sparse.csr_array, most: int) -> pl.DataFrame:
    """At most `most` edges from each tag. `has_tag` is [articles, tags], with 1 where an article has a tag.

    An edge's `source` and `target` are columns of `has_tag`. Its `weight` is the share of the source's articles that
    also have the target.
    """
    together = (has_tag.T @ has_tag).tocoo()
    articles_per_tag = has_tag.sum(axis=0)
    weights = (together.data / articles_per_tag[together.row]).astype(np.float32)
    edges = pl.DataFrame({"source": together.row, "target": together.col, "weight": weights})
    edges = edges.filter(pl.col("source") != pl.col("target"))
    edges = edges.sort("source", "weight", "target", descending=[False, True, False])
    place = pl.int_range(pl.len()).over("source")
    return edges.filter(place < most)
