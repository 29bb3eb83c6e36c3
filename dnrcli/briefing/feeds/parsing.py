"""RSS, Atom, JSON Feed and OPML, from bytes."""

import json
import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin

import polars as pl
from lxml import etree

from dnrcli import progress
from dnrcli.briefing.feeds.dates import DateReader
from dnrcli.core.news import as_news
from dnrcli.datasets import markup
from dnrcli.datasets.markup import Element, text_of_html
from dnrcli.errors import InputError

Row = dict[str, Any]

_FORMATTING = re.compile(r"(?i)</?(a|b|i|u|em|strong|span|font|cite|sub|sup|small|p|div|br)(\s[^<>]*)?/?>")
_XML = re.compile(rb"<(\?xml|rss|feed|rdf:RDF|opml)[\s>]")
_JSON_FEED = re.compile(rb'"version"\s*:\s*"https?:\\?/\\?/jsonfeed\.org')
_ROOTS = ("rss", "feed", "RDF")
_SIDE_NAMESPACES = re.compile("search.yahoo.com/mrss|itunes.com|^(media|itunes):")  # about a picture or a recording
_ABSTRACT_CHARACTERS, _TITLE_CHARACTERS = 2000, 120
_COLUMNS = dict.fromkeys(("news_id", "title", "abstract", "body", "url", "feed", "outlet"), pl.String())


def is_feed(data: bytes) -> bool:
    """Whether this is markup or a JSON Feed, and so no table."""
    start = data[:4096].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    return start.startswith(b"<") or bool(re.search(rb"(?m)^<\?xml\s", start)) or _is_json_feed(data)


def _is_json_feed(data: bytes) -> bool:
    return not _XML.search(data[:512]) and bool(_JSON_FEED.search(data))


def read_feeds(name: str, data: bytes) -> pl.DataFrame:
    """The articles of one feed, or of several in a row. `feed` is its title; `outlet` is an item's own source."""
    rows: list[Row] = []
    errors, feeds = [], 0
    for text in markup.documents(name, data):
        try:
            if re.sub(r"(?s)<!--.*?-->", "", text[:10_000]).strip():
                rows += _read_document(name, text, _is_json_feed(data))
                feeds += 1
        except InputError as error:
            errors.append(error)
    if not feeds:
        raise errors[0] if errors else InputError(f"{name} is empty. Did the download fail?")
    for skipped in errors:
        progress.note(f"Skipped: part of {skipped}")
    table = pl.DataFrame(rows, schema=_COLUMNS | {"time": pl.Datetime("us"), "tags": pl.List(pl.String)})
    return as_news(table).with_columns(table["feed"], table["outlet"])


def _read_document(name: str, text: str, is_json: bool) -> list[Row]:
    dates = DateReader()
    rows = list(_json_items(name, text) if is_json else _xml_items(name, text))
    for row in rows:
        row["time"] = dates(row["time"])
        row["abstract"] = row["abstract"] or row["body"]
        if len(row["abstract"]) > _ABSTRACT_CHARACTERS:
            row["abstract"], row["body"] = (
                row["abstract"][:_ABSTRACT_CHARACTERS],
                max(row["abstract"], row["body"], key=len),
            )
        row["title"] = row["title"] or row["abstract"][:_TITLE_CHARACTERS]
    if dates.unread:
        progress.note(f"{rows[0]['feed']}: {dates.unread:,} of its dates could not be read, or are ambiguous.")
    return rows


def _xml_items(name: str, text: str) -> Iterator[Row]:
    root = markup.parse(text)
    if root is not None and _name(root) == "opml":
        raise InputError(f"{name} is a list of feeds, not a feed. Follow them with: dnr subscribe PROFILE {name}")
    if root is None or _name(root) not in _ROOTS:
        heading = re.search(r"(?is)<title>(.{1,100}?)</title>", text[:20_000])
        says = f" It says: {heading[1].strip()}" if heading else ""
        raise InputError(f"{name} is a web or error page, not an RSS or Atom feed.{says}")
    items = list(root.iter("{*}item", "{*}entry"))
    if not re.search(r"</(rss|feed|rdf:RDF)\s*>$", text[-100:]):
        items = items[: len(re.findall(r"</(?:item|entry)\s*>", text))]
        if not items:
            raise InputError(f"{name} is cut off before its first article. Fetch it again.")
        progress.note(f"{name} is cut off after {len(items):,} articles.")
    channel = _Fields(next(root.iter("{*}channel"), root))
    feed = channel.headline() or name
    base = next((link for link in (channel.link(), channel.link("self")) if "://" in link), "")
    for item in items:
        fields = _Fields(item)
        guid, source = fields.text("guid", "id").strip(), fields.first("source")
        yield {
            "news_id": guid,
            "title": fields.headline(),
            "abstract": fields.prose("description", "summary") or fields.prose("side description"),
            "body": fields.prose("encoded", "content"),
            "url": _absolute(base, fields.link() or (guid if re.match("https?://", guid) else "")),
            "feed": (outlet := "" if source is None else _Fields(source).headline() or (source.text or "").strip())
            or feed,
            "outlet": outlet,
            "time": fields.text("pubdate", "published", "date", "issued", "updated", "modified"),
            "tags": fields.tags(),
        }


