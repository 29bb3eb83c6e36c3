"""A site's whole news table, with every correction. It also keeps the articles that are too old for the models."""

import copy
from collections.abc import Mapping, Sequence

import polars as pl

from dnrcli.core.ids import UNKNOWN, Ids
from dnrcli.core.news import NEWS, as_news
from dnrcli.site.events import Article, Fields

# NEWS is the schema of the news table. An event has the same fields, but gives its time in Unix seconds.
_FIELD_TYPES = pl.Schema({**NEWS, "time": pl.Int64()})


class Rows:
    """The rows of the news table. The site's first table never changes: later rows and corrections lie beside it."""

    def __init__(self, table: pl.DataFrame) -> None:
        self.table = table.select(NEWS.names())
        self.ids = Ids(table["news_id"])  # numbers the rows of `table`
        self.changed: dict[str, Fields] = {}  # by id, the newest value of each field that an event has given
        self.links: dict[str, list[str]] = {}  # by id, every url that an event has given

    def __contains__(self, news_id: str) -> bool:
        return news_id in self.changed or self.ids.number(news_id) != UNKNOWN

    def copy(self) -> "Rows":
        """A copy whose rows stay as they are now, for another thread to read. It shares the table and the links."""
        rows = copy.copy(self)
        rows.changed = dict(self.changed)  # `update` replaces an article's fields, and never changes them in place
        return rows

    def update(self, article: Article) -> None:
        news_id = article.news_id
        self.changed[news_id] = self.changed.get(news_id, {}) | article.fields
        if article.url and article.url not in self.links.get(news_id, ()):
            self.links.setdefault(news_id, []).append(article.url)

    def news(self, ids: Sequence[str], coming: Mapping[str, Fields] | None = None) -> pl.DataFrame:
        """The present rows of these ids. An id without a row gets a blank one.

        `coming` has changes, by id, that the site has not taken in yet. They are applied to the result only.
        """
        coming = coming or {}
        original = self._original_rows(ids)
        changed_fields = [self.changed.get(news_id, {}) | coming.get(news_id, {}) for news_id in ids]
        changes = _as_table(changed_fields)  # a row for each id, with null where a cell has not changed
        changed_columns = [column.fill_null(original[column.name]) for column in changes.iter_columns()]
        return as_news(original.with_columns(changed_columns))  # `as_news` makes the table fit the schema NEWS

    def everything(self) -> pl.DataFrame:
        """The present rows of all articles."""
        all_ids = dict.fromkeys([*self.table["news_id"], *self.changed])
        return self.news(list(all_ids))

    def _original_rows(self, ids: Sequence[str]) -> pl.DataFrame:
        """The rows of these ids in the first table. An id that is not in that table gets a row of nulls."""
        row_numbers = pl.Series(self.ids.numbers(ids)).replace(UNKNOWN, None)  # `gather` gives nulls for a null index
        rows = self.table.select(pl.all().gather(row_numbers))
        return rows.with_columns(news_id=pl.Series(ids, dtype=pl.String))


def _as_table(rows: Sequence[Fields]) -> pl.DataFrame:
    """A table with only the columns that some row has. A cell is null where its row lacks the field."""
    names = {name for row in rows for name in row}
    columns = []
    for name in names:
        cells = [row.get(name) for row in rows]
        columns.append(pl.Series(name, cells, _FIELD_TYPES[name]))
    table = pl.DataFrame(columns)
    if "time" in names:
        table = table.with_columns(pl.from_epoch("time").cast(NEWS["time"]))
    return table


def articles_of(news: pl.DataFrame, arrived: int) -> list[Article]:
    """The rows of a news table as events. Blank cells are left out, so they change nothing."""
    in_seconds = news.select(NEWS.names()).with_columns(pl.col("time").dt.epoch("s"))
    articles = []
    for row in in_seconds.iter_rows(named=True):
        fields = {name: value for name, value in row.items() if value and name != "news_id"}
        articles.append(Article(row["news_id"], fields, arrived))
    return articles
