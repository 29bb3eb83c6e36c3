"""RSS, Atom and JSON Feed, from bytes."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urljoin

import webencodings
from lxml import etree

from dnrcli import progress
from dnrcli.briefing import local_time
from dnrcli.briefing.article import Article
from dnrcli.briefing.feeds.dates import DateReader
from dnrcli.briefing.feeds.names import without_login_and_query
from dnrcli.datasets import markup
from dnrcli.datasets.markup import Element, text_of_html
from dnrcli.errors import InputError

_BEFORE_TEXT = b"\xef\xbb\xbf\xff\xfe \t\r\n"  # marks of byte order, and blanks
_JSON_FEED = re.compile(rb'"version"\s*:\s*"https?:\\?/\\?/jsonfeed\.org')
_ROOTS = ("rss", "feed", "RDF")
_ROOT_END = re.compile(r"</(?:[\w.-]+:)?(?:rss|feed|RDF)\s*>")
_ITEM_TAG = re.compile(r"<(/?)(?:[\w.-]+:)?(?:item|entry)(?:\s[^<>]*)?(?<!/)>")
_MEDIA_NAMESPACES = re.compile("search.yahoo.com/mrss|itunes.com|^(media|itunes):")  # about a picture or a recording
# Unlike the `source` of RSS, which names an outlet, this names a work that the item derives from.
_DUBLIN_CORE_SOURCE = re.compile(r"(?:purl\.org/dc/[^}]*}|^dc(?:terms)?:)source$")
_OUTLET_NAMES = re.compile(r"(?i)<font\b[^<>]*>[^<>]*</font>")  # as aggregators put them after each headline
_WORDPRESS_FOOTER = re.compile(r"\s*The post .{1,300} (?:appeared first|first appeared) on .{1,100}$")
_MOST_PARTS = 5000  # feeds in a row, and what stands between them
_DEEPEST_ITEM = 10  # items inside items; a forgotten end tag makes one
_HEAD_CHARACTERS = 20_000  # that tell what a document is
_TAIL_CHARACTERS = 1000  # in which an end tag, or a footer, is sought
_TITLE_FROM_TEXT = 120  # characters, for an item without a title
_TITLE_CHARACTERS = 1000
_ABSTRACT_CHARACTERS = 2000
_MARKUP_CHARACTERS = 500_000  # that are read of one field


@dataclass
class Document:
    """What one feed or table holds."""

    title: str = ""
    articles: list[Article] = field(default_factory=list)


class WebPage(InputError):
    """A page of HTML where a feed was expected."""


def is_feed(data: bytes) -> bool:
    """Whether this is markup or a JSON Feed, and so no table."""
    start = _start(data)
    return start.startswith(b"<") or bool(re.search(rb"(?m)^<\?xml\s", start)) or _is_json_feed(data)


def _start(data: bytes) -> bytes:
    """The first bytes of the text. Without its zero bytes, UTF-16 reads like ASCII."""
    return data[:_HEAD_CHARACTERS].replace(b"\0", b"").lstrip(_BEFORE_TEXT)


def _is_json_feed(data: bytes) -> bool:
    return _start(data).startswith(b"{") and bool(_JSON_FEED.search(data))


def read_feeds(name: str, data: bytes, url: str = "", charset: str | None = None) -> list[Document]:
    """One feed, or several in a row. `url` and `charset` are those of the answer, if it was downloaded."""
    if _is_json_feed(data):
        return [_json_feed(name, data, url, charset)]
    documents = []
    errors = []
    for part, text in enumerate(markup.documents(name, data, charset)):
        if part == _MOST_PARTS:
            raise InputError(f"{name} has more than the limit of {_MOST_PARTS:,} feeds in a row.")
        try:
            if re.sub(r"(?s)<!--.*?-->", "", text[:_HEAD_CHARACTERS]).strip():  # more than comments
                documents.append(_xml_feed(name, text, url))
        except InputError as error:
            errors.append(error)
    if not documents:
        raise errors[0] if errors else InputError(f"{name} is empty. Did the download fail?")
    for skipped in errors:
        progress.note(f"Skipped: part of {skipped}")
    return documents


def _document(name: str, title: str, items: list[tuple[Article, str]]) -> Document:
    """Each item comes with the text of its date."""
    dates = DateReader()
    document = Document(title)
    for article, date in items:
        time = dates(date)
        article.time = None if time is None else local_time.seconds_of(time)
        article.feed = article.outlet or title or name
        _tidy(article)
        if article.title:
            document.articles.append(article)
    if dates.unread:
        progress.note(f"{title or name}: {dates.unread:,} of its dates could not be read, or are ambiguous.")
    return document


def _tidy(article: Article) -> None:
    """Give it a title and a short abstract. An outlet's name is removed from the end of both."""
    abstract = article.abstract or article.body
    abstract = abstract[:-_TAIL_CHARACTERS] + _WORDPRESS_FOOTER.sub("", abstract[-_TAIL_CHARACTERS:])
    if article.outlet:
        outlet = re.escape(article.outlet)
        article.title = re.sub(rf" [-–—|] {outlet}$", "", article.title)
        abstract = re.sub(rf"(?: [-–—|])? {outlet}$", "", abstract)
        if abstract == article.title:
            abstract = ""
    if len(abstract) > _ABSTRACT_CHARACTERS:
        article.body = max(abstract, article.body, key=len)
    elif not article.abstract:
        article.body = ""  # all of it is in the abstract now
    article.abstract = abstract[:_ABSTRACT_CHARACTERS]
    article.title = article.title[:_TITLE_CHARACTERS] or abstract[:_TITLE_FROM_TEXT]