def _name(element: Element) -> str:
    return element.tag.rpartition("}")[2].rpartition(":")[2] if isinstance(element.tag, str) else ""


class _Fields:
    """An element's children, by their lower-case names. Those about media are `side NAME`."""

    def __init__(self, element: Element) -> None:
        self.children: dict[str, list[Element]] = {}
        for child in element.iterchildren(etree.Element):
            if _SIDE_NAMESPACES.search(child.tag):
                for part in child.iter(etree.Element):
                    self.children.setdefault(f"side {_name(part).lower()}", []).append(part)
            else:
                self.children.setdefault(_name(child).lower(), []).append(child)

    def first(self, *names: str) -> Element | None:
        found = (child for name in names for child in self.children.get(name, ()))
        return next((child for child in found if len(child) or (child.text or "").strip()), None)

    def text(self, *names: str) -> str:
        element = self.first(*names)
        return "" if element is None else "".join(element.itertext())

    def _is_plain(self, element: Element) -> bool:
        return element.get("type", "text" if "/Atom}" in element.tag else "html") in ("text", "text/plain")

    def prose(self, *names: str) -> str:
        element = self.first(*names)
        if element is None:
            return ""
        if len(element):  # XHTML, or HTML that nobody escaped
            return text_of_html(etree.tostring(element, encoding="unicode", with_tail=False))
        return " ".join(element.text.split()) if self._is_plain(element) else text_of_html(element.text)

    def headline(self) -> str:
        """A headline may be about <script>, so only formatting goes."""
        element, title = self.first("title"), self.text("title")
        if element is not None and not self._is_plain(element):
            title = _FORMATTING.sub("", title)
        return " ".join(markup.unescaped(title).split())

    def link(self, relation: str = "alternate") -> str:
        for link in self.children.get("link", ()):
            address = (link.get("href") or link.text or "").strip()
            if address and link.get("rel", "alternate") == relation:
                return _absolute(link.base or "", re.sub("&(amp|#0*38);", "&", address))
        return ""

    def tags(self) -> list[str]:
        elements = self.children.get("category", []) + self.children.get("subject", [])
        return [tag for element in elements if (tag := (element.get("term") or element.text or "").strip())]


def _json_items(name: str, text: str) -> Iterator[Row]:
    def field(item: dict[str, Any], *keys: str) -> str:
        value = next((item[key] for key in keys if item.get(key) not in (None, "")), "")
        return " ".join(str(value).encode(errors="ignore").decode().split())

    try:
        feed = json.loads(text)
        for item in feed["items"]:
            yield {
                "news_id": field(item, "id"),
                "title": field(item, "title"),
                "abstract": field(item, "summary"),
                "body": field(item, "content_text") or text_of_html(field(item, "content_html")),
                "url": _absolute(field(feed, "home_page_url"), field(item, "url", "external_url")),
                "feed": field(feed, "title") or name,
                "outlet": "",
                "time": field(item, "date_published", "date_modified"),
                "tags": [field({"tag": tag}, "tag") for tag in item.get("tags") or ()],
            }
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{name} is a JSON Feed that is cut off or damaged. Fetch it again.") from None


def _absolute(base: str, link: str) -> str:
    if not link or link.startswith(("https://", "http://")):
        return link
    try:
        return urljoin(base, link)
    except ValueError:
        return ""


def read_opml(name: str, data: bytes) -> list[str] | None:
    """The addresses of the feeds in it, at any depth; None if this is no OPML."""
    root = markup.parse(next(markup.documents(name, data), ""))
    if root is None or _name(root) != "opml":
        return None
    attributes = (pair for outline in root.iter("{*}outline") for pair in outline.items())
    return [value.strip() for key, value in attributes if key.lower() == "xmlurl" and value.strip()]
