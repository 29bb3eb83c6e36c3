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

_BEFORE_TEXT = b"\xef\xbb\xbf\xff\xfe \t\r\n"  # the bytes of UTF-8's and UTF-16's byte order marks, and blanks
# As in "version": "https://jsonfeed.org/version/1". JSON may write each / as \/.
_JSON_FEED = re.compile(rb'"version"\s*:\s*"https?:\\?/\\?/jsonfeed\.org')
_XML_DECLARATION = re.compile(rb"(?m)^<\?xml\s")  # at the start of any line
_XML_COMMENT = re.compile(r"(?s)<!--.*?-->")
_PAGE_TITLE = re.compile(r"(?is)<title>(?P<title>.{1,100}?)</title>")
_ESCAPED_AMPERSAND = re.compile("&(amp|#0*38);")  # &amp; or &#38;
_ROOTS = ("rss", "feed", "RDF")  # the root elements of RSS 2, Atom and RSS 1
_ANY_PREFIX = r"(?:[\w.-]+:)?"  # an optional namespace prefix, such as "rdf:"
_ROOT_END = re.compile(rf"</{_ANY_PREFIX}(?:rss|feed|RDF)\s*>")  # as in </rss>
_ITEM_TAG = re.compile(  # a start tag or an end tag, such as <item id="1"> or </entry>
    rf"<(?P<end_slash>/?){_ANY_PREFIX}(?:item|entry)"
    r"(?:\s[^<>]*)?"  # attributes
    r"(?<!/)>"  # but not a tag that closes itself
)
# lxml writes a tag as "{namespace}name", or as "prefix:name" if the feed has not declared the prefix.
_MEDIA_NAMESPACES = re.compile("search.yahoo.com/mrss|itunes.com|^(media|itunes):")  # about a picture or a recording
# RSS's <source> names the outlet, which is the item's publisher. Dublin Core's <dc:source> names a work that the item
# derives from. It must not be taken for the outlet, so it is skipped.
_DUBLIN_CORE_NAMESPACE = r"purl\.org/dc/[^}]*}"
_DUBLIN_CORE_PREFIX = r"^dc(?:terms)?:"
_DUBLIN_CORE_SOURCE = re.compile(rf"(?:{_DUBLIN_CORE_NAMESPACE}|{_DUBLIN_CORE_PREFIX})source$")
_OUTLET_NAMES = re.compile(r"(?i)<font\b[^<>]*>[^<>]*</font>")  # aggregators add <font>Daily Post</font> to a headline
_DASH_OR_BAR = "[-–—|]"  # it stands before an outlet's name, as in "Headline - Daily Post"
# WordPress ends a summary with "The post HEADLINE appeared first on SITE".
_WORDPRESS_FOOTER = re.compile(r"\s*The post .{1,300} (?:appeared first|first appeared) on .{1,100}$")
_MOST_PARTS = 5000  # a file may hold several feeds in a row; each feed, and each text between two feeds, is a part
_DEEPEST_ITEM = 10  # how deep items may be nested; each forgotten end tag adds a level
_HEAD_CHARACTERS = 20_000  # this much of a document's start is read to tell its format
_TAIL_CHARACTERS = 1000  # this much of a text's end is searched for an end tag or a footer
_TITLE_FROM_TEXT = 120  # an item without a title gets this many characters of its text as the title
_TITLE_CHARACTERS = 1000
_ABSTRACT_CHARACTERS = 2000
_MARKUP_CHARACTERS = 500_000  # at most this much of one field is read


@dataclass
class Document:
    """What one feed or table holds."""

    title: str = ""
    articles: list[Article] = field(default_factory=list)


class WebPage(InputError):
    """A page of HTML where a feed was expected."""


def is_markup_or_json_feed(data: bytes) -> bool:
    """Whether the data may be a feed. Any XML or HTML counts, even a sitemap or a web page."""
    start = _start(data)
    return start.startswith(b"<") or bool(_XML_DECLARATION.search(start)) or _is_json_feed(data)


def _start(data: bytes) -> bytes:
    """The first bytes of the text. Without its zero bytes, UTF-16 reads like ASCII."""
    return data[:_HEAD_CHARACTERS].replace(b"\0", b"").lstrip(_BEFORE_TEXT)


def _is_json_feed(data: bytes) -> bool:
    return _start(data).startswith(b"{") and bool(_JSON_FEED.search(data))