def _xml_feed(name: str, text: str, url: str) -> Document:
    root = markup.parse(text)
    if root is not None and _local_name(root) == "opml":
        raise InputError(f"{name} is a list of feeds, not a feed. Save it, and run: dnr subscribe PROFILE FILE")
    if root is None or _local_name(root) not in _ROOTS:
        heading = re.search(r"(?is)<title>(.{1,100}?)</title>", text[:_HEAD_CHARACTERS])
        says = f" It says: {heading[1].strip()}" if heading else ""
        raise WebPage(f"{name} is a web or error page, not an RSS or Atom feed.{says}")
    elements = _whole_items(name, text, root)
    channel = _Fields(next(root.iter("{*}channel"), root), url)
    # In Atom, links are relative to the feed's own address. RSS leaves that open, so the channel's link is preferred.
    is_downloaded_atom = url and _local_name(root) == "feed"
    if not is_downloaded_atom:
        url = next((link for link in (channel.link(), channel.link("self")) if "://" in link), url)
    items = []
    for element in reversed(elements):  # each leaves the tree once read, so an item around it does not read it again
        items.append(_xml_item(_Fields(element, url)))
        element.getparent().remove(element)
    return _document(name, channel.headline(), items[::-1])


def _whole_items(name: str, text: str, root: Element) -> list[Element]:
    """The feed's items. If the text is cut off, only those that have their end tag."""
    depth = 0
    ended = 0
    for tag in _ITEM_TAG.finditer(markup.without_cdata(text)):
        is_end = bool(tag[1])
        depth += -1 if is_end else 1
        ended += is_end
        if depth > _DEEPEST_ITEM:
            raise InputError(f"{name} is damaged: its items stand inside each other.")
    elements = list(root.iter("{*}item", "{*}entry"))
    if _ROOT_END.search(text[-_TAIL_CHARACTERS:]):
        return elements
    if not ended:
        raise InputError(f"{name} is cut off before its first article. Fetch it again.")
    progress.note(f"{name} is cut off after {ended:,} articles.")
    return elements[:ended]


def _xml_item(fields: "_Fields") -> tuple[Article, str]:
    """The article, and the text of its date."""
    source = fields.first("source")
    outlet = ""
    if source is not None:  # Atom gives it a title; in RSS the name is its text
        outlet = _Fields(source, base="").headline() or " ".join((source.text or "").split())
    article = Article(
        title=fields.headline(),
        url=fields.link() or fields.permalink(),
        news_id=fields.text("guid", "id").strip(),
        abstract=fields.prose("description", "summary", aggregated=bool(outlet)) or fields.prose("side description"),
        body=fields.prose("encoded", "content"),
        outlet=outlet,
        tags=fields.tags(),
    )
    return article, fields.text("pubdate", "published", "date", "issued", "updated", "modified")


def _local_name(element: Element) -> str:
    """Its tag without `{namespace}` or `prefix:`."""
    return element.tag.rpartition("}")[2].rpartition(":")[2] if isinstance(element.tag, str) else ""


