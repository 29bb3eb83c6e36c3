"""The timely term: how likely anyone is to click an article now, from its age, its showings and its clicks.

It is a set of dnr-plus's rankers that read nothing about the reader or the text. There is a ranker for each *protocol*,
which says what a model learns after its training. Its scores are logits of a softmax over a request's candidates.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl
import safetensors.numpy

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import NEVER
from dnrcli.core.past import Past
from dnrcli.core.replay import FROZEN, Protocol
from dnrcli.models.base import Facts
from dnrcli.models.plus.features.space import Descriptions, Space
from dnrcli.models.plus.features.stack import GROUPS
from dnrcli.models.plus.ranker_set import RankerSet, ranker_jobs
from dnrcli.models.plus.session import PlusSession
from dnrcli.models.plus.settings import PlusSettings
from dnrcli.models.plus.training import Job, Trained, train_rankers

_IMPERSONAL_GROUPS = {"context", "age", "exposure", "popularity", "click-rate"}
_SETTINGS = PlusSettings(
    without=",".join(sorted(GROUPS.keys() - _IMPERSONAL_GROUPS)),
    prior=False,  # the click prior reads an article's text
    trees=0,
    hidden=16,
    impressions=20_000,  # the most that a ranker is fitted on; shown lists are short, so this takes only seconds
)
_POOL_CLICKS = 3000  # each brings about 100 candidates; more clicks gained nothing on validation days
_FEWEST_FOR_HIDDEN_LAYER = 2000  # impressions; a linear ranker is several times quicker to fit
_SEED = 0  # fixed, so that a model without a seed of its own still needs none
_WEIGHTS_FILE = "timely.safetensors"
_EMPTY_SPACE = Space(
    centre=np.zeros(0, np.float32),
    topics=pl.Series(dtype=pl.String),
    origin=np.zeros(0, np.float32),
    projection=np.zeros((0, 0), np.float32),
)


def without_text(catalogue: Catalogue) -> Descriptions:
    """Descriptions in which every article's vector has the width 0."""
    return Descriptions(catalogue, lambda news: np.zeros((news.height, 0), np.float32), _EMPTY_SPACE)


@dataclass(frozen=True)
class TimelyTerm:
    rankers: RankerSet

    @classmethod
    def train(cls, past: Past) -> tuple["TimelyTerm", Facts]:
        """Also returns facts about each ranker, by its name."""
        descriptions = without_text(past.catalogue)
        has_dates = (past.catalogue.published != NEVER).any()
        by_name = {}
        facts = {}
        for job in ranker_jobs(past, _SETTINGS):
            # A frozen ranker sees no showings or clicks after its training, so it needs the dates of publication.
            if job.protocol == FROZEN and not has_dates:
                continue
            for name, ranker, ranker_facts in _train_quickly(job, descriptions):
                by_name[name] = ranker
                facts[name] = ranker_facts
        return cls(RankerSet(by_name)), facts

    def session(self, catalogue: Catalogue, protocol: Protocol) -> PlusSession | None:
        """None if the term has no ranker that can work under this protocol."""
        if not self.rankers.can_serve(protocol):
            return None
        return PlusSession(without_text(catalogue), self.rankers.for_protocol(protocol), history_limit=0)

    def shortlist_length(self, protocol: Protocol) -> int | None:
        """How many articles of a pool the ranker scores. None means all."""
        inputs = self.rankers.for_protocol(protocol).pool.inputs
        return inputs.shortlist_length or None

    def save(self, folder: Path) -> None:
        arrays = self.rankers.save(folder)
        (folder / _WEIGHTS_FILE).write_bytes(safetensors.numpy.save(arrays))

    @classmethod
    def load(cls, folder: Path) -> "TimelyTerm":
        arrays = safetensors.numpy.load((folder / _WEIGHTS_FILE).read_bytes())
        return cls(RankerSet.load(folder, arrays))


def _train_quickly(job: Job, descriptions: Descriptions) -> Iterator[Trained]:
    """A ranker for pools learns from a sample of the clicks. On a small log, a ranker has no hidden layer."""
    if job.past.is_click_log:
        job = replace(job, past=job.past.sample(_POOL_CLICKS))
    is_small = len(job.past.impressions) < _FEWEST_FOR_HIDDEN_LAYER
    settings = replace(_SETTINGS, hidden=0) if is_small else _SETTINGS
    return train_rankers(job, descriptions, settings, _SEED)
