"""A site's archive: all rows of its news table, however old, indexed so that related articles can be found."""

from collections.abc import Set

import numpy as np
import polars as pl

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.pool import DEFAULT_SECONDS, Pool
from dnrcli.site.copies import Copies
from dnrcli.site.events import Fields
from dnrcli.site.rows import Rows
from dnrcli.text.languages import main_language
from dnrcli.text.sentences import article_texts
from dnrcli.text.word_index import WordIndex

_TITLES_FOR_LANGUAGE = 200  # enough to tell a site's language


class Archive:
    """It depends only on the site's present rows and withdrawals, and not on the order in which they came.

    It has a catalogue of its own, because the site's catalogue holds only the articles of recent days. So the numbers
    of its articles are not the site's. Only one thread may use it.
    """

    def __init__(self, rows: Rows, withdrawn: Set[str]) -> None:
        """`rows` is the site's news table. `withdrawn` has the ids that are not eligible."""
        self.catalogue = Catalogue(rows.table)
        # The archive knows no clicks, so its pool stays empty. For an undated article, the title alone makes a copy.
        self.copies = Copies(self.catalogue, Pool(self.catalogue, DEFAULT_SECONDS))
        self._changed: dict[str, Fields] = {}  # `rows.changed`, as of the last update
        self._withdrawn: Set[str] = frozenset()  # likewise
        self._is_eligible = np.zeros(0, bool)  # [articles]

        self._take_changed_rows(rows)
        self.copies.update(np.arange(len(self.catalogue)))
        self.words = self._index_of_all_words(self._language())
        self._take_withdrawals(withdrawn)

    def update(self, rows: Rows, withdrawn: Set[str]) -> None:
        """Catch up with the site. This is quick if nothing has changed. `rows.table` must be the same as before."""
        changed_articles = self._take_changed_rows(rows)
        if len(changed_articles):
            self.copies.update(changed_articles)
            self._update_words(changed_articles)
        if len(changed_articles) or withdrawn != self._withdrawn:
            self._take_withdrawals(withdrawn)

    def has_text(self, news_id: str) -> bool:
        """Whether the article has a row, with a word by which others can be found."""
        article = self.catalogue.articles.number(news_id)
        return article != UNKNOWN and bool(self.words.has_terms[article])

    def listable(self, published_by: int) -> np.ndarray:
        """[articles]: whether each has text, is eligible, and was published by this time."""
        is_published = self.catalogue.published <= published_by
        return self.words.has_terms & self._is_eligible & is_published

    def texts(self, articles: np.ndarray) -> list[str]:
        """What these articles' sentence vectors are made from."""
        return article_texts(self.catalogue.news[articles])

    def _take_changed_rows(self, rows: Rows) -> np.ndarray:
        """Put the rows that have changed since the last update into the catalogue. Returns their numbers."""
        if rows.changed == self._changed:
            return np.zeros(0, np.int32)
        changed_ids = [news_id for news_id, fields in rows.changed.items() if fields != self._changed.get(news_id)]
        changed_ids += self._changed.keys() - rows.changed.keys()  # a log that was restored may have lost changes
        self._changed = dict(rows.changed)
        return self.catalogue.add(rows.news(changed_ids))

    def _take_withdrawals(self, withdrawn: Set[str]) -> None:
        self._withdrawn = frozenset(withdrawn)
        withdrawn_ids = pl.Series(list(withdrawn), dtype=pl.String).implode()  # `is_in` takes the ids as one list
        self._is_eligible = ~self.catalogue.news["news_id"].is_in(withdrawn_ids).to_numpy()

    def _update_words(self, articles: np.ndarray) -> None:
        language = self._language()
        if language == self.words.language:
            self.words.set_texts(articles, _texts_for_words(self.catalogue.news[articles]))
        else:
            self.words = self._index_of_all_words(language)

    def _index_of_all_words(self, language: str) -> WordIndex:
        index = WordIndex(language)
        index.set_texts(np.arange(len(self.catalogue)), _texts_for_words(self.catalogue.news))
        return index

    def _language(self) -> str:
        """The language of a sample of titles. Hashes of ids choose the sample, so the rows' order does not matter."""
        articles = self.catalogue.news.select("title", id_hash=pl.col("news_id").hash())
        titled = articles.filter(pl.col("title") != "")
        sample = titled.bottom_k(_TITLES_FOR_LANGUAGE, by="id_hash").sort("id_hash")
        return main_language(sample["title"])


def _texts_for_words(news: pl.DataFrame) -> list[str]:
    """Each article's title and lead. The title is there twice, because it says most about the subject."""
    return [
        f"{title}\n{title_and_lead}" for title, title_and_lead in zip(news["title"], article_texts(news), strict=True)
    ]
