"""Reading score files for evaluation. They come from `dnr predict` or from other tools.

A file scores either the list that each reader was shown, or a pool: all the articles that were recent at a click.
A *task* says what is scored: the dataset, the split and the protocol. A *run* is one model's or one file's scores.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.core import clock
from dnrcli.core.dataset import Dataset
from dnrcli.core.ragged import Ragged
from dnrcli.core.ranking import OTHERS, UNLISTED
from dnrcli.core.requests import Requests
from dnrcli.datasets import score_files, submissions
from dnrcli.datasets.score_tables import is_score_table, read_score_table
from dnrcli.errors import InputError
from dnrcli.evaluation.scoring import Scored
from dnrcli.site.site import Site
from dnrcli.workflows.score import EVERY_CLICK, Task
from dnrcli.workflows.train import Span

# How a score file was made, as JSON from its metadata. It is empty for another tool's file and for a model's folder.
ScoreFileOrigin = dict[str, Any]
OptionT = TypeVar("OptionT", str, int)

# The options that all runs in one table of results must share, each with its value for a file that does not record it.
_WHEN_NOT_RECORDED: dict[str, Any] = {"split": None, "protocol": None, "refresh": "", "sample": 0}


def common_option(key: str, given: OptionT | None, origins: Mapping[Path, ScoreFileOrigin]) -> OptionT | None:
    """The value of the option `key` that the user and all score files agree on. None if nobody gives a value."""
    common = given
    for path, origin in origins.items():
        if not origin:
            continue
        recorded = origin.get(key, _WHEN_NOT_RECORDED[key])
        if common is not None and common != recorded:
            raise InputError(
                f"{path} was scored with the {key} {recorded or 'none'}, not {common or 'none'}. "
                f"All results in one table must have the same {key}."
            )
        common = recorded
    return common


def require_same_dataset(path: Path, origin: ScoreFileOrigin, dataset: Dataset) -> None:
    if origin and origin["dataset"]["fingerprint"] != dataset.artifact.fingerprint:
        raise InputError(f"{path} holds scores for another dataset than {dataset.path}. Run `dnr predict` again.")


def recorded_span(origin: ScoreFileOrigin) -> Span | None:
    """The period whose events the file's model was trained on, if the file says."""
    if "trained_until" not in origin:
        return None
    return Span(clock.read(origin["trained_from"]), clock.read(origin["trained_until"]))


def limit_to_covered_clicks(task: Task, files: Sequence[Path]) -> None:
    """Change a task on a pool so that it scores only clicks that all these files cover.

    `dnr predict` covers every click. Other tools cover only the clicks that the dataset stores as impressions.
    """
    partial_files = [path for path in files if score_files.origin_of(path).get("clicks") != EVERY_CLICK]
    if not partial_files or not task.ranks_pool:
        return
    if not task.dataset.is_click_log:
        raise InputError(f"{partial_files[0]} has no scores for a pool. Write them with `dnr predict --pool`.")
    task.every_click = False
    progress.note(f"{partial_files[0]} covers only the dataset's impressions, so no other click is scored.")


def read_scores_for_comparison(path: Path, task: Task) -> Scored:
    """Read a score file for a comparison. A file from `dnr predict` must have been made for the same task."""
    origin = score_files.origin_of(path)
    require_same_dataset(path, origin, task.dataset)
    task_facts: ScoreFileOrigin = {**_WHEN_NOT_RECORDED, **task.facts()}
    for key in _WHEN_NOT_RECORDED:
        common_option(key, task_facts[key], {path: origin})  # it raises if they differ
    note_if_unfinished(path, origin.get("stopped"))
    task.check_overlap(path, recorded_span(origin))  # raises or warns if the model was trained on the scored days
    return read_scores(path, task)


def note_if_unfinished(run: Path, stop_cause: str | None) -> None:
    if stop_cause:
        progress.note(f"{run} is unfinished: its training stopped early ({stop_cause}).")


def read_scores(path: Path, task: Task) -> Scored:
    """Read Parquet, another table, or a leaderboard's ranks."""
    past = task.past
    impressions = past.impressions
    if score_files.is_parquet(path):
        table = score_files.read_scores(path, past.catalogue)
    elif is_score_table(path):
        table = read_score_table(path, task.dataset, task.split, past.catalogue, impressions.ids)
    else:
        scores = submissions.read_ranks(path, task.dataset, task.split, impressions)
        return Scored(impressions, impressions.candidates, scores)
    if not task.ranks_pool:  # the file scores shown lists; `str(task)` names the split in errors
        scores = score_files.list_scores(table, path, impressions, str(task))
        return Scored(impressions, impressions.candidates, scores)
    # `listed` has a row for each click, with the articles that the file lists. `scores` is flat, like `listed.values`.
    listed, scores = score_files.pool_scores(table, path, impressions, str(task))
    longest_list = int(listed.lengths.max())
    scorer = _FileScorer(listed, listed.with_values(scores), past.catalogue.articles.names)
    # The backtest replays the site, and asks the scorer for the scores of each click's pool.
    scored = task.backtest(model=None, top=longest_list, scorer=scorer.score_pool).run()
    assert scored.ranks is not None
    others_offered = scored.ranks[:, OTHERS]  # for each click, how many articles it was ranked against
    if (others_offered > listed.lengths).any():
        progress.note(
            f"{path} lists only the top of each pool, so only metrics at a K up to {longest_list:,} are exact."
        )
    return scored


class _FileScorer:
    """Stands in for a model in a backtest. Articles of the pool that the file does not list are tied for last."""

    def __init__(self, articles: Ragged, scores: Ragged, news_ids: pl.Series) -> None:
        self.articles = articles  # one row for each click, with the dataset's article numbers
        self.scores = scores  # the same shape as `articles`
        self.news_ids = news_ids  # the id of each of the dataset's article numbers
        self._site: Site | None = None
        self._site_numbers = np.empty(0, np.int32)

    def _numbers_in(self, site: Site) -> np.ndarray:
        """The site's number for each of the dataset's article numbers. Cached until the site is rebuilt."""
        if site is not self._site:
            self._site = site
            self._site_numbers = site.catalogue.articles.numbers(self.news_ids)
        return self._site_numbers

    def score_pool(self, site: Site, _requests: Requests, pool: np.ndarray, clicks: np.ndarray) -> np.ndarray:
        """Scores as [clicks, pool]. `pool` has the site's article numbers, sorted. `clicks` are rows of `articles`."""
        listed = self.articles.take(clicks)
        # The four arrays below are flat. They have one entry for each article that is listed for one of the clicks.
        rows = listed.rows()  # the place of the entry's click in `clicks`
        listed_scores = self.scores.take(clicks).values
        articles = self._numbers_in(site)[listed.values]
        columns = pool.searchsorted(articles).clip(max=len(pool) - 1)

        is_in_pool = pool[columns] == articles  # the search also gives a column to an article that is not in the pool
        scores = np.full((len(clicks), len(pool)), UNLISTED)  # the lowest possible score
        scores[rows[is_in_pool], columns[is_in_pool]] = listed_scores[is_in_pool]
        return scores
