"""Turns a catalogue's articles and requests into a network's own numbers."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Catalogue, Encodings
from dnrcli.core.histories import Histories
from dnrcli.core.ids import Ids, numbered, numbers_of
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Requests
from dnrcli.models.neural.batches import Articles, Batch, Phrases
from dnrcli.models.neural.network import NetworkSettings
from dnrcli.models.neural.vocabulary import Vocabulary
from dnrcli.text.tfidf import as_matrix

_ABSTRACT_WORDS = 50


class NetworkInputs:
    """`articles` has a row for each article that has been asked for so far."""

    articles: Articles

    def __init__(
        self,
        catalogue: Catalogue,
        vocabulary: Vocabulary,
        settings: NetworkSettings,
        needs: frozenset[str],
        word_vectors: Callable[[], np.ndarray],
    ) -> None:
        self.catalogue, self.vocabulary, self.settings, self.needs = catalogue, vocabulary, settings, needs
        self.word_vectors, self.encodings = word_vectors, Encodings(catalogue, self._append)
        self._known_users, self._users = Ids(vocabulary.users), np.zeros(1, np.int32)
        self._keywords: dict[tuple[str, ...], Phrases] = {}
        self._topics = self._phrases(catalogue.topics.names)
        self.articles = self._describe(np.zeros(0, np.int32))

    def batch(self, requests: Requests) -> Batch:
        history = requests.history
        if len(history.values) > self.settings.history:
            history = history.take(slice(None), self.settings.history)
        read, shown = self.encodings.lists(history), self.encodings.lists(requests.candidates)
        if requests.keywords:
            count = len(requests.keywords)
            interest = Ragged(np.tile(np.arange(count), len(requests)), count * np.arange(len(requests) + 1))
            if requests.keywords not in self._keywords:
                self._keywords = {requests.keywords: self._phrases(pl.Series(requests.keywords, dtype=pl.String))}
            keywords = self._keywords[requests.keywords]
        else:
            interest, keywords = self.catalogue.interests(Histories.of(requests.history)), self._current_topics()
        return Batch(self.articles, self.users(requests.user), read, shown, interest, keywords)

    def users(self, readers: np.ndarray) -> np.ndarray:
        """0 for a reader that training did not meet."""
        if not len(self._known_users):
            return np.zeros(len(readers), np.int32)
        mapped = len(self._users) - 1  # the last entry, which -1 finds, is for anonymous readers
        if mapped < len(self.catalogue.readers):
            new = self._known_users.numbers(self.catalogue.readers.names[mapped:]) + 1
            self._users = np.insert(self._users, mapped, new)
        return self._users[readers]

    def _current_topics(self) -> Phrases:
        if len(self._topics.rows) < len(self.catalogue.topics):
            self._topics = self._phrases(self.catalogue.topics.names)
        return self._topics

    def _append(self, articles: np.ndarray) -> None:
        self.articles = self.articles.extended(self._describe(articles))

    def _phrases(self, names: pl.Series) -> Phrases:
        rows = numbers_of(names, self.vocabulary.topics) + 1
        extra = np.zeros((len(names), self.vocabulary.word_width), np.float32)
        new = (rows == 0) & (names != "").to_numpy()
        if new.any():
            extra[new] = self.vocabulary.phrase_vectors(names.filter(new), self.word_vectors())
        return Phrases(rows, extra)

    def _describe(self, articles: np.ndarray) -> Articles:
        news, nothing = self.catalogue.news[articles], Ragged.empty(len(articles))
        described = Articles(
            title=nothing,
            abstract=nothing,
            entities=nothing,
            tags=nothing,
            tag_weights=nothing.like(np.zeros(0, np.float32)),
            topic=self.catalogue.topic[articles],
            category=self.catalogue.category[articles],
            identity=numbers_of(news["news_id"], self.vocabulary.articles) + 1,
            topics=self._current_topics(),
        )
        if not len(articles):
            return described
        words = self.vocabulary.tokenizer.words(news["title"]).list.head(self.settings.title_length)
        words = pl.select(pl.when(pl.lit(words).list.len() > 0).then(words).otherwise([""])).to_series()
        described = replace(described, title=self._numbers(words))
        if "abstract" in self.needs:
            described = replace(
                described,
                abstract=self._numbers(self.vocabulary.tokenizer.words(news["abstract"]).list.head(_ABSTRACT_WORDS)),
            )
        if "entities" in self.needs:
            described = replace(described, entities=described.title.like(self._link(news, words, described.title)))
        if "tags" in self.needs:
            tags, weights = self._tags(news)
            described = replace(described, tags=tags, tag_weights=weights)
        return described

    def _numbers(self, words: pl.Series) -> Ragged:
        return numbered(words, self.vocabulary.words["word"], unknown=self.vocabulary.words.height)

    def _link(self, news: pl.DataFrame, words: pl.Series, title: Ragged) -> np.ndarray:
        """The entity at each word of each title."""
        mentions = news.select("entities").with_row_index().explode("entities").unnest("entities")
        mentions = mentions.explode("title_mentions").drop_nulls("title_mentions")
        linked, titles = np.zeros(len(title.values), np.int32), words.to_list()
        numbers = numbers_of(mentions["id"], self.vocabulary.entities) + 1
        for row, entity, mention in zip(
            mentions["index"],
            numbers,
            self.vocabulary.tokenizer.words(mentions["title_mentions"]).to_list(),
            strict=True,
        ):
            for place in range(len(titles[row])):
                if titles[row][place : place + len(mention)] == mention:
                    linked[title.offsets[row] + place :][: len(mention)] = entity
        return linked

    def _tags(self, news: pl.DataFrame) -> tuple[Ragged, Ragged]:
        """The words of each article's tags. A tag's TF-IDF is shared among its words."""
        tagger, tfidf = self.vocabulary.tagger, self.vocabulary.tag_tfidf
        assert tagger and tfidf
        words = self._numbers(self.vocabulary.tokenizer.words(tfidf.terms))
        shares = as_matrix(
            words, self.vocabulary.words.height + 1, (1 / np.maximum(words.lengths, 1)).repeat(words.lengths)
        )
        matrix = tfidf.transform(tagger.documents(news)) @ shares
        matrix.sort_indices()
        return Ragged(matrix.indices, matrix.indptr), Ragged(matrix.data, matrix.indptr)
