"""Pads a batch to one of a few fixed shapes. The articles stay on the device, so a step sends only their numbers."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from dnrcli.core.ragged import compact
from dnrcli.models.neural.bags import tensor
from dnrcli.models.neural.batches import LISTS, NUMBERS, Articles, Batch, Phrases
from dnrcli.models.neural.padded import Padded, pad

_GROWTH = 1.2  # from one capacity to the next
_ALIGNMENT = 64  # articles

Layout = tuple[tuple[int, ...], ...]  # the shape of each array in a parcel


@dataclass(frozen=True)
class Parcel:
    """A batch's articles, users, histories, candidates and interests, end to end."""

    buffer: Tensor  # pinned if it is bound for a GPU
    layout: Layout


class Collator:
    """For batches over the same articles as `example`, which must be all that training names."""

    def __init__(self, example: Batch, history: int, title_length: int, device: torch.device) -> None:
        self.device = device
        self.history = history
        self.keywords = _phrases_on(device, example.keywords)
        self.articles = _articles_on(device, example.articles, title_length)

    def pack(self, batch: Batch) -> Parcel:
        named, history, candidates = compact(batch.history, batch.candidates, len(self.articles))
        most_interests = int(batch.interest.lengths.max(initial=2))
        arrays = [
            np.resize(named, _capacity(len(named))),  # no request names the repeats
            batch.user,
            pad(history, self.history),
            pad(candidates),
            pad(batch.interest, 2 ** math.ceil(math.log2(most_interests))),
        ]
        buffer = torch.empty(
            sum(array.size for array in arrays), dtype=torch.int64, pin_memory=self.device.type == "cuda"
        )
        np.concatenate(arrays, axis=None, out=buffer.numpy())
        return Parcel(buffer, tuple(array.shape for array in arrays))

    def send(self, parcel: Parcel) -> Parcel:
        return replace(parcel, buffer=parcel.buffer.to(self.device, non_blocking=True))

    def unpack(self, parcel: Parcel) -> Batch:
        """Of a parcel that is on the device."""
        parts = parcel.buffer.split([math.prod(shape) for shape in parcel.layout])
        named, user, *tables = (part.view(shape) for part, shape in zip(parts, parcel.layout, strict=True))
        history, candidates, interest = map(Padded.with_holes, tables)
        return Batch(self.articles.take(named), user, history, candidates, interest, self.keywords)


def _capacity(articles: int) -> int:
    steps = math.ceil(math.log(max(articles / _ALIGNMENT, 1), _GROWTH))
    return _ALIGNMENT * math.ceil(_GROWTH**steps)


def _phrases_on(device: torch.device, phrases: Phrases) -> Phrases:
    return Phrases(tensor(phrases.rows, device), tensor(phrases.extra, device))


def _articles_on(device: torch.device, articles: Articles, title_length: int) -> Articles:
    longest = dict.fromkeys(("title", "entities"), title_length) if len(articles.title.values) else {}
    fields = {name: Padded.of(getattr(articles, name), device, longest.get(name)) for name in LISTS}
    numbers = {name: tensor(getattr(articles, name), device) for name in NUMBERS}
    vectors = None if articles.vectors is None else articles.vectors.to(device)
    return Articles(**fields, **numbers, topics=_phrases_on(device, articles.topics), vectors=vectors)
