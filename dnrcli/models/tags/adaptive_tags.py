"""The adaptive tag algorithm as a recommender."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.past import Past
from dnrcli.core.replay import FROZEN, REPLAY, Protocol
from dnrcli.errors import UsageError
from dnrcli.evaluation import scoring
from dnrcli.models.base import Facts, Recommender
from dnrcli.models.corpus import Corpus
from dnrcli.models.tags.session import AdaptiveSession, TaggedArticles
from dnrcli.settings import setting
from dnrcli.tags.adaptive import AdaptiveSettings
from dnrcli.tags.tagger import Tagger

_CHOSEN_ON = 6000  # impressions
_WARM_UP = 20_000  # clicks before those: enough to fill the largest crowd
_READERS_WITH_LARGE_SETS = 100_000  # at most; a reader takes 28 bytes a tag
_OPEN: dict[str, Any] = {  # what validation chooses among, in this order
    "scale": ("literal", "balanced"),
    "hottest": (0, 5),
    "future": (True, False),
    "crowd": (100, 10, 1000),
    "first": ("high", "low"),
    "size": (27, 100),
}
_TAGS: dict[str | None, dict[str, object]] = {"words": {"preset": "paper"}, "original": {"text": False}}


@dataclass(frozen=True)
class AdaptiveTagsSettings(AdaptiveSettings):
    size: int | None = setting(None, "tags in a reader's interest set; the paper has 17 to 37", 1)  # type: ignore[assignment]
    tags: Literal["words", "original"] | None = setting(
        None, "the paper's single words, or original tags alone; auto is the usual tags"
    )


class AdaptiveTagsModel(Recommender):
    Settings = AdaptiveTagsSettings
    chooses = True
    seconds_per_candidate = 1e-7
    tagger: Tagger
    nodes: pl.DataFrame  # tag, correlation, neighbours, hot (equation 2 when training ended)

    def corpus(self, past: Past) -> Corpus:
        if self.settings.tags and self.options.graph_folder:
            raise UsageError("A graph has its tags already. Leave out the setting `tags`, or train on its dataset.")
        corpus = super().corpus(past)
        corpus.tag_settings = _TAGS.get(self.settings.tags, {})
        return corpus

    def prepare(self, past: Past) -> None:
        self.corpus(past).cache_vectors(of_tags=True)

    def fit(self, train: Past, valid: Past) -> Facts:
        self.tagger, graph = self.corpus(train).tagger, self.corpus(train).graph
        near = graph.similar().group_by(tag="source").agg(neighbours=pl.col("target").head(self.settings.neighbours))
        nodes = graph.nodes.join(near, "tag", "left", maintain_order="left")
        self.nodes = nodes.select("tag", "correlation", pl.col("neighbours").fill_null([]))
        unset = {key: options for key, options in _OPEN.items() if getattr(self.settings, key) is None}
        if "size" in unset and len(train.catalogue.readers) > _READERS_WITH_LARGE_SETS:
            unset["size"] = unset["size"][:1]
        self.settings = replace(self.settings, **{key: options[0] for key, options in unset.items()})
        tagged = TaggedArticles(train.catalogue, self.tagger, self.nodes)
        trials = self._choose(unset, tagged, train, valid) if unset else []
        self._keep_heat(tagged, train)
        return {"trials": trials}

    def refit(self, past: Past) -> Facts:
        self._keep_heat(TaggedArticles(past.catalogue, self.tagger, self.nodes), past)
        return {}

    def _keep_heat(self, tagged: TaggedArticles, past: Past) -> None:
        session = AdaptiveSession(tagged, self.settings, adapts=True)
        start = _warm_up_start(past, FOREVER, max(_WARM_UP, 20 * self.settings.crowd)) if self.settings.crowd else NEVER
        for part in past.events.between(start, FOREVER).parts():
            session.observe(part)
        self.nodes = self.nodes.with_columns(hot=session.readers.hot[: self.nodes.height])

    def _choose(self, unset: dict[str, Any], tagged: TaggedArticles, train: Past, valid: Past) -> list[dict[str, Any]]:
        """Change one open setting at a time, and keep what replays the start of the validation split better.

        Replay scores before it learns, so the later half of the training split can fill up a small validation split.
        """
        lacking = min(max(0, _CHOSEN_ON - len(valid.impressions)), len(train.impressions) // 2)
        stretches = [_stretch(train, slice(len(train.impressions) - lacking, None)), _stretch(valid, slice(_CHOSEN_ON))]
        pasts = [past for past in stretches if past is not None]
        changes = [{}, *({key: option} for key, options in unset.items() for option in options[1:])] if pasts else []
        trials = []
        best = -1.0
        with progress.task("Choosing settings on validation", len(changes)) as advance:
            for change in changes:
                settings = replace(self.settings, **change)
                replayed = [
                    scoring.score(past, AdaptiveSession(tagged, settings, adapts=True), REPLAY) for past in pasts
                ]
                values = np.concatenate([scored.measure(["ndcg@5"]) for scored in replayed])
                ndcg = float(np.nanmean(values)) if np.isfinite(values).any() else 0.0
                trials.append({key: getattr(settings, key) for key in _OPEN} | {"ndcg@5": ndcg})
                if ndcg > best:
                    self.settings = settings
                    best = ndcg
                advance(1)
        return trials

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> AdaptiveSession:
        tagged = TaggedArticles(catalogue, self.tagger, self.nodes)
        session = AdaptiveSession(tagged, self.settings, adapts=protocol.name == "replay")
        if not session.adapts:
            session.readers.hot[: self.nodes.height] = self.nodes["hot"]
        return session

    def save(self, folder: Path) -> None:
        self.tagger.save(folder)
        self.nodes.write_parquet(folder / "nodes.parquet")

    def load(self, folder: Path) -> None:
        self.tagger = Tagger.load(folder)
        self.nodes = pl.read_parquet(folder / "nodes.parquet", glob=False)


def _stretch(past: Past, rows: slice) -> Past | None:
    """Some consecutive impressions, with only the events that are needed to warm up for them."""
    shown = past.impressions.take(rows)
    if not len(shown):
        return None
    start = _warm_up_start(past, int(shown.time[0]), _WARM_UP)
    return scoring.measurable(Past(past.catalogue, past.events.between(start, FOREVER), shown), None)


def _warm_up_start(past: Past, time: int, clicks: int) -> int:
    """A moment with this many clicks, and a whole pool, between it and `time`."""
    known = past.events.clicks.known
    before = int(known.searchsorted(time))
    if before <= clicks:
        return NEVER
    return min(int(known[before - clicks]), int(known[before - 1]) - (past.events.pool_seconds or 0))
