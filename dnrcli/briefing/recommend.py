"""Today's reading list."""

import math
import re
import sys
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from dataclasses import asdict, dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING

import polars as pl

from dnrcli import limits, progress
from dnrcli.briefing.articles import read_articles
from dnrcli.briefing.edition import Choices, Edition
from dnrcli.briefing.last_articles import find_article, keep_articles, last_articles
from dnrcli.briefing.profile import UNNAMED, Profile, editing
from dnrcli.briefing.rendering import Briefing, Section
from dnrcli.briefing.subscribe import subscribed_files
from dnrcli.briefing.terms import split_keywords
from dnrcli.core import clock
from dnrcli.core.news import NEWS
from dnrcli.datasets.files import InputFile, files_in
from dnrcli.errors import InputError, UsageError
from dnrcli.store import artifacts
from dnrcli.text.languages import detector

if TYPE_CHECKING:
    from dnrcli.briefing.dataset_reader import DatasetReader

ANY_AGE = math.inf


@dataclass(frozen=True)
class ListOptions:
    """What is None or empty comes from the profile. All but `again` is saved there."""

    interest: str = ""
    topics: Sequence[str] = ()  # each as NAME: WORDS
    exclude: str = ""
    top: int | None = None
    since: float | None = None  # seconds
    min_score: float | None = None
    encoder: str | None = None
    again: bool = False

    def apply(self, profile: Profile) -> None:
        topics = dict(profile.topics)
        for name, keywords in parse_topics(self.topics).items():
            topics[next((old for old in topics if old.lower() == name.lower()), name)] = keywords
        if interests := _joined(profile.interests, self.interest):
            topics[UNNAMED] = interests
        profile.follow(topics)
        profile.exclusions = _joined(profile.exclusions, self.exclude)
        given = {"top": self.top, "since": self.since, "min_score": self.min_score, "encoder": self.encoder}
        profile.options |= {name: value for name, value in given.items() if value is not None}
        if self.since == ANY_AGE:
            del profile.options["since"]


def _joined(keywords: list[str], typed: str) -> list[str]:
    known = {keyword.lower() for keyword in keywords}
    return keywords + [keyword for keyword in split_keywords(typed) if keyword.lower() not in known]


def parse_topics(lines: Sequence[str]) -> dict[str, list[str]]:
    """A topic without a name is called by its first keyword."""
    topics = {}
    for line in lines:
        parts = re.match(r'(?s)(?:([^:："]*)[:：])?(.*)', line)
        assert parts
        if not (keywords := split_keywords(parts[2])):
            raise UsageError(f'The topic {line!r} has no keywords. Write it as "Cyber: ransomware, data breach".')
        topics[(parts[1] or "").strip() or keywords[0].strip('"')] = keywords
    return topics


def recommend(
    options: ListOptions,
    news: Sequence[Path] = (),
    profile: Path | None = None,
    model: Path | None = None,
    user: str | None = None,
    dataset: Path | None = None,
    preview: bool = False,
    deliver: Callable[[Briefing], None] = lambda briefing: None,
) -> Briefing:
    """Without `news`, the articles come from the subscriptions, or else from the last day of the dataset.

    Nothing is marked as shown until `deliver` has returned. A `preview` leaves the profile as it is.
    """
    reader = _dataset_reader(options, profile, model, user, dataset)
    if (
        reader
        and model
        and user
        and not (news or profile or options.interest or options.topics or options.exclude or options.since)
    ):
        briefing = reader.live_list(options.top or Choices.top, options.min_score or 0)
        deliver(briefing)
        return briefing
    detector()  # starts to load while the feeds are read
    chosen = _chosen(options, profile)
    articles, problems = _gather(news, chosen, profile, reader)
    saving = profile if not preview else None
    if saving:
        with editing(saving, create=True) as stored:
            options.apply(stored)
    with editing(saving) if saving else nullcontext(chosen) as stored:
        edition = _edition(articles, stored, options.again, reader)
        briefing = _briefing(edition, stored, problems)
        deliver(briefing)
        if saving:
            _record(stored, briefing, edition)
            if not news:
                keys = articles.group_by("source").agg(pl.col("keys").list.first())
                stored.covered |= {
                    source: found for source, found in keys.iter_rows() if source in stored.subscriptions
                }
    if profile and profile.exists() and edition and edition.fresh.any():
        keep_articles(profile, articles.filter(edition.fresh))
    return briefing


def why(
    name: str,
    options: ListOptions,
    news: Sequence[Path] = (),
    profile: Path | None = None,
    model: Path | None = None,
    user: str | None = None,
    dataset: Path | None = None,
) -> str:
    """Why the article with this link or id would be in the next list, or out of it. Nothing is changed."""
    reader, chosen = _dataset_reader(options, profile, model, user, dataset), _chosen(options, profile)
    if profile and not (news or chosen.subscriptions or reader):
        articles = last_articles(profile)
    else:
        articles = _gather(news, chosen, profile, reader)[0]
    row, count = find_article(articles, name), 0 if articles is None else articles.height
    if row is not None and articles is not None and (edition := _edition(articles, chosen, options.again, reader)):
        return f"{articles['title'][row]}\n{edition.why(row)}"
    if key := chosen.find(name):
        return f"{chosen.shown[key]['title']}\nOut: it was shown on {chosen.shown[key]['day']}."
    return f"Out: none of the {count:,} articles that were read has this link or id."


