"""Lists of feeds: OPML, and plain text with one address a line."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from xml.sax.saxutils import quoteattr

from dnrcli.datasets import markup
from dnrcli.reports.table import plain

_OPML = re.compile(r"(?is)(?:<\?xml[^>]*>|<!DOCTYPE[^>]*>|\s)*<opml[\s>/]")
_COMMENT = re.compile(r"(?s)<!--(?:(?!<!--).)*?-->")
_ADDRESS_LINE = re.compile(r"(?i)[a-z]+://\S+")
_OUTLINE = re.compile(r"(?i)<outline\b")


@dataclass(frozen=True)
class Subscription:
    source: str
    title: str = ""


def read_feed_list(name: str, data: bytes) -> list[Subscription] | None:
    """None if this is no list of feeds."""
    text = _COMMENT.sub("", "".join(markup.documents(name, data)))
    if _OPML.match(text):
        return _outlines(text)
    lines = [line.strip() for line in text.splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    return _address_lines(lines)


def _address_lines(lines: list[str]) -> list[Subscription] | None:
    """A title or a heading, such as `url`, may stand above them."""
    addresses = [line.strip('",;') for line in lines]
    if addresses and not _ADDRESS_LINE.fullmatch(addresses[0]) and not re.search("[<{,;\t]", lines[0]):
        addresses = addresses[1:]
    if addresses and all(_ADDRESS_LINE.fullmatch(address) for address in addresses):
        return [Subscription(address) for address in addresses]
    return None


def _outlines(text: str) -> list[Subscription]:
    """By pattern and not by an XML parser, which drops an outline that has an unescaped quote in its title."""
    found = []
    for outline in _OUTLINE.split(text)[1:]:
        if address := _attribute(outline, "xmlUrl"):
            found.append(Subscription(address, _attribute(outline, "title") or _attribute(outline, "text")))
    return found


def _attribute(outline: str, name: str) -> str:
    """Its value ends at the first quote that is followed by another attribute, or by the end of the tag."""
    found = re.search(rf"""(?is)\s{name}\s*=\s*(["'])(.{{0,4000}}?)\1(?=\s*(?:[\w:]+\s*=|/?>|$))""", outline)
    return markup.unescaped(found[2]).strip() if found else ""


def write_opml(subscriptions: Iterable[Subscription]) -> str:
    lines = [
        '<?xml version="1.0" encoding="UTF-8"?>',
        '<opml version="2.0">',
        "<head><title>Feeds</title></head>",
        "<body>",
    ]
    for subscription in subscriptions:
        title = quoteattr(markup.xml_text(plain(subscription.title)))
        address = quoteattr(markup.xml_text(subscription.source))
        lines.append(f'<outline type="rss" text={title} title={title} xmlUrl={address}/>')
    return "\n".join([*lines, "</body>", "</opml>", ""])
