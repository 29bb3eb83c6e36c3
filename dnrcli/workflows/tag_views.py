"""Looking into tags and a tag graph: one article's tags, the commonest and the rising ones, and the whole graph."""

from functools import cached_property
from pathlib import Path
from typing import Any

import polars as pl

from dnrcli.core.dataset import Dataset
from dnrcli.core.folding import fold
from dnrcli.core.ids import numbers_of
from dnrcli.errors import InputError, nearest
from dnrcli.store import artifacts
from dnrcli.tags.graph import TagGraph, surprise
from dnrcli.tags.tagger import Tagger

_RECENT = 0.1  # the newest share of the articles, in which a tag may be rising
_RISING = 3.0  # the least surprise that counts
_PAGE_TAGS = 100_000
_PAGE_NEIGHBOURS = 8
_PAGE_ARTICLES = 8
_PAGE_COMMUNITIES = 24
_PAGE_RISING = 15
_TITLE_CHARACTERS = 140


def _as_stored(text: str) -> str:
    return " ".join(fold(text).split())


class TagViews:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.artifact = artifacts.read(path)
        if self.artifact.kind not in ("tags", "graph"):
            raise InputError(f"{path} holds no tags. Make them with `dnr refactor-tags` or `dnr tag-graph`.")

    @cached_property
    def dataset(self) -> Dataset:
        return Dataset(self.artifact.source("dataset"))

    @cached_property
    def graph(self) -> TagGraph:
        if self.artifact.kind != "graph":
            raise InputError(f"--tag needs a tag graph, and {self.path} is none. Make one with `dnr tag-graph`.")
        return TagGraph.load(self.path)

    @cached_property
    def tags(self) -> pl.DataFrame:
        """As `Tagger.tag` gives them."""
        news = self.dataset.news
        if not (self.path / "tags.parquet").exists():  # a graph of format 1
            return Tagger.load(self.path).tag(news)
        stored = pl.read_parquet(self.path / "tags.parquet", glob=False)
        return stored.with_columns(article=pl.Series(numbers_of(stored["news_id"], news["news_id"]), dtype=pl.UInt32))

    @cached_property
    def times(self) -> pl.Series:
        """When each article was published or, if the table does not say, first clicked. Null where neither is known."""
        news = self.dataset.news
        clicked = (
            self.dataset.scan("clicks")
            .group_by(pl.col("news_id").cast(pl.String))
            .agg(clicked=pl.min("time"))
            .collect()
        )
        return (
            news.join(clicked, "news_id", "left", maintain_order="left")
            .select(pl.coalesce("time", "clicked"))
            .to_series()
        )

    def around(self, tag: str, most: int) -> tuple[str, pl.DataFrame]:
        """A tag as the graph spells it, and its strongest neighbours."""
        return _as_stored(tag), self.graph.around(_as_stored(tag), most)

    def of_article(self, news_id: str) -> tuple[str, pl.DataFrame]:
        """Its title, and its tags from the heaviest on."""
        news = self.dataset.news
        if (row := news["news_id"].index_of(news_id.strip())) is None:
            raise InputError(f"{self.dataset.path} has no article {news_id!r}.")
        own = self.tags.filter(article=row).sort("weight", descending=True, maintain_order=True)
        return news["title"][row], own.select("tag", "source", "count", "weight")

    def top(self, count: int, category: str | None = None) -> tuple[pl.DataFrame, pl.DataFrame]:
        """The heaviest tags and the rising ones: `tag`, `articles`, `weight`, and how many of the
        articles are `recent`.
        """
        news = self.dataset.news.with_row_index("article").with_columns(time=self.times)
        if category is not None:
            wanted = _as_stored(category)
            names = pl.concat([news["category"], news["subcategory"]]).unique()
            news = news.filter((pl.col("category") == wanted) | (pl.col("subcategory") == wanted))
            if news.is_empty():
                raise InputError(
                    f"No article has the category {category!r}. The nearest are: {nearest(wanted, names)}."
                )
        time = pl.col("time")
        news = news.select("article", recent=time > time.quantile(1 - _RECENT, "lower"))
        counts = (
            self.tags.join(news, "article")
            .group_by("tag")
            .agg(articles=pl.len(), weight=pl.sum("weight"), recent=pl.sum("recent"), timed=pl.count("recent"))
        )
        rise = surprise(pl.col("recent").cast(pl.Float64), pl.col("timed") * news["recent"].mean())
        rising = counts.filter((pl.col("recent") > 1) & (rise >= _RISING)).sort(rise, "tag", descending=[True, False])
        heaviest = counts.sort(pl.col("weight").round(6), "tag", descending=[True, False])
        return heaviest.head(count).drop("timed"), rising.head(count).drop("timed")

    def page_data(self) -> dict[str, Any]:
        """What the page of a graph needs. Tags and articles are named by their places in its lists."""
        from dnrcli.tags.communities import communities

        nodes = self.graph.nodes.head(_PAGE_TAGS)

        def numbered(table: pl.DataFrame, **columns: str) -> pl.DataFrame:
            numbers = {new: numbers_of(table[old], nodes["tag"]) for new, old in columns.items()}
            return table.with_columns(**numbers).filter(pl.col(new) >= 0 for new in columns)

        def by_tag(table: pl.DataFrame, values: pl.Expr) -> list[Any]:
            lists = table.group_by("number").agg(values.alias("values"))
            every = pl.int_range(nodes.height, dtype=pl.Int32, eager=True).to_frame("number")
            return every.join(lists, "number", "left", maintain_order="left")["values"].fill_null([]).to_list()

        tags = numbered(self.tags, number="tag")
        listed = tags.sort("weight", "article", descending=True).filter(
            pl.int_range(pl.len()).over("number") < _PAGE_ARTICLES
        )
        near = numbered(self.graph.neighbours(_PAGE_NEIGHBOURS), number="centre", other="tag")
        hundredths = pl.when(relation="similar").then(100).otherwise(1) * pl.col("weight")
        pairs = pl.concat_list("other", hundredths.round().cast(pl.Int32)).explode()
        return {
            "tags": nodes["tag"].to_list(),
            "total": self.graph.nodes.height,
            "counts": nodes["articles"].to_list(),
            "community": communities(tags.select("article", "number"), nodes.height, _PAGE_COMMUNITIES).tolist(),
            **{name: by_tag(near.filter(relation=name), pairs) for name in ("precedes", "follows", "similar")},
            "articles": by_tag(listed.with_columns(pl.col("article").rank("dense") - 1), pl.col("article")),
            "titles": self.dataset.news["title"]
            .gather(listed["article"].unique().sort())
            .str.head(_TITLE_CHARACTERS)
            .to_list(),
            "rising": numbered(self.top(_PAGE_RISING)[1], number="tag")["number"].to_list(),
        }
