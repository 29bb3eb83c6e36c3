"""Scoring a split under a protocol, and writing the scores."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from dnrcli import progress
from dnrcli.core import clock
from dnrcli.core.dataset import Dataset
from dnrcli.core.past import Past
from dnrcli.core.replay import Protocol
from dnrcli.datasets import score_files, submissions
from dnrcli.errors import InputError, UsageError
from dnrcli.evaluation import scoring
from dnrcli.evaluation.scoring import Scored
from dnrcli.models.base import Recommender
from dnrcli.site.backtest import Backtest, Scorer, by_model, clicks_of, ids_as_given
from dnrcli.site.site import SiteConfig
from dnrcli.site.sources import SiteSources
from dnrcli.site.window import KEEP_DAYS
from dnrcli.store import artifacts
from dnrcli.store.files import replacing, replacing_own
from dnrcli.workflows.train import TrainedModel, load_model, require_text

EVERY_CLICK = "all"
POOL_TOP = 100  # articles of each pool that `predict` writes
_SCORING_SECONDS = 180  # roughly, for the slowest model, before a click log is sampled


@dataclass
class Task:
    """What is scored, and how. Runs can stand in one table only if they share it."""

    dataset: Dataset
    split: str
    protocol: Protocol
    sample: int | None = None  # of the split's impressions; 0 is all, and None leaves it to `settle_sample`
    pool: bool = False  # whether to rank the whole pool also on an impression log
    every_click: bool = True  # False keeps to a click log's impressions, which is all that other tools' files have
    keep_days: int = KEEP_DAYS

    def __post_init__(self) -> None:
        if self.pool and self.protocol.name == "exposures" and not self.dataset.pooled:
            raise UsageError("--pool takes the protocol replay or frozen: a pool has no exposures.")

    @property
    def pooled(self) -> bool:
        """Whether clicks are ranked in the site's lists. Otherwise each impression's own candidates are."""
        return self.pool or self.dataset.pooled

    @cached_property
    def _whole(self) -> Past:
        self.dataset.require(self.split)
        if not self.pooled:
            name = self.protocol.name
            return self.dataset.past(self.split, events=name != "frozen", unlabelled_events=name == "exposures")
        if self.split == "unlabelled":
            raise InputError("--pool ranks clicks, and the split unlabelled has none.")
        past = clicks_of(self.dataset, self.split)
        if not len(past.impressions):
            raise InputError(f"There is no click in {self}.")
        if self.every_click or not self.dataset.pooled:
            return past
        rows = np.flatnonzero(past.impressions.ids <= self.dataset.last_impression_id)
        return replace(past, impressions=past.impressions.take(rows))

    @cached_property
    def past(self) -> Past:
        return self._whole.sample(self.sample or None)

    @cached_property
    def _sources(self) -> SiteSources:
        return SiteSources.of(self.dataset)

    @property
    def size(self) -> int:
        return len(self._whole.impressions) if self.pooled else self.dataset.size(self.split)

    def settle_sample(self, models: Iterable[Recommender]) -> None:
        """Unless a size was given, sample the clicks if the slowest of these models needs that to finish in minutes."""
        if self.sample is None and self.pooled:
            slowest = max((model.seconds_per_candidate for model in models), default=1e-12)
            self.sample = scoring.affordable(self._whole, slowest, _SCORING_SECONDS)
            if self.sample < self.size:
                progress.note(
                    f"Scoring a fixed sample of {self.sample:,} of the {self.size:,} clicks; "
                    "--sample 0 scores them all."
                )
        if not self.sample or self.sample >= self.size:
            self.sample = 0

    def facts(self) -> dict[str, Any]:
        sampled = {"sample": self.sample, "sampled_from": self.size} if self.sample else {}
        clicks = {"clicks": EVERY_CLICK if self.every_click else "impressions"} if self.pooled else {}
        return {**self.protocol.facts(), "split": self.split, **clicks, **sampled}

    def __str__(self) -> str:
        return f"the split {self.split} of {self.dataset.path}"

    def check_days(self, run: Path, span: tuple[int, int] | None) -> bool:
        """Refuse to score a run on days that it learnt from, unless they were asked for by name.

        Gives whether they are.
        """
        self.dataset.require(self.split)
        first, last = self.dataset.spans[self.split]
        if span is None or first > span[1]:
            return False
        if last < span[0]:
            progress.note(f"{run} learnt from days after {self}, which no live model could.")
            return False
        overlap = f"{clock.written(max(first, span[0]))} to {clock.written(min(last, span[1]))}"
        if self.split in ("test", "unlabelled"):
            raise InputError(
                f"{run} was fitted on days that {self} covers: {overlap}. Scores there would flatter it.\n"
                f"Score a split that starts after {clock.written(span[1])}, or train on this dataset."
            )
        progress.note(f"{run} was fitted on {overlap}, in {self}, so these figures flatter it.")
        return True

    def score(self, model: TrainedModel, top: int = 0) -> Scored:
        require_text(model.name, model.recommender, self.dataset)
        span = model.trained_span()
        trained_until = span[1] if span else None
        if self.pooled:
            return self.backtest(model.recommender, top).run(trained_until)
        session = model.recommender.session(self.past.catalogue, self.protocol)
        return scoring.score(self.past, session, self.protocol, trained_until)

    def backtest(self, model: Recommender | None, top: int, scorer: Scorer = by_model) -> Backtest:
        config = SiteConfig(model, self.protocol, self.keep_days)
        return Backtest(self._sources, self.past, ids_as_given(self.dataset, self.past), config, top, scorer)

    def save(self, path: Path, draft: Path, model: TrainedModel, scored: Scored) -> None:
        """Write to `draft` the score file that will be `path`."""
        manifest = model.artifact.manifest
        span = model.trained_span()
        origin = {"format": artifacts.FORMAT, "model": model.name, "seed": manifest["seed"], **self.facts()}
        origin |= {"seeded": model.recommender.seeded, "stopped": manifest["training"].get("stopped")}
        origin |= {"trained_from": clock.written(span[0]), "trained_until": clock.written(span[1])} if span else {}
        origin["dataset"] = self.dataset.artifact.link(path.resolve().parent)
        score_files.write_scores(
            draft, self.past.catalogue, scored.impressions.ids, scored.articles, scored.scores, origin
        )


def predict(
    model: Path,
    output: Path,
    dataset: Path | None = None,
    split: str | None = None,
    protocol: str | None = None,
    submission: bool | str = False,
    *,
    refresh: str | None = None,
    sample: int | None = None,
    device: str = "auto",
    top: int = POOL_TOP,
    pool: bool = False,
    keep_days: int = KEEP_DAYS,
) -> Path:
    """Write Parquet scores or, as a `submission`, the ranks for a leaderboard: mind, ebnerd, or
    True for the dataset's.
    """
    trained = load_model(model, device)
    data = trained.dataset(dataset)
    split = split or ("unlabelled" if data.size("unlabelled") and (submission or not data.size("test")) else "test")
    task = Task(data, split, Protocol.parse(protocol, refresh, data.pooled or pool), sample, pool, keep_days=keep_days)
    task.check_days(model, trained.trained_span())
    if not submission:
        score_files.check_target(output)
        with replacing(output) as draft:
            task.settle_sample([trained.recommender])
            task.save(output, draft, trained, task.score(trained, top))
        return output
    if sample or pool:
        raise UsageError("A file of ranks covers every impression's own list, so it cannot have --sample or --pool.")
    if submission is True:
        submission = "ebnerd" if data.artifact.manifest.get("histories") == "histories" else "mind"
    submissions.source_heads(data, split)
    with replacing_own(output) as draft:
        scored = task.score(trained)
        inner = submissions.FILE_NAMES[submission] if output.suffix.lower() == ".zip" else None
        submissions.write_ranks(draft, data, split, scored.impressions.ids, scored.articles.like(scored.scores), inner)
    return output
