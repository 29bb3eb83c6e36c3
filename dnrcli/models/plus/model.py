"""dnr-plus as a recommender. It has a ranker for each kind of protocol, trained on what that protocol may know.

A *protocol* says what a model learns after its training. There are four kinds:

- frozen: nothing;
- exposures: which lists were shown, but not what was clicked;
- replay: all earlier lists and clicks;
- refresh: like replay, but the model is brought up to date only at intervals, such as once an hour.

A ranker adds up the scores of a small network (the *blend*) and, if it has any, of boosted trees.
"""

import json
from dataclasses import asdict
from pathlib import Path

import numpy as np
import polars as pl
import safetensors.numpy

from dnrcli import progress
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.past import Past
from dnrcli.core.replay import EXPOSURES, FROZEN, REPLAY, Protocol
from dnrcli.errors import InputError
from dnrcli.evaluation import scoring
from dnrcli.models.base import Facts
from dnrcli.models.encoded import EncodedRecommender
from dnrcli.models.plus.blend import Blend
from dnrcli.models.plus.features.space import Descriptions, Space
from dnrcli.models.plus.ranker import Inputs, Ranker
from dnrcli.models.plus.session import PlusSession
from dnrcli.models.plus.settings import PlusSettings
from dnrcli.models.plus.training import train_ranker
from dnrcli.models.plus.trees import Trees
from dnrcli.old_formats import plus_rankers
from dnrcli.text.articles import ArticleEncoder

# If a kind of protocol has no ranker, it uses the ranker of this other kind.
_FALLBACK = {"exposures": "frozen", "refresh": "replay", "replay": "frozen"}
_TOO_FEW_IMPRESSIONS = "Too few training impressions have both a click and an unclicked candidate."

_WEIGHTS_FILE = "weights.safetensors"
_RANKERS_FILE = "rankers.json"
_TOPICS_FILE = "topics.parquet"
_TREES_FILE = "trees-{kind}.txt"


