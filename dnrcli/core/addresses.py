"""When two links or paths are the same article. Tables, feeds and the service all use this rule.

Two addresses are the same only if that is near certain. An unknown parameter may name the article, so it counts.

>>> address("https://www.Paper.example/flood/?utm_source=mail") == address("http://paper.example/flood")
True
>>> address("/read?docid=101") == address("/read?docid=102")
False
"""

import re
from urllib.parse import unquote

import polars as pl

ADDRESS = r"(?i)^(?:https?://|/|(?:[a-z0-9-]+\.)+[a-z]{2,}(?::\d+)?/)"
"""How a link or a path begins. Python and polars both accept this pattern."""

_TRACKING_NAMES = (
    r"(?:utm|mtm|pk|hsa|itm)_\w+|at_(?:medium|campaign\w*|custom\d|link_\w+|ptr_\w+|format|bbc_team)"
    r"|ns_(?:campaign|mchannel|source|linkname|fee)|wt[._]mc(?:_id)?|gad_(?:source|campaignid)|mc_[ce]id"
    r"|(?:fb|g|d|ms|tw|tt|y)clid|msclkid|[gw]braid|gclsrc|srsltid|igshid|mibextid|li_fat_id|mkt_tok|_hsenc|_hsmi|_ga|_gl"
    r"|ocid|cmpid|smid|smtyp|xtor|ref_src|traffic_source|echobox|guccounter|guce_referrer\w*"
)
_TRACKING = re.compile(rf"(?i)(?:amp;)?(?:(?:{_TRACKING_NAMES})(?:=|$)|(?:mod|ref|source|src|cmp|from)=rss)")
_BEGINNING = re.compile(ADDRESS)
_SCHEME = re.compile(r"(?i)^(?:https?:)?//")
_SAME_HOST = re.compile(r"^(?:www|m)\.(?=.*\.)|:(?:80|443)$")
_ESCAPED_SEPARATOR = re.compile(r"(?i)%(2[356BF]|3[BDF])")  # of # % & + / ; = ?
_ROUTE_STARTS = ("/", "!")  # a fragment such as #/story/12 names a page, not a place in one
_TEXT_FRAGMENT = ":~:"  # what a browser adds to highlight some words


def is_address(text: str) -> bool:
    return "/" in text and _BEGINNING.match(text) is not None


def without_tracking(link: str) -> str:
    """As written, but for its tracking parameters. A fragment stays, unless it is such a parameter."""
    page, _, fragment = link.partition("#")
    fragment = _without_parameters(fragment.partition(_TEXT_FRAGMENT)[0])
    if fragment and not _TRACKING.match(fragment):
        return f"{_without_parameters(page)}#{fragment}"
    return _without_parameters(page)


def _without_parameters(page: str) -> str:
    path, _, query = page.partition("?")
    kept = [parameter for parameter in query.split("&") if parameter and not _TRACKING.match(parameter)]
    return f"{path}?{'&'.join(kept)}" if kept else path


def clean_id(text: str) -> str:
    """An address without its tracking parameters and its fragment, unless that is a route. Other ids are unchanged."""
    if not is_address(text):
        return text
    link = without_tracking(text)
    page, _, fragment = link.partition("#")
    return link if fragment.startswith(_ROUTE_STARTS) else page


def address(link: str) -> str:
    """The one spelling that all spellings of a link share. The fragment counts: a live blog's entries differ in it."""
    return "".join(_host_and_page(link))


def _host_and_page(link: str) -> tuple[str, str]:
    """The host is empty for a path, and the page is empty for a front page."""
    rest, mark, fragment = _SCHEME.sub("", without_tracking(link.strip())).partition("#")
    rest, _, query = rest.partition("?")
    host, slash, path = rest.partition("/")
    page = (slash + path).rstrip("/")
    if query:
        parameters = sorted(query.split("&"), key=lambda parameter: parameter.partition("=")[0])
        page += "?" + "&".join(parameters)
    return _SAME_HOST.sub("", host.lower()), _unescaped(page + mark + fragment)


def _unescaped(page: str) -> str:
    """`caf%C3%A9` is `café`, but `%2F` is no `/`, and bytes that are not UTF-8 stay apart."""
    if "%" not in page:
        return page
    protected = _ESCAPED_SEPARATOR.sub(lambda escape: f"%25{escape[1].upper()}", page)
    return unquote(protected, errors="backslashreplace")


class Addresses:
    """The known articles, by their links and by those of their ids that are addresses."""

    def __init__(self, news: pl.DataFrame) -> None:
        self._ids: set[str] = set()
        self._by_id = _Pages()
        self._by_url = _Pages()
        url = pl.col("url").cast(pl.String) if "url" in news.columns else pl.lit(None, pl.String)
        rows = news.select(pl.col("news_id").cast(pl.String), url=url)
        for news_id, link in rows.filter(pl.any_horizontal(pl.all().str.contains(ADDRESS))).iter_rows():
            self.add(news_id, link)

    def add(self, news_id: str, url: str | None) -> None:
        """An article's earlier links go on meaning it."""
        if is_address(news_id):
            self._ids.add(news_id)
            self._by_id.add(news_id, news_id)
        if url and is_address(url):
            self._by_url.add(news_id, url)

    def find(self, text: str) -> str | None:
        """The known article with this very address, fragment included. None if there is none, or several."""
        if text in self._ids:
            return text
        host, page = _host_and_page(text)
        return self._by_id.find(host, page) or (self._by_url.find(host, page) if page else None)

    def resolve(self, text: str) -> str:
        """The `news_id` of the known article that an id, path or link means. Otherwise `clean_id(text)`."""
        if not is_address(text):
            return text
        cleaned = clean_id(text)
        return self.find(text) or self.find(cleaned) or cleaned


class _Pages:
    """Articles by page and host. A path matches a link on any host, if only one article has that page."""

    def __init__(self) -> None:
        self._hosts: dict[str, dict[str, str | None]] = {}  # None where several articles share the address

    def add(self, news_id: str, link: str) -> None:
        host, page = _host_and_page(link)
        articles = self._hosts.setdefault(page, {})
        if articles.setdefault(host, news_id) != news_id:
            articles[host] = None

    def find(self, host: str, page: str) -> str | None:
        articles = self._hosts.get(page, {})
        if host in articles:
            return articles[host]
        if host:
            return articles.get("")
        found = set(articles.values())
        return found.pop() if len(found) == 1 else None
