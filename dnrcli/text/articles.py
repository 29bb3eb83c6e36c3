"""One vector for each article, from a sentence encoder or from the corpus's word vectors."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.core.news import has_text
from dnrcli.text import pretrained
from dnrcli.text.encoder_choice import encoder_for_model
from dnrcli.text.encoder_spec import EncoderSpec
from dnrcli.text.sentences import SentenceEncoder, article_texts, encoder_name
from dnrcli.text.tfidf import Tfidf
from dnrcli.text.tokens import Tokenizer
from dnrcli.text.vectors import WordVectors, unit

WORDS = "words"
NO_TEXT = "no-text"
ENCODER_HELP = "a sentence encoder's name or folder, or `words` for word vectors; auto goes by the titles' language"
_WORDS_FILE = "word-vectors.parquet"


@dataclass(frozen=True)
class ArticleEncoder:
    """Turns articles into vectors.

    It has either `sentences` or `words`. For articles without text it has neither, and its vectors have width 0.
    """

    name: str  # a sentence encoder's name, WORDS or NO_TEXT
    sentences: SentenceEncoder | None = None
    words: pl.DataFrame | None = None  # a row for each word, with the columns `term`, `idf` and `vector`
    tokenizer: Tokenizer = field(default_factory=Tokenizer)  # used only with `words`

    @classmethod
    def choose(
        cls, given: str | None, news: pl.DataFrame, word_vectors: Callable[[], WordVectors], device: str
    ) -> "ArticleEncoder":
        """`given` is the user's choice; None means "auto". `word_vectors` is slow, so it is called only when needed."""
        if given == NO_TEXT or not has_text(news):
            return cls(NO_TEXT)
        if given is None and not pretrained.installed():
            progress.note("Articles are described by word vectors. The `pretrained` extra describes them better.")
            given = WORDS
        if given == WORDS:
            return cls._from_words(news, word_vectors())
        name = encoder_name(given) if given else encoder_for_model(news["title"]).name
        return cls(name, sentences=SentenceEncoder(EncoderSpec.find(name), device))

    @classmethod
    def _from_words(cls, news: pl.DataFrame, vectors: WordVectors) -> "ArticleEncoder":
        idf = Tfidf.fit(_content_words(news, vectors.tokenizer)).table
        unit_vectors = vectors.table.select(term="word", vector=unit(vectors.matrix))
        words = idf.join(unit_vectors, on="term", maintain_order="left")
        return cls(WORDS, words=words, tokenizer=vectors.tokenizer)

    def __call__(self, news: pl.DataFrame) -> np.ndarray:
        """[articles, width] in float32, each of length 1. Word vectors are summed, weighted by TF-IDF."""
        if self.sentences is not None:
            return self.sentences.encode(article_texts(news))
        if self.words is not None:
            weights = Tfidf(self.words).transform(_content_words(news, self.tokenizer))  # [articles, words]
            word_matrix = self.words["vector"].to_numpy()  # [words, width]
            return unit(weights @ word_matrix).astype(np.float32)
        return np.zeros((news.height, 0), np.float32)

    def facts(self) -> dict[str, object]:
        """What a model's manifest records about this encoder."""
        return self.sentences.spec.facts() if self.sentences else {}

    def save(self, folder: Path) -> None:
        if self.sentences is not None:
            self.sentences.spec.save(folder)
        if self.words is not None:
            self.words.write_parquet(folder / _WORDS_FILE)
            self.tokenizer.save(folder)

    @classmethod
    def load(cls, name: str, folder: Path, device: str) -> "ArticleEncoder":
        if name == NO_TEXT:
            return cls(name)
        if name == WORDS:
            words = pl.read_parquet(folder / _WORDS_FILE, glob=False)
            return cls(name, words=words, tokenizer=Tokenizer.load(folder))
        return cls(name, sentences=SentenceEncoder(EncoderSpec.load(name, folder), device))


def _content_words(news: pl.DataFrame, tokenizer: Tokenizer) -> pl.Series:
    """For each article, the list of its words without stop words such as "the"."""
    return tokenizer.content_words(pl.Series(article_texts(news), dtype=pl.String))
