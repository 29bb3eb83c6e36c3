"""Skip-gram vectors, trained with gensim."""

import numpy as np
import polars as pl
from gensim.models import Word2Vec
from gensim.models.callbacks import CallbackAny2Vec

from dnrcli import progress

_WORDS_SEEN = 9_000_000  # over all epochs: many passes over little text, few over much


class _Bar(CallbackAny2Vec):
    def __init__(self, advance: progress.Advance) -> None:
        self.advance = advance

    def on_epoch_end(self, model: Word2Vec) -> None:
        self.advance(1)


def train_word2vec(sentences: pl.Series, counts: dict[str, int], width: int) -> np.ndarray:
    """A centred vector for each word of `counts`. Centring removes the direction that all words share."""
    corpus = sentences.to_list()
    epochs = int(np.clip(round(_WORDS_SEEN / sum(counts.values())), 3, 30))
    # One worker, because more make the result differ from run to run.
    model = Word2Vec(vector_size=width, sg=1, window=5, min_count=1, sample=1e-4, alpha=0.05, workers=1, seed=0)
    model.build_vocab_from_freq(counts)
    with progress.task("Training word vectors", epochs) as advance:
        model.train(corpus, total_examples=len(corpus), epochs=epochs, callbacks=[_Bar(advance)])
    matrix = model.wv[list(counts)]
    return matrix - matrix.mean(axis=0)
