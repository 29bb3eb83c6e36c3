"""Pads a batch to one of a few fixed shapes. The articles stay on the device, so a step sends only their numbers."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from dnrcli.core.ragged import Ragged, compact
from dnrcli.models.neural.bags import tensor
from dnrcli.models.neural.batches import LIST_FIELDS, NUMBER_FIELDS, Articles, Batch, Phrases
from dnrcli.models.neural.padded import Padded, pad

# A batch's table of articles is padded to one of a few numbers of rows, which are called capacities.
_GROWTH = 1.2  # the factor from one capacity to the next
_ALIGNMENT = 64  # each capacity is a multiple of this

Layout = tuple[tuple[int, ...], ...]  # the shape of each array in a packed batch


@dataclass(frozen=True)
class PackedBatch:
    """A batch's articles, users, histories, candidates, interests, timely features and history ages, end to end."""

    buffer: Tensor  # pinned if it is bound for a GPU
    layout: Layout


class Collator:
    """Packs a batch into one buffer, sends that to the device, and unpacks it there as padded tensors.

    `example.articles` is kept on the device. It must have all the articles that any training batch will use.
    """

    def __init__(self, example: Batch, history: int, title_length: int, device: torch.device) -> None:
        self.device = device
        self.history_length = history
        self.keywords = _phrases_on(device, example.keywords)
        self.articles = _articles_on(device, example.articles, title_length)

    def pack(self, batch: Batch) -> PackedBatch:
        # The batch uses only some rows of `self.articles`. `history` and `candidates` hold positions in `article_rows`.
        article_rows, history, candidates = compact(batch.history, batch.candidates, len(self.articles))
        # A reader's interest is a list of keywords or categories. It is padded to at least two columns.
        most_interests = int(batch.interest.lengths.max(initial=2))
        interest_columns = 2 ** math.ceil(math.log2(most_interests))  # the next power of two
        arrays = [
            np.resize(article_rows, _capacity(len(article_rows))),  # padded with repeats, which no request names
            batch.user,
            pad(history, self.history_length),
            pad(candidates),
            pad(batch.interest, interest_columns),
            _padded_bits(batch.timely, candidates),  # each candidate's features of age, clicks and showings
            _padded_bits(batch.history_ages, history, self.history_length),  # the seconds since each click
        ]
        size = sum(array.size for array in arrays)
        buffer = torch.empty(size, dtype=torch.int64, pin_memory=self.device.type == "cuda")
        np.concatenate(arrays, axis=None, out=buffer.numpy())
        return PackedBatch(buffer, tuple(array.shape for array in arrays))

    def send(self, packed: PackedBatch) -> PackedBatch:
        return replace(packed, buffer=packed.buffer.to(self.device, non_blocking=True))

    def unpack(self, packed: PackedBatch) -> Batch:
        """`packed` must be on the device already."""
        parts = packed.buffer.split([math.prod(shape) for shape in packed.layout])
        arrays = [part.view(shape) for part, shape in zip(parts, packed.layout, strict=True)]
        article_rows, user, history, candidates, interest, timely, history_ages = arrays
        return Batch(
            articles=self.articles.take(article_rows),
            user=user,
            history=Padded.with_holes(history),
            candidates=Padded.with_holes(candidates),
            interest=Padded.with_holes(interest),
            keywords=self.keywords,
            timely=_from_bits(timely),
            history_ages=_from_bits(history_ages),
        )


def _padded_bits(numbers: np.ndarray | None, lists: Ragged, longest: int | None = None) -> np.ndarray:
    """`numbers` has an entry for each value of `lists`. The result has one for each cell of the padded lists.

    The holes get 0. The buffer holds int64, so each number travels as the bits of a float64. None becomes no entries.
    """
    if numbers is None:
        return np.zeros(0, np.int64)
    is_filled = pad(lists, longest).ravel() >= 0
    padded = np.zeros((len(is_filled), *numbers.shape[1:]), np.float64)
    padded[is_filled] = numbers
    return padded.view(np.int64)


def _from_bits(bits: Tensor) -> Tensor | None:
    return bits.view(torch.float64).float() if len(bits) else None


def _capacity(article_count: int) -> int:
    """Round a number of articles up to a capacity, so that many batches have the same shape."""
    blocks = max(article_count / _ALIGNMENT, 1)  # a block is _ALIGNMENT articles
    growth_steps = math.ceil(math.log(blocks, _GROWTH))
    return _ALIGNMENT * math.ceil(_GROWTH**growth_steps)


def _phrases_on(device: torch.device, phrases: Phrases) -> Phrases:
    return Phrases(tensor(phrases.rows, device), tensor(phrases.extra, device))


def _articles_on(device: torch.device, articles: Articles, title_length: int) -> Articles:
    longest = {}  # the padded length of each field; any other field is padded to its longest row
    if len(articles.title.values):  # the titles are empty if a pretrained encoder reads the text
        longest = {"title": title_length, "entities": title_length}
    lists = {name: Padded.of(getattr(articles, name), device, longest.get(name)) for name in LIST_FIELDS}
    numbers = {name: tensor(getattr(articles, name), device) for name in NUMBER_FIELDS}
    vectors = None if articles.vectors is None else articles.vectors.to(device)
    return Articles(**lists, **numbers, topics=_phrases_on(device, articles.topics), vectors=vectors)
