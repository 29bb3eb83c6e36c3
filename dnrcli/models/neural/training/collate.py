"""Pads a batch to one of a few fixed shapes, and packs it into one buffer that goes to the device in one copy."""

import math
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from dnrcli.core.ragged import Ragged, renumber
from dnrcli.models.neural.bags import tensor
from dnrcli.models.neural.batches import LISTS, NUMBERS, Articles, Batch, Phrases
from dnrcli.models.neural.padded import Padded, pad

WORKERS = 3  # threads that pad batches ahead of the step
_GROWTH = 1.2  # from one capacity to the next
_FEWEST_ARTICLES = 64
_ALIGNMENT = 64  # bytes, and articles
_DISTINCT = {"title": "words", "abstract": "words", "tags": "words", "entities": "entities"}  # tables, by field
_REQUESTS = ("history", "candidates", "interest")
_TYPES = {"i": torch.int64, "f": torch.float32, "b": torch.bool}

Layout = tuple[tuple[str, str, tuple[int, ...], int], ...]  # each array's name, kind, shape and first byte


@dataclass(frozen=True)
class Parcel:
    buffer: Tensor  # bytes, pinned if they are bound for a GPU
    layout: Layout


class Collator:
    """Only the number of articles varies between full batches. Every list's length is that of the longest there is."""

    def __init__(self, example: Batch, whole: Articles, history: int, title_length: int, device: torch.device) -> None:
        self.device, self.vectors = device, whole.vectors
        self.longest = {name: int(getattr(whole, name).lengths.max(initial=1)) for name in LISTS}
        self.longest |= {"history": history, "candidates": int(example.candidates.lengths.max())}
        if len(whole.title.values):
            self.longest |= dict.fromkeys(("title", "entities"), title_length)
        self.shares = {  # distinct values for each article, with room to spare
            table: _GROWTH**2 * (len(distinct) + 1) / len(example.articles)
            for table, (distinct, _) in _distinct(example.articles).items()
        }
        self.topics, self.keywords = (
            Phrases(tensor(phrases.rows, device), tensor(phrases.extra, device))
            for phrases in (whole.topics, example.keywords)
        )

    def pack(self, batch: Batch) -> Parcel:
        """It may run in a worker thread."""
        articles, tables = batch.articles, _distinct(batch.articles)
        room = _capacity(max(len(articles), *(len(tables[table][0]) / self.shares[table] for table in tables)))
        arrays, lists = {"user": batch.user}, {name: getattr(articles, name) for name in LISTS}
        for table, (distinct, renumbered) in tables.items():
            arrays[f"{table}/distinct"] = np.pad(distinct, (0, math.ceil(room * self.shares[table]) - len(distinct)))
            lists |= renumbered
        for name in NUMBERS:
            arrays[name] = np.pad(getattr(articles, name), (0, room - len(articles)))
        for name, rows in lists.items():
            arrays[name], arrays[f"{name}/mask"] = pad(rows, room, self.longest[name])
        longest = self.longest | {"interest": 1 << int(batch.interest.lengths.max(initial=2) - 1).bit_length()}
        for name in _REQUESTS:
            arrays[name], arrays[f"{name}/mask"] = pad(getattr(batch, name), len(batch), longest[name])
        layout, size = [], 0
        for name, array in arrays.items():
            layout.append((name, array.dtype.kind, array.shape, size))
            size += _ALIGNMENT * math.ceil(array.size * _TYPES[array.dtype.kind].itemsize / _ALIGNMENT)
        parcel = Parcel(torch.empty(size, dtype=torch.uint8, pin_memory=self.device.type == "cuda"), tuple(layout))
        for name, view in _views(parcel).items():
            view.numpy()[...] = arrays[name]
        return parcel

    def unpack(self, parcel: Parcel) -> Batch:
        """Views of a parcel that is on the device."""
        views = _views(parcel)

        def lists(name: str) -> Padded:
            return Padded(views[name], views[f"{name}/mask"], views.get(f"{_DISTINCT.get(name)}/distinct"))

        fields = {name: lists(name) for name in LISTS} | {name: views[name] for name in NUMBERS}
        articles = Articles(**fields, topics=self.topics, vectors=self.vectors)
        return Batch(articles, views["user"], keywords=self.keywords, **{name: lists(name) for name in _REQUESTS})

    def send(self, parcel: Parcel) -> Parcel:
        return replace(parcel, buffer=parcel.buffer.to(self.device, non_blocking=True))


def _capacity(needed: float) -> int:
    steps = math.ceil(math.log(max(needed / _FEWEST_ARTICLES, 1), _GROWTH))
    return _ALIGNMENT * math.ceil(_FEWEST_ARTICLES * _GROWTH**steps / _ALIGNMENT)


def _distinct(articles: Articles) -> dict[str, tuple[np.ndarray, dict[str, Ragged]]]:
    """For each table, the distinct rows that the articles name, and their lists as places among those."""
    found = {}
    for table in dict.fromkeys(_DISTINCT.values()):
        lists = {name: getattr(articles, name) for name in _DISTINCT if _DISTINCT[name] == table}
        values = np.concatenate([rows.values for rows in lists.values()])
        distinct, places = renumber(values, int(values.max(initial=0)) + 1)
        parts = np.split(places, np.cumsum([len(rows.values) for rows in lists.values()])[:-1])
        found[table] = distinct, {name: lists[name].like(part) for name, part in zip(lists, parts, strict=True)}
    return found


def _views(parcel: Parcel) -> dict[str, Tensor]:
    return {
        name: parcel.buffer[start : start + math.prod(shape) * _TYPES[kind].itemsize].view(_TYPES[kind]).view(shape)
        for name, kind, shape, start in parcel.layout
    }
