"""Fetching the feeds automatically, while the reading page is open."""

import threading
from pathlib import Path

from dnrcli.briefing import local_time
from dnrcli.briefing.archive import Archive, reopen_archive
from dnrcli.core.ages import MINUTE
from dnrcli.errors import InputError

FETCH_EVERY = 30 * MINUTE
_RETRY_AFTER = MINUTE  # the wait after a fetch that failed, while today still has no edition


class Fetcher:
    """Fetches a profile's feeds in a background thread, one fetch at a time."""

    def __init__(self, profile: Path) -> None:
        self.profile = profile
        self.error = ""  # why the last fetch failed as a whole; the errors of single feeds are in the archive
        self._started = 0  # the time at which the last fetch began
        self._thread: threading.Thread | None = None
        self._lock = threading.Lock()

    @property
    def busy(self) -> bool:
        return self._thread is not None and self._thread.is_alive()

    def lacks_today(self, archive: Archive) -> bool:
        """Whether the profile has feeds, but no edition (a day's ranked stories) for today yet."""
        return archive.feeds.count() > 0 and archive.editions.get(local_time.today()) is None

    def start_if_due(self, archive: Archive) -> None:
        """Start a fetch in the background, if one is due. The page calls this on every visit, and once a minute."""
        now = local_time.now()
        if self.lacks_today(archive):
            due = not self.error or now - self._started >= _RETRY_AFTER
        else:
            last_fetch = max(archive.feeds.last_tried(), self._started)
            due = archive.feeds.count() > 0 and now - last_fetch >= FETCH_EVERY
        with self._lock:
            if due and not self.busy:
                self._thread = threading.Thread(target=self.run, daemon=True)
                self._thread.start()

    def wait(self, seconds: float) -> None:
        if self._thread:
            self._thread.join(seconds)

    def run(self) -> None:
        """Fetch the feeds now. If that fails, `error` holds a message for the page to show."""
        from dnrcli.briefing.fetch import refresh

        self._started = local_time.now()
        try:
            with reopen_archive(self.profile) as archive:
                refresh(archive)
            self.error = ""
        except (InputError, OSError) as error:
            self.error = str(error)
        except Exception as error:  # a bug. Raising it again prints its traceback in the terminal that runs dnr.
            self.error = f"dnr failed: {error!r}. Its terminal has more."
            raise
