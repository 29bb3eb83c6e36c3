"""Skip-gram with negative sampling, on all cores and with the same result on any number of them.

Threads that update vectors freely make each run differ. Here words are dealt into groups, and pairs are sorted into
blocks by their two words' groups. Blocks that share no group run side by side, and a pair's negatives come from its
context's group, so no two threads ever touch one vector.
"""

import math

import numpy as np
from numba import prange

from dnrcli import progress
from dnrcli.core.compiled import compiled, match_threads, on_all_cores, vectorised
from dnrcli.core.ragged import Ragged, spans

_WORDS_SEEN = 9_000_000  # over all epochs: many passes over little text, few over much
_FEWEST_EPOCHS = 3
_MOST_EPOCHS = 30
_WINDOW = 5
_NEGATIVES = 5
_COMMON = 1e-4  # words that make up more of the text than this are skipped at random
_FIRST_RATE = 0.05
_LAST_RATE = 1e-4
_NOISE_POWER = 0.75
_GROUPS = 8  # and so the most threads
_NOISE_PLACES = 2**16  # in each group's table of negatives
_WORDS_AT_ONCE = 100_000


def train_word2vec(sentences: Ragged, counts: np.ndarray, width: int) -> np.ndarray:
    """A centred vector for each word. Centring removes the direction that all words share.

    `sentences` holds places in `counts`, which has the commonest word first.
    """
    rng = np.random.default_rng(0)
    words = len(counts)
    total = int(counts.sum())
    epochs = int(np.clip(round(_WORDS_SEEN / total), _FEWEST_EPOCHS, _MOST_EPOCHS))
    rarity = _COMMON * total / counts
    kept = np.sqrt(rarity) + rarity
    size = math.ceil(words / _GROUPS)  # each group's vectors lie together, so threads share no cache line
    row = (np.arange(words) % _GROUPS * size + np.arange(words) // _GROUPS).astype(np.int32)
    noise = np.stack([_noise(row[group::_GROUPS], counts[group::_GROUPS]) for group in range(min(_GROUPS, words))])
    centres = (2 * rng.random((size * _GROUPS, width), np.float32) - 1) / width
    contexts = np.zeros_like(centres)
    done = 0
    match_threads()
    with progress.task("Training word vectors", epochs * len(sentences.values)) as advance:
        for _ in range(epochs):
            order = rng.permutation(len(sentences))
            for span in spans(sentences.lengths[order], _WORDS_AT_ONCE):
                part = sentences.take(order[span])
                text = part.where(rng.random(len(part.values)) < kept[part.values])
                reach = rng.integers(1, _WINDOW + 1, len(text.values))
                pairs, offsets = _blocks(row[text.values], text.offsets, reach, size)
                draws = rng.integers(_NOISE_PLACES, size=(len(pairs), _NEGATIVES), dtype=np.uint16)
                rate = np.interp(done, (0, epochs * len(sentences.values)), (_FIRST_RATE, _LAST_RATE))
                for shift in rng.permutation(_GROUPS):
                    _learn_diagonal(centres, contexts, pairs, offsets, draws, noise, shift, np.float32(rate))
                done += len(part.values)
                advance(len(part.values))
    matrix = centres[row]
    return matrix - matrix.mean(axis=0)


def _noise(rows: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """A table in which each of these rows stands about as often as it should be drawn."""
    shares = np.cumsum(counts**_NOISE_POWER)
    return rows[shares.searchsorted((np.arange(_NOISE_PLACES) + 0.5) * shares[-1] / _NOISE_PLACES)]


@compiled
def _blocks(words: np.ndarray, starts: np.ndarray, reach: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Every (centre, context) pair, block after block, and where each block begins. It counts, and then it fills."""
    offsets = np.zeros(_GROUPS * _GROUPS + 2, np.int64)
    pairs = np.empty((2 * _WINDOW * len(words), 2), np.int32)
    for filling in (False, True):
        for sentence in range(len(starts) - 1):
            start = starts[sentence]
            stop = starts[sentence + 1]
            for place in range(start, stop):
                for other in range(max(start, place - reach[place]), min(stop, place + reach[place] + 1)):
                    if other == place:
                        continue
                    block = words[other] // size * _GROUPS + words[place] // size
                    if filling:
                        pairs[offsets[block + 1], 0], pairs[offsets[block + 1], 1] = words[other], words[place]
                    offsets[block + 2 - filling] += 1
        if not filling:
            for block in range(1, len(offsets)):
                offsets[block] += offsets[block - 1]
    return pairs[: offsets[-1]], offsets


@on_all_cores
def _learn_diagonal(
    centres: np.ndarray,
    contexts: np.ndarray,
    pairs: np.ndarray,
    offsets: np.ndarray,
    draws: np.ndarray,
    noise: np.ndarray,
    shift: int,
    rate: np.float32,
) -> None:
    for group in prange(len(noise)):
        block = (np.int64(group) + shift) % _GROUPS * _GROUPS + np.int64(group)
        start = offsets[block]
        stop = offsets[block + 1]
        _learn(centres, contexts, pairs[start:stop], draws[start:stop], noise[group], rate)


@vectorised
def _learn(
    centres: np.ndarray, contexts: np.ndarray, pairs: np.ndarray, draws: np.ndarray, noise: np.ndarray, rate: np.float32
) -> None:
    width = centres.shape[1]
    one = np.float32(1)
    change = np.empty(width, np.float32)
    rows = np.empty(1 + _NEGATIVES, np.int64)
    steps = np.empty(1 + _NEGATIVES, np.float32)
    for pair in range(len(pairs)):
        centre = pairs[pair, 0]
        for choice in range(1 + _NEGATIVES):  # all products first, so that their waits for memory overlap
            rows[choice] = row = noise[draws[pair, choice - 1]] if choice else pairs[pair, 1]
            product = np.float32(0)
            for column in range(width):
                product += centres[centre, column] * contexts[row, column]
            steps[choice] = product
        for choice in range(1 + _NEGATIVES):
            label = one if rows[choice] == rows[0] else np.float32(0)
            wasted = choice > 0 and rows[choice] == rows[0]
            steps[choice] = 0 if wasted else rate * (label - one / (one + math.exp(-steps[choice])))
        for column in range(width):
            change[column] = 0
        for choice in range(1 + _NEGATIVES):
            row = rows[choice]
            step = steps[choice]
            for column in range(width):
                change[column] += step * contexts[row, column]
                contexts[row, column] += step * centres[centre, column]
        for column in range(width):
            centres[centre, column] += change[column]
