"""The articles that a reading list is made from. They come from the files of `--news`, or from the subscribed feeds.

The archive stores a reader's articles, and gives each a number. An edition is one day's stored reading list.
"""

import re
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from dnrcli import limits, progress
from dnrcli.briefing.archive import Archive
from dnrcli.briefing.archive.intake import Intake
from dnrcli.briefing.feeds.parsing import Document
from dnrcli.briefing.feeds.reading import read_file
from dnrcli.briefing.gather import gather
from dnrcli.datasets.files import InputFile, files_in
from dnrcli.errors import InputError
from dnrcli.store import artifacts

_URL_AS_PATH = re.compile(r"https?:/")  # a Path turns "https://host" into "https:/host"
_CLICK_LOG_NAME = re.compile("behaviou?rs|clicks")  # as in behaviors.tsv


@dataclass(frozen=True)
class GivenNews:
    """What the files of `--news` hold."""

    documents: list[Document]  # a document is one feed or table, with its articles
    problems: list[str] = field(default_factory=list)  # an error message for each file that could not be read


@dataclass(frozen=True)
class Arrivals:
    nums: list[int]  # the articles' numbers in the archive
    problems: list[str] = field(default_factory=list)
    subscribed: bool = False  # whether they are what the subscriptions have brought


def read_news(paths: Sequence[Path], option: str = "--news") -> GivenNews:
    """Read the files that `option` names. An unreadable file is skipped, unless no file at all can be read."""
    documents = []
    errors = []
    for path in paths:
        for file in _files(path, option):
            try:
                documents += read_file(file)
            except InputError as error:
                errors.append(error)
    if not documents:
        raise errors[0] if errors else InputError(f"{option} names no file with articles.")
    for skipped in errors:
        progress.note(f"Skipped: {skipped}")
    return GivenNews(documents, [str(error) for error in errors])


def _files(path: Path, option: str) -> list[InputFile]:
    if str(path) == "-":
        data = sys.stdin.buffer.read(limits.FEED_BYTES + 1)  # one byte more, so that too long an input is noticed
        return [InputFile.in_memory("standard input", data)]
    if _URL_AS_PATH.match(str(path)):
        raise InputError(f"{option} takes files. Follow a feed with `dnr subscribe PROFILE URL`, or pipe it in.")
    if (path / artifacts.MANIFEST).is_file():  # a dataset that dnr has built
        dataset = artifacts.read(path, "dataset")
        return [InputFile.on_disk(dataset.path / "news.parquet")]
    files = files_in(path)
    if path.is_dir():  # a folder may hold logs of clicks beside its articles
        return [file for file in files if not _CLICK_LOG_NAME.match(file.name)]
    return files


def from_news(archive: Archive, news: GivenNews) -> Arrivals:
    """Store the given articles in the archive."""
    intake = Intake(archive)  # its `take` stores articles, and returns their numbers
    with archive.transaction():
        nums = [num for document in news.documents for num in intake.take(document.articles)]
    distinct_nums = list(dict.fromkeys(nums))  # one article may be in several documents
    return Arrivals(distinct_nums, news.problems)


def from_subscriptions(archive: Archive, all_current: bool) -> Arrivals:
    """Fetch the feeds, and give the articles that no list has considered yet.

    `all_current` adds all the articles that are in the feeds now, or that the latest edition has considered.
    """
    problems = gather(archive).problems
    nums = set(archive.articles.waiting())
    if all_current:
        nums.update(archive.current_articles())
    return Arrivals(sorted(nums), problems, subscribed=True)
