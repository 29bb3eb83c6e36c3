"""Searching all that a profile has fetched."""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, islice

from dnrcli.briefing import local_time
from dnrcli.briefing.archive import Archive
from dnrcli.briefing.archive.feeds import WEB_ADDRESS
from dnrcli.briefing.archive.index import RUN_TOGETHER
from dnrcli.briefing.article import Article
from dnrcli.briefing.briefing import Briefing, Section, as_item
from dnrcli.briefing.keywords import is_literal, known_name, literal_pattern, straight_quotes
from dnrcli.briefing.phrases import counted
from dnrcli.briefing.story import Story
from dnrcli.core.folding import normalise, visible
from dnrcli.errors import InputError

DEFAULT_FOUND = 50
_READ_AT_ONCE = 100  # articles
_TERM = re.compile(r'"[^"]+"|[^\s",]+')  # a quoted phrase, or a word
_LETTER_OR_DIGIT = re.compile(r"\w")
_NEGATED_WORD = re.compile(r"-[^\W\d]")  # starts like "-sport", but not like "-5"


@dataclass(frozen=True)
class Query:
    text: str = ""  # words that must all occur, or an article's link or id
    liked: bool = False
    topic: str | None = None
    feed: int | None = None  # a feed's number; only the articles that it holds now are searched
    since: int | None = None  # Unix seconds
    top: int | None = DEFAULT_FOUND  # `None` means no limit


def search(archive: Archive, query: Query) -> Briefing:
    """Find the `query.top` most recently fetched articles that match. They are shown by publication, newest first."""
    limit = query.top + 1 if query.top else query.top  # one more than is shown tells whether there are more
    terms = _terms(query.text)
    named = _named(archive, query.text.strip())  # empty unless the text is an article's link or id
    found = list(islice(_matches(archive, query, terms, named), limit))
    articles = sorted(found[: query.top], key=_time_of, reverse=True)
    # Each article is shown as a story of its own, under the topic that an edition listed it in. A search has no scores.
    stories = [
        Story([article], scores=[0.0], topic=archive.editions.topic_of(article.num) or "") for article in articles
    ]
    summary = counted(len(articles), "liked article" if query.liked else "article")
    has_more = len(found) > len(articles)
    if has_more:
        summary = f"The last {summary}"
    if query.text:
        summary += f" with {query.text}"
    if query.topic is not None and not named:  # a link or an id ignores the topic
        summary += f" on {query.topic}"
    if query.since:
        summary += f", since {local_time.local_text(query.since)}"
    if has_more:
        summary += "; there are more"
    sections = [Section("", [as_item(story) for story in stories])] if stories else []
    return Briefing(local_time.today(), summary, sections, title="Liked" if query.liked else "Search")


def _matches(archive: Archive, query: Query, terms: Sequence[str], named: Sequence[Article]) -> Iterator[Article]:
    """The matching articles, the last fetched first. An article's `num` is its number in the order of fetching."""
    topic = None if query.topic is None else _topic_name(archive, query.topic)
    allowed = _allowed_nums(archive, query)
    # An article that was fetched before `since` was also published before it, so lower numbers need not be searched.
    first_num = archive.articles.first_fetched_since(query.since) if query.since else 0
    if first_num is None:  # nothing was fetched since then
        return iter(())
    found: Iterable[Article]
    if named:
        found = [article for article in named if allowed is None or article.num in allowed]
    elif topic is not None:
        found = _on_topic(archive, topic, terms, first_num, allowed)
    elif terms:
        found = _with_terms(archive, terms, first_num, allowed)
    elif allowed is None:
        found = _read(archive, archive.articles.newest(first_num))
    else:
        found = _read(archive, sorted(allowed, reverse=True))
    return (article for article in found if not query.since or _time_of(article) >= query.since)


def _time_of(article: Article) -> int:
    """The time of publication. If that is missing, or later than the fetch, the time of the fetch is used."""
    return min(article.time or article.fetched, article.fetched)


