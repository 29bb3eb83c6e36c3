"""Word vectors for one corpus."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.core.ids import numbered
from dnrcli.errors import InputError
from dnrcli.store.cache import cache_folder, key_of
from dnrcli.store.files import file_digest, replacing
from dnrcli.text.co_occurrence import co_occurrence_vectors
from dnrcli.text.tfidf import as_matrix
from dnrcli.text.tokens import Tokenizer, full_text
from dnrcli.text.vector_files import read_vectors

WIDTH = 300
SMALL_CORPUS = 150_000  # With fewer words than this, the similarities that Word2vec learns are mostly noise.
_MIN_COUNT = 2  # A rarer word gets no Word2vec vector, and is not used to split a category name into words.
_RANDOM_SCALE = 0.1  # the standard deviation of random vectors
# This label is only used as a part of the cache key. Change it whenever the training changes.
_WORD2VEC_METHOD = "gensim skip-gram, two halves"


def unit(matrix: np.ndarray) -> np.ndarray:
    """Each row scaled to length 1. A row of zeros stays zero."""
    return matrix / np.maximum(np.linalg.norm(matrix, axis=-1, keepdims=True), 1e-12)


@dataclass(frozen=True)
class WordVectors:
    table: pl.DataFrame  # word, count; the commonest word first
    matrix: np.ndarray  # [words, width], in the table's order
    origin: str  # word2vec, co-occurrence, random, or a file's name
    tokenizer: Tokenizer = field(default_factory=Tokenizer)

    @classmethod
    def none(cls, width: int) -> "WordVectors":
        """No words at all, for a model that uses a sentence encoder instead."""
        table = pl.DataFrame(schema={"word": pl.String, "count": pl.UInt32})
        return cls(table, np.zeros((0, width), np.float32), origin="")

    @property
    def words(self) -> pl.Series:
        return self.table["word"]

    @cached_property
    def counts(self) -> dict[str, int]:
        return dict(self.table.iter_rows())

    def mean(self, phrases: pl.Series, known_over: float = 0.0) -> np.ndarray:
        """The mean vector of each phrase, which is a list of words.

        A phrase gets zeros unless the share of its words that have a vector is over `known_over`.
        """
        all_words = numbered(phrases, self.words)  # each word as its row in the table, or -1
        known_words = all_words.where(all_words.values >= 0)
        has_enough = known_words.lengths > known_over * all_words.lengths
        share_of_each_word = 1 / np.maximum(known_words.lengths, 1)
        weight_by_phrase = np.where(has_enough, share_of_each_word, 0)
        weights = weight_by_phrase.astype(np.float32).repeat(known_words.lengths)  # one for each known word
        phrase_by_word = as_matrix(known_words, len(self.words), weights)  # sparse, [phrases, words]
        return phrase_by_word @ self.matrix

    def save(self, path: Path) -> None:
        metadata = {"origin": self.origin, "language": self.tokenizer.language or ""}
        self.table.with_columns(vector=self.matrix).write_parquet(path, compression="uncompressed", metadata=metadata)

    @classmethod
    def load(cls, path: Path) -> "WordVectors":
        table = pl.read_parquet(path, glob=False)
        with path.open("rb") as file:
            metadata = pl.read_parquet_metadata(file)
        return cls(
            table=table.drop("vector"),
            matrix=table["vector"].to_numpy(writable=True),
            origin=metadata["origin"],
            tokenizer=Tokenizer(metadata.get("language") or None),
        )


def vectors_for(news: pl.DataFrame, choice: str = "word2vec", phrased: pl.Series | None = None) -> WordVectors:
    """Vectors for the words of `news`. `choice` is `word2vec`, `random` or the path of a vector file.

    `phrased` has each article's words again, with a phrase such as `new york` as one word. Word2vec then reads both
    versions, so that phrases get vectors of their own.
    """
    choice = _checked_choice(choice)
    tokenizer = Tokenizer.of(news)
    sentences = _sentences(news, tokenizer, phrased if choice == "word2vec" else None)
    counts = _word_counts(sentences)
    if counts.is_empty():
        raise InputError("The articles have no words. Check the title column.")
    if choice == "random":
        vectors = _random(counts)
    elif choice == "word2vec":
        versions_of_text = 1 if phrased is None else 2
        corpus_size = int(counts["count"].sum()) // versions_of_text
        vectors = _trained(sentences, counts, tokenizer, corpus_size)
    else:
        vectors = _from_file(Path(choice), counts)
    return replace(vectors, tokenizer=tokenizer)


def _checked_choice(choice: str) -> str:
    """`word2vec` or `random` in lower case, or the path of a file that exists."""
    path = Path(choice)
    if choice.lower() in ("word2vec", "random") and not path.is_file():
        return choice.lower()
    if not path.exists() or path.is_dir():
        raise InputError(f"{choice} is not a file. --vectors takes a vector file, word2vec or random.")
    return choice


def _sentences(news: pl.DataFrame, tokenizer: Tokenizer, phrased: pl.Series | None) -> pl.Series:
    """A list for each article, with the words of its category, its text and its tags.

    With `phrased`, a second list for each article follows after all of the first lists.
    """
    text_words = tokenizer.words(full_text(news))
    repeated_words = _word_counts(text_words).filter(pl.col("count") >= _MIN_COUNT)
    known_counts = dict(repeated_words.iter_rows())  # for splitting a name such as `newspolitics`
    category_names = news["category"] + " " + news["subcategory"]
    # A subcategory often repeats its category, as in `news newspolitics`. `unique` keeps such a word only once.
    category_words = tokenizer.category_words(category_names, known_counts).list.unique(maintain_order=True)
    tags_as_text = news["tags"].list.join(" ; ")
    tag_words = tokenizer.words(tags_as_text)
    sentences = pl.select(pl.concat_list(category_words, text_words, tag_words)).to_series()
    if phrased is None:
        return sentences
    phrased_sentences = pl.select(pl.concat_list(category_words, phrased)).to_series()
    return pl.concat([sentences, phrased_sentences])


def _word_counts(sentences: pl.Series) -> pl.DataFrame:
    """Columns `word` and `count`, with the commonest word first."""
    words = sentences.explode().drop_nulls().alias("word")
    return words.value_counts().sort("count", "word", descending=[True, False])


def _random(counts: pl.DataFrame) -> WordVectors:
    matrix = np.random.default_rng(0).standard_normal((counts.height, WIDTH), np.float32)
    return WordVectors(counts, _RANDOM_SCALE * matrix, origin="random")


def _trained(sentences: pl.Series, counts: pl.DataFrame, tokenizer: Tokenizer, corpus_size: int) -> WordVectors:
    """Train vectors by Word2vec, or by co-occurrence if the corpus is too small for it. `corpus_size` is in words."""
    repeated = counts.filter(pl.col("count") >= _MIN_COUNT)
    if corpus_size < SMALL_CORPUS or repeated.is_empty():
        progress.note(f"{corpus_size:,} words are too few for Word2vec, so words are related by co-occurrence.")
        documents = sentences.list.filter(tokenizer.is_content(pl.element()))  # without stop words such as "the"
        matrix = co_occurrence_vectors(documents, counts["word"], WIDTH)
        return WordVectors(counts, unit(matrix).astype(np.float32), origin="co-occurrence")
    key = key_of(_WORD2VEC_METHOD, sentences.list.join(" ").to_list())
    return _cached(key, lambda: _word2vec(sentences, repeated))


def _word2vec(sentences: pl.Series, counts: pl.DataFrame) -> WordVectors:
    from dnrcli.text.word2vec import train_word2vec  # gensim is slow to import

    all_words = numbered(sentences, counts["word"])  # each word as its row in `counts`, or -1
    known_words = all_words.where(all_words.values >= 0)
    matrix = train_word2vec(known_words, dict(counts.iter_rows()), WIDTH)
    return WordVectors(counts, matrix, origin="word2vec")


def _from_file(path: Path, counts: pl.DataFrame) -> WordVectors:
    """The vectors of the corpus's words that are in the file. A note tells the user how many words that covers."""
    key = key_of("file", path.name, file_digest(path).hex(), counts.rows())
    vectors = _cached(key, lambda: _read_file(path, counts))
    share_of_text = int(vectors.table["count"].sum()) / int(counts["count"].sum())
    progress.note(
        f"{path.name} covers {len(vectors.words):,} of {counts.height:,} words, and {share_of_text:.1%} of the text."
    )
    return vectors


def _read_file(path: Path, counts: pl.DataFrame) -> WordVectors:
    vector_of = read_vectors(path, wanted=set(counts["word"]))
    if not vector_of:
        raise InputError(f"{path} has a vector for none of the articles' words. Is it for another language?")
    covered = counts.filter(pl.col("word").is_in(list(vector_of)))
    matrix = np.stack([vector_of[word] for word in covered["word"]])
    return WordVectors(covered, matrix, origin=path.name)


def _cached(key: str, make: Callable[[], WordVectors]) -> WordVectors:
    """The vectors from the cache, or else from `make`. A damaged or unwritable cache is no error."""
    path = cache_folder("words", f"{key}.parquet")
    checksum_file = path.with_suffix(".sha256")
    with suppress(OSError):
        if checksum_file.read_bytes() == file_digest(path):
            return WordVectors.load(path)
    vectors = make()
    if progress.is_first_process():  # torchrun starts several processes, and only the first writes the cache
        # `replacing` gives a temporary file, and renames it to `path` when the block ends.
        with suppress(OSError, InputError, pl.exceptions.PolarsError), replacing(path) as draft:
            vectors.save(draft)
            checksum_file.write_bytes(file_digest(draft))
    return vectors
