"""RSS and Atom. Nothing is fetched: the parser gets bytes."""

import html
import io
import re
from calendar import timegm
from datetime import datetime, timedelta
from html.parser import HTMLParser
from typing import Any
from urllib.parse import urljoin

import feedparser
import polars as pl

from dnrcli import progress
from dnrcli.core.news import as_news
from dnrcli.errors import InputError

_FORMATTING = re.compile(r"(?i)</?(a|b|i|u|em|strong|span|font|cite|sub|sup|small|p|div|br)(\s[^<>]*)?/?>")
_NEXT_FEED = re.compile(
    rb"(?:(?<=</rss>)|(?<=</feed>)|(?<=</rdf:RDF>))\s*(?=(?:\xef\xbb\xbf)?<(?:\?xml|rss|feed|rdf:))"
)
_REFERENCE = re.compile(rb"&#(?:[xX]([0-9a-fA-F]{4,})|([0-9]{5,}));?")
_BLOCKS = {"p", "br", "div", "li", "tr", "td", "h1", "h2", "h3", "h4", "blockquote", "figcaption"}


def read_feeds(name: str, data: bytes) -> pl.DataFrame:
    """The articles of one feed, or of several in a row as `cat` joins them, with the feed's title in `feed`."""
    rows = [row for document in _NEXT_FEED.split(data) for row in _entries(name, document)]
    text = dict.fromkeys(("news_id", "title", "abstract", "url", "feed"), pl.String)
    table = pl.DataFrame(rows, schema={**text, "time": pl.Datetime("us"), "tags": pl.List(pl.String)})
    return as_news(table).with_columns(table["feed"])


def _entries(name: str, document: bytes) -> list[dict[str, Any]]:
    document = _REFERENCE.sub(_possible, document.lstrip())
    feed = feedparser.parse(io.BytesIO(document), sanitize_html=False, resolve_relative_uris=False)
    if not feed.get("version") and not feed.entries:
        heading = re.search(rb"(?is)<title>(.{1,100}?)</title>", document[:20_000])
        says = f" It says: {heading[1].decode(errors='replace').strip()}" if heading else ""
        raise InputError(f"{name} is a web or error page, not an RSS or Atom feed.{says}")
    if feed.bozo and not re.search(rb"</(rss|feed|rdf:RDF)>", document.replace(b"\0", b"")[-4096:]):
        if not feed.entries:
            raise InputError(f"{name} is cut off before its first article. Fetch it again.")
        progress.note(f"{name} is cut off after {len(feed.entries):,} articles.")
    links = {link.get("rel"): link.get("href", "") for link in feed.feed.get("links", ())}
    base = next((link for link in (feed.feed.get("link", ""), links.get("self", "")) if "://" in link), "")
    rows = []
    for entry in feed.entries:
        abstract = _text(entry.get("summary_detail") or {"value": entry.get("summary", ""), "type": "text/html"})
        headline = entry.get("title_detail", {})
        title = headline.get("value", "")
        if "html" in headline.get("type", ""):  # a headline may be about <script>, so only formatting goes
            title = html.unescape(_FORMATTING.sub("", title))
        time = entry.get("published_parsed") or dict(entry).get("updated_parsed")
        link = "" if entry.get("guidislink") and "/" not in entry.get("link", "") else entry.get("link", "")
        rows.append(
            {
                "news_id": entry.get("id", ""),
                "title": " ".join(title.split()) or abstract[:120],
                "abstract": abstract[:2000],
                "url": _absolute(base, link),
                "feed": entry.get("source", {}).get("title") or feed.feed.get("title") or name,
                "time": datetime(1970, 1, 1) + timedelta(seconds=timegm(time))
                if time and 1900 < time[0] < 9999
                else None,
                "tags": [tag["term"] for tag in entry.get("tags", ()) if tag.get("term")],
            }
        )
    return rows


def _possible(reference: re.Match[bytes]) -> bytes:
    """Feeds write emoji as two references to half a character, which the parser cannot take. Those go."""
    code = int(reference[1][:20], 16) if reference[1] else int(reference[2][:20])
    return b"" if 0xD800 <= code <= 0xDFFF or code > 0x10FFFF else reference[0]


def _absolute(base: str, link: str) -> str:
    try:
        return urljoin(base, link) if link else ""
    except ValueError:
        return ""


def _text(detail: dict[str, str]) -> str:
    text = detail["value"]
    if "html" in detail["type"] and re.search("[<&]", text):
        reader = _TextOnly()
        reader.feed(text.replace("<![", "&lt;!["))
        reader.close()
        text = "".join(reader.parts)
    return " ".join(text.split())


class _TextOnly(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.parts: list[str] = []
        self.hidden = False

    def handle_starttag(self, tag: str, attrs: object) -> None:
        self.hidden = tag in ("script", "style")
        self.parts.append(" " * (tag in _BLOCKS))

    def handle_endtag(self, tag: str) -> None:
        self.hidden = False
        self.parts.append(" " * (tag in _BLOCKS))

    def handle_data(self, data: str) -> None:
        if not self.hidden:
            self.parts.append(data)
