"""Sending a briefing by e-mail, to a chat or to a webhook, through Apprise.

An address holds a password or a token. So dnr's messages never quote an address, or what Apprise or a server says about
an address.
"""

import logging
import os
import re
from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from dnrcli import progress
from dnrcli.briefing import rendering
from dnrcli.briefing.briefing import Briefing
from dnrcli.briefing.phrases import counted
from dnrcli.errors import InputError, UsageError, missing_extra

# Chats act on these even in plain text: a mention alerts people, and [text](address) hides where a link leads.
_GROUP_NAME = r"everyone|here|(?:channel|all)\b"
_DISCORD_ID = r"[!&]?\d{15}"  # the start of a user's or a role's number
_MENTION = re.compile(rf"@(?={_GROUP_NAME}|{_DISCORD_ID})")  # only the @, as in "@everyone"
_MASKED_LINK = re.compile(r"\](?=\()")  # only the ] in "[text](address)"

_HTTP_STATUS = re.compile(r"\berror[= ](\d{3})\b")  # in Apprise's log, as in "error=404"
_URL_SEPARATOR = re.compile(r"[\s,]+(?=\w+://)")  # spaces or commas, but only before the next URL
_WORD_JOINER = "\u2060"  # it is invisible


class Recipients:
    """The addresses that a briefing is sent to.

    Each target is an Apprise URL, `env:NAME` for an environment variable that holds URLs, or a file of URLs.
    """

    def __init__(self, targets: Sequence[str]) -> None:
        if find_spec("apprise") is None:
            raise missing_extra("--send", "send")
        logging.getLogger("apprise").propagate = False  # Apprise's log could quote an address
        self.services = [_service(url, source) for target in targets for url, source in _urls(target)]

    def send(self, briefing: Briefing) -> None:
        """Send the briefing to every address. Afterwards, raise an error if any of them failed."""
        if not (briefing.items or briefing.remarks):  # the items are stories; a remark is, say, that a feed failed
            progress.note("There is nothing new, so nothing was sent.")
            return
        failures = []
        for number, service in enumerate(self.services, 1):
            cause = _send(service, briefing)
            if cause:
                failures.append(f"address {number} ({service.service_name}): {cause}")
        if failures:
            others = len(self.services) - len(failures)
            reached = f" It did reach {counted(others, 'other address', 'other addresses')}." if others else ""
            raise InputError(f"Not sent to {'; '.join(failures)}.{reached}\nNothing is marked as shown, so try again.")
        names = ", ".join(str(service.service_name) for service in self.services)
        progress.note(f"Sent {counted(len(briefing.items), 'story', 'stories')} by {names}.")


def _urls(target: str) -> list[tuple[str, str]]:
    """Each URL with where it came from, which a message can say in place of the URL."""
    if "://" in target:
        return [(target.strip(), "given to --send")]
    if target.startswith("env:"):
        name = target.removeprefix("env:")
        text = os.environ.get(name, "")
        source = f"in the variable {name}"
    elif Path(target).expanduser().is_file():
        text = Path(target).expanduser().read_text(encoding="utf-8-sig", errors="replace")
        source = f"in {target}"
    else:
        raise UsageError(
            "--send takes an address such as mailto://..., or env:NAME, or a file of addresses that exists."
        )
    lines = [line.strip() for line in text.splitlines() if not line.strip().startswith("#")]
    urls = [url for line in lines for url in _URL_SEPARATOR.split(line) if url]
    if not urls:
        raise InputError(f"There is no address {source}.")
    return [(url, source) for url in urls]


def _service(url: str, source: str) -> Any:
    import apprise

    service = apprise.Apprise.instantiate(url, asset=apprise.AppriseAsset(app_id="dnr", app_desc="dnr"))
    if service is None:
        raise UsageError(
            f"An address {source} is not one that Apprise knows, or lacks a part. See docs/reading-lists.md."
        )
    if "overflow=" not in url:  # the address does not say what to do with a message that is too long
        service.overflow_mode = apprise.OverflowMode.SPLIT  # otherwise, text beyond the service's limit is lost
    return service


def _defused(active_markup: re.Pattern[str], text: str) -> str:
    """Put an invisible character after each match. The text looks the same, but a chat no longer acts on it."""
    return active_markup.sub(lambda found: found[0] + _WORD_JOINER, text)


def _send(service: Any, briefing: Briefing) -> str | None:
    """Send the briefing in the format that the service shows best. Returns the cause of a failure, or None."""
    import apprise

    style = service.resolve_format().value
    default_max_length = apprise.NotifyBase.body_maxlen  # a service with short messages has a lower limit
    if style == "html" and service.body_maxlen >= default_max_length:
        body = rendering.page(briefing)
        service.overflow_mode = apprise.OverflowMode.UPSTREAM  # send it whole, because HTML cannot be split
    elif style == "markdown":
        body = _defused(_MENTION, rendering.markdown(briefing))  # the rendering has escaped any links in feeds' text
    else:
        style = "text"
        body = _defused(_MASKED_LINK, _defused(_MENTION, rendering.text(briefing)))
    subject = f"{briefing.title}, {briefing.day}: {counted(len(briefing.items), 'story', 'stories')}"
    result = apprise.Apprise([service]).notify(body, subject, body_format=style, log_level=logging.WARNING)
    if result:  # it is true if the message was sent
        return None
    log = " ".join(entry.message for entry in result.logs())
    status = _HTTP_STATUS.search(log)
    return f"the server answered {status[1]}" if status else "the server could not be reached, or refused it"
