"""Reads a site's articles from XML: WordPress's export file (WXR), and news sitemaps."""

import re
from collections.abc import Iterator

from dnrcli import progress
from dnrcli.datasets import markup
from dnrcli.datasets.files import InputFile
from dnrcli.datasets.markup import Element
from dnrcli.datasets.tables.columns import ColumnRules, NoSuchColumn
from dnrcli.datasets.tables.json_rows import RowCollector
from dnrcli.datasets.tables.nested import Row
from dnrcli.datasets.tables.table import UserTable
from dnrcli.errors import InputError

_ROOT_WITHIN = 2**14  # We look for the root element in this many bytes. WordPress puts a long comment before it.
_PREFIX = r"(?:[\w.-]+:)?"  # the optional prefix of a namespace, such as the `rdf:` of <rdf:RDF>
_START_TAG = re.compile(rf"<{_PREFIX}(?P<name>[A-Za-z]\w*)(?P<attributes>[^>]*)".encode())  # as in <rss version="2.0"
_COMMENT = re.compile(rb"<!--.*?-->", re.DOTALL)
# Matches in the attribute xmlns:wp="http://wordpress.org/export/1.2/", from the = onwards.
_WORDPRESS_NAMESPACE = re.compile(rb"""=\s*["']https?://wordpress\.org/export/""")
_ROOT_END_TAG = re.compile(rf"</{_PREFIX}(?:rss|urlset)\s*>")  # </rss> ends an export, and </urlset> a sitemap
_BOMS_AND_SPACES = b"\xef\xbb\xbf\xff\xfe \t\r\n"  # the byte order marks of UTF-8 and UTF-16, and white space
_ZERO_DATE = "0000"  # how WordPress begins the date of a post that has none


def kind_of(data: bytes) -> str | None:
    """`wxr` for WordPress's export, or else the name of the root element. None if the data is not XML or HTML."""
    start = data[:_ROOT_WITHIN].replace(b"\0", b"").lstrip(_BOMS_AND_SPACES)  # without NULs, UTF-16 reads as ASCII
    if not start.startswith(b"<"):
        return None
    root = _START_TAG.search(_COMMENT.sub(b"", start))
    if root is None:  # there is only a doctype or a comment so far
        return "html"
    if _WORDPRESS_NAMESPACE.search(root["attributes"]):
        return "wxr"
    return root["name"].decode().lower()


def is_site_export(data: bytes) -> bool:
    return kind_of(data) in ("wxr", "urlset", "sitemapindex")


def read_site_export(file: InputFile, data: bytes, rules: ColumnRules) -> UserTable:
    """The articles of an export or a news sitemap. Any other XML or HTML gets an error that says what it is.

    A sound file without articles raises NoSuchColumn, so that the caller can skip it if it is an optional file.
    A broken download raises a plain InputError, which is never skipped.
    """
    kind = kind_of(data)
    if kind == "sitemapindex":
        raise NoSuchColumn(f"{file} is an index of sitemaps, without articles. Give the news sitemap that it names.")
    if kind in ("rss", "feed", "rdf"):
        raise NoSuchColumn(f"{file} is a feed, not a table. Read it with `dnr recommend --news`, or export a table.")
    if not is_site_export(data):
        raise InputError(f"{file} is a web or error page, not a table.")
    rows = RowCollector(file, rules, is_news=True)
    for text in markup.documents(str(file), data):  # several, if files were joined, as by `cat *.xml`
        root = markup.parse(text)
        if root is None:  # not XML, such as stray text between two documents
            continue
        if not _ROOT_END_TAG.search(text):
            raise InputError(f"{file} is cut off. Export or download it again.")
        articles = _wordpress_posts(root) if kind == "wxr" else _sitemap_articles(file, root)
        for element, row in articles:
            rows.add(line=element.sourceline or 1, row=row)
    if not rows.count and kind == "wxr":
        raise NoSuchColumn(f"{file} is a WordPress export without posts. Export it again, and choose Posts.")
    if not rows.count:
        raise NoSuchColumn(f"{file} is a sitemap without titles. Give the site's news sitemap, or a table.")
    return rows.table()


def _text(element: Element, path: str) -> str:
    """The text of the first element at `path`, or an empty string. In a path, `{*}` stands for any namespace."""
    child = element.find(path)
    return "" if child is None else "".join(child.itertext()).strip()


def _wordpress_posts(root: Element) -> Iterator[tuple[Element, Row]]:
    for item in root.iter("item"):
        # content:encoded and excerpt:encoded differ only in their namespace.
        texts = {"excerpt": "", "content": ""}
        for child in item.iterfind("{*}encoded"):
            part = "excerpt" if "excerpt" in child.tag else "content"  # lxml's `tag` includes the namespace
            texts[part] = child.text or ""
        categories = _terms(item, "category")
        time = _text(item, "{*}post_date_gmt")
        if not time or time.startswith(_ZERO_DATE):
            time = _text(item, "pubDate") or _text(item, "{*}post_date")
        post = {
            # The keys are WordPress's own names, which are later matched to our columns like any table's headers.
            "post_id": _text(item, "{*}post_id") or _text(item, "guid"),
            "title": _text(item, "title"),
            "link": _text(item, "link"),
            "excerpt": texts["excerpt"],
            "content": texts["content"],
            "post_date_gmt": time,
            "category": categories[0] if categories else "",  # our news table has one category for each article
            "tags": _terms(item, "post_tag"),
            "post_status": _text(item, "{*}status"),
            "post_type": _text(item, "{*}post_type"),
            "post_password": _text(item, "{*}post_password"),
        }
        yield item, post


def _terms(item: Element, taxonomy: str) -> list[str]:
    """A post's categories or tags. Both are `<category>` elements, whose attribute `domain` names the taxonomy."""
    terms = (term for term in item.iterfind("category") if term.get("domain", "category") == taxonomy)
    return [markup.unescaped(term.text or "") for term in terms]


def _sitemap_articles(file: InputFile, root: Element) -> Iterator[tuple[Element, Row]]:
    entries = root.findall("{*}url")
    titled = [entry for entry in entries if _text(entry, "{*}news/{*}title")]
    if 0 < len(titled) < len(entries):  # if no entry has a title, the caller raises an error
        progress.note(f"{len(entries) - len(titled):,} addresses in {file} have no news title, and were left out.")
    for entry in titled:
        title = markup.unescaped(_text(entry, "{*}news/{*}title"))
        article = {
            "news_id": _text(entry, "{*}loc"),
            "url": _text(entry, "{*}loc"),
            "title": " ".join(title.split()),
            "time": _text(entry, "{*}news/{*}publication_date"),
            "keywords": _text(entry, "{*}news/{*}keywords"),
        }
        yield entry, article