def _terms(text: str) -> list[str]:
    """The words and quoted phrases of a query. AND is dropped, because all terms must occur anyway."""
    parts = _TERM.findall(straight_quotes(text))
    terms = [part for part in parts if _LETTER_OR_DIGIT.search(part) and part != "AND"]
    if text.strip() and not terms:
        raise InputError(f"{text!r} has no word to search for.")
    for term in terms:
        if term in ("OR", "NOT") or _NEGATED_WORD.match(term):
            raise InputError(f"A search cannot use {term}: all its words must occur. To find it as text, quote it.")
    return terms


def _allowed_nums(archive: Archive, query: Query) -> set[int] | None:
    """The numbers of the articles that pass the query's filters `liked` and `feed`. None if it has neither filter."""
    allowed = set(archive.articles.liked()) if query.liked else None
    if query.feed is not None:
        held: set[int] = set()  # the articles that are in the feed now
        for feed in archive.feeds.all():
            if feed.num == query.feed:
                held.update(feed.held)
        allowed = held if allowed is None else allowed & held
    return allowed


def _named(archive: Archive, text: str) -> list[Article]:
    """The articles that have this text as their link or short id."""
    if WEB_ADDRESS.match(text):
        return archive.articles.named(text)
    return archive.articles.with_id(text)


def _topic_name(archive: Archive, typed: str) -> str:
    """The stored spelling of the topic that the user typed. It may be a topic of today, or of an earlier edition."""
    names = dict.fromkeys([*archive.profile().topics, *archive.editions.topics()])
    name = known_name(typed.strip(), names)
    if name not in names:
        topic_list = ", ".join(known for known in names if known)  # the unnamed topic is left out
        raise InputError(f"There is no topic {typed!r}. The topics are: {topic_list or 'none'}.")
    return name


def _on_topic(
    archive: Archive, topic: str, terms: Sequence[str], first_num: int, allowed: set[int] | None
) -> Iterator[Article]:
    """The articles that an edition listed under the topic, and those that have one of the topic's keywords.

    Both are needed: a keyword that was added later also matches older articles, which no edition listed for it.
    """
    listed = set(archive.editions.articles_of_topic(topic))
    if allowed is not None:
        listed &= allowed
    if terms:
        listed_matches = _with_terms(archive, terms, first_num, allowed=listed)
    else:
        listed_matches = _read(archive, sorted(listed, reverse=True))
    sources = [listed_matches]
    for keyword in archive.profile().topics.get(topic, ()):
        sources.append(_with_terms(archive, [keyword, *terms], first_num, allowed))
    merged = heapq.merge(*sources, key=lambda article: article.num, reverse=True)
    # Several sources may give the same article. Its repeats are next to each other in `merged`, and we keep one.
    return (next(repeats) for _, repeats in groupby(merged, key=lambda article: article.num))


def _with_terms(archive: Archive, terms: Sequence[str], first_num: int, allowed: set[int] | None) -> Iterator[Article]:
    """The articles that have all the terms.

    The index ignores case and word endings, so terms that must occur as written are also checked in the text.
    """
    # Scripts such as Chinese (RUN_TOGETHER) have no word boundaries to match, so their terms are left to the index.
    literals = [term.strip('"') for term in terms if is_literal(term) and not RUN_TOGETHER.search(term)]
    patterns = [_whole_words_pattern(literal) for literal in literals]
    nums = (num for num in archive.index.matches(terms, first_num) if allowed is None or num in allowed)
    for article in _read(archive, nums):
        text = _comparable("\n".join(article.texts)) if patterns else ""  # without patterns, no text is needed
        if all(pattern.search(text) for pattern in patterns):
            yield article


def _whole_words_pattern(literal: str) -> re.Pattern[str]:
    """Matches the literal only where no letter or digit stands directly before or after it."""
    pattern = literal_pattern(_comparable(literal))
    return re.compile(rf"(?<!\w){pattern}(?!\w)")


def _comparable(text: str) -> str:
    """The text in Unicode's NFKC form, without invisible characters."""
    return normalise(visible(text))


def _read(archive: Archive, nums: Iterable[int]) -> Iterator[Article]:
    """The articles, read in batches, so that a caller who stops early does not pay for the rest."""
    nums = iter(nums)
    while batch := list(islice(nums, _READ_AT_ONCE)):
        yield from archive.articles.get(batch)
