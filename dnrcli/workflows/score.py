"""Scoring a split under a protocol, and writing the scores.

The protocol says what a model may learn while it is scored: nothing (`frozen`), what was shown (`exposures`), or what
was shown and clicked (`replay`). An impression log has the lists that readers were shown, and those lists are ranked.
A click log has only clicks, so each click is ranked in the pool: the articles that were recent at its time.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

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
from dnrcli.site.replay import Replay
from dnrcli.site.site import SiteConfig
from dnrcli.site.sources import SiteSources
from dnrcli.site.window import KEEP_DAYS
from dnrcli.store import artifacts
from dnrcli.store.files import replacing, replacing_own
from dnrcli.workflows.train import Span, TrainedModel, load_model, require_text

EVERY_CLICK = "all"  # the value of `clicks` in results, when every click was scored
POOL_TOP = 100  # `predict` writes this many articles of each pool
_SCORING_SECONDS = 180  # if the slowest model would need longer on a pool, the clicks are sampled
_SECONDS_WITHOUT_A_MODEL = 1e-12  # for each candidate: score files cost nearly nothing
# Rough times for filling one list under a placement's rules.
_SECONDS_TO_PLACE_A_LIST = 2e-4
_SECONDS_TO_PLACE_A_CANDIDATE = 2e-8
_EBNERD_HISTORY_TABLE = "histories"  # only EB-NeRD keeps its histories in a table of their own


@dataclass
class Task:
    """What is scored, and how. Runs can be in one table only if they have the same task."""

    dataset: Dataset
    split: str
    protocol: Protocol
    sample: int | None = None  # how many impressions; 0 is all, and None leaves it to `choose_sample_size`
    pool: bool = False  # whether to rank the whole pool even on an impression log
    # A dataset made from a click log stores only some of its clicks as impressions, and other tools' score files cover
    # only those. True scores every click of the split. False scores only the clicks that are stored as impressions.
    every_click: bool = True
    keep_days: int = KEEP_DAYS  # how many days of events the replayed site keeps
    explore: float | None = None  # the share of a pool list's places that goes to new articles; None is the default

    def __post_init__(self) -> None:
        if self.pool and self.protocol.name == "exposures" and not self.dataset.is_click_log:
            raise UsageError("--pool takes the protocol replay or frozen: a pool has no exposures.")

    def __str__(self) -> str:
        return f"the split {self.split} of {self.dataset.path}"

    @property
    def ranks_pool(self) -> bool:
        """Whether each click is ranked among the site's whole pool. Otherwise an impression's candidates are ranked."""
        return self.pool or self.dataset.is_click_log

    @cached_property
    def _unsampled(self) -> Past:
        """All the impressions that the task could score, with the events that the protocol needs."""
        self.dataset.require(self.split)
        if not self.ranks_pool:
            needs_events = self.protocol.name != "frozen"
            # Under exposures, a model sees no clicks anyway, so it can also observe lists whose clicks are unknown.
            observes_unlabelled = self.protocol.name == "exposures"
            return self.dataset.past(self.split, events=needs_events, unlabelled_events=observes_unlabelled)
        if self.split == "unlabelled":
            raise InputError("--pool ranks clicks, and the split unlabelled has none.")
        clicks = clicks_of(self.dataset, self.split)  # each click is given as an impression
        if not len(clicks.impressions):
            raise InputError(f"There is no click in {self}.")
        if self.every_click or not self.dataset.is_click_log:
            return clicks
        # Clicks that are not impressions of the dataset have higher ids than those that are.
        is_impression = clicks.impressions.ids <= self.dataset.last_impression_id
        stored_impressions = clicks.impressions.take(np.flatnonzero(is_impression))
        return replace(clicks, impressions=stored_impressions)

    @cached_property
    def past(self) -> Past:
        """The impressions to score, with the events that the protocol needs. Choose the sample size first."""
        return self._unsampled.sample(self.sample or None)

    @cached_property
    def site_sources(self) -> SiteSources:
        """What a replay of the site reads from the dataset. It is cached, so that all models' backtests share it."""
        return SiteSources.of(self.dataset)

    @property
    def size(self) -> int:
        """The number of impressions before sampling."""
        return len(self._unsampled.impressions) if self.ranks_pool else self.dataset.size(self.split)

    def choose_sample_size(self, models: Iterable[Recommender], pools: int = 1, placements: int = 0) -> None:
        """Set `sample`. If the user gave none, a pool is sampled so that the slowest model finishes in minutes.

        For each click, a model scores `pools` pools, and lists are filled under `placements` placements.
        """
        if self.sample is None and self.ranks_pool:
            slowest = max((model.seconds_per_candidate for model in models), default=_SECONDS_WITHOUT_A_MODEL)
            self.sample = scoring.affordable_clicks(
                self._unsampled,
                seconds_per_candidate=slowest * pools + _SECONDS_TO_PLACE_A_CANDIDATE * placements,
                seconds=_SCORING_SECONDS,
                seconds_per_click=_SECONDS_TO_PLACE_A_LIST * placements,
            )
            if self.sample < self.size:
                progress.note(
                    f"Scoring a fixed sample of {self.sample:,} of the {self.size:,} clicks; "
                    "--sample 0 scores them all."
                )
        if not self.sample or self.sample >= self.size:
            self.sample = 0  # all impressions are scored

    def facts(self) -> dict[str, str | float]:
        """The task, as results and score files record it."""
        facts: dict[str, str | float] = {**self.protocol.facts(), "split": self.split}
        if self.ranks_pool:
            facts["clicks"] = EVERY_CLICK if self.every_click else "impressions"
        if self.ranks_pool and self.explore is not None:
            facts["explore"] = self.explore
        if self.sample:
            facts["sample"] = self.sample
            facts["sampled_from"] = self.size
        return facts

    def check_overlap(self, run: Path, trained: Span | None) -> bool:
        """Whether the run learnt from days of this split. For test days that is an error, and otherwise a warning.

        `run` is a model's folder or a score file. `trained` is the period of its training data, if that is known.
        """
        self.dataset.require(self.split)
        split_span = Span(*self.dataset.spans[self.split])
        if trained is None or trained.last < split_span.first:
            return False
        if split_span.last < trained.first:
            progress.note(f"{run} learnt from days after {self}, which no live model could.")
            return False
        overlap_from = clock.written(max(split_span.first, trained.first))
        overlap_until = clock.written(min(split_span.last, trained.last))
        overlap = f"{overlap_from} to {overlap_until}"
        if self.split in ("test", "unlabelled"):
            raise InputError(
                f"{run} was fitted on days that {self} covers: {overlap}. Scores there would flatter it.\n"
                f"Score a split that starts after {clock.written(trained.last)}, or train on this dataset."
            )
        progress.note(f"{run} was fitted on {overlap}, in {self}, so these figures flatter it.")
        return True

    def score(self, model: TrainedModel, top: int = 0) -> Scored:
        """Score the task's impressions. On a pool, only the `top` articles of each list are kept with their scores."""
        require_text(model.name, model.recommender, self.dataset)
        span = model.trained_span()
        trained_until = span.last if span else None
        if self.ranks_pool:
            return self.backtest(model.recommender, top).run(trained_until)
        session = model.recommender.session(self.past.catalogue, self.protocol)
        session.limit_to_readers(self.past.impressions.user)
        return scoring.score(self.past, session, self.protocol, trained_until)

    def backtest(self, model: Recommender | None, top: int, scorer: Scorer = by_model) -> Backtest:
        """A replay of the site, in which each click is ranked in the list that its reader would have had.

        By default, `model` scores the lists. It may be None if another `scorer` supplies the scores.
        """
        user_ids = ids_as_given(self.dataset, self.past)  # each reader's id at the click, before any later merge
        config = SiteConfig(model, self.protocol, self.keep_days, self.explore)
        return Backtest(self.site_sources, self.past, user_ids, config, top, scorer)

    def placed_replay(self, model: Recommender) -> Replay:
        """A replay of a site that has placements."""
        config = SiteConfig(model, self.protocol, self.keep_days, self.explore, has_placements=True)
        return Replay(self.site_sources, self.past, ids_as_given(self.dataset, self.past), config)

    def save(self, path: Path, draft: Path, model: TrainedModel, scored: Scored) -> None:
        """Write the scores to `draft`, with a record of how they were made. The draft will be renamed to `path`."""
        manifest = model.artifact.manifest
        origin = {
            "format": artifacts.FORMAT,
            "model": model.name,
            "seed": manifest["seed"],
            **self.facts(),
            "seeded": model.recommender.seeded,  # whether another seed would give another model
            "stopped": manifest["training"].get("stopped"),  # "interrupted", "diverged", or None if training finished
        }
        span = model.trained_span()
        if span:
            origin["trained_from"] = clock.written(span.first)
            origin["trained_until"] = clock.written(span.last)
        # The link has the dataset's fingerprint, and its path from the score file's folder.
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
    explore: float | None = None,
) -> Path:
    """Write the model's scores as Parquet, or its ranks as a submission to a leaderboard.

    `submission` is "mind", "ebnerd", or True for the leaderboard that the dataset comes from.
    """
    if submission and submission not in (True, *submissions.FILE_NAMES):
        raise UsageError(f"There is no leaderboard {submission!r}. Use {' or '.join(submissions.FILE_NAMES)}.")
    trained = load_model(model, device)
    data = trained.dataset(dataset)
    if not split:
        prefers_unlabelled = bool(submission) or not data.size("test")  # a leaderboard's test set has no labels
        split = "unlabelled" if data.size("unlabelled") and prefers_unlabelled else "test"
    task = Task(
        dataset=data,
        split=split,
        protocol=Protocol.parse(protocol, refresh, data.is_click_log or pool),
        sample=sample,
        pool=pool,
        keep_days=keep_days,
        explore=explore,
    )
    task.check_overlap(model, trained.trained_span())
    if submission:
        leaderboard = submission if isinstance(submission, str) else _leaderboard_of(data)
        _write_submission(output, task, trained, leaderboard)
        return output
    score_files.check_target(output)  # it refuses to replace a file that is not a score file
    with replacing(output) as draft:
        task.choose_sample_size([trained.recommender])
        task.save(output, draft, trained, task.score(trained, top))
    return output


def _leaderboard_of(dataset: Dataset) -> str:
    histories_from = dataset.artifact.manifest.get("histories")  # the name of the table that holds the histories
    return "ebnerd" if histories_from == _EBNERD_HISTORY_TABLE else "mind"


def _write_submission(output: Path, task: Task, model: TrainedModel, leaderboard: str) -> None:
    if task.sample or task.pool:
        raise UsageError("A file of ranks covers every impression's own list, so it cannot have --sample or --pool.")
    submissions.source_rows(task.dataset, task.split)  # it refuses a split that cannot be submitted, before scoring
    name_in_zip = submissions.FILE_NAMES[leaderboard] if output.suffix.lower() == ".zip" else None
    with replacing_own(output) as draft:  # it refuses to replace a file that dnr did not write
        scored = task.score(model)
        scores = scored.articles.with_values(scored.scores)  # one list of scores for each impression
        submissions.write_ranks(draft, task.dataset, task.split, scored.impressions.ids, scores, name_in_zip)
