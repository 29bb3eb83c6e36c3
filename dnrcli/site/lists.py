"""What a site answers: lists for readers, related articles, and the order of given articles."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dnrcli.core.histories import LONGEST
from dnrcli.core.ids import UNKNOWN
from dnrcli.core.ragged import Ragged, spans
from dnrcli.core.ranking import best_of
from dnrcli.core.requests import DEVICES, Requests
from dnrcli.core.session import Session
from dnrcli.site.events import Context
from dnrcli.site.site import Site

SCORES_AT_ONCE = 2**20


@dataclass(frozen=True)
class Listing:
    articles: Ragged  # a list a request, the best first
    scores: np.ndarray
    reasons: list[str] | None = None


def candidates(site: Site, now: int, category: str | None = None) -> np.ndarray:
    """The articles of the pool that may be listed."""
    pool = site.pool.at(now, site.listable, not_before=site.start)
    if category is None:
        return pool
    number = site.catalogue.topics.number(category.strip().lower())
    return pool[(site.catalogue.category[pool] == number) | (site.catalogue.topic[pool] == number)]


def may_be_shown(site: Site, articles: np.ndarray, now: int) -> np.ndarray:
    """Whether each is eligible and its time has come. It need not be in the pool."""
    return site.listable[articles] & (site.catalogue.published[articles] <= site.pool.published_by(now))


def requests_of(site: Site, users: np.ndarray, now: int, context: Context | None = None) -> Requests:
    """`users` come from `Site.reader`."""
    requests = Requests.of(users, site.pool.moment(now), site.record.lists(users), None)
    if context and context.device:
        requests.device[:] = DEVICES.index(context.device)
    if context and context.reading:
        requests.reading[:] = site.catalogue.articles.number(context.reading)
    return requests


def session_for(site: Site, requests: Requests) -> Session:
    """Either all of the requests have a history, or none has."""
    if not len(requests.history.values) and "new readers" in site.sessions:
        return site.sessions["new readers"]
    return site.sessions["model"]


def in_batches(site: Site, users: np.ndarray, pool: np.ndarray) -> Iterator[np.ndarray]:
    """These readers, in groups that one session can score at once."""
    is_small = len(users) * (len(pool) + LONGEST) <= SCORES_AT_ONCE
    if len(users) == 1 or (is_small and "new readers" not in site.sessions):
        yield users
        return
    lengths = site.record.histories(users).lengths
    groups = [lengths > 0, lengths == 0] if "new readers" in site.sessions else [slice(None)]
    for group in groups:
        own = users[group]
        for span in spans(lengths[group] + len(pool), SCORES_AT_ONCE):
            yield own[span]


def skipped(site: Site, scores: np.ndarray, pool: np.ndarray, seen: Ragged) -> Ragged:
    """What each list leaves out: the articles that were `seen`, and copies."""
    return seen.followed_by(site.copies.hidden(scores, pool, seen))


def recommend(
    site: Site, requests: Requests, pool: np.ndarray, count: int, exclude: Sequence[str] = (), reasons: bool = False
) -> Listing:
    """The article that is being read and the excluded ones stay out, as if they had been read."""
    if not len(pool):
        return _empty(len(requests), reasons)
    session = session_for(site, requests)
    seen = requests.history
    if exclude or requests.reading[0] != UNKNOWN:
        excluded = [*site.catalogue.articles.numbers(exclude).tolist(), int(requests.reading[0])]
        seen = seen.followed_by(Ragged.from_lists([[number for number in excluded if number >= 0]] * len(requests)))
    articles, scores = _best(site, session.score_pool(requests, pool), pool, seen, count)
    return Listing(articles, scores, session.reasons(requests, articles, pool) if reasons else None)


def related(site: Site, articles: np.ndarray, now: int, pool: np.ndarray, count: int) -> Listing:
    if not len(pool):
        return _empty(len(articles), reasons=False)
    scores = site.sessions["model"].score_related(articles, site.pool.moment(now), pool)
    return Listing(*_best(site, scores, pool, Ragged(articles, np.arange(len(articles) + 1)), count))


def rank(site: Site, requests: Requests, articles: np.ndarray) -> Listing:
    """For one request: all of these articles, the best first."""
    if not len(articles):
        return _empty(1, reasons=True)
    requests = requests.about(Ragged(articles, np.array([0, len(articles)])))
    session = session_for(site, requests)
    scores = session.score(requests)
    order = np.argsort(-scores, kind="stable")
    ranked = requests.candidates.like(articles[order])
    return Listing(ranked, scores[order], session.reasons(requests, ranked))


def encode_ahead(site: Site, now: int, users: np.ndarray) -> np.ndarray:
    """Encode, in one step, the articles that these readers' lists will need from now on. Gives their numbers."""
    session = site.sessions["model"]
    needed = site.catalogue.published > now
    needed[site.pool.at(now)] = True
    site.record.histories(users).mark(needed, session.history)
    articles = np.flatnonzero(needed)
    session.expect(articles)
    return articles


def _best(site: Site, scores: np.ndarray, pool: np.ndarray, seen: Ragged, count: int) -> tuple[Ragged, np.ndarray]:
    return best_of(scores, pool, skipped(site, scores, pool, seen), count, site.catalogue.precedence)


def _empty(requests: int, reasons: bool) -> Listing:
    return Listing(Ragged.empty(requests), np.zeros(0), [] if reasons else None)
