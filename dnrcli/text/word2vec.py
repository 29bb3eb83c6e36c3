"""Skip-gram Word2vec by gensim. The same text always gives the same vectors.

gensim's result is repeatable only with one worker thread, which is slow. So two models of half the width are trained
at the same time, each with one worker. A word's vector is its two halves, joined.
"""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
from gensim.models import Word2Vec

from dnrcli import progress
from dnrcli.core.ragged import Ragged, spans

_MODEL_SEEDS = (0, 1)  # one for each half
_WORDS_IN_ALL_EPOCHS = 6_000_000  # Training aims to read this many words, so a small corpus gets more epochs.
_FEWEST_EPOCHS = 3
_MOST_EPOCHS = 30
_WINDOW = 5
_NEGATIVES = 5
_SUBSAMPLING = 1e-4  # a word with a larger share of the text than this is sometimes skipped
_FIRST_LEARNING_RATE = 0.05
_LAST_LEARNING_RATE = 1e-4
_WORDS_PER_PART = 500_000  # only one part of the text is held as Python lists at a time


def train_word2vec(sentences: Ragged, counts: dict[str, int], width: int) -> np.ndarray:
    """[words, width]: a vector for each word of `counts`, in its order. `width` must be even.

    `sentences` holds each word as its position in `counts`.
    """
    words = list(counts)
    corpus_size = len(sentences.values)
    wanted_epochs = round(_WORDS_IN_ALL_EPOCHS / corpus_size)
    epochs = int(np.clip(wanted_epochs, _FEWEST_EPOCHS, _MOST_EPOCHS))
    words_to_read = epochs * corpus_size
    models = [_new_model(counts, width // len(_MODEL_SEEDS), seed) for seed in _MODEL_SEEDS]

    def learning_rate(words_read: int) -> float:
        """The rate falls in a straight line over the whole training."""
        return float(np.interp(words_read, (0, words_to_read), (_FIRST_LEARNING_RATE, _LAST_LEARNING_RATE)))

    words_read = 0
    with ThreadPoolExecutor(len(models)) as threads, progress.task("Training word vectors", words_to_read) as advance:
        for part in _shuffled_parts(sentences, words, epochs):
            part_size = sum(len(sentence) for sentence in part)
            trainings = [
                threads.submit(
                    model.train,
                    part,
                    total_words=part_size,
                    epochs=1,
                    start_alpha=learning_rate(words_read),
                    end_alpha=learning_rate(words_read + part_size),
                )
                for model in models
            ]
            for training in trainings:
                training.result()
            words_read += part_size
            advance(part_size)
    matrix = np.hstack([model.wv[words] for model in models])
    return matrix - matrix.mean(axis=0)  # this removes the direction that all words share


def _new_model(counts: dict[str, int], width: int, seed: int) -> Word2Vec:
    model = Word2Vec(
        vector_size=width,
        sg=1,  # skip-gram
        window=_WINDOW,
        negative=_NEGATIVES,
        sample=_SUBSAMPLING,
        min_count=1,
        workers=1,
        seed=seed,
    )
    model.build_vocab_from_freq(counts)
    return model


def _shuffled_parts(sentences: Ragged, words: list[str], epochs: int) -> Iterator[list[list[str]]]:
    """The sentences as lists of words, a part at a time. Each epoch has a new order."""
    rng = np.random.default_rng(0)
    word_array = np.array(words, dtype=object)
    not_empty = np.flatnonzero(sentences.lengths)
    for _ in range(epochs):
        order = rng.permutation(not_empty)
        for span in spans(sentences.lengths[order], budget=_WORDS_PER_PART):  # slices with at most that many words
            part = sentences.take(order[span])
            part_words = word_array[part.values].tolist()  # all of the part's sentences, end to end
            sentence_bounds = pairwise(part.offsets.tolist())
            yield [part_words[start:stop] for start, stop in sentence_bounds]
