"""When two items are the same article. This is the only place that decides it.

They are the same only if that is near certain. A repeat costs the reader a glance, but a hidden article is never seen.
Feeds reuse links and guids, so one of those alone is not enough: the headline, the text or the time must agree too.

>>> notice = Item(Article("Water is safe to drink", "https://works.example/notices"))
>>> is_same(notice, Item(Article("Water is safe to drink (updated)", "http://works.example/notices?utm_source=x")))
True
>>> is_same(notice, Item(Article("Boil your water", "https://works.example/notices")))
False
"""

import hashlib
import re
from difflib import SequenceMatcher
from enum import Enum
from functools import cached_property

from dnrcli.briefing.article import Article
from dnrcli.core.addresses import address
from dnrcli.core.ages import DAY, HOUR
from dnrcli.core.folding import fold

_REISSUE_GAP = 6 * HOUR  # a correction follows the original within this time; a bulletin's next issue comes later
_SHORTEST_UNIQUE_GUID = 16  # characters; a shorter guid may be a position in the feed
_ROW_NUMBER = re.compile(r"\d{1,4}")  # a guid like this may be a row number, which tomorrow's table uses again
_MORE_THAN_A_HOST = re.compile("[/?#]")  # starts the path, query or fragment of a link without its scheme
_NUMBER = re.compile(r"\d+")
_MIN_SHARED_WORDS = 0.4  # the share of words that two versions of a headline or a summary have in common
_MIN_KEPT_CHARACTERS = 0.9  # the share of characters that a headline keeps when a typing error is mended
_CHINESE_OR_JAPANESE = r"\u3040-\u9fff"  # a range of characters
_WORD = re.compile(
    rf"[{_CHINESE_OR_JAPANESE}]"  # a single Chinese or Japanese character,
    rf"|[^\W{_CHINESE_OR_JAPANESE}]+"  # or a run of any other letters and digits
)


class _Match(Enum):
    EQUAL = "equal"
    DIFFERENT = "different"
    UNKNOWN = "one of the two is missing, or tells nothing"


class Item:
    """An article's fields in the form in which they are compared."""

    def __init__(self, article: Article) -> None:
        self.article = article
        self.headline = _folded(article.title)
        self.text = _folded(article.abstract)
        self.link = address(article.url)  # in a standard form, without scheme and tracking
        self.guid = article.news_id

    @cached_property
    def keys(self) -> list[int]:
        """Hashes by which to look up possible matches. Two items that are the same share at least one of them."""
        keys = [_key("words", self.headline, self.text)]
        if self.link:
            keys.append(_key("link", self.link))
        if self.guid:
            keys.append(_key("guid", self.guid))
        return keys

    def fingerprint(self) -> int:
        """A hash of the whole item. It is equal for two items only if nothing in them differs."""
        article = self.article
        words = (self.headline, self.text, article.body, *article.tags)
        return _key("item", article.feed, self.link, self.guid, str(article.time), *words)


def keys_of_name(name: str) -> list[int]:
    """The keys of the articles that a typed link or `news_id` may mean."""
    return [_key("link", address(name)), _key("guid", name)]


def same_feed(first: Article, second: Article) -> bool:
    """Whether both come from one feed. `feed` is its title, and many are called "News", so the site must match too."""
    return first.feed == second.feed and first.site == second.site


def is_same(old: Item, new: Item) -> bool:
    """Whether `new` is `old` again, perhaps edited, or under another link. The manual has these rules as a table."""
    link = _match(old.link, new.link)
    if link is _Match.EQUAL and not _MORE_THAN_A_HOST.search(new.link):  # a front page names no article
        link = _Match.UNKNOWN
    # A guid is unique only within its feed.
    guid = _match(old.guid, new.guid) if same_feed(old.article, new.article) else _Match.UNKNOWN
    shares_a_name = _Match.EQUAL in (link, guid)  # a name is a link or a guid
    if old.headline != new.headline:
        return shares_a_name and _is_edit(old, new, link, guid)
    if shares_a_name:
        return not _is_new_issue(old, new, link, guid)
    return _is_renamed(old, new, link)


