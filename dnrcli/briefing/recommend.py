"""`dnr recommend`: a list of what is new since the last one, or a digest of the last days."""

import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from dnrcli import limits, progress
from dnrcli.briefing import edition, local_time, pools
from dnrcli.briefing.archive import Archive, exists, open_archive
from dnrcli.briefing.archive.intake import Intake
from dnrcli.briefing.article import Article
from dnrcli.briefing.briefing import Briefing, counted, sections_of, summary_of
from dnrcli.briefing.feeds.reading import read_file
from dnrcli.briefing.gather import gather
from dnrcli.briefing.list_options import ListOptions
from dnrcli.briefing.profile import DEFAULT_TOP, Profile
from dnrcli.briefing.selection import Pool
from dnrcli.core.ages import written_age
from dnrcli.datasets.files import InputFile, files_in
from dnrcli.errors import InputError, UsageError
from dnrcli.store import artifacts

if TYPE_CHECKING:
    from dnrcli.briefing.dataset_reader import DatasetReader

Deliver = Callable[[Briefing], None]

_NO_ARTICLES = "Name the articles with --news (- is stdin), or follow feeds with `dnr subscribe`."


@dataclass(frozen=True)
class _Arrivals:
    """What a list has read."""

    nums: list[int]
    problems: list[str]
    subscribed: bool = False  # whether they are what the subscriptions have brought


def recommend(
    options: ListOptions,
    news: Sequence[Path] = (),
    profile: Path | None = None,
    model: Path | None = None,
    user: str | None = None,
    dataset: Path | None = None,
    preview: bool = False,
    deliver: Deliver = lambda briefing: None,
) -> Briefing:
    """Without `news`, the articles come from the subscriptions, or else from the last day of the dataset.

    Nothing is marked as shown until `deliver` has returned. A `preview` keeps the articles, and nothing else.
    """
    reader = _dataset_reader(options, profile, model, user, dataset)
    narrowed = news or profile or options.has_keywords or options.exclude or options.since
    if reader and model and user and not narrowed:
        briefing = reader.live_list(options.top or DEFAULT_TOP, options.min_score or 0)
        deliver(briefing)
        return briefing
    given = _read_given(news)
    is_new = not (profile and exists(profile))
    if is_new and not (news or reader):
        raise UsageError(_NO_ARTICLES)
    with open_archive(None if preview and is_new else profile, create=True) as archive, archive.turn():
        chosen = _chosen(archive, options)
        arrivals = _arrivals(archive, given, reader, options, chosen)
        if options.digest is not None:
            return _digest(archive, options, chosen, arrivals, reader, preview, deliver)
        return _list(archive, options, chosen, arrivals, reader, preview, deliver)


def _list(
    archive: Archive,
    options: ListOptions,
    chosen: Profile,
    arrivals: _Arrivals,
    reader: "DatasetReader | None",
    preview: bool,
    deliver: Deliver,
) -> Briefing:
    day = local_time.today()
    pool = _list_pool(archive, arrivals, options, reader)
    ranked = pools.rank(archive, pool, chosen, reader)
    new = counted(len(pool.articles) - len(pool.out), "new article")
    notes = dict.fromkeys([*archive.editions.unlisted_notes(), *ranked.encoder.notes])
    sections = sections_of(ranked.stories, chosen.topics)
    briefing = Briefing(day, summary_of(ranked.stories, new, chosen), sections, arrivals.problems, list(notes))
    _note_undated(pool, chosen)
    if preview or not archive.path:
        deliver(briefing)
        return briefing
    _save_options(archive, options)
    deliver(briefing)
    edition.follow_edits(archive, day)
    with archive.transaction():
        _record(archive, day, chosen, arrivals, ranked)
    return briefing


def _record(archive: Archive, day: str, chosen: Profile, arrivals: _Arrivals, ranked: pools.Ranked) -> None:
    """The list was delivered. Its stories join the day's edition."""
    editions = archive.editions
    shown = [article.num for story in ranked.stories if story.placed for article in story.articles]
    editions.begin(day, chosen)
    if arrivals.subscribed:  # the list has ranked all that fetches had prepared
        editions.remove_unseen(day)
        archive.articles.stop_waiting(arrivals.nums)
    editions.give_places(day, shown)
    editions.add(day, ranked.stories)
    editions.look(day)
    editions.set_problems(day, arrivals.problems)
    archive.articles.set_day(arrivals.nums, day)
    archive.articles.mark_shown(shown, day)
    ranked.save_lessons(archive)
    editions.mark_notes_listed()


