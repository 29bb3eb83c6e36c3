"""A neural model's own numbers for words, categories, users, articles and entities."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.core.past import Past
from dnrcli.tags.tagger import Tagger
from dnrcli.text.tfidf import Tfidf
from dnrcli.text.tokens import Tokenizer
from dnrcli.text.vectors import WordVectors

_NAMED = ("topics", "users", "articles", "entities")


@dataclass
class Vocabulary:
    words: pl.DataFrame  # word, count, trained
    topics: pl.Series
    users: pl.Series
    articles: pl.Series
    entities: pl.Series
    word_width: int
    tagger: Tagger | None
    tag_tfidf: Tfidf | None
    tokenizer: Tokenizer

    @classmethod
    def fit(
        cls, train: Past, history: int, vectors: WordVectors, needs: frozenset[str], tagger: Tagger | None
    ) -> "Vocabulary":
        """Training can change the words of the articles that its requests name; those come first."""
        news = train.catalogue.news
        met = news[train.named_articles(history)]
        users = np.unique(train.impressions.user)
        documents = tagger.documents(news) if tagger else None
        if tagger:
            texts = tagger.documents(met).list.join(" ; ")
        else:
            texts = met["title"] + "\n" + (met["abstract"] if "abstract" in needs else "")
        if not len(vectors.words):  # a pretrained encoder reads the text
            texts = texts.clear()
        trained = (
            vectors.tokenizer.words(texts).explode().drop_nulls().unique().to_frame("word").with_columns(trained=True)
        )
        words = vectors.table.join(trained, "word", "full", coalesce=True)
        words = words.with_columns(pl.col("count").fill_null(0), pl.col("trained").fill_null(False))
        no_ids = pl.Series(dtype=pl.String)
        entities = news["entities"].explode().struct.field("id").drop_nulls().unique().sort()
        return cls(
            words.sort("trained", "count", "word", descending=[True, True, False]),
            pl.concat([news["category"], news["subcategory"]]).unique().sort(),
            train.catalogue.readers.names_of(users[users >= 0]).sort() if "identities" in needs else no_ids,
            met["news_id"] if "identities" in needs else no_ids,
            entities if "entities" in needs else no_ids,
            vectors.matrix.shape[1],
            tagger,
            None if documents is None else Tfidf.fit(documents),
            vectors.tokenizer,
        )

    def phrase_vectors(self, names: pl.Series, word_vectors: np.ndarray) -> np.ndarray:
        """The mean vector of each category's or keyword's words."""
        known = WordVectors(self.words.select("word", "count"), word_vectors, "")
        counts = {word: count for word, count in known.counts.items() if count}
        return known.mean(self.tokenizer.category_words(names, counts))

    def save(self, folder: Path) -> None:
        self.words.write_parquet(folder / "words.parquet")
        self.tokenizer.save(folder)
        for name in _NAMED:
            getattr(self, name).to_frame("name").write_parquet(folder / f"{name}.parquet")
        if self.tagger and self.tag_tfidf:
            self.tagger.save(folder)
            self.tag_tfidf.table.write_parquet(folder / "idf.parquet")

    @classmethod
    def load(cls, folder: Path, needs: frozenset[str], word_width: int) -> "Vocabulary":
        def table(name: str) -> pl.DataFrame:
            return pl.read_parquet(folder / f"{name}.parquet", glob=False)

        topics, users, articles, entities = (table(name).to_series() for name in _NAMED)
        tagger, tfidf = (Tagger.load(folder), Tfidf(table("idf"))) if "tags" in needs else (None, None)
        return cls(table("words"), topics, users, articles, entities, word_width, tagger, tfidf, Tokenizer.load(folder))