def read_feeds(name: str, data: bytes, url: str = "", charset: str | None = None) -> list[Document]:
    """Read one feed, or several that were joined into one file.

    `name` stands for the file in messages. For a download, `url` and `charset` come from the HTTP response.
    """
    if _is_json_feed(data):
        return [_json_feed(name, data, url, charset)]
    documents = []
    errors = []
    for part, text in enumerate(markup.documents(name, data, charset)):
        if part == _MOST_PARTS:
            raise InputError(f"{name} has more than the limit of {_MOST_PARTS:,} feeds in a row.")
        try:
            if _XML_COMMENT.sub("", text[:_HEAD_CHARACTERS]).strip():  # skip a part that has only comments
                documents.append(_xml_feed(name, text, url))
        except InputError as error:
            errors.append(error)
    if not documents:
        raise errors[0] if errors else InputError(f"{name} is empty. Did the download fail?")
    for skipped in errors:
        progress.note(f"Skipped: part of {skipped}")  # each error's message begins with `name`
    return documents


def _document(name: str, title: str, items: list[tuple[Article, str]]) -> Document:
    """The feed called `title`. Each of `items` is an article and the text of its date."""
    dates = DateReader()  # calling it parses a date; it counts the failures in `unread`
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
    """Give the article a title and a short abstract. An outlet's name is removed from the end of both."""
    abstract = article.abstract or article.body
    abstract = abstract[:-_TAIL_CHARACTERS] + _WORDPRESS_FOOTER.sub("", abstract[-_TAIL_CHARACTERS:])
    if article.outlet:
        outlet = re.escape(article.outlet)
        article.title = re.sub(rf" {_DASH_OR_BAR} {outlet}$", "", article.title)
        abstract = re.sub(rf"(?: {_DASH_OR_BAR})? {outlet}$", "", abstract)
        if abstract == article.title:  # an aggregator's summary often only repeats the headline
            abstract = ""
    if len(abstract) > _ABSTRACT_CHARACTERS:
        article.body = max(abstract, article.body, key=len)  # the abstract will be cut, so the body keeps the long text
    elif not article.abstract:
        article.body = ""  # the whole body has become the abstract
    article.abstract = abstract[:_ABSTRACT_CHARACTERS]
    article.title = article.title[:_TITLE_CHARACTERS] or abstract[:_TITLE_FROM_TEXT]


def _xml_feed(name: str, text: str, url: str) -> Document:
    root = markup.parse(text)
    if root is not None and _local_name(root) == "opml":
        raise InputError(f"{name} is a list of feeds, not a feed. Save it, and run: dnr subscribe PROFILE FILE")
    if root is None or _local_name(root) not in _ROOTS:
        heading = _PAGE_TITLE.search(text[:_HEAD_CHARACTERS])
        says = f" It says: {heading['title'].strip()}" if heading else ""
        raise WebPage(f"{name} is a web or error page, not an RSS or Atom feed.{says}")
    elements = _whole_items(name, text, root)
    channel_element = next(root.iter("{*}channel"), root)  # Atom has no <channel>; {*} is any namespace
    channel = _Fields(channel_element, url)
    # In Atom, links are relative to the feed's own address. RSS leaves that open, so the channel's link is preferred.
    is_downloaded_atom = url and _local_name(root) == "feed"
    if not is_downloaded_atom:
        url = next((link for link in (channel.link(), channel.link("self")) if "://" in link), url)
    items = []
    # A forgotten end tag nests the later items inside an earlier one. So items are read from the last to the first,
    # and each is then removed from the tree. An outer item then does not take in the text of the inner ones.
    for element in reversed(elements):
        items.append(_xml_item(_Fields(element, url)))
        element.getparent().remove(element)
    return _document(name, channel.headline(), items[::-1])


def _whole_items(name: str, text: str, root: Element) -> list[Element]:
    """The feed's items. If the text is cut off, only those that have their end tag."""
    depth = 0
    ended = 0
    for tag in _ITEM_TAG.finditer(markup.without_cdata(text)):
        is_end = bool(tag["end_slash"])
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
    if source is not None:  # the outlet's name is the <title> inside <source> in Atom, and the text of <source> in RSS
        outlet = _Fields(source, base="").headline() or " ".join((source.text or "").split())
    article = Article(
        title=fields.headline(),
        url=fields.link() or fields.permalink(),
        news_id=fields.text("guid", "id").strip(),
        abstract=fields.prose("description", "summary", aggregated=bool(outlet)) or fields.prose("media description"),
        body=fields.prose("encoded", "content"),  # RSS's <content:encoded>, or Atom's <content>
        outlet=outlet,
        tags=fields.tags(),
    )
    return article, fields.text("pubdate", "published", "date", "issued", "updated", "modified")


