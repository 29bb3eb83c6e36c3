"""`dnr recommend`: a list of what is new since the last one, or a digest of the last days.

A *profile* holds a reader's topics and exclusions. It is stored in an *archive*, which is a SQLite file that also has
their feeds and articles. A `DatasetReader` gives access to a trained model, or to a dataset's readers and articles.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from dnrcli import progress
from dnrcli.briefing import arrivals
from dnrcli.briefing.archive import exists, open_archive
from dnrcli.briefing.briefing import Briefing
from dnrcli.briefing.feeds.parsing import Document
from dnrcli.briefing.list_options import ListOptions
from dnrcli.briefing.listing import Deliver, Listing
from dnrcli.briefing.profile import DEFAULT_TOP
from dnrcli.errors import UsageError

if TYPE_CHECKING:
    from dnrcli.briefing.dataset_reader import DatasetReader

_NO_ARTICLES = "Name the articles with --news (- is stdin), or follow feeds with `dnr subscribe`."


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

    Nothing is marked as shown until `deliver` has returned. A `preview` stores the fetched articles, but neither the
    options nor what was shown.
    """
    reader = _dataset_reader(options, profile, model, user, dataset)
    is_customised = news or profile or options.has_keywords or options.exclude or options.since
    if reader and model and user and not is_customised:  # give the list that a site with this model would give
        briefing = reader.live_list(options.top or DEFAULT_TOP, options.min_score or 0)
        deliver(briefing)
        return briefing
    if preview and profile and not exists(profile):
        profile = None  # a preview must not create the file
    with _listing(options, news, profile, reader, archive_is_enough=options.digest is not None) as listing:
        save = profile is not None and not preview
        if options.digest is not None:
            return listing.make_digest(options.digest, deliver, save)
        return listing.make_list(deliver, save)


def why(
    name: str,
    options: ListOptions,
    news: Sequence[Path] = (),
    profile: Path | None = None,
    model: Path | None = None,
    user: str | None = None,
    dataset: Path | None = None,
) -> str:
    """Why an article would be in the next list, or out of it. `name` is its link or id. Nothing is marked as shown."""
    reader = _dataset_reader(options, profile, model, user, dataset)
    existing_profile = profile if profile and exists(profile) else None  # `why` must not create the file
    with _listing(options, news, existing_profile, reader, archive_is_enough=True) as listing:
        return listing.why(name)


@contextmanager
def _listing(
    options: ListOptions,
    news: Sequence[Path],
    path: Path | None,
    reader: "DatasetReader | None",
    archive_is_enough: bool,
) -> Iterator[Listing]:
    """Open the archive at `path`, and read the articles into it. Without a path, the archive is only in memory.

    With `archive_is_enough`, it is no error if nothing brings new articles: the stored ones are used.
    """
    given = arrivals.read_news(news) if news else None
    has_stored_profile = path is not None and exists(path)
    if not (given or reader or has_stored_profile):
        raise UsageError(f"There is no profile {path}. {_NO_ARTICLES}" if path else _NO_ARTICLES)
    with open_archive(path, create=True) as archive, archive.locked():
        stored = archive.profile()
        profile = archive.profile()  # a second copy, which the options change
        options.apply(profile)
        for note in profile.typing_notes(stored):  # warnings about what the user typed
            progress.note(note)
        if given:
            arrived = arrivals.from_news(archive, given)
        elif archive.feeds.count():
            choices_changed = not profile.selects_like(stored)  # the topics or the exclusions differ
            # Normally only the articles that no list has considered arrive. `all_current` adds the feeds' other ones.
            arrived = arrivals.from_subscriptions(archive, all_current=options.again or choices_changed)
        elif reader:
            last_day = Document(articles=reader.last_day())  # the articles of the dataset's last day
            arrived = arrivals.from_news(archive, arrivals.GivenNews([last_day]))
        elif archive_is_enough:
            arrived = arrivals.Arrivals(archive.current_articles())
        else:
            raise UsageError(_NO_ARTICLES)
        yield Listing(archive, options, profile, arrived, reader)


def _dataset_reader(
    options: ListOptions, profile: Path | None, model: Path | None, user: str | None, dataset: Path | None
) -> "DatasetReader | None":
    """Check the arguments. Returns None if they name neither a model nor a dataset."""
    if not (options.has_keywords or profile or user):
        hint = f" If {model} is your profile, write --profile {model}." if model and model.is_file() else ""
        raise UsageError(f"Say who is reading: --topic, --interest, --profile or --user.{hint}")
    options.check()
    if not (model or dataset):
        if user:
            raise UsageError("--user needs a MODEL or --dataset.")
        return None
    from dnrcli.briefing.dataset_reader import DatasetReader

    return DatasetReader(model, dataset, user)
