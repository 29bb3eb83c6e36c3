"""Searching all that a profile has fetched."""

import heapq
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby, islice

from dnrcli.briefing import local_time
from dnrcli.briefing.archive import Archive
from dnrcli.briefing.archive.feeds import WEB_ADDRESS
from dnrcli.briefing.archive.index import RUN_TOGETHER
from dnrcli.briefing.article import Article
from dnrcli.briefing.briefing import Briefing, Section, as_item
from dnrcli.briefing.expressions import (
    And,
    Expression,
    Phrase,
    has_a_word,
    has_operator,
    holds,
    parse_search,
    phrases_of,
    split_outside_brackets,
)
from dnrcli.briefing.keywords import expression_of, is_literal, known_name, literal_pattern, straight_quotes
from dnrcli.briefing.phrases import counted
from dnrcli.briefing.story import Story
from dnrcli.core.folding import normalise, visible
from dnrcli.errors import InputError

DEFAULT_FOUND = 50
_READ_AT_ONCE = 100  # articles
_TERM = re.compile(r'"[^"]+"|[^\s",]+')  # a quoted phrase, or a word
_NEGATED_WORD = re.compile(r"-[^\W\d]")  # starts like "-sport", but not like "-5"
_MISTAKEN_OPERATOR = re.compile(r"^(or|not)$|\|")
_OPERATOR_HINT = "All the words must occur. Write OR and NOT in capitals, as in: (flood OR storm) NOT sport"


@dataclass(frozen=True)
class Query:
    text: str = ""  # words that must all occur, an expression with AND, OR and NOT, or an article's link or id
    liked: bool = False
    topic: str | None = None
    feed: int | None = None  # a feed's number; only the articles that it holds now are searched
    since: int | None = None  # Unix seconds
    top: int | None = DEFAULT_FOUND  # `None` means no limit


def search(archive: Archive, query: Query) -> Briefing:
    """Find the `query.top` most recently fetched articles that match. They are shown by publication, newest first."""
    limit = query.top + 1 if query.top else query.top  # one more than is shown tells whether there are more
    named = _named(archive, query.text.strip())  # empty unless the text is an article's link or id
    wanted = None if named else _expression(query.text)
    found = list(islice(_matches(archive, query, wanted, named), limit))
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
    if not articles and _has_a_mistaken_operator(query.text):
        summary += f". {_OPERATOR_HINT}"
    sections = [Section("", [as_item(story) for story in stories])] if stories else []
    return Briefing(local_time.today(), summary, sections, title="Liked" if query.liked else "Search")


def _has_a_mistaken_operator(text: str) -> bool:
    """Whether the text has `or`, `not` or `|` outside quotes, or a comma outside quotes and brackets."""
    text = straight_quotes(text)
    unquoted_terms = [term for term in _TERM.findall(text) if not term.startswith('"')]
    has_comma = len(split_outside_brackets(text)) > 1
    return has_comma or any(_MISTAKEN_OPERATOR.search(term) for term in unquoted_terms)


def _matches(archive: Archive, query: Query, wanted: Expression | None, named: Sequence[Article]) -> Iterator[Article]:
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
        found = _on_topic(archive, topic, wanted, first_num, allowed)
    elif wanted:
        found = _fitting(archive, wanted, first_num, allowed)
    elif allowed is None:
        found = _read(archive, archive.articles.newest(first_num))
    else:
        found = _read(archive, sorted(allowed, reverse=True))
    return (article for article in found if not query.since or _time_of(article) >= query.since)


def _time_of(article: Article) -> int:
    """The time of publication. If that is missing, or later than the fetch, the time of the fetch is used."""
    return min(article.time or article.fetched, article.fetched)


def _expression(text: str) -> Expression | None:
    """What the text of a query asks for. None if the text is empty."""
    if not text.strip():
        return None
    text = straight_quotes(text)
    expression: Expression
    if has_operator(text):
        expression = parse_search(text)
    else:
        expression = And(tuple(Phrase(term) for term in _TERM.findall(text) if has_a_word(term)))
    phrases = phrases_of(expression)
    if not phrases:
        raise InputError(f"{text!r} has no word to search for.")
    for phrase in phrases:
        if _NEGATED_WORD.match(phrase):
            raise InputError(f"A search cannot use {phrase}. Write NOT {phrase[1:]}, or quote it to find it as text.")
    return expression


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
    archive: Archive, topic: str, wanted: Expression | None, first_num: int, allowed: set[int] | None
) -> Iterator[Article]:
    """The articles that were listed under the topic or have a verdict for it, and those that have one of its keywords.

    A keyword that was added later also matches older articles, which no edition listed for it.
    """
    listed = {*archive.editions.articles_of_topic(topic), *archive.articles.rated_for(topic)}
    if allowed is not None:
        listed &= allowed
    if wanted:
        listed_matches = _fitting(archive, wanted, first_num, allowed=listed)
    else:
        listed_matches = _read(archive, sorted(listed, reverse=True))
    sources = [listed_matches]
    for keyword in archive.profile().topics.get(topic, ()):
        expression = expression_of(keyword)
        if wanted:
            expression = And((expression, wanted))
        sources.append(_fitting(archive, expression, first_num, allowed))
    merged = heapq.merge(*sources, key=lambda article: article.num, reverse=True)
    # Several sources may give the same article. Its repeats are next to each other in `merged`, and we keep one.
    return (next(repeats) for _, repeats in groupby(merged, key=lambda article: article.num))


def _fitting(archive: Archive, expression: Expression, first_num: int, allowed: set[int] | None) -> Iterator[Article]:
    """The articles that fit the expression, the last fetched first.

    The index ignores case and word endings, so phrases that must occur as written are also checked in the text.
    """
    phrases = phrases_of(expression)
    # Scripts such as Chinese (RUN_TOGETHER) have no word boundaries to match, so their phrases are left to the index.
    literals = [phrase for phrase in phrases if is_literal(phrase) and not RUN_TOGETHER.search(phrase)]
    patterns = {literal: _whole_words_pattern(literal.strip('"')) for literal in literals}

    def has(article: Article, nums_by_phrase: dict[str, set[int]], phrase: str) -> bool:
        if article.num not in nums_by_phrase[phrase]:
            return False
        if phrase not in patterns:
            return True
        text = _comparable("\n".join(article.texts))
        return patterns[phrase].search(text) is not None

    candidates = archive.index.candidates(expression, first_num)
    for batch in _batches(num for num in candidates if allowed is None or num in allowed):
        nums_by_phrase = {phrase: archive.index.having(phrase, min(batch), max(batch)) for phrase in phrases}
        for article in archive.articles.get(batch):
            if holds(expression, partial(has, article, nums_by_phrase)):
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
    for batch in _batches(nums):
        yield from archive.articles.get(batch)


def _batches(nums: Iterable[int]) -> Iterator[list[int]]:
    nums = iter(nums)
    while batch := list(islice(nums, _READ_AT_ONCE)):
        yield batch
