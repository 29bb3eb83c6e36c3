"""Reading the subscriptions into the archive, and keeping each one's health on record."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING

from dnrcli import progress
from dnrcli.briefing import local_time
from dnrcli.briefing.archive import Archive
from dnrcli.briefing.archive.feeds import Feed
from dnrcli.briefing.archive.intake import Intake
from dnrcli.briefing.feeds.discovery import linked_feed
from dnrcli.briefing.feeds.names import without_secrets
from dnrcli.briefing.feeds.parsing import Document, WebPage
from dnrcli.briefing.feeds.reading import read_download, read_file
from dnrcli.briefing.phrases import counted
from dnrcli.datasets.files import files_in
from dnrcli.errors import InputError

if TYPE_CHECKING:
    from dnrcli.briefing.feeds.download import Download, Failure


@dataclass
class Gathered:
    """What one fetch achieved."""

    feeds: int = 0  # how many could be read
    new: int = 0  # how many articles were new
    problems: list[str] = field(default_factory=list)

    @property
    def summary(self) -> str:
        summary = f"{counted(self.new, 'new article')} from {counted(self.feeds, 'feed')}."
        return f"{summary} {len(self.problems):,} could not be read." if self.problems else summary


@dataclass
class _Reading:
    """What one attempt at a feed gave. With neither documents nor errors, the feed has not changed."""

    feed: Feed
    documents: list[Document] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    asked: bool = True  # False if no request was made, so that there is nothing to store

    @property
    def succeeded(self) -> bool:
        """A folder counts as read if any of its files could be read."""
        return bool(self.documents) or not self.errors


def gather(archive: Archive, only: Collection[int] | None = None) -> Gathered:
    """Read the feeds, or `only` those with these numbers. Call it while the archive is `locked`.

    Each feed is stored in its own transaction.
    """
    feeds = [feed for feed in archive.feeds.all() if only is None or feed.num in only]
    gathered = Gathered()
    intake = Intake(archive)
    on_disk = (feed for feed in feeds if not feed.on_the_web)
    for reading in chain(_from_disk(on_disk), _from_the_web(feeds)):
        if reading.asked:
            with archive.transaction():
                _store(archive, reading, intake)
        if reading.succeeded:
            gathered.feeds += 1
        gathered.problems += reading.errors
    gathered.new = intake.new
    for problem in gathered.problems:
        progress.note(f"Skipped: {problem}")
    return gathered


def _from_disk(feeds: Iterator[Feed]) -> Iterator[_Reading]:
    for feed in feeds:
        feed.tried = local_time.now()
        reading = _Reading(feed)
        files = []
        try:
            files = files_in(Path(feed.address))
        except InputError as error:
            reading.errors.append(str(error))
        except OSError as error:
            reading.errors.append(f"{feed.address}: {error.strerror}.")
        for file in files:
            try:
                reading.documents += read_file(file, subscribed=True)
            except InputError as error:
                reading.errors.append(str(error))
        yield reading


def _from_the_web(feeds: Sequence[Feed]) -> Iterator[_Reading]:
    due = []
    for feed in filter(lambda feed: feed.on_the_web, feeds):
        host_asked_for_pause = feed.not_before > local_time.now()
        if feed.gone or host_asked_for_pause:  # `gone` means that the server once answered "410 Gone"
            yield _Reading(feed, errors=[feed.error], asked=False)
        else:
            due.append(feed)
    if not due:
        return
    from dnrcli.briefing.feeds.download import Request, download_all

    due.sort(key=lambda feed: feed.tried or 0)  # feeds that the last fetch had no time for come first
    with progress.task(f"Fetching {counted(len(due), 'feed')}", None):
        answers = download_all([Request(feed.address, feed.etag, feed.last_modified) for feed in due])
    pages = []  # each subscription that is a web page, with the address of the feed that the page links to
    for feed, answer in zip(due, answers, strict=True):
        reading, linked = _read_answer(feed, answer)
        # The link is followed only for a subscription that has never worked. A feed that turns into a page is broken.
        if linked and feed.succeeded is None:
            pages.append((feed, linked))
        else:
            yield reading
    if not pages:
        return
    answers = download_all([Request(linked) for _, linked in pages])
    for (feed, linked), answer in zip(pages, answers, strict=True):
        progress.note(f"{feed.name} is a page, and names the feed {without_secrets(linked)}.")
        reading, _ = _read_answer(feed, answer)
        yield reading


def _read_answer(feed: Feed, answer: "Download | Failure") -> tuple[_Reading, str | None]:
    """Parse the answer, and update `feed`. The second result is the feed address that a web page links to, or None."""
    from dnrcli.briefing.feeds.download import Failure

    feed.tried = local_time.now()
    if isinstance(answer, Failure):
        feed.gone = answer.gone
        feed.not_before = (feed.tried + int(answer.pause)) if answer.is_long_pause else 0
        return _Reading(feed, errors=[f"{feed.name}: {answer.cause.rstrip('.')}."], asked=answer.asked), None
    reading = _Reading(feed)
    if answer.body:  # there is no body if the feed has not changed since the last fetch
        data = b""
        try:
            data = answer.read(feed.name)
            reading.documents = read_download(feed.name, data, answer.url, answer.charset)
        except InputError as error:
            linked = linked_feed(data, answer.url) if isinstance(error, WebPage) else None
            return _Reading(feed, errors=[str(error)]), linked
        feed.etag = answer.etag
        feed.last_modified = answer.last_modified
    feed.address = answer.permanent_url  # set only after success, so that a redirect to an error page is forgotten
    return reading, None


def _store(archive: Archive, reading: _Reading, intake: Intake) -> None:
    """Store the reading's articles and the feed's health. `intake.take` stores articles, and returns their numbers."""
    feed = reading.feed
    feed.error = reading.errors[0] if reading.errors else ""
    feed.failures = feed.failures + 1 if reading.errors else 0
    if reading.succeeded:
        feed.succeeded = feed.tried
    if len(reading.documents) == 1:  # several documents, as in a folder, have no common title
        feed.given_title = reading.documents[0].title or feed.given_title
    # `held` has the numbers of the articles that are in the feed now. `feed.held` still has those of the last reading.
    held = {num for document in reading.documents for num in intake.take(document.articles)}
    archive.articles.start_waiting(held)  # queues the new articles for the next reading list
    if held - set(feed.held):
        feed.grew = feed.tried  # the time at which the feed last brought a new article
    if held and feed.held and held.isdisjoint(feed.held):  # all were replaced, so some may have been missed
        archive.editions.add_note(archive.feeds.label(feed), "gap")
    # After a migration from an old profile, `covered` has the items that its reading lists had already considered.
    # The first reading marks those articles, so that they do not count as new.
    if held and feed.covered:
        from dnrcli.briefing.archive.migration import apply_covered

        apply_covered(archive, feed, held)
    if held:  # a reading without articles, as of an unchanged feed, leaves `feed.held` as it is
        maybe_still_held = set(feed.held) if reading.errors else set()  # in the files that could not be read
        feed.held = sorted(held | maybe_still_held)
    archive.feeds.save(feed)
