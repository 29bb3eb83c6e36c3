"""Reading lists that draw on a trained model, or on a dataset's readers and articles."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli import progress
from dnrcli.briefing.article import Article, short_id
from dnrcli.briefing.briefing import Briefing, Section, as_item
from dnrcli.briefing.by_model import ModelOpinion, strongest_causes
from dnrcli.briefing.frames import articles_of, as_frame
from dnrcli.briefing.phrases import quoted
from dnrcli.briefing.story import Story
from dnrcli.core import ages, clock
from dnrcli.core.dataset import SPLITS, Dataset
from dnrcli.core.histories import Histories
from dnrcli.core.news import NEWS
from dnrcli.errors import InputError
from dnrcli.site import lists
from dnrcli.site.site import Site, SiteConfig
from dnrcli.workflows.site_at import site_at
from dnrcli.workflows.train import TrainedModel, load_model

_ALL_DAYS = 10**6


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

    def _number(self, site: Site) -> np.ndarray:
        number = site.reader(self.user)
        if number < 0:
            examples = ", ".join(site.catalogue.readers.names.head(3)) or "it has none"
            raise InputError(f"{self.dataset.path} has no user {self.user!r}. Its users have ids such as: {examples}.")
        return np.array([number], np.int32)

    @cached_property
    def history(self) -> tuple[pl.DataFrame, list[str]]:
        """All that the user has read, oldest first, and their interest."""
        if not self.user:
            return NEWS.to_frame(), []
        site, _ = site_at(self.dataset, SiteConfig(None, keep_days=_ALL_DAYS), None)
        read = site.record.lists(self._number(site))
        interest = site.catalogue.interests(Histories.of(read))
        return site.catalogue.news[read.values], site.catalogue.topics.names_of(interest.values).to_list()

    def opinion(self, articles: pl.DataFrame, keywords: list[str], liked: list[Article]) -> ModelOpinion | None:
        if not self.model:
            return None
        read, categories = self.history
        history = pl.concat([read, as_frame(liked).drop("feed")])
        return ModelOpinion(
            self.model.name, self.model.recommender, articles, history, keywords, self.user or "", categories
        )

    def last_day(self) -> list[Article]:
        news = self.dataset.news
        if splits := [split for split in SPLITS if self.dataset.size(split)]:
            past = self.dataset.past(splits[-1], events=False)
            day = int(past.impressions.time[-1]) // ages.DAY * ages.DAY
            news = news[past.since(day).named_articles(newest=0)]
            progress.note(f"Ranking the articles that were shown on {clock.written(day)[:10]}.")
        return articles_of(news.filter(pl.col("title") != ""))

    def live_list(self, top: int, min_score: float) -> Briefing:
        """The list that `dnr lists` and the service give this reader.

        A score is the share of the pool that it leads.
        """
        assert self.model
        site, time = site_at(self.dataset, SiteConfig(self.model.recommender), None)
        requests = lists.requests_of(site, self._number(site), time)
        pool = lists.candidates(site, time)
        listing = lists.recommend(site, requests, pool, top, reasons=True)
        news = site.catalogue.news
        chosen = listing.articles.values
        reasons = listing.reasons or []
        if not all(reasons):
            causes = [quoted(title) for title in news["title"].gather(requests.history.values)]
            reasons = strongest_causes(self.model.name, lists.session_for(site, requests), requests, chosen, causes)
        items = []
        for place, (article, reason) in enumerate(zip(articles_of(news[chosen]), reasons, strict=True)):
            article.id = short_id(article.news_id, article.url, article.title)
            if (score := 1 - place / len(pool)) >= min_score:
                items.append(as_item(Story([article], [score], score, reason=reason)))
        summary = f"{len(items):,} of {len(pool):,} articles, as of {clock.written(time)} UTC"
        return Briefing(clock.written(time)[:10], summary, [Section("", items)])
