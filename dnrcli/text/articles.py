"""One vector an article: from a sentence encoder, from the corpus's own word vectors, or of no width without text."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.core.news import has_text
from dnrcli.text import pretrained
from dnrcli.text.encoder_spec import ENGLISH, EncoderSpec
from dnrcli.text.sentences import SentenceEncoder, article_texts, choose_encoder
from dnrcli.text.tfidf import Tfidf
from dnrcli.text.tokens import Tokenizer
from dnrcli.text.vectors import WordVectors, unit

WORDS = "words"
NO_TEXT = "no-text"
ENCODER_HELP = "a sentence encoder's name or folder, or `words` for word vectors; auto goes by the titles' language"


@dataclass(frozen=True)
class ArticleEncoder:
    name: str
    sentences: SentenceEncoder | None = None
    words: pl.DataFrame | None = None  # term, idf, vector
    tokenizer: Tokenizer = field(default_factory=Tokenizer)

    @classmethod
    def choose(
        cls, given: str | None, news: pl.DataFrame, word_vectors: Callable[[], WordVectors], device: str
    ) -> "ArticleEncoder":
        if given == NO_TEXT or not has_text(news):
            return cls(NO_TEXT)
        if given is None and not pretrained.installed():
            progress.note("Articles are described by word vectors. The `pretrained` extra describes them better.")
            given = WORDS
        if given != WORDS:
            name = choose_encoder(given, news["title"], ENGLISH)
            return cls(name, SentenceEncoder(EncoderSpec.find(name), device))
        vectors = word_vectors()
        known = vectors.table.select(term="word", vector=unit(vectors.matrix))
        idf = Tfidf.fit(_words_of(news, vectors.tokenizer)).table
        return cls(WORDS, words=idf.join(known, "term", maintain_order="left"), tokenizer=vectors.tokenizer)

    def __call__(self, news: pl.DataFrame) -> np.ndarray:
        """float32 rows of length 1. A text's word vectors are weighted by TF-IDF."""
        if self.sentences:
            return self.sentences.encode(article_texts(news))
        if self.words is None:
            return np.zeros((news.height, 0), np.float32)
        weights = Tfidf(self.words).transform(_words_of(news, self.tokenizer))
        return unit(weights @ self.words["vector"].to_numpy()).astype(np.float32)

    def facts(self) -> dict[str, object]:
        return self.sentences.spec.facts() if self.sentences else {}

    def save(self, folder: Path) -> None:
        if self.sentences:
            self.sentences.spec.save(folder)
        if self.words is not None:
            self.words.write_parquet(folder / "word-vectors.parquet")
            self.tokenizer.save(folder)

    @classmethod
    def load(cls, name: str, folder: Path, device: str) -> "ArticleEncoder":
        if name == WORDS:
            return cls(
                name,
                words=pl.read_parquet(folder / "word-vectors.parquet", glob=False),
                tokenizer=Tokenizer.load(folder),
            )
        return cls(name, None if name == NO_TEXT else SentenceEncoder(EncoderSpec.load(name, folder), device))


def _words_of(news: pl.DataFrame, tokenizer: Tokenizer) -> pl.Series:
    return tokenizer.content_words(pl.Series(article_texts(news), dtype=pl.String))
