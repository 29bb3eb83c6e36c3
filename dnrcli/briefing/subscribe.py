"""The feeds that a profile follows."""

import re
from collections.abc import Sequence
from pathlib import Path

from dnrcli import limits, progress
from dnrcli.briefing.feeds.parsing import read_opml
from dnrcli.briefing.profile import Profile, editing, private_folder
from dnrcli.datasets.files import InputFile, files_in
from dnrcli.errors import InputError

_WEB = re.compile(r"(?i)https?://[^\s/]")


def subscribe(path: Path, sources: Sequence[str], remove: bool = False) -> Profile:
    """A source is a URL, a file or folder, or an OPML file of URLs. Nothing is fetched yet."""
    named = list(dict.fromkeys(each for source in sources for each in _expanded(source, remove)))
    with editing(path, create=not remove) as profile:
        if not remove:
            profile.subscriptions = list(dict.fromkeys([*profile.subscriptions, *named]))
        elif not set(named) & set(profile.subscriptions):
            raise InputError(f"{path} does not follow {sources[0]}. `dnr info {path}` lists what it follows.")
        else:
            from dnrcli.briefing.feeds.fetch import copy_of

            profile.subscriptions = [source for source in profile.subscriptions if source not in named]
            for source in named:
                profile.covered.pop(source, None)
                copy_of(source, private_folder(path)).unlink(missing_ok=True)
    return profile


def _expanded(source: str, remove: bool) -> list[str]:
    if _WEB.match(source):
        return [source[:5].lower() + source[5:]]
    if "://" in source:
        raise InputError(f"{source} cannot be fetched. Only http and https addresses can.")
    file = Path(source).expanduser()
    if not file.exists() and not remove:
        raise InputError(f"{source} does not exist. An address starts with https://.")
    listed = read_opml(str(file), InputFile.on_disk(file).read(limits.FEED_BYTES)) if file.is_file() else None
    if listed is None:
        return [str(file.absolute())]
    urls = [url for url in listed if _WEB.match(url)]  # someone else's list must not name files here
    if not urls:
        raise InputError(f"{source} lists no feed with an http or https address.")
    if len(urls) < len(listed):
        progress.note(
            f"{len(listed) - len(urls):,} entries of {source} have no http or https address, and were left out."
        )
    return [url[:5].lower() + url[5:] for url in urls]


def subscribed_files(subscriptions: Sequence[str], profile: Path) -> tuple[list[InputFile | InputError], list[str]]:
    """Each file, or why it could not be had; and the subscription that it belongs to."""
    found: dict[str, Sequence[InputFile | InputError]] = {}
    if urls := [source for source in subscriptions if _WEB.match(source)]:
        from dnrcli.briefing.feeds.fetch import fetch_all, without_secrets

        with progress.task(f"Fetching {len(urls):,} feeds", None):
            for url, body in zip(urls, fetch_all(urls, private_folder(profile)), strict=True):
                name = without_secrets(url).removesuffix(".gz")
                found[url] = [body if isinstance(body, InputError) else InputFile.in_memory(name, body)]
    for source in subscriptions:
        try:
            found[source] = found.get(source) or files_in(Path(source))
        except InputError as error:
            found[source] = [error]
    pairs = [(file, source) for source in subscriptions for file in found[source]]
    return [file for file, _ in pairs], [source for _, source in pairs]
