"""PTGA, reconstructed from one sentence: a TF-IDF tag profile, spread one step over co-occurring tags."""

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
    edges: pl.DataFrame  # source and target as rows of the idf table; weight = count(a, b) / count(a)

    def documents(self, news: pl.DataFrame) -> pl.Series:
        return self.tagger.documents(news)

    def spread(self, articles: sparse.csr_array) -> sparse.csr_array:
        source, target, weight = (column.to_numpy() for column in self.edges)
        steps = sparse.csr_array((weight, (source, target)), shape=(articles.shape[1],) * 2)
        return articles + self.settings.spread * (articles @ steps)

    def prepare(self, past: Past) -> None:
        self.corpus(past).cache_vectors(of_tags=True)

    def fit(self, train: Past, valid: Past) -> Facts:
        self.tagger = self.corpus(train).tagger
        self.tokenizer = self.tagger.vectors.tokenizer
        documents = self.documents(train.catalogue.news)
        self.tfidf = Tfidf.fit(documents)
        present = self.tfidf.transform(documents).sign()
        both = (present.T @ present).tocoo()
        weight = (both.data / present.sum(axis=0)[both.row]).astype(np.float32)
        edges = pl.DataFrame({"source": both.row, "target": both.col, "weight": weight}).filter(both.row != both.col)
        edges = edges.sort("source", "weight", "target", descending=[False, True, False])
        self.edges = edges.filter(pl.int_range(pl.len()).over("source") < self.settings.edges)
        return {}

    def save(self, folder: Path) -> None:
        super().save(folder)
        self.tagger.save(folder)
        self.edges.write_parquet(folder / "edges.parquet")

    def load(self, folder: Path) -> None:
        super().load(folder)
        self.tagger = Tagger.load(folder)
        self.edges = pl.read_parquet(folder / "edges.parquet", glob=False)