def _digest(
    archive: Archive,
    options: ListOptions,
    chosen: Profile,
    arrivals: _Arrivals,
    reader: "DatasetReader | None",
    preview: bool,
    deliver: Deliver,
) -> Briefing:
    """The best of all that was fetched in the last days, shown or not. It marks nothing, and its `top` is not saved."""
    assert options.digest is not None
    nums = archive.articles.fetched_since(local_time.now() - options.digest)
    articles = archive.articles.get(pools.bounded(archive, nums))
    out = {article.num: "you marked it" for article in articles if article.verdict in ("skipped", "knew")}
    pool = replace(pools.pool_of(archive, articles, out), earlier=[])
    ranked = pools.rank(archive, pool, chosen, reader)
    age = written_age(options.digest)
    briefing = Briefing(
        day=local_time.today(),
        summary=summary_of(ranked.stories, f"{counted(len(nums), 'article')} fetched within {age}", chosen),
        sections=[replace(section, period=f"within {age}") for section in sections_of(ranked.stories, chosen.topics)],
        problems=arrivals.problems,
        notes=ranked.encoder.notes,
        title="Digest",
    )
    if not preview:
        _save_options(archive, replace(options, top=None, since=None, min_score=None))
        with archive.transaction():
            ranked.save_lessons(archive)
    deliver(briefing)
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
    """Why the article with this link or id would be in the next list, or out of it. It is a preview."""
    reader = _dataset_reader(options, profile, model, user, dataset)
    given = _read_given(news)
    with open_archive(profile if profile and exists(profile) else None) as archive, archive.turn():
        chosen = _chosen(archive, options)
        if archive.path and not (news or reader or archive.feeds.count()):
            arrivals = _Arrivals(archive.current_articles(), [])
        else:
            arrivals = _arrivals(archive, given, reader, options, chosen)
        found = archive.articles.named(name)
        if not found:
            return "Out: none of the articles that were read has this link or id."
        article = found[0]
        pool = _list_pool(archive, arrivals, options, reader)
        if article.num not in arrivals.nums or article.num not in {each.num for each in pool.articles}:
            cause = _met_before(article, again=False) or _not_new(archive, article)
            others = [each for each in pool.articles if each.num != article.num]
            pool = replace(pool, articles=[*others, article], out=pool.out | {article.num: cause})
        selection, _ = pools.selection_of(archive, pool, chosen, reader)
        return f"{article.title}\n{selection.why(article)}"


def _not_new(archive: Archive, article: Article) -> str:
    if archive.articles.is_covered(article.num):
        return "an earlier list covered it, without a place for it"
    return "it is in the archive, but not among the articles that were read now"


def _dataset_reader(
    options: ListOptions, profile: Path | None, model: Path | None, user: str | None, dataset: Path | None
) -> "DatasetReader | None":
    if not (options.has_keywords or profile or user):
        raise UsageError("Say who is reading: --topic, --interest, --profile or --user.")
    options.check()
    if not (model or dataset):
        if user:
            raise UsageError("--user needs a MODEL or --dataset.")
        return None
    from dnrcli.briefing.dataset_reader import DatasetReader

    return DatasetReader(model, dataset, user)


def _chosen(archive: Archive, options: ListOptions) -> Profile:
    """The profile as the options would leave it."""
    profile = archive.profile()
    options.apply(profile)
    for note in profile.typing_notes(archive.profile()):
        progress.note(note)
    return profile


def _save_options(archive: Archive, options: ListOptions) -> None:
    with archive.editing() as profile:
        options.apply(profile)
        if options.encoder is not None and options.encoder != archive.profile().options.get("encoder", "auto"):
            archive.set_setting("encoder", None)


def _read_given(news: Sequence[Path]) -> tuple[list[list[Article]], list[str]] | None:
    """The items of each document of `--news`, and what is wrong with the files that cannot be read."""
    if not news:
        return None
    documents = []
    errors = []
    for file in (file for path in news for file in _files(path)):
        try:
            documents += [document.articles for document in read_file(file)]
        except InputError as error:
            errors.append(error)
    if not documents:
        raise errors[0] if errors else InputError("--news names no file with articles.")
    for skipped in errors:
        progress.note(f"Skipped: {skipped}")
    return documents, [str(error) for error in errors]


def _files(path: Path) -> list[InputFile]:
    if str(path) == "-":
        return [InputFile.in_memory("standard input", sys.stdin.buffer.read(limits.FEED_BYTES + 1))]
    if re.match(r"https?:/", str(path)):
        raise InputError("--news takes files. Follow a feed with `dnr subscribe PROFILE URL`, or pipe it in.")
    if (path / artifacts.MANIFEST).is_file():
        return [InputFile.on_disk(artifacts.read(path, "dataset").path / "news.parquet")]
    return [file for file in files_in(path) if not path.is_dir() or not re.match("behaviou?rs|clicks", file.name)]


def _arrivals(
    archive: Archive,
    given: tuple[list[list[Article]], list[str]] | None,
    reader: "DatasetReader | None",
    options: ListOptions,
    chosen: Profile,
) -> _Arrivals:
    """Read the articles into the archive."""
    if given is None and archive.feeds.count():
        problems = gather(archive).problems
        nums = set(archive.articles.waiting())
        if options.again or not chosen.selects_like(archive.profile()):
            nums.update(archive.current_articles())
        return _Arrivals(sorted(nums), problems, subscribed=True)
    if given is None and reader is None:
        if options.digest is None:
            raise UsageError(_NO_ARTICLES)
        return _Arrivals([], [])
    documents, problems = given or ([reader.last_day()] if reader else [], [])
    intake = Intake(archive)
    with archive.transaction():
        nums_read = [num for items in documents for num in intake.take(items)]
    return _Arrivals(list(dict.fromkeys(nums_read)), problems)


def _list_pool(archive: Archive, arrivals: _Arrivals, options: ListOptions, reader: "DatasetReader | None") -> Pool:
    articles = archive.articles.get(pools.bounded(archive, arrivals.nums) if arrivals.subscribed else arrivals.nums)
    out = {article.num: cause for article in articles if (cause := _met_before(article, options.again))}
    if reader:
        read = set(reader.history[0].select("news_id", "title").iter_rows())
        out |= {
            article.num: "the reader has read it" for article in articles if (article.news_id, article.title) in read
        }
    return pools.pool_of(archive, articles, out, background=arrivals.subscribed)


def _met_before(article: Article, again: bool) -> str | None:
    if article.verdict:
        return f"you marked it as {article.verdict}"
    return f"it was shown on {article.shown}" if article.shown and not again else None


def _note_undated(pool: Pool, chosen: Profile) -> None:
    undated = sum(article.time is None and article.num not in pool.out for article in pool.articles)
    if undated and "since" in chosen.options:
        progress.note(f"{undated:,} articles have no date, so --since leaves them in.")
