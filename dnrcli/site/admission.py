"""Adds a journal's articles and readers to a site's catalogue, before the site takes in the journal's events.

A *journal* is a batch of events. The *catalogue* gives a number to each of the site's articles and readers.
A *row* is an article's row of the news table. It arrives as an `Article` event, and is then kept in `site.rows`.
The site's *window* is the time from `site.start` on. Earlier clicks and lists do not count.

Changing the catalogue takes milliseconds. So it is done once for the whole journal, and not once for each event.
"""

from typing import NamedTuple

import numpy as np

from dnrcli.core.clock import FOREVER, NEVER
from dnrcli.core.ids import UNKNOWN
from dnrcli.site.events import Article
from dnrcli.site.journal import Journal
from dnrcli.site.renumbering import Renumbering, ending_in_unknown
from dnrcli.site.site import Site


class Admission(NamedTuple):
    renumbering: Renumbering  # from the journal's numbers to the site's; UNKNOWN for ids that were not admitted
    preloaded_rows: dict[str, Article]  # by id, the rows that the catalogue gets ahead of their events


def admit(site: Site, journal: Journal) -> Admission:
    """Admit the articles and readers that have an event within the site's window."""
    preloaded_rows = _rows_to_preload(site, journal)
    article_numbers = _admit_articles(site, journal, preloaded_rows)
    reader_numbers = _admit_readers(site, journal, article_numbers)
    return Admission(Renumbering(readers=reader_numbers, articles=article_numbers), preloaded_rows)


def _rows_to_preload(site: Site, journal: Journal) -> dict[str, Article]:
    """The first row of each new article, by id. The catalogue may get these rows before their events are taken in.

    A row is left out if its article is in use before the row arrives, because a model would then see its text too
    early. That can happen only on a site without a news table. There, any clicked or shown id counts as an article.
    """
    first_rows: dict[str, Article] = {}
    row_known_at: dict[str, int] = {}
    for placed in journal.changes:  # the events other than clicks and lists, each with the time when it became known
        row = placed.change
        if isinstance(row, Article) and row.news_id not in site.rows and row.news_id not in first_rows:
            first_rows[row.news_id] = row
            row_known_at[row.news_id] = placed.known

    first_mentions = {}  # by id, when the first click or showing became known
    if first_rows and not site.kind.has_news_table:
        first_mentions = journal.first_mentions()

    preloaded = {}
    for news_id, row in first_rows.items():
        row_comes_first = row_known_at[news_id] < first_mentions.get(news_id, FOREVER)
        if row_comes_first and not site.in_catalogue(news_id):
            preloaded[news_id] = row
    return preloaded


def _admit_articles(site: Site, journal: Journal, preloaded_rows: dict[str, Article]) -> np.ndarray:
    """Returns the site's number for each of the journal's articles."""
    news_ids = _mentioned_since(journal, site.start) + _published_since(journal, site.start)
    if site.kind.has_news_table:  # then only an id with a row is an article
        news_ids = [news_id for news_id in news_ids if news_id in preloaded_rows or news_id in site.rows]
    preloaded_fields = {news_id: row.fields for news_id, row in preloaded_rows.items()}
    site.admit_articles(news_ids, coming=preloaded_fields)
    site_numbers = site.catalogue.articles.numbers(journal.articles)
    return ending_in_unknown(site_numbers)  # appends UNKNOWN (-1), so that the index UNKNOWN gives UNKNOWN


def _mentioned_since(journal: Journal, start: int) -> list[str]:
    """The ids of the articles that were clicked, were shown, or had a list or a click on their page."""
    is_mentioned = np.zeros(len(journal.articles) + 1, bool)  # the extra entry takes the index UNKNOWN (-1)
    clicks = journal.clicks
    is_mentioned[clicks.news[clicks.time >= start]] = True
    if clicks.reading is not None:
        is_mentioned[clicks.reading[clicks.time >= start]] = True
    lists = journal.lists
    if len(lists):
        if start > NEVER:  # otherwise all lists count, and a copy is not needed
            lists = lists.take(np.flatnonzero(lists.time >= start))
        is_mentioned[lists.candidates.values] = True
        is_mentioned[lists.reading] = True  # the article on whose page each list stood, or UNKNOWN
    return [journal.articles[number] for number in np.flatnonzero(is_mentioned[:-1]).tolist()]


def _published_since(journal: Journal, start: int) -> list[str]:
    """The ids of the articles published since `start`. If a row has no time of publication, its arrival is used."""
    news_ids = []
    for placed in journal.changes:
        row = placed.change
        if isinstance(row, Article):
            time = row.arrived if row.published is None else row.published
            if time >= start:
                news_ids.append(row.news_id)
    return news_ids


def _admit_readers(site: Site, journal: Journal, article_numbers: np.ndarray) -> np.ndarray:
    """Returns the site's number for each of the journal's readers."""
    clicks = journal.clicks
    lists = journal.lists
    article_was_admitted = article_numbers[clicks.news] != UNKNOWN  # [clicks]
    click_matters = (clicks.time >= site.start) & article_was_admitted
    is_active = np.zeros(len(journal.readers) + 1, bool)  # the extra entry takes the index UNKNOWN (-1)
    is_active[clicks.user[click_matters]] = True
    is_active[lists.user[lists.time >= site.start]] = True
    active_readers = np.flatnonzero(is_active[:-1])

    active_ids = [journal.readers[number] for number in active_readers.tolist()]
    site_numbers = np.full(len(is_active), UNKNOWN, np.int32)
    site_numbers[active_readers] = site.admit_readers(active_ids)
    return site_numbers
