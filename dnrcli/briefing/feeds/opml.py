"""Lists of feeds: OPML, and plain text with one address a line."""

import re
from collections.abc import Iterable

from lxml import etree

from dnrcli.briefing.archive.feeds import Subscription
from dnrcli.datasets import markup
from dnrcli.reports.table import safe_line

_OPML = re.compile(r"(?is)(?:<\?xml[^>]*>|<!DOCTYPE[^>]*>|\s)*<opml[\s>/]")
_COMMENT = re.compile(r"(?s)<!--(?:(?!<!--).)*?-->")
_ADDRESS_LINE = re.compile(r"(?i)[a-z]+://\S+")
_OUTLINE = re.compile(r"(?i)<outline\b")
_DEEPEST_FOLDER = 10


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
    # A first line with markup or separators is no heading of a list: it starts a feed or a table.
    if addresses and not _ADDRESS_LINE.fullmatch(addresses[0]) and not re.search("[<{,;\t]", lines[0]):
        addresses = addresses[1:]
    if addresses and all(_ADDRESS_LINE.fullmatch(address) for address in addresses):
        return [Subscription(address) for address in addresses]
    return None


def _outlines(text: str) -> list[Subscription]:
    """By pattern and not by an XML parser, which drops an outline that has an unescaped quote in its title."""
    found = []
    folders: list[str] = []  # a name for each open outline; it is empty for a feed
    for outline in _OUTLINE.split(text)[1:]:  # the text from one `<outline` to the next
        title = _attribute(outline, "text") or _attribute(outline, "title")
        address = _attribute(outline, "xmlUrl")
        if address:
            found.append(Subscription(address, title, folder="/".join(filter(None, folders[:_DEEPEST_FOLDER]))))
        start_tag, *after_end_tags = re.split(r"(?i)</outline\s*>", outline)
        closes_itself = re.search(r"/>\s*(?:</body|$)", start_tag)
        if not closes_itself:
            folders.append("" if address else title.replace("/", "⁄"))  # a look-alike, because / separates folders
        still_open = max(0, len(folders) - len(after_end_tags))
        del folders[still_open:]
    return found


def _attribute(outline: str, name: str) -> str:
    """Its value ends at the first quote that is followed by another attribute, or by the end of the tag."""
    found = re.search(rf"""(?is)\s{name}\s*=\s*(["'])(.{{0,4000}}?)\1(?=\s*(?:[\w:]+\s*=|/?>|$))""", outline)
    return markup.unescaped(found[2]).strip() if found else ""


def write_opml(subscriptions: Iterable[Subscription]) -> str:
    root = etree.Element("opml", version="2.0")
    etree.SubElement(etree.SubElement(root, "head"), "title").text = "Feeds"
    folders = {"": etree.SubElement(root, "body")}  # the element of each folder, by its path

    def outline(parent: str, title: str, **attributes: str) -> markup.Element:
        if parent not in folders:
            grandparent, _, name = parent.rpartition("/")
            folders[parent] = outline(grandparent, name)
        title = markup.xml_text(safe_line(title))
        return etree.SubElement(folders[parent], "outline", text=title, title=title, **attributes)

    for subscription in subscriptions:
        outline(subscription.folder, subscription.title, type="rss", xmlUrl=markup.xml_text(subscription.source))
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True).decode()
