"""Profiles of formats 1 and 2, which were one JSON file. All that knows those formats is here."""

import hashlib
import json
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import asdict, dataclass, field
from datetime import datetime
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dnrcli import progress
from dnrcli.briefing import local_time
from dnrcli.briefing.archive.database import OWNER_ONLY
from dnrcli.briefing.archive.feeds import Feed, Subscription
from dnrcli.briefing.article import Article
from dnrcli.briefing.keywords import UNNAMED, Topics
from dnrcli.briefing.profile import Options, Profile
from dnrcli.briefing.story import Story
from dnrcli.core.folding import fold
from dnrcli.errors import InputError
from dnrcli.store import artifacts
from dnrcli.store.files import beside, replacing

if TYPE_CHECKING:
    from dnrcli.briefing.archive import Archive

_SHOWN_FIELDS = ("news_id", "title", "url", "abstract", "category", "subcategory")
_OPTION_TYPES = {"top": int, "since": int | float, "min_score": int | float, "encoder": str}
_TRACKING = r"(?:utm_\w+|at_\w+|fbclid|gclid|ocid|cmpid|traffic_source)=[^&#]*&?|\b(?:mod|ref|source)=rss\w*&?"


@dataclass
class JsonProfile:
    kind: str
    format: int
    interests: list[str]
    shown: dict[str, dict[str, Any]]  # by short id
    verdicts: dict[str, bool]  # liked or skipped, oldest first
    known: list[str] = field(default_factory=list)
    named_topics: Topics = field(default_factory=dict)
    exclusions: list[str] = field(default_factory=list)
    options: Options = field(default_factory=Options)
    subscriptions: list[str] = field(default_factory=list)
    covered: dict[str, list[str]] = field(default_factory=dict)  # each subscription's items at the last list
    last: dict[str, Any] | None = None  # that list

    def is_whole(self) -> bool:
        lists = [self.interests, self.known, self.exclusions, self.subscriptions, *self.named_topics.values()]
        lists += self.covered.values()
        for item in self.shown.values():
            lists += [item["tags"], [item[name] for name in _SHOWN_FIELDS], [local_time.days_before(item["day"], 0)]]
        lists += [[_listed_article(item).title] for item in self.listed_items()]
        return (
            all(isinstance(texts, list) and all(isinstance(text, str) for text in texts) for texts in lists)
            and all(isinstance(value, _OPTION_TYPES[name]) for name, value in self.options.items())
            and {*self.verdicts, *self.known} <= self.shown.keys()
        )

    def listed_stories(self) -> Iterator[tuple[dict[str, Any], bool]]:
        """Each story of the last list, and whether it had a place."""
        for section in self.last["sections"] if self.last else ():
            yield from ((item, True) for item in section["items"])
            yield from ((item, False) for item in section["next_items"])

    def listed_items(self) -> list[dict[str, Any]]:
        return [item for story, _ in self.listed_stories() for item in (story, *story["also"])]


def read_json_profile(path: Path) -> JsonProfile:
    try:
        with path.open("rb") as file:
            stored = json.load(file) if b"{" in file.peek(1)[:100] else {}
        if stored["kind"] == "profile":
            artifacts.check_format(path, stored["format"])
            profile = JsonProfile(**stored)
            if profile.is_whole():
                return profile
    except (ValueError, KeyError, TypeError, AttributeError, IsADirectoryError):
        pass
    raise InputError(f"{path} is not a dnr profile, or is damaged. It was left alone.")


def migrate(path: Path, archive: "Archive") -> None:
    """Fill an empty archive from the JSON profile at `path`, and put a copy of that file beside it."""
    old = read_json_profile(path)
    profile = Profile(exclusions=old.exclusions, options=old.options)
    profile.follow(old.named_topics | {UNNAMED: old.interests})
    with archive.transaction():
        archive.set_setting("profile", asdict(profile))
        articles = _store_articles(archive, old, path)
        _store_editions(archive, old, profile, articles)
        for short_id, liked in old.verdicts.items():
            num = articles[short_id].num
            archive.articles.rate(num, "liked" if liked else "skipped", archive.editions.topic_of(num))
        for short_id in old.known:
            archive.articles.rate(articles[short_id].num, "knew", archive.editions.topic_of(articles[short_id].num))
        _store_feeds(archive, old)
    copy = _keep_copy(path.resolve(), old.format)
    progress.note(f"{path} is now an archive of format {artifacts.FORMAT}. The old file is kept as {copy.name}.")


