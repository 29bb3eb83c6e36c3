"""Domains: which logs belong to one, and what each reader's interest is."""

import re

import numpy as np
import polars as pl

from dnrcli.data.logs import Logs
from dnrcli.data.schema import TOPIC, numbers_of
from dnrcli.errors import InputError, nearest
from dnrcli.ragged import Ragged

PAPER_DOMAINS = {
    "national-politics": (
        *("northamerica-video", "newspolitics", "elections-2020-us", "newsopinion", "newsfactcheck", "indepth"),
        *("newselection2020", "factcheck", "newsworldpolitics"),
    ),
    "crime": ("newscrime",),
    "international-affair": ("middleeast-top-stories", "newsworld"),
}
FAVOURITES = 3  # categories in the interest of a reader without a domain


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


class Domain:
    """A set of categories over one news table. Without a name it holds everything."""

    def __init__(self, name: str | None, news: pl.DataFrame) -> None:
        topic = news.select(TOPIC).to_series()
        self.topics = topic.filter(topic != "").unique().sort()
        # The extra last entry stands for articles without a news row, whose numbers are clipped to it.
        self.topic = np.append(numbers_of(topic, self.topics, len(self.topics)), len(self.topics))
        self.name = name
        self.categories: list[str] = []
        if name is not None:
            self._resolve(name, {*news["category"], *news["subcategory"]} - {""})
        self.inside = np.append(in_categories(news, self.categories), False)

    def _resolve(self, name: str, known: set[str]) -> None:
        def matches(wanted: str) -> list[str]:
            return [category for category in known if _key(category) == _key(wanted)]

        parts = [part.strip() for part in name.split(",") if part.strip()] or [name]
        for part in parts:
            paper = next((key for key in PAPER_DOMAINS if _key(key) == _key(part).removesuffix("s") or key == part), "")
            found = [category for wanted in PAPER_DOMAINS.get(paper, ()) for category in matches(wanted)]
            if found and len(parts) == 1:
                self.name = paper
            found = found or matches(part)
            if not found:
                needs = f" It needs one of the subcategories {', '.join(PAPER_DOMAINS[paper])}." if paper else ""
                hint = f"The nearest are: {nearest(part, known)}." if known else "These articles have no categories."
                raise InputError(f"The domain {part!r} matches no category.{needs} {hint}")
            self.categories = sorted({*self.categories, *found})

    @property
    def test_days(self) -> int:
        return 2 if self.name in PAPER_DOMAINS and set(self.categories) <= set(PAPER_DOMAINS[self.name]) else 1

    def select(self, logs: Logs) -> Logs:
        """The logs with more than half of their history, and at least one candidate, in the domain."""
        if self.name is None:
            return logs
        read, shown = (rows.like(self._inside(rows)).sums() for rows in (logs.history, logs.candidates))
        return logs.take(np.flatnonzero((2 * read > logs.history.lengths) & (shown > 0)))

    def _inside(self, articles: Ragged) -> np.ndarray:
        return self.inside.take(articles.values, mode="clip")

    def interests(self, history: Ragged) -> Ragged:
        """Places in `topics`: the domain's categories in each history or, without a domain, the most read."""
        if self.name is not None:
            history = history.where(self._inside(history))
        width = len(self.topics) + 1
        step = max(1, 2**18 // width)
        parts = []
        for start in range(0, len(history), step):
            part = history.take(slice(start, start + step))
            cells = part.rows() * width + self.topic.take(part.values, mode="clip")
            counts = np.bincount(cells, minlength=len(part) * width).reshape(len(part), width)
            counts[:, -1] = 0
            chosen = counts > 0
            if self.name is None:
                rest = counts
                for _ in range(FAVOURITES):
                    rest[np.arange(len(part)), rest.argmax(1)] = 0
                chosen &= rest == 0
            parts.append(Ragged.from_lengths((np.flatnonzero(chosen) % width).astype(np.int32), chosen.sum(1)))
        return Ragged.concatenate(parts)


def in_categories(news: pl.DataFrame, categories: list[str]) -> np.ndarray:
    return (news["category"].is_in(categories) | news["subcategory"].is_in(categories)).to_numpy()