def _local_name(element: Element) -> str:
    """Its tag without `{namespace}` or `prefix:`."""
    if not isinstance(element.tag, str):  # a comment or a processing instruction
        return ""
    _, _, without_namespace = element.tag.rpartition("}")
    _, _, name = without_namespace.rpartition(":")
    return name


class _Fields:
    """An element's children, by their lower-case names. Relative links in them start from the address `base`.

    Elements about media are kept apart: <media:description> is stored as "media description".
    """

    def __init__(self, element: Element, base: str) -> None:
        self.base = base
        self.children: dict[str, list[Element]] = {}
        for child in element.iterchildren(etree.Element):
            if _MEDIA_NAMESPACES.search(child.tag):
                for part in child.iter(etree.Element):
                    name = _local_name(part).lower()
                    self.children.setdefault(f"media {name}", []).append(part)
            elif not _DUBLIN_CORE_SOURCE.search(child.tag):
                self.children.setdefault(_local_name(child).lower(), []).append(child)

    def first(self, *names: str) -> Element | None:
        """The first child that is not empty. The names are tried in their order."""
        for name in names:
            for child in self.children.get(name, ()):
                has_children = len(child) > 0
                if has_children or (child.text or "").strip():
                    return child
        return None

    def text(self, *names: str) -> str:
        element = self.first(*names)
        return "" if element is None else "".join(element.itertext())[:_MARKUP_CHARACTERS]

    def _is_plain(self, element: Element) -> bool:
        """Whether the element holds plain text. Without a `type`, Atom means plain text, and RSS means HTML."""
        default_type = "text" if "/Atom}" in element.tag else "html"
        return element.get("type", default_type) in ("text", "text/plain")

    def prose(self, *names: str, aggregated: bool = False) -> str:
        """A field as plain text. If it is `aggregated`, the names of outlets that aggregators add are removed."""
        element = self.first(*names)
        if element is None:
            return ""
        if len(element):  # it has child elements: XHTML, or HTML that nobody escaped
            html = etree.tostring(element, encoding="unicode", with_tail=False)
        elif self._is_plain(element):
            return " ".join(element.text[:_MARKUP_CHARACTERS].split())
        else:
            html = element.text
        html = html[:_MARKUP_CHARACTERS]
        return text_of_html(_OUTLET_NAMES.sub(" ", html) if aggregated else html)

    def headline(self) -> str:
        """The title. Only formatting tags such as <b> are removed, because a headline may mention a tag as text."""
        element = self.first("title")
        title = self.text("title")
        if element is not None and not self._is_plain(element):
            title = markup.without_formatting(title)
        return " ".join(markup.unescaped(title).split())

    def link(self, relation: str = "alternate") -> str:
        for link in self.children.get("link", ()):
            address = (link.get("href") or link.text or "").strip()
            if address and link.get("rel", "alternate") == relation:
                base = absolute(self.base, link.base or "") or self.base  # `link.base` is its xml:base
                # Some feeds escape an ampersand twice, so one escape is left after parsing.
                return absolute(base, _ESCAPED_AMPERSAND.sub("&", address))
        return ""

    def permalink(self) -> str:
        """The item's guid, if that is a link. In RSS it is a link unless it has isPermaLink="false"."""
        guid = self.first("guid")
        if guid is None:
            return ""
        for attribute, value in guid.items():
            if attribute.lower() == "ispermalink" and value.lower() == "false":
                return ""
        address = self.text("guid").strip()
        return address if address.startswith(("http://", "https://")) else ""

    def tags(self) -> list[str]:
        elements = self.children.get("category", []) + self.children.get("subject", [])
        texts = (element.get("term") or element.text or "" for element in elements)  # Atom uses the attribute `term`
        tags = (" ".join(text.split()) for text in texts)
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
    for key in keys:
        if item.get(key) not in (None, ""):
            return _one_line(item[key])
    return ""


def _one_line(value: object) -> str:
    """The value as one line of text. Lone surrogates, which JSON can hold and UTF-8 cannot, are dropped."""
    text = str(value)[:_MARKUP_CHARACTERS]
    without_surrogates = text.encode(errors="ignore").decode()
    return " ".join(without_surrogates.split())


def absolute(base: str, link: str) -> str:
    """Resolve a link against `base`, leaving out the base's password. An empty or invalid link gives an empty text."""
    if not link or link.startswith(("https://", "http://")):
        return link
    try:
        return urljoin(without_login_and_query(base), link)
    except ValueError:
        return ""