def _store_articles(archive: "Archive", old: JsonProfile, path: Path) -> dict[str, Article]:
    """By short id. Three places knew something of an article: the cache, the last list, and the shown items."""
    from dnrcli.briefing.identity import Item

    articles = {item["id"]: _listed_article(item) for item in old.listed_items()} | _cached_articles(path)
    for short_id, item in old.shown.items():
        article = articles.setdefault(short_id, Article(""))
        for name in _SHOWN_FIELDS:
            setattr(article, name, item[name])
        article.shown_on = item["day"]
        article.title_tags = item["tags"]
    last_day = old.last["day"] if old.last else local_time.today()
    for short_id, article in sorted(articles.items(), key=lambda pair: pair[1].shown_on or last_day):
        day = article.shown_on or last_day
        article.id = short_id
        if article.news_id == short_id:  # it had none of its own
            article.news_id = ""
        article.num = archive.articles.insert(article, fetched=int(datetime.fromisoformat(day).timestamp()))
        archive.articles.add_keys(article.num, Item(article).keys)
        archive.articles.set_day([article.num], day)
    archive.index.add([article.num for article in articles.values()])
    return articles


def _listed_article(item: Mapping[str, Any]) -> Article:
    time = item["time"] and local_time.seconds_of(datetime.fromisoformat(item["time"]))
    return Article(item["title"], item["url"], item["news_id"], item.get("abstract", ""), time=time, feed=item["feed"])


def _cached_articles(path: Path) -> dict[str, Article]:
    """Those that the last list read. Users were free to delete the cache."""
    import polars as pl

    from dnrcli.briefing.frames import articles_of

    try:
        table = pl.read_parquet(beside(path.resolve(), "cache") / "articles.parquet", glob=False)
    except (OSError, pl.exceptions.PolarsError):
        return {}
    articles = articles_of(table)
    for article, feed in zip(articles, table["feed"], strict=True):
        article.feed = feed
    return dict(zip(table["id"], articles, strict=True))


def _store_editions(archive: "Archive", old: JsonProfile, profile: Profile, articles: dict[str, Article]) -> None:
    """The last list becomes its day's edition. Of other lists only the articles are known, so each is a story."""
    days: dict[str, list[Story]] = {old.last["day"]: []} if old.last else {}
    for item, placed in old.listed_stories():
        assert old.last
        members = [item, *item["also"]]
        story = Story(
            articles=[articles[member["id"]] for member in members],
            scores=[member["score"] for member in members],
            placed=placed,
            **{name: item[name] for name in ("score", "topic", "reason", "update")},
        )
        days[old.last["day"]].append(story)
    for short_id, item in old.shown.items():
        days.setdefault(item["day"], []).append(Story([articles[short_id]], [0.0]))
    for day, stories in sorted(days.items()):
        has_topics = day in (local_time.today(), old.last and old.last["day"])
        archive.editions.save(day, profile if has_topics else Profile())
        archive.editions.add(day, stories)
        archive.editions.look(day)
    if old.last:
        archive.editions.set_problems(old.last["day"], old.last["problems"])


def _store_feeds(archive: "Archive", old: JsonProfile) -> None:
    for source in old.subscriptions:
        archive.feeds.follow(Subscription(source))
    shown_keys = {key for item in old.shown.values() for key in item.get("keys", ())}
    for feed in archive.feeds.all():
        feed.covered = [key for key in old.covered.get(feed.source, ()) if key not in shown_keys]
        archive.feeds.save(feed)


def _keep_copy(path: Path, version: int) -> Path:
    """Under a name that holds nothing else."""
    data = path.read_bytes()
    suffixes = (f"format-{version}" if attempt == 1 else f"format-{version}-{attempt}" for attempt in count(1))
    copies = (path.with_name(f"{path.name}.{suffix}.json") for suffix in suffixes)
    copy = next(copy for copy in copies if not copy.exists() or copy.read_bytes() == data)
    with replacing(copy) as draft:
        draft.chmod(OWNER_ONLY)
        draft.write_bytes(data)
    return copy


def apply_covered(archive: "Archive", feed: Feed, held: Collection[int]) -> None:
    """At a feed's first reading after the migration: what the last old list had considered is not new."""
    keys = set(feed.covered)
    covered = [article.num for article in archive.articles.get(list(held)) if _old_key(article) in keys]
    archive.articles.stop_waiting(covered)
    archive.articles.set_day(covered, archive.editions.latest_day() or local_time.today())
    feed.covered = []


def _old_key(article: Article) -> str:
    """The key by which format 2 noted in `covered` that a list had considered this item."""
    page, _, query = re.sub(r"^https?://(www\.)?", "", article.url.strip()).partition("?")
    name = f"{page.rstrip('/')}?{re.sub(_TRACKING, '', query)}".rstrip("?&")
    if not re.search("[/?]", name):
        name = f"{article.feed}\n{article.news_id}" if article.news_id else _old_text(article)
    return hashlib.sha256(name.encode()).hexdigest()[:16]


def _old_text(article: Article) -> str:
    text = fold(f"{article.title}\n{article.abstract}")
    return text if article.time is None else f"{text}\n{local_time.in_utc(article.time):%Y-%m-%d %H:%M:%S}"
