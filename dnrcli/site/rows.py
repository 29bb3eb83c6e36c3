"""The news table of a site, with every correction. It outlives the window."""

from collections.abc import Mapping, Sequence

import polars as pl

from dnrcli.core.ids import Ids
from dnrcli.core.news import NEWS, as_news
from dnrcli.site.events import Article, Fields

_IN_SECONDS = pl.Schema({**NEWS, "time": pl.Int64()})


class Rows:
    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table.select(NEWS.names())  # the rows that the site started with
        self.changed: dict[str, Fields] = {}  # by id, the fields that events have given since
        self.links: dict[str, list[str]] = {}  # by id, every url that an event has given
        self.ids = Ids(table["news_id"])

    def __contains__(self, news_id: str) -> bool:
        return news_id in self.changed or self.ids.number(news_id) >= 0

    def update(self, article: Article) -> None:
        self.changed[article.news_id] = self.changed.get(article.news_id, {}) | article.fields
        if (url := article.fields.get("url")) and url not in self.links.get(article.news_id, ()):
            self.links.setdefault(article.news_id, []).append(url)

    def news(self, ids: Sequence[str], coming: Mapping[str, Fields] | None = None) -> pl.DataFrame:
        """The rows of these ids, as they will be after the `coming` changes. An id without a row gets a blank one."""
        coming = coming or {}
        numbers = pl.Series(self.ids.numbers(ids)).replace(-1, None)
        old = self.table.select(pl.all().gather(numbers)).with_columns(news_id=pl.Series(ids, dtype=pl.String))
        fields = [self.changed.get(name, {}) | coming.get(name, {}) for name in ids]
        given = {column for own in fields for column in own}
        new = pl.DataFrame([pl.Series(name, [own.get(name) for own in fields], _IN_SECONDS[name]) for name in given])
        if "time" in given:
            new = new.with_columns(pl.from_epoch("time").cast(NEWS["time"]))
        return as_news(old.with_columns(column.fill_null(old[column.name]) for column in new))

    def everything(self) -> pl.DataFrame:
        return self.news(list(dict.fromkeys([*self.table["news_id"], *self.changed])))


def articles_of(news: pl.DataFrame, arrived: int) -> list[Article]:
    """The rows of a table as events. A blank cell changes nothing."""
    rows = news.select(NEWS.names()).with_columns(pl.col("time").dt.epoch("s")).iter_rows(named=True)
    return [Article(row.pop("news_id"), {name: value for name, value in row.items() if value}, arrived) for row in rows]
