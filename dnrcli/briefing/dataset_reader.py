"""Reading lists that draw on a trained model, or on a dataset's readers and articles."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.briefing.articles import short_id, with_ids
from dnrcli.briefing.by_model import ModelOpinion, strongest_causes
from dnrcli.briefing.phrases import quoted
from dnrcli.briefing.profile import Profile, as_table
from dnrcli.briefing.rendering import Briefing, Section, as_item
from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.dataset import SPLITS, Dataset
from dnrcli.core.histories import Histories
from dnrcli.core.news import NEWS
from dnrcli.core.replay import REPLAY
from dnrcli.errors import InputError
from dnrcli.publishing.lists import open_site
from dnrcli.site.readers import ReadingRecord
from dnrcli.workflows.train import TrainedModel, load_model


@dataclass
class DatasetReader:
    model_folder: Path | None
    dataset_folder: Path | None
    user: str | None

    @cached_property
    def model(self) -> TrainedModel | None:
        return load_model(self.model_folder) if self.model_folder else None

    @cached_property
    def dataset(self) -> Dataset:
        return self.model.dataset(self.dataset_folder) if self.model else Dataset.open(self.dataset_folder or Path())

    def _number(self, catalogue: Catalogue) -> np.ndarray:
        number = catalogue.readers.number(self.user or "")
        if number < 0:
            examples = ", ".join(catalogue.readers.names.head(3)) or "it has none"
            raise InputError(f"{self.dataset.path} has no user {self.user!r}. Its users have ids such as: {examples}.")
        return np.array([number], np.int32)

    @cached_property
    def history(self) -> tuple[pl.DataFrame, list[str]]:
        """All that the user has read, oldest first, and their interest."""
        if not self.user:
            return NEWS.to_frame(), []
        past = self.dataset.everything()
        read = ReadingRecord.of(past).histories(self._number(past.catalogue))
        interest = past.catalogue.interests(Histories.of(read))
        return past.catalogue.news[read.values], past.catalogue.topics.names_of(interest.values).to_list()

    def opinion(self, articles: pl.DataFrame, profile: Profile) -> ModelOpinion | None:
        if not self.model:
            return None
        (read, categories), keywords = self.history, [word for words in profile.topics.values() for word in words]
        history = pl.concat([read, as_table(profile.rated(True))])
        return ModelOpinion(
            self.model.name, self.model.recommender, articles, history, keywords, self.user or "", categories
        )

    def last_day(self) -> pl.DataFrame:
        news = self.dataset.news
        if splits := [split for split in SPLITS if self.dataset.size(split)]:
            past = self.dataset.past(splits[-1], events=False)
            day = int(past.impressions.time[-1]) // clock.DAY * clock.DAY
            news = news[past.since(day).named_articles(newest=0)]
            progress.note(f"Ranking the articles that were shown on {clock.written(day)[:10]}.")
        return with_ids(news.with_columns(feed=pl.lit(""), outlet=pl.lit(""), source=pl.lit("")))

    def live_list(self, top: int, min_score: float) -> Briefing:
        """The list that `dnr lists` and the service give this reader.

        A score is the share of the pool that it leads.
        """
        assert self.model
        site, time = open_site(self.model, self.dataset, REPLAY)
        requests, pool = site.requests(self._number(site.catalogue), time), site.candidates(time)
        listing, news = site.recommend(requests, pool, top, reasons=True), site.catalogue.news
        chosen, reasons = listing.articles.values, listing.reasons or []
        if not all(reasons):
            causes = [quoted(title) for title in news["title"].gather(requests.history.values)]
            reasons = strongest_causes(self.model.name, site.session, requests, chosen, causes)
        items = []
        for place, (row, reason) in enumerate(zip(news[chosen].iter_rows(named=True), reasons, strict=True)):
            article = row | {"id": short_id(row["news_id"], row["url"], row["title"]), "feed": ""}
            if (score := 1 - place / len(pool)) >= min_score:
                items.append(as_item([article], score, reason))
        summary = f"{len(items):,} of {len(pool):,} articles, as of {clock.written(time)} UTC"
        return Briefing(clock.written(time)[:10], summary, [Section("", items)])
