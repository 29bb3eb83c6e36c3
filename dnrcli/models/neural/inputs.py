"""Turns a catalogue's articles and requests into a network's own numbers."""

from dataclasses import replace

import numpy as np
import polars as pl
import torch

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.encodings import Encodings
from dnrcli.core.histories import Histories
from dnrcli.core.ids import Ids, numbered, numbers_of
from dnrcli.core.ragged import Ragged
from dnrcli.core.requests import Requests
from dnrcli.models.neural.batches import Articles, Batch, Phrases
from dnrcli.models.neural.layers.pretrained import FineTuned
from dnrcli.models.neural.network import Network, NetworkSettings
from dnrcli.models.neural.vocabulary import Vocabulary
from dnrcli.text.sentences import SentenceEncoder, article_texts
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
        network: Network,
        sentences: SentenceEncoder | None,
    ) -> None:
        self.catalogue = catalogue
        self.vocabulary = vocabulary
        self.settings = settings
        self.needs = network.needs
        self.network = network
        self.sentences = sentences
        self.encodings = Encodings(catalogue, self._append)
        self._known_users = Ids(vocabulary.users)
        self._users = np.zeros(1, np.int32)  # by reader number; the last is for anonymous readers, whose number is -1
        self._last_keywords: dict[tuple[str, ...], Phrases] = {}  # a cache of one entry
        self._topics = self._phrases(catalogue.topics.names)
        self.articles = self._describe(np.zeros(0, np.int32), first_row=0)

    def batch(self, requests: Requests) -> Batch:
        newest = requests.history
        if len(newest.values) > self.settings.history:  # otherwise no history can be too long
            newest = newest.take(slice(None), self.settings.history)
        history = self.encodings.lists(newest)  # this adds any new articles to `self.articles`
        candidates = self.encodings.lists(requests.candidates)
        interest, keywords = self._interests(requests)
        return Batch(
            articles=self.articles,
            user=self.users(requests.user),
            history=history,
            candidates=candidates,
            interest=interest,
            keywords=keywords,
        )

    def _interests(self, requests: Requests) -> tuple[Ragged, Phrases]:
        """Each reader's interest, as positions among the phrases. Those are typed keywords, or else categories."""
        if not requests.keywords:
            return self.catalogue.interests(Histories.of(requests.history)), self._current_topics()
        if requests.keywords not in self._last_keywords:
            self._last_keywords = {requests.keywords: self._phrases(pl.Series(requests.keywords, dtype=pl.String))}
        count = len(requests.keywords)
        all_for_each = Ragged(np.tile(np.arange(count), len(requests)), count * np.arange(len(requests) + 1))
        return all_for_each, self._last_keywords[requests.keywords]

    def users(self, readers: np.ndarray) -> np.ndarray:
        """0 for a reader that training did not meet."""
        if not len(self._known_users):
            return np.zeros(len(readers), np.int32)
        mapped = len(self._users) - 1
        if mapped < len(self.catalogue.readers):
            new = self._known_users.numbers(self.catalogue.readers.names[mapped:]) + 1
            self._users = np.insert(self._users, mapped, new)
        return self._users[readers]

    def _current_topics(self) -> Phrases:
        if len(self._topics.rows) < len(self.catalogue.topics):
            self._topics = self._phrases(self.catalogue.topics.names)
        return self._topics

    def _append(self, articles: np.ndarray) -> None:
        self.articles = self.articles.extended(self._describe(articles, len(self.articles)))

    def _phrases(self, names: pl.Series) -> Phrases:
        rows = numbers_of(names, self.vocabulary.topics) + 1  # 0 for an unknown one
        extra = np.zeros((len(names), self.vocabulary.word_width), np.float32)
        new = (rows == 0) & (names != "").to_numpy()
        if new.any():
            extra[new] = self.phrase_vectors(names.filter(new))
        return Phrases(rows, extra)

    def phrase_vectors(self, names: pl.Series) -> np.ndarray:
        """Of categories or keywords: by the pretrained encoder, or the mean of the network's own word vectors."""
        if self.sentences:
            return self.sentences.encode(names.to_list(), queries=True)
        words = self.network.words
        width = self.vocabulary.word_width
        vectors = torch.cat([words.weight.detach(), words.fixed[:-1]]).cpu().numpy()[:, :width]
        missing_columns = width - vectors.shape[1]  # LibFM's word vectors are narrower
        return self.vocabulary.phrase_vectors(names, np.pad(vectors, ((0, 0), (0, missing_columns))))

    def _describe(self, articles: np.ndarray, first_row: int) -> Articles:
        news = self.catalogue.news[articles]
        nothing = Ragged.empty(len(articles))
        described = Articles(
            title=nothing,
            abstract=nothing,
            entities=nothing,
            tags=nothing,
            tag_weights=nothing.with_values(np.zeros(0, np.float32)),
            tokens=nothing,
            row=first_row + np.arange(len(articles)),
            topic=self.catalogue.topic[articles],
            category=self.catalogue.category[articles],
            identity=numbers_of(news["news_id"], self.vocabulary.articles) + 1,
            topics=self._current_topics(),
        )
        if not len(articles):
            return described
        if self.sentences:
            return self._with_sentences(described, self.sentences, article_texts(news))
        words = self.vocabulary.tokenizer.words(news["title"]).list.head(self.settings.title_length)
        one_unknown_word = [""]  # for a title without words
        words = pl.select(pl.when(pl.lit(words).list.len() > 0).then(words).otherwise(one_unknown_word)).to_series()
        described = replace(described, title=self._numbers(words))
        if "abstract" in self.needs:
            abstract = self.vocabulary.tokenizer.words(news["abstract"]).list.head(_ABSTRACT_WORDS)
            described = replace(described, abstract=self._numbers(abstract))
        if "entities" in self.needs:
            described = replace(
                described, entities=described.title.with_values(self._linked_entities(news, words, described.title))
            )
        if "tags" in self.needs:
            tags, weights = self._tags(news)
            described = replace(described, tags=tags, tag_weights=weights)
        return described

    def _with_sentences(self, described: Articles, sentences: SentenceEncoder, texts: list[str]) -> Articles:
        if isinstance(encoder := self.network.encoder, FineTuned):
            return replace(described, tokens=encoder.tokens(texts))
        new = torch.from_numpy(sentences.encode(texts)).to(self.network.device)
        old = self.articles.vectors
        return replace(described, vectors=new if old is None else torch.cat([old, new]))

    def _numbers(self, words: pl.Series) -> Ragged:
        return numbered(words, self.vocabulary.words["word"], unknown=self.vocabulary.words.height)

    def _linked_entities(self, news: pl.DataFrame, words: pl.Series, title: Ragged) -> np.ndarray:
        """The entity at each word of each title; 0 where none is mentioned."""
        mentions = news.select("entities").with_row_index().explode("entities").unnest("entities")
        mentions = mentions.explode("title_mentions").drop_nulls("title_mentions")
        linked = np.zeros(len(title.values), np.int32)
        titles = words.to_list()
        numbers = numbers_of(mentions["id"], self.vocabulary.entities) + 1
        mention_words = self.vocabulary.tokenizer.words(mentions["title_mentions"]).to_list()
        for row, entity, mention in zip(mentions["index"], numbers, mention_words, strict=True):
            for position in range(len(titles[row])):
                if titles[row][position : position + len(mention)] == mention:
                    start = title.offsets[row] + position
                    linked[start : start + len(mention)] = entity
        return linked

    def _tags(self, news: pl.DataFrame) -> tuple[Ragged, Ragged]:
        """The words of each article's tags, and their weights. A tag's TF-IDF is shared among its words."""
        tagger = self.vocabulary.tagger
        tfidf = self.vocabulary.tag_tfidf
        assert tagger and tfidf
        words = self._numbers(self.vocabulary.tokenizer.words(tfidf.terms))
        share_of_each_word = 1 / np.maximum(words.lengths, 1)
        columns = self.vocabulary.words.height + 1  # with one for unknown words
        shares = as_matrix(words, columns, share_of_each_word.repeat(words.lengths))  # [tags, words]
        matrix = tfidf.transform(tagger.documents(news)) @ shares
        matrix.sort_indices()
        return Ragged(matrix.indices, matrix.indptr), Ragged(matrix.data, matrix.indptr)