def last_list(profile: Path) -> Briefing:
    if (last := Profile.load(profile).last) is None:
        raise InputError(f"{profile} has no list yet. `dnr recommend --profile {profile}` makes one.")
    return Briefing.from_json(last)


def retopic(profile: Path, topics: dict[str, list[str]], exclusions: list[str]) -> None:
    """Replace the topics and exclusions, and make the last list anew from its articles."""
    articles = last_articles(profile)
    with editing(profile) as stored:
        stored.follow(topics)
        stored.exclusions = exclusions
        if articles is not None and stored.last:
            edition, problems = _edition(articles, stored, True, None), stored.last["problems"]
            stored.last = None
            _record(stored, _briefing(edition, stored, problems), edition)


def _dataset_reader(
    options: ListOptions, profile: Path | None, model: Path | None, user: str | None, dataset: Path | None
) -> "DatasetReader | None":
    if not (split_keywords(options.interest) or options.topics or profile or user):
        raise UsageError("Say who is reading: --topic, --interest, --profile or --user.")
    if options.min_score is not None and not 0 <= options.min_score <= 1:
        raise UsageError(f"--min-score cannot be {options.min_score:g}. Scores run from 0 to 1.")
    if not (model or dataset):
        if user:
            raise UsageError("--user needs a MODEL or --dataset.")
        return None
    from dnrcli.briefing.dataset_reader import DatasetReader

    return DatasetReader(model, dataset, user)


def _chosen(options: ListOptions, profile: Path | None) -> Profile:
    """The profile as the options would leave it."""
    exists = profile and profile.exists() and profile.stat().st_size
    chosen = Profile.load(profile) if profile and exists else Profile()
    options.apply(chosen)
    return chosen


def _gather(
    news: Sequence[Path], chosen: Profile, profile: Path | None, reader: "DatasetReader | None"
) -> tuple[pl.DataFrame, list[str]]:
    if news:
        files = [file for path in news for file in _files(path)]
        articles, errors = read_articles(files, [""] * len(files))
    elif profile and chosen.subscriptions:
        articles, errors = read_articles(*subscribed_files(chosen.subscriptions, profile), tolerant=True)
    elif reader:
        articles, errors = reader.last_day(), []
    else:
        raise UsageError("Name the articles with --news (- is stdin), or follow feeds with `dnr subscribe`.")
    for error in errors:
        progress.note(f"Skipped: {error}")
    if "since" in chosen.options and (undated := articles["time"].null_count()):
        progress.note(f"{undated:,} articles have no date, so --since leaves them in.")
    return articles, [str(error) for error in errors]


def _files(path: Path) -> list[InputFile]:
    if str(path) == "-":
        return [InputFile.in_memory("standard input", sys.stdin.buffer.read(limits.FEED_BYTES + 1))]
    if re.match(r"https?:/", str(path)):
        raise InputError("--news takes files. Follow a feed with `dnr subscribe PROFILE URL`, or pipe it in.")
    if (path / artifacts.MANIFEST).is_file():
        return [InputFile.on_disk(artifacts.read(path, "dataset").path / "news.parquet")]
    return [file for file in files_in(path) if not path.is_dir() or not re.match("behaviou?rs|clicks", file.name)]


def _edition(articles: pl.DataFrame, profile: Profile, again: bool, reader: "DatasetReader | None") -> Edition | None:
    if articles.is_empty():
        return None
    choices, now = replace(Choices(**profile.options), again=again), datetime.now(UTC).replace(tzinfo=None)
    if reader is None:
        return Edition(articles, profile, choices, now, NEWS.to_frame())
    return Edition(articles, profile, choices, now, reader.history[0], reader.opinion(articles, profile))


def _briefing(edition: Edition | None, profile: Profile, problems: list[str]) -> Briefing:
    sections = edition.sections() if edition else [Section(name, []) for name in profile.topics or [UNNAMED]]
    stories, fresh = sum(len(section.items) for section in sections), int(edition.fresh.sum()) if edition else 0
    about = f" for {', '.join(profile.interests)}" if profile.interests and not profile.named_topics else ""
    summary = f"{stories:,} {'story' if stories == 1 else 'stories'} from {fresh:,} new articles{about}"
    if since := profile.options.get("since"):
        summary += f", of the last {clock.written_age(round(since))}"
    if profile.exclusions:
        summary += f", without {', '.join(profile.exclusions)}"
    return Briefing(date.today().isoformat(), summary, sections, problems)


def _record(profile: Profile, briefing: Briefing, edition: Edition | None) -> None:
    """An empty list does not replace one of the same day."""
    if edition:
        edition.mark_shown()
    if briefing.items or not profile.last or profile.last["day"] != briefing.day:
        profile.last = asdict(briefing)