def is_duplicate(first: Item, second: Item) -> bool:
    """Whether two items of one download of a feed are exact copies.

    This is stricter than `is_same`, because one download seldom holds two versions of an article.
    """
    has_link = bool(first.link or second.link)
    same_name = (first.link == second.link) if has_link else (first.guid == second.guid)
    same_words = first.headline == second.headline and first.text == second.text
    return same_name and same_words and first.article.body == second.article.body


def _is_new_issue(old: Item, new: Item, link: _Match, guid: _Match) -> bool:
    """Whether `new` is the next issue of a bulletin such as "Morning briefing".

    The items have the same headline, and share a link or a guid. If they differ in only one way, `new` is an edit.
    """
    differences = (
        link is _Match.DIFFERENT,
        guid is _Match.DIFFERENT,
        _long_apart(old, new),
        not _related(old.text, new.text),
    )
    return sum(differences) >= 2


def _is_renamed(old: Item, new: Item, link: _Match) -> bool:
    """Whether `new` is `old` under another link or guid, given that they have the same headline.

    This happens when an aggregator makes a new redirect, or when a table's rows are renumbered.
    """
    if old.text != new.text:
        return False
    if link is _Match.UNKNOWN:  # no link speaks against it, so it is enough that the times do not either
        return _match(old.article.time, new.article.time) is not _Match.DIFFERENT
    return _same_moment(old, new) and old.article.publisher == new.article.publisher


def _is_edit(old: Item, new: Item, link: _Match, guid: _Match) -> bool:
    """Whether `new` is an edit of `old`, given that they share a link or a guid but have different headlines."""
    same_text = bool(new.text) and old.text == new.text
    related = _related(old.headline, new.headline)
    words_agree = related or same_text
    if link is _Match.EQUAL and guid is _Match.EQUAL:
        return words_agree
    if guid is _Match.DIFFERENT or _long_apart(old, new):
        return False
    if link is _Match.DIFFERENT:  # only the guid is shared. A link that is made from the headline changes with it.
        return len(new.guid) >= _SHORTEST_UNIQUE_GUID and words_agree
    if link is _Match.UNKNOWN and _ROW_NUMBER.fullmatch(new.guid):
        return False
    if _retyped(old.headline, new.headline):
        return True
    is_confirmed = same_text or _same_moment(old, new)
    return related and is_confirmed


def _match(first: str | int | None, second: str | int | None) -> _Match:
    if not (first and second):
        return _Match.UNKNOWN
    return _Match.EQUAL if first == second else _Match.DIFFERENT


def _same_moment(old: Item, new: Item) -> bool:
    """Whether both items have exactly the same time. Midnight does not count: it stands for a date without a time."""
    time = new.article.time
    return time is not None and time == old.article.time and time % DAY != 0


def _long_apart(old: Item, new: Item) -> bool:
    if old.article.time is None or new.article.time is None:
        return False
    return abs(new.article.time - old.article.time) >= _REISSUE_GAP


def _related(first: str, second: str) -> bool:
    """Whether two texts share enough words to be versions of the same text. It is True if either is missing."""
    if first == second or not first or not second:
        return True
    first_words = _words(first)
    second_words = _words(second)
    shorter = min(len(first_words), len(second_words))
    return len(first_words & second_words) >= _MIN_SHARED_WORDS * max(1, shorter)


def _words(text: str) -> set[str]:
    """The distinct words. Chinese and Japanese have no spaces, so each of their characters counts as a word."""
    return set(_WORD.findall(text))


def _retyped(first: str, second: str) -> bool:
    """Whether a headline only gained or lost an ending or a label, or had a typing error mended."""
    if _NUMBER.findall(first) != _NUMBER.findall(second):  # "Part 1" and "Part 2" are different articles
        return False
    return first in second or second in first or SequenceMatcher(None, first, second).ratio() >= _MIN_KEPT_CHARACTERS


def _folded(text: str) -> str:
    return " ".join(fold(text).split())


def _key(*parts: str) -> int:
    """A digest of the parts, which fits an integer of SQLite."""
    digest = hashlib.blake2b("\n".join(parts).encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
