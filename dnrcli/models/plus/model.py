"""The model dnr-plus. It has three parts:

- an encoder, which turns an article's text into a vector, and its pictures and other signals too;
- a space, which makes two vectors of that: a *description* of what the article is about, and a *projected* vector,
  which is learnt from reading histories and says who reads the article;
- rankers, which score candidates. Which of them are used depends on the *protocol*: how fresh the model's events are.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl
import safetensors.numpy

from dnrcli import progress
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.past import Past
from dnrcli.core.replay import FROZEN, Protocol
from dnrcli.models.base import Facts, Options
from dnrcli.models.encoded import EncodedRecommender, load_encoder
from dnrcli.models.plus.features.space import Descriptions, Space, encode_in_batches
from dnrcli.models.plus.own.adapter import own_groups_of
from dnrcli.models.plus.own.group import FeatureGroup
from dnrcli.models.plus.ranker_set import RankerSet
from dnrcli.models.plus.session import PlusSession
from dnrcli.models.plus.settings import PlusSettings

_WEIGHTS_FILE = "weights.safetensors"
_TOPICS_FILE = "topics.parquet"


class DnrPlus(EncodedRecommender):
    Settings = PlusSettings
    seeded = True  # another seed gives another model
    needs_text = False
    seconds_per_candidate = 3e-8  # roughly how long scoring takes
    settings: PlusSettings
    space: Space  # turns an article into a description and a projected vector
    rankers: RankerSet
    own_groups: ClassVar[Sequence[type[FeatureGroup]]] = ()  # a user's subclass names its own feature groups here

    def __init__(self, settings: PlusSettings, options: Options | None = None) -> None:
        super().__init__(settings, options)
        self._own_groups = own_groups_of(self.own_groups, settings)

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
        descriptions = Descriptions(train.catalogue, self.encoder.side_by_side, self.space)
        self.rankers, ranker_facts = RankerSet.train(
            ranker_days, descriptions, self.settings, self.options.seed, self._own_groups
        )
        return {"rankers": ranker_facts, **self.encoder.facts()}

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
        # `settings.history` is a number of clicks. Only that many of each history are kept, the newest.
        histories = whole_histories.before(cut_off_times).lists(newest=self.settings.history)

        needed_for_scoring = train.named_articles(newest=self.settings.history)  # candidates and history articles
        articles = np.union1d(needed_for_scoring, histories.values)  # sorted, as `searchsorted` needs below
        news = train.catalogue.news[articles]
        progress.note(f"Describing {len(articles):,} articles.")
        vectors = encode_in_batches(self.encoder.side_by_side, news)
        progress.note(f"Learning the projection from {len(histories):,} histories.")
        histories_as_news_rows = histories.with_values(articles.searchsorted(histories.values))
        return Space.fit(news, vectors, histories_as_news_rows, self.settings.width, self.encoder.signal_widths)

    def session(self, catalogue: Catalogue, protocol: Protocol = FROZEN) -> PlusSession:
        descriptions = Descriptions(catalogue, self.encoder.side_by_side, self.space)
        return PlusSession(descriptions, self.rankers.for_protocol(protocol), history_limit=self.settings.history)

    def save(self, folder: Path) -> None:
        arrays = {
            "centre": np.ascontiguousarray(self.space.centre),  # the mean text vector
            "origin": np.ascontiguousarray(self.space.origin),  # the mean description of the clicked articles
            "projection": np.ascontiguousarray(self.space.projection),
        }
        arrays |= self.rankers.save(folder)  # the rankers write their own files, and return their arrays
        (folder / _WEIGHTS_FILE).write_bytes(safetensors.numpy.save(arrays))
        self.space.topics.to_frame().write_parquet(folder / _TOPICS_FILE)
        self.encoder.save(folder)

    def load(self, folder: Path) -> None:
        arrays = safetensors.numpy.load((folder / _WEIGHTS_FILE).read_bytes())
        self.encoder = load_encoder(self, folder)
        self.space = Space(
            centre=arrays["centre"],
            topics=pl.read_parquet(folder / _TOPICS_FILE, glob=False).to_series(),
            origin=arrays["origin"],
            projection=arrays["projection"],
            signal_widths=self.encoder.signal_widths,
        )
        self.rankers = RankerSet.load(folder, arrays, self._own_groups)
