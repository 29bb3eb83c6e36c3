"""A neural model's own numbers for words, categories, users, articles and entities."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.data.schema import TOPIC, Requests, numbered, numbers_of
from dnrcli.models.neural.batches import Articles, Batch, Phrases
from dnrcli.models.neural.network import NetworkSettings
from dnrcli.ragged import Ragged
from dnrcli.tags.tagger import Tagger
from dnrcli.text.tfidf import Tfidf, as_matrix
from dnrcli.text.tokens import category_words, tokenize
from dnrcli.text.vectors import WordVectors

_ABSTRACT_WORDS = 50
_NAMED = ("topics", "users", "articles", "entities")


@dataclass
class Vocabulary:
    words: pl.DataFrame  # word, count, trained
    topics: pl.Series
    users: pl.Series
    articles: pl.Series
    entities: pl.Series
    tagger: Tagger | None
    tag_tfidf: Tfidf | None

    @classmethod
    def fit(
        cls, news: pl.DataFrame, requests: Requests, vectors: WordVectors, needs: frozenset[str], tagger: Tagger | None
    ) -> "Vocabulary":
        """Training can change the words of the articles that its requests name; those come first."""
        met = news[requests.compact(news.height)[0]]
        documents = tagger.documents(news) if tagger else None
        if tagger:
            texts = tagger.documents(met).list.join(" ; ")
        else:
            texts = met["title"] + "\n" + (met["abstract"] if "abstract" in needs else "")
        trained = tokenize(texts).explode().drop_nulls().unique().to_frame("word").with_columns(trained=True)
        words = vectors.table.join(trained, "word", "full", coalesce=True)
        words = words.with_columns(pl.col("count").fill_null(0), pl.col("trained").fill_null(False))
        identities = "identities" in needs
        entities = news["entities"].explode().struct.field("id").drop_nulls().unique().sort()
        return cls(
            words.sort("trained", "count", "word", descending=[True, True, False]),
            pl.concat([news["category"], news["subcategory"]]).unique().sort(),
            pl.Series(sorted(set(requests.user)) if identities else [], dtype=pl.String),
            met["news_id"].head(met.height if identities else 0),
            entities.head(len(entities) if "entities" in needs else 0),
            tagger,
            None if documents is None else Tfidf.fit(documents),
        )

    def phrase_vectors(self, names: pl.Series, word_vectors: np.ndarray) -> np.ndarray:
        """The mean vector of each category's or keyword's words."""
        known = WordVectors(self.words.select("word", "count"), word_vectors, "")
        return known.mean(category_words(names, {word: count for word, count in known.counts.items() if count}))

    def _phrases(self, names: pl.Series, word_vectors: np.ndarray) -> Phrases:
        rows = numbers_of(names, self.topics) + 1
        extra = np.zeros((len(names), word_vectors.shape[1]), np.float32)
        if not rows.all():
            extra[rows == 0] = self.phrase_vectors(names.filter(rows == 0), word_vectors)
        return Phrases(rows, extra)

    def batch(
        self,
        news: pl.DataFrame,
        requests: Requests,
        settings: NetworkSettings,
        needs: frozenset[str],
        word_vectors: np.ndarray,
    ) -> Batch:
        """The requests as arrays, over only the articles that they name."""
        rows, requests = requests.newest(settings.history).compact(news.height)
        users = pl.Series(requests.user, dtype=pl.String)
        return Batch(
            self._articles(news[rows], settings.title_length, needs, word_vectors),
            numbers_of(users, self.users) + 1,
            requests.history,
            requests.candidates,
            requests.interest,
            self._phrases(pl.Series(requests.keywords, dtype=pl.String), word_vectors),
        )

    def _articles(self, news: pl.DataFrame, length: int, needs: frozenset[str], word_vectors: np.ndarray) -> Articles:
        nothing = Ragged.from_lengths(np.zeros(0, np.int32), np.zeros(news.height, np.int64))
        words = tokenize(news["title"]).list.head(length)
        words = pl.select(pl.when(pl.lit(words).list.len() > 0).then(words).otherwise([""])).to_series()
        title, abstract = self._numbers(words), nothing
        if "abstract" in needs:
            abstract = self._numbers(tokenize(news["abstract"]).list.head(_ABSTRACT_WORDS))
        topic = news.select(TOPIC).to_series()
        topics = pl.concat([topic, news["category"]]).unique().sort()
        return Articles(
            title,
            abstract,
            title.like(self._link(news, words, title)) if "entities" in needs else nothing,
            *(self._tags(news) if "tags" in needs else (nothing, nothing)),
            numbers_of(topic, topics),
            numbers_of(news["category"], topics),
            numbers_of(news["news_id"], self.articles) + 1,
            self._phrases(topics, word_vectors),
        )

    def _numbers(self, words: pl.Series) -> Ragged:
        return numbered(words, self.words["word"], unknown=self.words.height)

    def _link(self, news: pl.DataFrame, words: pl.Series, title: Ragged) -> np.ndarray:
        """The entity at each word of each title."""
        mentions = news.select("entities").with_row_index().explode("entities").unnest("entities")
        mentions = mentions.explode("title_mentions").drop_nulls("title_mentions")
        linked, titles = np.zeros(len(title.values), np.int32), words.to_list()
        numbers = numbers_of(mentions["id"], self.entities) + 1
        for row, entity, mention in zip(
            mentions["index"], numbers, tokenize(mentions["title_mentions"]).to_list(), strict=True
        ):
            for place in range(len(titles[row])):
                if titles[row][place : place + len(mention)] == mention:
                    linked[title.offsets[row] + place :][: len(mention)] = entity
        return linked

    def _tags(self, news: pl.DataFrame) -> tuple[Ragged, Ragged]:
        """The words of each article's tags. A tag's TF-IDF is shared among its words."""
        assert self.tagger and self.tag_tfidf
        words = self._numbers(tokenize(self.tag_tfidf.terms))
        shares = as_matrix(words, self.words.height + 1, (1 / np.maximum(words.lengths, 1)).repeat(words.lengths))
        matrix = self.tag_tfidf.transform(self.tagger.documents(news)) @ shares
        matrix.sort_indices()
        return Ragged(matrix.indices, matrix.indptr), Ragged(matrix.data, matrix.indptr)

    def save(self, folder: Path) -> None:
        self.words.write_parquet(folder / "words.parquet")
        for name in _NAMED:
            getattr(self, name).to_frame("name").write_parquet(folder / f"{name}.parquet")
        if self.tagger and self.tag_tfidf:
            self.tagger.save(folder)
            self.tag_tfidf.table.write_parquet(folder / "idf.parquet")

    @classmethod
    def load(cls, folder: Path, needs: frozenset[str]) -> "Vocabulary":
        def table(name: str) -> pl.DataFrame:
            return pl.read_parquet(folder / f"{name}.parquet", glob=False)

        topics, users, articles, entities = (table(name).to_series() for name in _NAMED)
        tagger, tfidf = (Tagger.load(folder), Tfidf(table("idf"))) if "tags" in needs else (None, None)
        return cls(table("words"), topics, users, articles, entities, tagger, tfidf)
