"""Lists of feeds: OPML, and plain text with one address a line."""

import re
from collections.abc import Iterable

from lxml import etree

from dnrcli.briefing.archive.feeds import Subscription
from dnrcli.datasets import markup
from dnrcli.reports.table import safe_line

_XML_PROLOGUE = r"(?:<\?xml[^>]*>|<!DOCTYPE[^>]*>|\s)*"  # what may stand before the root element
_OPML = re.compile(rf"(?is){_XML_PROLOGUE}<opml[\s>/]")  # the start of a document whose root is <opml>
_COMMENT = re.compile(r"(?s)<!--(?:(?!<!--).)*?-->")  # <!-- ... -->, with no other <!-- inside it
_ADDRESS_LINE = re.compile(r"(?i)[a-z]+://\S+")  # as in https://a.example/rss
_MARKUP_OR_SEPARATOR = re.compile("[<{,;\t]")  # a sign of XML, JSON, CSV or TSV
_OUTLINE = re.compile(r"(?i)<outline\b")
_OUTLINE_END_TAG = re.compile(r"(?i)</outline\s*>")
_SELF_CLOSING_END = re.compile(r"/>\s*(?:</body|$)")  # a "/>" that ends the text, or stands just before </body>
_DEEPEST_FOLDER = 10  # levels; the feeds of deeper folders go into their ancestor at this level


def read_feed_list(name: str, data: bytes) -> list[Subscription] | None:
    """The feeds that the file `name` with the contents `data` lists. None if the file is not a list of feeds."""
    text = _COMMENT.sub("", "".join(markup.documents(name, data)))  # `documents` decodes the bytes
    if _OPML.match(text):
        return _outlines(text)
    lines = [line.strip() for line in text.splitlines()]
    lines = [line for line in lines if line and not line.startswith("#")]
    return _address_lines(lines)


def _address_lines(lines: list[str]) -> list[Subscription] | None:
    """Read one address from each line. None if a line is not an address, apart from a heading such as `url`."""
    addresses = [line.strip('",;') for line in lines]
    # Skip a heading. A first line with markup or separators is not skipped: the file is then a feed or a table.
    if addresses and not _ADDRESS_LINE.fullmatch(addresses[0]) and not _MARKUP_OR_SEPARATOR.search(lines[0]):
        addresses = addresses[1:]
    if addresses and all(_ADDRESS_LINE.fullmatch(address) for address in addresses):
        return [Subscription(address) for address in addresses]
    return None


def _outlines(text: str) -> list[Subscription]:
    """The feeds of an OPML text. Each <outline> is a feed if it has an address, and otherwise a folder.

    This uses regular expressions, because an XML parser drops an outline that has an unescaped quote in its title.
    """
    found = []
    folders: list[str] = []  # a stack with the name of each <outline> that is not closed yet; "" for a feed
    for outline in _OUTLINE.split(text)[1:]:  # the text from one `<outline` to the next
        title = _attribute(outline, "text") or _attribute(outline, "title")
        address = _attribute(outline, "xmlUrl")
        if address:
            folder_names = [name for name in folders[:_DEEPEST_FOLDER] if name]
            found.append(Subscription(address, title, folder="/".join(folder_names)))
        start_tag, *after_end_tags = _OUTLINE_END_TAG.split(outline)
        closes_itself = _SELF_CLOSING_END.search(start_tag)
        if not closes_itself:
            # "/" separates folders in a path. So in a folder's name we replace it by a look-alike, the fraction slash.
            folders.append("" if address else title.replace("/", "\N{FRACTION SLASH}"))
        still_open = max(0, len(folders) - len(after_end_tags))  # each end tag closes one outline
        del folders[still_open:]
    return found


def _attribute(outline: str, name: str) -> str:
    """The value of an attribute, as in ` text="The "Daily" Post"`. It may have unescaped quotes inside it."""
    pattern = (
        rf"(?is)\s{name}\s*=\s*"
        r"""(?P<quote>["'])"""
        r"(?P<value>.{0,4000}?)"  # the limit keeps the search quick in a damaged file
        r"(?P=quote)"
        r"(?=\s*(?:[\w:]+\s*=|/?>|$))"  # the closing quote is followed by another attribute, or by the tag's end
    )
    found = re.search(pattern, outline)
    return markup.unescaped(found["value"]).strip() if found else ""


def write_opml(subscriptions: Iterable[Subscription]) -> str:
    root = etree.Element("opml", version="2.0")
    etree.SubElement(etree.SubElement(root, "head"), "title").text = "Feeds"
    folders = {"": etree.SubElement(root, "body")}  # the element of each folder, by its path

    def outline(parent: str, title: str, **attributes: str) -> markup.Element:
        """Add an <outline> to the folder whose path is `parent`. A missing folder is added first."""
        if parent not in folders:
            grandparent, _, name = parent.rpartition("/")
            folders[parent] = outline(grandparent, name)
        title = markup.xml_text(safe_line(title))
        return etree.SubElement(folders[parent], "outline", text=title, title=title, **attributes)

    for subscription in subscriptions:
        outline(subscription.folder, subscription.title, type="rss", xmlUrl=markup.xml_text(subscription.source))
    return etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True).decode()
