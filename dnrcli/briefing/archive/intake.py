"""Taking the items of feeds into the archive: each is a known article, a new version of one, or a new article.

An item's `keys` are hashes of its link, its guid and its words, by which possible matches are looked up. Its
`fingerprint` is a hash of the whole item. The archive stores both kinds as keys of the article.
"""

from collections.abc import Sequence
from dataclasses import replace

from dnrcli.briefing import local_time
from dnrcli.briefing.archive import Archive
from dnrcli.briefing.article import Article, Version
from dnrcli.briefing.identity import Item, is_duplicate, is_same, same_feed

_MOST_COMPARED = 20  # for each of its keys, an item is compared with at most this many articles that have that key
_LATEST_VERSIONS = 10  # an edited article keeps its first version, and this many of its latest versions
# An article keeps at most this much text from other feeds. Otherwise a live blog in two feeds would grow without end.
_OTHER_CHARACTERS = 100_000


class Intake:
    """Stores the items of one fetch, or of one reading of `--news`. A document is what one feed or table holds."""

    def __init__(self, archive: Archive) -> None:
        self.articles = archive.articles
        self.editions = archive.editions
        self.new = 0  # how many articles were not in the archive yet
        self._in_earlier_documents: set[int] = set()  # numbers of articles

    def take(self, articles: Sequence[Article]) -> list[int]:
        """Store the items of one document, and give the number of each one's article. Call it in a transaction."""
        items = [Item(article) for article in articles]
        nums = [self._unchanged_article(item) for item in items]  # None for a new or edited item; the loop fills it in
        # This document's items that have an article so far, by the article's number.
        in_document = {num: item for num, item in zip(nums, items, strict=True) if num}
        new = []  # the numbers of the inserted articles
        for place, item in enumerate(items):
            if nums[place]:
                continue
            stored = self._stored_version(item, in_document)
            if stored is None:
                num = self.articles.insert(item.article, local_time.now())
                self.articles.add_keys(num, [*item.keys, item.fingerprint()])
                new.append(num)
            else:
                num = stored.num
                if num not in in_document:  # otherwise the item only repeats an earlier item of this document
                    self._update(stored, item)
            nums[place] = num
            in_document.setdefault(num, item)
        self.articles.index.add(new)  # the search index
        self.new += len(new)
        self._in_earlier_documents.update(in_document)
        return [num for num in nums if num]  # none is None by now; the filter is for the type checker

    def _unchanged_article(self, item: Item) -> int | None:
        """If exactly this item was stored before, the number of its article."""
        found = self.articles.with_key(item.fingerprint(), most=1)
        return found[0] if found else None

    def _stored_version(self, item: Item, in_document: dict[int, Item]) -> Article | None:
        """The stored article of which the item is a version, if there is one.

        `in_document` has the items of the same document that have an article already, by that article's number.
        """
        sharing_a_key = {num for key in item.keys for num in self.articles.with_key(key, most=_MOST_COMPARED)}
        newest_first = sorted(sharing_a_key, reverse=True)
        # Two items of one document become the same article only if they are exact duplicates.
        nums = [num for num in newest_first if num not in in_document or is_duplicate(in_document[num], item)]
        for stored in self.articles.get(nums):
            is_exact_duplicate = stored.num in in_document  # the filter above has checked that
            if is_exact_duplicate or is_same(Item(stored), item):
                return stored
        return None

    def _update(self, stored: Article, item: Item) -> None:
        """Update the stored article from the item, which is another version of it.

        Only the feed that brought an article can replace its text. Otherwise two feeds would keep overwriting it.
        """
        new = item.article
        # Two feeds can look alike. If an earlier document of this fetch had the article, this one is another feed.
        is_own_feed = same_feed(stored, new) and stored.num not in self._in_earlier_documents
        version = _own_version(stored, new) if is_own_feed else _with_other_version(stored, new)
        if is_own_feed and version == stored:
            return  # only the item's date differs. That is no edit: some feeds put the time of the request there.
        if is_own_feed:
            # Forget the old version's fingerprint. If the feed goes back to that version, it must count as an edit.
            self.articles.remove_key(stored.num, Item(stored).fingerprint())
        self.articles.add_keys(stored.num, [*item.keys, item.fingerprint()])
        if version != stored:
            self.articles.rewrite(version)
        if version.texts != stored.texts:
            # The new text may match a topic, so the next reading list and the next edition consider the article again.
            self.articles.wait_again([stored.num])
            self.articles.clear_day([stored.num])
        if version.title != stored.title and stored.shown_on:
            # The reader has seen the old headline, so a note tells them about the change.
            self.editions.add_note(
                f"“{stored.title}”, from the list of {stored.shown_on}, now reads “{version.title}”.", "edit"
            )


def _own_version(stored: Article, new: Article) -> Article:
    """The stored article with its own feed's new text. The title and abstract that it had join its `versions`."""
    edited = {name: getattr(new, name) for name in ("url", "news_id", "title", "abstract", "body", "tags")}
    version = replace(stored, **edited)
    if new.title != stored.title or new.abstract != stored.abstract:
        version.time = new.time
        replaced = Version(stored.title, stored.abstract)
        # A feed may switch back and forth between two texts. Each is listed only once.
        version.versions = list(dict.fromkeys([*stored.versions, replaced]))
        del version.versions[1:-_LATEST_VERSIONS]  # the first and the latest versions stay
    return version


def _with_other_version(stored: Article, other: Article) -> Article:
    """The stored article with another feed's texts added to `other_text`. They may match further topics."""
    known = "\n".join([stored.title, stored.abstract, stored.body, stored.other_text, *stored.tags])
    more = [text for text in (other.title, other.abstract, other.body, *other.tags) if text not in known]
    other_text = "\n".join([stored.other_text, *more]).strip()
    return replace(stored, other_text=other_text[-_OTHER_CHARACTERS:])