class DnrPlus(EncodedRecommender):
    Settings = PlusSettings
    seeded = True  # another seed gives another model
    needs_text = False
    seconds_per_candidate = 3e-8  # roughly how long scoring takes
    settings: PlusSettings
    space: Space  # turns an article into a description and a projected vector
    rankers: dict[str, Ranker]  # by the kind of protocol

    def fit(self, train: Past, valid: Past) -> Facts:
        self.settle_encoder(train)  # sets `self.encoder`, and writes its name into the settings
        # The space's projection is learnt from histories. If those have times, they are made of the log's own clicks,
        # which are also the rankers' labels. To keep the labels from leaking, the projection then gets the first third
        # of the impressions, and the rankers get the rest.
        impressions = train.impressions
        histories_hold_labels = impressions.history.times is not None
        first_for_rankers = len(impressions) // 3 if histories_hold_labels else 0  # a row of `impressions`
        self.space = self._learn_space(train, first_for_rankers)

        ranker_days = train.since(int(impressions.time[first_for_rankers]))
        sample = scoring.measurable_sample(ranker_days, most=self.settings.impressions)
        if sample is None:
            raise InputError(_TOO_FEW_IMPRESSIONS)
        descriptions = Descriptions(train.catalogue, self.encoder, self.space)
        protocols = self.protocols(train)
        self.rankers = {}
        ranker_facts = {}
        for protocol in protocols:
            trained = train_ranker(sample, protocol, descriptions, self.settings, self.options.seed)
            if trained is not None:
                ranker, facts = trained
                self.rankers[protocol.kind] = ranker
                ranker_facts[protocol.kind] = facts
        if protocols[0].kind not in self.rankers:  # the frozen ranker, on which all others can fall back
            raise InputError(_TOO_FEW_IMPRESSIONS)
        return {"rankers": ranker_facts, **self.encoder.facts()}

    def protocols(self, past: Past) -> list[Protocol]:
        """The protocols that get a ranker."""
        refreshed = Protocol("replay", refresh=self.settings.refresh_seconds())
        if past.is_click_log:  # a click log does not say what was shown
            return [FROZEN, REPLAY, refreshed]
        return [FROZEN, EXPOSURES, REPLAY, refreshed]

    def _learn_space(self, train: Past, first_for_rankers: int) -> Space:
        """Learn from one history of each reader, as it was just before the impression `first_for_rankers`."""
        impressions = train.impressions
        # For each reader, choose their first impression at or after `first_for_rankers`. If they have none there,
        # choose their last impression before it. `np.unique` finds each reader's first place in this order of rows.
        later_rows = np.arange(first_for_rankers, len(impressions))
        earlier_rows_backwards = np.arange(first_for_rankers)[::-1]
        rows_by_preference = np.concatenate([later_rows, earlier_rows_backwards])
        _, first_places = np.unique(impressions.user[rows_by_preference], return_index=True)
        row_of_each_reader = rows_by_preference[first_places]

        whole_histories = impressions.history.take(row_of_each_reader)
        cut_off_times = np.full(len(whole_histories), impressions.time[first_for_rankers])
        histories = whole_histories.before(cut_off_times).lists(newest=self.settings.history)

        needed_for_scoring = train.named_articles(newest=self.settings.history)
        articles = np.union1d(needed_for_scoring, histories.values)  # sorted, as `searchsorted` needs below
        news = train.catalogue.news[articles]
        progress.note(f"Describing {len(articles):,} articles.")
        text_vectors = self.encoder(news)
        progress.note(f"Learning the projection from {len(histories):,} histories.")
        histories_as_news_rows = histories.with_values(articles.searchsorted(histories.values))
        return Space.fit(news, text_vectors, histories_as_news_rows, projected_width=self.settings.width)

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> PlusSession:
        kind = protocol.kind
        while kind not in self.rankers:
            kind = _FALLBACK[kind]
        descriptions = Descriptions(catalogue, self.encoder, self.space)
        return PlusSession(descriptions, self.rankers[kind], history_limit=self.settings.history)

    def save(self, folder: Path) -> None:
        arrays = {
            "centre": np.ascontiguousarray(self.space.centre),
            "origin": np.ascontiguousarray(self.space.origin),
            "projection": np.ascontiguousarray(self.space.projection),
        }
        stored_rankers = {}
        for kind, ranker in self.rankers.items():
            arrays |= ranker.blend.arrays(prefix=kind)
            stored_rankers[kind] = asdict(ranker.inputs) | {"features": ranker.inputs.names}
            if ranker.trees is not None:
                (folder / _TREES_FILE.format(kind=kind)).write_text(ranker.trees.text, encoding="utf-8")
        (folder / _WEIGHTS_FILE).write_bytes(safetensors.numpy.save(arrays))
        (folder / _RANKERS_FILE).write_text(json.dumps(stored_rankers, indent=1))
        self.space.topics.to_frame().write_parquet(folder / _TOPICS_FILE)
        self.encoder.save(folder)

    def load(self, folder: Path) -> None:
        arrays = safetensors.numpy.load((folder / _WEIGHTS_FILE).read_bytes())
        self.space = Space(
            centre=arrays["centre"],
            topics=pl.read_parquet(folder / _TOPICS_FILE, glob=False).to_series(),
            origin=arrays["origin"],
            projection=arrays["projection"],
        )
        assert self.settings.encoder is not None  # training wrote its choice into the settings
        self.encoder = ArticleEncoder.load(self.settings.encoder, folder, self.options.device)
        if (folder / _RANKERS_FILE).exists():
            stored_rankers = json.loads((folder / _RANKERS_FILE).read_bytes())
        else:
            stored_rankers = plus_rankers.OF_FORMAT_1  # the oldest models have no such file
        self.rankers = {}
        for kind, stored in stored_rankers.items():
            inputs = Inputs(groups=stored["groups"], retrieved=stored["retrieved"], sees=stored["sees"])
            # A group may have gained features since the model was trained. The ranker ignores those.
            rows = [inputs.names.index(name) for name in stored["features"]]  # where each stored feature is today
            stored_blend = Blend.from_arrays(arrays, prefix=kind)
            blend = stored_blend.widened(rows, feature_count=len(inputs.names))
            trees_file = folder / _TREES_FILE.format(kind=kind)
            trees = Trees.parse(trees_file.read_text(encoding="utf-8"), rows) if trees_file.exists() else None
            self.rankers[kind] = Ranker(inputs, blend, trees)
