"""dnr-plus as a recommender. It has a ranker for each kind of protocol, trained on what that protocol knows."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
import safetensors.numpy

from dnrcli.core import ages
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.past import Past
from dnrcli.core.replay import EXPOSURES, FROZEN, REPLAY, Protocol
from dnrcli.errors import InputError, UsageError
from dnrcli.evaluation import scoring
from dnrcli.machine import release_memory
from dnrcli.models.base import Facts
from dnrcli.models.encoded import EncodedRecommender
from dnrcli.models.plus.blend import Blend, Logged
from dnrcli.models.plus.examples import log_features
from dnrcli.models.plus.features.space import Descriptions, Space
from dnrcli.models.plus.features.stack import GROUPS
from dnrcli.models.plus.ranker import FeatureSession, Inputs, PlusSession, Ranker
from dnrcli.models.plus.trees import Trees
from dnrcli.settings import setting
from dnrcli.text.articles import ENCODER_HELP, ArticleEncoder

_ROWS = 800_000  # candidates that a ranker is fitted on, about
_BLEND_ROWS = 200_000  # of those, where trees follow
_FEWEST_NEGATIVES = 8
_MOST_NEGATIVES = 100
_LISTS_FOR_TREES = 8000  # with fewer, trees only overfit
_TREES = 200
_PRIOR_PENALTY, _LARGE_LOGS_PRIOR_PENALTY = (
    12.0,
    40.0,
)  # many clicks on few articles would make the prior learn their ids
_BLEND_WEIGHT = 0.5  # beside trees. Trees grown on the blend's residuals did worse on every log than this mean of two.
_IMPORTANCE_LISTS = 1000
_OF_THE_REQUEST = ("content", "categories", "context", "age")
_OF_LISTS = ("exposure", "seen")
_OF_CLICKS = ("popularity", "habits", "trails")
_OF_BOTH = ("click-rate",)
_OF_POOLS = ("visits", "serials")  # they gave nothing on lists
_NOT_LIVE = {"all": (), "counts": ("habits", "trails"), "trails": ("exposure", "popularity", "visits", *_OF_BOTH)}
_FALLBACK = {"exposures": "frozen", "refresh": "replay", "replay": "frozen"}  # for a kind without a ranker

_FORMAT_1_CONTENT = [
    "mean",
    "nearest",
    "last",
    "projected mean",
    "projected nearest",
    "projected last",
    "history length",
]
_FORMAT_1_RANKERS: dict[str, dict[str, Any]] = {  # a model of that format does not list its features
    "frozen": {"groups": ["content"], "retrieved": 0, "sees": "nothing", "features": _FORMAT_1_CONTENT},
    "replay": {
        "groups": ["content", "age", "exposure", "popularity", "click-rate", "habits", "trails"],
        "retrieved": 0,
        "sees": "events",
        "features": [
            *_FORMAT_1_CONTENT,
            *(
                f"{count} {age}"
                for count in ("showings", "expected clicks", "clicks", "click rate")
                for age in ("30m", "3h", "1d")
            ),
            *("age", "idle", "next", "together", "since the last click", "apart from the last click"),
        ],
    },
}


@dataclass(frozen=True)
class PlusSettings:
    encoder: str | None = setting(None, ENCODER_HELP)
    history: int = setting(100, "newest clicks whose text is read", 1)
    width: int = setting(128, "directions of the projection that histories teach; 0 leaves it out", 0)
    hidden: int = setting(24, "units of the blend's hidden layer; 0 makes it linear", 0)
    prior: bool = setting(True, "learn from an article's own vector how much it is clicked")
    trees: int | None = setting(None, "boosted trees after the blend; auto is 200, or none on a small log", 0)
    retrieved: int = setting(90, "articles of a pool that reach the ranker", 1)
    refresh: str = setting("1h", "the age of lists that the ranker for --refresh is trained for")
    live: Literal["all", "counts", "trails"] = setting("all", "what replay uses: counts, readers' trails or both")
    without: str = setting("", "feature groups to leave out, separated by commas")
    impressions: int = setting(100_000, "the most impressions that a ranker is fitted on", 1)
    final_fit: bool = setting(True, "what train does without --refit or --no-refit")

    def __post_init__(self) -> None:
        ages.parse_age(self.refresh, "refresh")
        if unknown := sorted(self.left_out() - GROUPS.keys()):
            raise UsageError(f"There is no feature group {unknown[0]!r}. The groups are: {', '.join(GROUPS)}.")

    def left_out(self) -> set[str]:
        return {*(name.strip().lower() for name in self.without.split(",") if name.strip()), *_NOT_LIVE[self.live]}


class DnrPlus(EncodedRecommender):
    Settings = PlusSettings
    seeded = True
    needs_text = False
    seconds_per_candidate = 3e-8
    space: Space
    rankers: dict[str, Ranker]

    def fit(self, train: Past, valid: Past) -> Facts:
        self.settle_encoder(train)
        # Where histories are the log's own clicks they hold its labels, so the first days teach the projection and
        # only the others the rankers.
        shown = train.impressions
        start = len(shown) // 3 if shown.history.times is not None else 0
        self.space = self._learn_space(train, start)
        descriptions = Descriptions(train.catalogue, self.encoder, self.space)
        sample = scoring.measurable(train.since(int(shown.time[start])), self.settings.impressions)
        self.rankers = {}
        facts = {}
        for protocol in self.protocols(train):
            if sample and (fitted := self._fit_ranker(sample, protocol, descriptions)):
                self.rankers[protocol.kind], facts[protocol.kind] = fitted
        if self.protocols(train)[0].kind not in self.rankers:
            raise InputError("Too few training impressions have both a click and an unclicked candidate.")
        return {"rankers": facts, **self.encoder.facts()}

    def protocols(self, past: Past) -> list[Protocol]:
        """Those that get a ranker. A click log has no exposures."""
        refreshed = Protocol("replay", ages.parse_age(self.settings.refresh, "refresh"))
        return [FROZEN, REPLAY, refreshed] if past.pooled else [FROZEN, EXPOSURES, REPLAY, refreshed]

    def _learn_space(self, train: Past, start: int) -> Space:
        """From one history a reader: their first from impression `start` on, or else their last before it."""
        shown = train.impressions
        order = np.concatenate([np.arange(start, len(shown)), np.arange(start)[::-1]])
        chosen = shown.history.take(order[np.unique(shown.user[order], return_index=True)[1]])
        read = chosen.before(np.full(len(chosen), shown.time[start])).lists(self.settings.history)
        articles = np.union1d(train.named_articles(self.settings.history), read.values)
        news = train.catalogue.news[articles]
        return Space.fit(news, self.encoder(news), read.like(articles.searchsorted(read.values)), self.settings.width)

    def _inputs(self, past: Past, protocol: Protocol) -> Inputs:
        groups = [*_OF_THE_REQUEST]
        sees = {"frozen": "nothing", "exposures": "lists", "replay": "events"}[protocol.name]
        if sees != "nothing" and not past.pooled:
            groups += _OF_LISTS
        if sees == "events":
            groups += _OF_CLICKS + _OF_POOLS if past.pooled else _OF_CLICKS + _OF_BOTH
        left_out = self.settings.left_out()
        if past.pooled:
            left_out.add("context")
        if not past.catalogue.topic.any():
            left_out |= {"categories"}
        retrieved = self.settings.retrieved if past.pooled and sees == "events" else 0
        return Inputs([group for group in groups if group not in left_out], retrieved, sees)

    def _fit_ranker(self, past: Past, protocol: Protocol, descriptions: Descriptions) -> tuple[Ranker, Facts] | None:
        inputs = self._inputs(past, protocol)
        rng = np.random.default_rng(self.options.seed)
        if past.pooled and not inputs.retrieved:  # a click log's frozen ranker has little to learn
            past = past.sample(_LISTS_FOR_TREES - 1)
        negatives = int(np.clip(_ROWS // len(past.impressions), _FEWEST_NEGATIVES, _MOST_NEGATIVES))
        release_memory()
        history = self.settings.history
        logged, recall = log_features(past, FeatureSession(descriptions, inputs, history), protocol, negatives, rng)
        if logged is None:
            return None
        ranker, prior = self._fit_stages(inputs, logged, descriptions, rng)
        few = min(len(logged.candidates), _IMPORTANCE_LISTS)
        lists = logged.candidates.take(slice(len(logged.candidates) - few, None))
        last = slice(len(prior) - len(lists.values), None)
        facts = {"impressions": len(logged.candidates), "trees": len(ranker.trees.feature) if ranker.trees else 0}
        importance = ranker.importance(np.ascontiguousarray(logged.features[:, last]), prior[last], lists)
        return ranker, facts | ({"retrieval_recall": round(recall, 4)} if inputs.retrieved else {}) | {
            "importance": importance
        }

    def _fit_stages(
        self, inputs: Inputs, logged: Logged, descriptions: Descriptions, rng: np.random.Generator
    ) -> tuple[Ranker, np.ndarray]:
        """The ranker, and its prior of each logged candidate."""
        lists = logged.candidates
        trees = self.settings.trees
        if trees is None:
            trees = _TREES if len(lists) >= _LISTS_FOR_TREES else 0
        logged = replace(logged, candidates=descriptions.encodings.lists(lists))
        described = descriptions.described[: descriptions.encodings.count]
        share = _BLEND_ROWS / len(lists.values) if trees else 1.0
        for_blend = logged.take(np.flatnonzero(rng.random(len(lists)) < share)) if share < 1 else logged
        penalty = _LARGE_LOGS_PRIOR_PENALTY if len(lists) >= _LISTS_FOR_TREES else _PRIOR_PENALTY
        known = described if self.settings.prior else np.zeros_like(described)
        ranker = Ranker(inputs, Blend.fit(for_blend, known, self.settings.hidden, penalty, rng))
        if trees:
            ranker = Ranker(
                inputs, ranker.blend.scaled(_BLEND_WEIGHT), Trees.fit(logged, inputs.names, trees, self.options.seed)
            )
        return ranker, (described @ ranker.blend.prior)[logged.candidates.values]

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> PlusSession:
        kind = protocol.kind
        while kind not in self.rankers:
            kind = _FALLBACK[kind]
        return PlusSession(Descriptions(catalogue, self.encoder, self.space), self.rankers[kind], self.settings.history)

    def save(self, folder: Path) -> None:
        arrays = {name: np.ascontiguousarray(getattr(self.space, name)) for name in ("centre", "origin", "projection")}
        listed = {}
        for kind, ranker in self.rankers.items():
            arrays |= ranker.blend.arrays(kind)
            listed[kind] = asdict(ranker.inputs) | {"features": ranker.inputs.names}
            if ranker.trees:
                (folder / f"trees-{kind}.txt").write_text(ranker.trees.text, encoding="utf-8")
        (folder / "weights.safetensors").write_bytes(safetensors.numpy.save(arrays))
        (folder / "rankers.json").write_text(json.dumps(listed, indent=1))
        self.space.topics.to_frame().write_parquet(folder / "topics.parquet")
        self.encoder.save(folder)

    def load(self, folder: Path) -> None:
        arrays = safetensors.numpy.load((folder / "weights.safetensors").read_bytes())
        topics = pl.read_parquet(folder / "topics.parquet", glob=False).to_series()
        self.space = Space(arrays["centre"], topics, arrays["origin"], arrays["projection"])
        self.encoder = ArticleEncoder.load(self.settings.encoder, folder, self.options.device)
        listing = folder / "rankers.json"
        self.rankers = {}
        for kind, listed in (json.loads(listing.read_bytes()) if listing.exists() else _FORMAT_1_RANKERS).items():
            inputs = Inputs(listed["groups"], listed["retrieved"], listed["sees"])
            text = folder / f"trees-{kind}.txt"
            rows = [inputs.names.index(name) for name in listed["features"]]
            trees = Trees(text.read_text(encoding="utf-8"), rows) if text.exists() else None
            self.rankers[kind] = Ranker(inputs, Blend.from_arrays(arrays, kind).widened(rows, len(inputs.names)), trees)
