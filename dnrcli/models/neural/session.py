"""A network at work. Each article is encoded once, when it is first needed."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from dnrcli.core.catalogue import PoolRows
from dnrcli.core.ragged import Ragged, ranges, spans
from dnrcli.core.requests import Requests
from dnrcli.core.session import Session
from dnrcli.models.neural.batches import Batch
from dnrcli.models.neural.inputs import NetworkInputs
from dnrcli.models.neural.network import Encoded, Network, TwoTower

_WORDS_AT_ONCE = 16_000
_ITEMS_AT_ONCE = 12_000  # of histories and candidate lists
_PAIRED_CANDIDATES = 64  # in one row, where each is paired with the history
_SPARE = 1.25


class NetworkSession(Session):
    rowwise = True

    def __init__(self, network: Network, inputs: NetworkInputs) -> None:
        super().__init__(inputs.catalogue)
        self.network = network.eval()
        self.inputs = inputs
        self.history = inputs.settings.history
        self._tables: list[Tensor] = []  # with spare rows at the end
        self._news: Encoded = ()  # their rows in use
        self._encoded = 0  # articles
        self._offered: PoolRows[Encoded] = PoolRows(self._offer)

    def expect(self, articles: np.ndarray) -> None:
        self.inputs.encodings.rows(articles)

    def _encode_new(self) -> Encoded:
        """What the network has made of all the inputs' articles."""
        if self._encoded < len(self.inputs.articles):
            new = self.inputs.articles.take(slice(self._encoded, None))
            words = new.title.lengths + new.abstract.lengths + new.tokens.lengths + 1
            for span in spans(words, _WORDS_AT_ONCE):
                part = new.take(span)
                self._append(self.network.encode_news(part), words[span.stop :].sum() / words[span].sum())
                self._encoded += len(part)
        return self._news

    def _append(self, new: Encoded, later: float) -> None:
        """`later` is about how many such parts will follow at once, for which a table that must grow makes room."""
        if not self._tables:
            self._tables = [rows[:0] for rows in new]
            self._news = tuple(rows[:0] for rows in new)
        used = []
        for place, (old, rows) in enumerate(zip(self._news, new, strict=True)):
            total = len(old) + len(rows)
            if total > len(self._tables[place]):
                self._tables[place] = old.new_empty(int(_SPARE * (total + later * len(rows))), *old.shape[1:])
                self._tables[place][: len(old)] = old
            self._tables[place][len(old) : total] = rows
            used.append(self._tables[place][:total])
        self._news = tuple(used)

    @torch.inference_mode()
    def score(self, requests: Requests) -> np.ndarray:
        """Scores in float32. Each distinct reader is pooled once."""
        whole = self.inputs.batch(requests)
        news = self._encode_new()
        shown = whole.candidates
        if not len(shown.values):
            return np.zeros(0, np.float32)
        if self.network.pair_cost:
            whole = _split_long_lists(whole)
            shown = whole.candidates
        if len(whole) == 1:
            return self.network.score(news, whole).cpu().numpy()
        order = np.lexsort((whole.history.sums(), whole.user))
        order = order[shown.lengths[order] > 0]
        pairs = (whole.history.lengths.max() + 1) * shown.lengths
        costs = whole.history.lengths + shown.lengths + (self.network.pair_cost * pairs).astype(int)
        parts = [
            self.network.score(news, _merge_equal_readers(whole.take(order[span])))
            for span in spans(costs[order], _ITEMS_AT_ONCE)
        ]
        scores = np.empty(len(shown.values), np.float32)
        scores[ranges(shown.offsets[order], shown.lengths[order])] = torch.cat(parts).cpu().numpy()
        return scores

    @torch.inference_mode()
    def score_pool(self, requests: Requests, pool: np.ndarray) -> np.ndarray:
        if not isinstance(self.network, TwoTower) or not len(pool):
            return super().score_pool(requests, pool)
        rows = self.inputs.encodings.rows(pool)
        batch = self.inputs.batch(requests)
        news = self._encode_new()
        offered, places = self._offered.of(rows)
        return self.network.score_offered(news, batch, offered).cpu().numpy().take(places, axis=1)

    def _offer(self, rows: np.ndarray) -> Encoded:
        assert isinstance(self.network, TwoTower)
        return self.network.offer(self._news, self.network.tensor(rows))


def _split_long_lists(batch: Batch) -> Batch:
    """The same candidates in the same order, with a long list's request repeated for each piece of it."""
    shown = batch.candidates
    starts = np.flatnonzero(shown.places() % _PAIRED_CANDIDATES == 0)
    pieces = Ragged(shown.values, np.append(starts, len(shown.values)))
    return replace(replace(batch, candidates=Ragged.empty(len(batch))).take(shown.rows()[starts]), candidates=pieces)


def _merge_equal_readers(batch: Batch) -> Batch:
    """Consecutive requests with the same user, history and interest become one, with all their candidates."""
    same = batch.history.repeats() & batch.interest.repeats() & (np.diff(batch.user, prepend=-1) == 0)
    firsts = np.flatnonzero(~same)
    merged = Ragged(batch.candidates.values, batch.candidates.offsets[np.append(firsts, len(batch))])
    return replace(batch.take(firsts), candidates=merged)
