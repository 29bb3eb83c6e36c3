"""`dnr fetch`: download a profile's feeds, and rank today's stories (its *edition*). No reading list is printed."""

from collections.abc import Collection
from pathlib import Path

from dnrcli.briefing import edition, local_time
from dnrcli.briefing.archive import Archive, open_archive
from dnrcli.briefing.gather import Gathered, gather
from dnrcli.errors import InputError


def fetch(path: Path) -> Gathered:
    """Fetch all feeds of the profile at `path`. It is an error if none could be read, so that cron reports it."""
    with open_archive(path) as archive:
        if not archive.feeds.count():
            raise InputError(
                f"{path} follows no feeds. Add some with `dnr subscribe {path} URL`, or `dnr read {path}`."
            )
        gathered = refresh(archive)
    if gathered.problems and not gathered.feeds:  # `feeds` counts the feeds that could be read
        raise InputError(f"No feed could be read. `dnr subscribe {path} --list` shows the health of each.")
    return gathered


def refresh(archive: Archive, only: Collection[int] | None = None) -> Gathered:
    """Fetch the feeds, or `only` those with these numbers, and bring today's edition up to date."""
    with archive.locked():
        gathered = gather(archive, only)
        day = local_time.today()
        edition.prepare(archive, day)
        # After a fetch of only some feeds, the edition must still name the stored errors of the other feeds.
        problems = gathered.problems if only is None else archive.feeds.errors()
        archive.editions.set_problems(day, problems)
    return gathered