class _Fields:
    """An element's children, by their lower-case names. Those about media are `side NAME`."""

    def __init__(self, element: Element, base: str) -> None:
        self.base = base
        self.children: dict[str, list[Element]] = {}
        for child in element.iterchildren(etree.Element):
            if _MEDIA_NAMESPACES.search(child.tag):
                for part in child.iter(etree.Element):
                    self.children.setdefault(f"side {_local_name(part).lower()}", []).append(part)
            elif not _DUBLIN_CORE_SOURCE.search(child.tag):
                self.children.setdefault(_local_name(child).lower(), []).append(child)

    def first(self, *names: str) -> Element | None:
        """The first child that is not empty. The names are tried in their order."""
        found = (child for name in names for child in self.children.get(name, ()))
        return next((child for child in found if len(child) or (child.text or "").strip()), None)

    def text(self, *names: str) -> str:
        element = self.first(*names)
        return "" if element is None else "".join(element.itertext())[:_MARKUP_CHARACTERS]

    def _is_plain(self, element: Element) -> bool:
        default_type = "text" if "/Atom}" in element.tag else "html"
        return element.get("type", default_type) in ("text", "text/plain")

    def prose(self, *names: str, aggregated: bool = False) -> str:
        """A field as plain text. If it is `aggregated`, the names of outlets that aggregators add are removed."""
        element = self.first(*names)
        if element is None:
            return ""
        if len(element):  # XHTML, or HTML that nobody escaped
            html = etree.tostring(element, encoding="unicode", with_tail=False)
        elif self._is_plain(element):
            return " ".join(element.text[:_MARKUP_CHARACTERS].split())
        else:
            html = element.text
        html = html[:_MARKUP_CHARACTERS]
        return text_of_html(_OUTLET_NAMES.sub(" ", html) if aggregated else html)

    def headline(self) -> str:
        """The title. Only tags that format it are removed, because a headline may be about <script>."""
        element = self.first("title")
        title = self.text("title")
        if element is not None and not self._is_plain(element):
            title = markup.without_formatting(title)
        return " ".join(markup.unescaped(title).split())

    def link(self, relation: str = "alternate") -> str:
        for link in self.children.get("link", ()):
            address = (link.get("href") or link.text or "").strip()
            if address and link.get("rel", "alternate") == relation:
                base = absolute(self.base, link.base or "") or self.base
                return absolute(base, re.sub("&(amp|#0*38);", "&", address))
        return ""

    def permalink(self) -> str:
        """An RSS guid is a link unless it says that it is none."""
        guid = self.first("guid")
        if guid is None or any(
            key.lower() == "ispermalink" and value.lower() == "false" for key, value in guid.items()
        ):
            return ""
        address = self.text("guid").strip()
        return address if re.match("https?://", address) else ""

    def tags(self) -> list[str]:
        elements = self.children.get("category", []) + self.children.get("subject", [])
        tags = (" ".join((element.get("term") or element.text or "").split()) for element in elements)
        return [tag for tag in tags if tag]


def _json_feed(name: str, data: bytes, url: str, charset: str | None) -> Document:
    try:
        encoding = webencodings.lookup(charset or "") or "utf-8"
        text, _ = webencodings.decode(data, encoding)
        feed = json.loads(text)
        base = absolute(url, _json_text(feed, "home_page_url")) or url
        return _document(name, _json_text(feed, "title"), list(_json_items(feed["items"], base)))
    except (ValueError, KeyError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{name} is a JSON Feed that is cut off or damaged. Fetch it again.") from None


def _json_items(items: list[dict[str, Any]], base: str) -> Iterator[tuple[Article, str]]:
    for item in items:
        article = Article(
            title=_json_text(item, "title"),
            url=absolute(base, _json_text(item, "url", "external_url")),
            news_id=_json_text(item, "id"),
            abstract=_json_text(item, "summary"),
            body=_json_text(item, "content_text") or text_of_html(_json_text(item, "content_html")),
            tags=[_one_line(tag) for tag in item.get("tags") or ()],
        )
        yield article, _json_text(item, "date_published", "date_modified")


def _json_text(item: dict[str, Any], *keys: str) -> str:
    """The value of the first of these keys that has one."""
    return _one_line(next((item[key] for key in keys if item.get(key) not in (None, "")), ""))


def _one_line(value: object) -> str:
    """Halves of an emoji, which JSON can hold and UTF-8 cannot, are dropped."""
    return " ".join(str(value)[:_MARKUP_CHARACTERS].encode(errors="ignore").decode().split())


def absolute(base: str, link: str) -> str:
    """Empty if the link is. The password of a private feed's address is not passed on to its links."""
    if not link or link.startswith(("https://", "http://")):
        return link
    try:
        return urljoin(without_login_and_query(base), link)
    except ValueError:
        return ""
