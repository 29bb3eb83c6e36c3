"""Taking the items of a feed into the archive: each is a known article, a new version of one, or a new article."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from dnrcli.briefing import local_time
from dnrcli.briefing.archive.articles import Articles
from dnrcli.briefing.article import Article
from dnrcli.briefing.identity import Item, is_duplicate, is_same, same_feed

_COMPARED = 20  # of the articles that share a link or a guid, the newest so many are compared with an item


@dataclass
class Intake:
    nums: list[int]  # the article of each item
    new: list[int] = field(default_factory=list)
    edited: list[int] = field(default_factory=list)


def take_in(archive: Articles, articles: Sequence[Article]) -> Intake:
    """`articles` are the items of one document. Call it inside a transaction."""
    items = [Item(article) for article in articles]
    unchanged = [archive.with_key(item.fingerprint(), most=1) for item in items]
    intake = Intake([nums[0] if nums else 0 for nums in unchanged])
    in_document = {num: item for num, item in zip(intake.nums, items, strict=True) if num}
    fetched = local_time.now()
    for place, item in enumerate(items):
        if intake.nums[place]:
            continue
        stored = _stored_version(archive, item, in_document)
        if stored is None:
            num = archive.insert(item.article, fetched)
            archive.add_keys(num, [*item.keys(), item.fingerprint()])
            intake.new.append(num)
        else:
            num = stored.num
            if num not in in_document and _update(archive, stored, item):
                intake.edited.append(num)
        intake.nums[place] = num
        in_document.setdefault(num, item)
    archive.index.add(intake.new)
    archive.wait_again(intake.edited)  # an edit may have put them on a topic
    archive.clear_day(intake.edited)
    return intake


def _stored_version(archive: Articles, item: Item, in_document: dict[int, Item]) -> Article | None:
    """`in_document` are the articles that other items of the same document have been found to be."""
    nums = sorted({num for key in item.keys() for num in archive.with_key(key, _COMPARED)}, reverse=True)  # noqa: SIM118
    nums = [num for num in nums if num not in in_document or is_duplicate(in_document[num], item)]
    for stored in archive.get(nums) if nums else ():
        if stored.num in in_document or is_same(Item(stored), item):
            return stored
    return None


def _update(archive: Articles, stored: Article, item: Item) -> bool:
    """Note a new version of an article. True if its words have changed."""
    new = item.article
    own_feed = same_feed(stored, new)
    reworded = new.title != stored.title or new.abstract != stored.abstract
    if not reworded and own_feed and new.url == stored.url and new.news_id == stored.news_id:
        return False  # only its date is new, and some feeds set that at each request
    archive.add_keys(stored.num, [*item.keys(), item.fingerprint()])
    if not reworded:
        return False
    if stored.verdict:  # it keeps the text that the verdict was given for
        version = stored
    elif own_feed:
        version = replace(new, num=stored.num, time=stored.time or new.time)
    else:  # another feed's words may match a topic that the first one's do not
        known = f"{stored.title}\n{stored.abstract}\n{stored.body}"
        more = [text for text in (new.title, new.abstract, new.body) if text not in known]
        version = replace(stored, body="\n".join([stored.body, *more]).strip())
    archive.index.remove([stored.num])
    archive.rewrite(version, stored.title if version.title == new.title else new.title)
    archive.index.add([stored.num])
    return True
