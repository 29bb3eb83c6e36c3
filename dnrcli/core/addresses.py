"""Decides whether two links or paths point to the same article. Tables, feeds and the service all use this rule.

Two addresses are the same only if that is near certain. An unknown parameter may name the article, so it is compared.

>>> address("https://www.Paper.example/flood/?utm_source=mail") == address("http://paper.example/flood")
True
>>> address("/read?docid=101") == address("/read?docid=102")
False
"""

import re
from urllib.parse import unquote

import polars as pl

_HOST = r"(?:[a-z0-9-]+\.)+[a-z]{2,}"  # as in news.paper.example
_OPTIONAL_PORT = r"(?::\d+)?"  # as in :8080
ADDRESS = rf"(?i)^(?:https?://|/|{_HOST}{_OPTIONAL_PORT}/)"
"""How a link or a path begins: with `https://`, `/` or `paper.example/`. Python and polars both accept this pattern."""

# The names of the parameters that analytics and advertising tools add to links.
_TRACKING_NAMES = "|".join(
    [
        r"(?:utm|mtm|pk|hsa|itm)_\w+",  # as in utm_source
        r"at_(?:medium|campaign\w*|custom\d|link_\w+|ptr_\w+|format|bbc_team)",  # as in at_medium
        r"ns_(?:campaign|mchannel|source|linkname|fee)",
        r"wt[._]mc(?:_id)?",  # as in wt.mc_id
        r"gad_(?:source|campaignid)",
        r"mc_[ce]id",
        r"(?:fb|g|d|ms|tw|tt|y)clid",  # click ids, as in fbclid
        r"msclkid|[gw]braid|gclsrc|srsltid|igshid|mibextid|li_fat_id|mkt_tok|_hsenc|_hsmi|_ga|_gl",
        r"ocid|cmpid|smid|smtyp|xtor|ref_src|traffic_source|echobox|guccounter|guce_referrer\w*",
    ]
)
_TRACKING_PARAMETER = rf"(?:{_TRACKING_NAMES})(?:=|$)"  # a whole name, with or without a value
_FEED_PARAMETER = r"(?:mod|ref|source|src|cmp|from)=rss"  # as in source=rss
_LEFTOVER_AMP = r"(?:amp;)?"  # a parameter starts with this if the `&` before it was written as `&amp;`
_TRACKING = re.compile(rf"(?i){_LEFTOVER_AMP}(?:{_TRACKING_PARAMETER}|{_FEED_PARAMETER})")
_BEGINNING = re.compile(ADDRESS)
_SCHEME = re.compile(r"(?i)^(?:https?:)?//")  # http://, https:// or only //
_WWW_OR_MOBILE = r"^(?:www|m)\.(?=.*\.)"  # the `m.` of m.paper.example, but not of m.example, where it is the name
_DEFAULT_PORT = r":(?:80|443)$"
_OPTIONAL_HOST_PARTS = re.compile(f"{_WWW_OR_MOBILE}|{_DEFAULT_PORT}")
_SEPARATOR_CODES = "|".join(f"{ord(separator):X}" for separator in "#%&+/;=?")  # in hexadecimal: 23|25|...
_ESCAPED_SEPARATOR = re.compile(f"(?i)%(?P<code>{_SEPARATOR_CODES})")  # as in %2F
_ROUTE_STARTS = ("/", "!")  # a fragment such as #/story/12 names a page, not a place in one
_TEXT_FRAGMENT = ":~:"  # what a browser adds to highlight some words


def is_address(text: str) -> bool:
    return "/" in text and _BEGINNING.match(text) is not None


def without_tracking(link: str) -> str:
    """The link without its tracking parameters. A fragment stays, unless it is a tracking parameter too."""
    page, _, fragment = link.partition("#")
    fragment, _, _highlighted_words = fragment.partition(_TEXT_FRAGMENT)
    fragment = _without_tracking_parameters(fragment)  # a fragment may have a query too, as in #/story?utm_source=x
    if fragment and not _TRACKING.match(fragment):
        return f"{_without_tracking_parameters(page)}#{fragment}"
    return _without_tracking_parameters(page)


def _without_tracking_parameters(page: str) -> str:
    path, _, query = page.partition("?")
    parameters = [parameter for parameter in query.split("&") if parameter and not _TRACKING.match(parameter)]
    return f"{path}?{'&'.join(parameters)}" if parameters else path


def clean_id(text: str) -> str:
    """An address without its tracking parameters and its fragment. Ids that are not addresses are unchanged.

    A fragment that is a route, such as `#/story/12`, stays.
    """
    if not is_address(text):
        return text
    link = without_tracking(text)
    page, _, fragment = link.partition("#")
    return link if fragment.startswith(_ROUTE_STARTS) else page


def address(link: str) -> str:
    """A link's standard form, for comparing. It keeps the fragment, which tells a live blog's entries apart."""
    return "".join(_host_and_page(link))


def _host_and_page(link: str) -> tuple[str, str]:
    """The two parts of the standard form. A path has an empty host, and a front page has an empty page."""
    without_scheme = _SCHEME.sub("", without_tracking(link.strip()))
    without_fragment, hash_sign, fragment = without_scheme.partition("#")
    host_and_path, _, query = without_fragment.partition("?")
    host, slash, path = host_and_path.partition("/")
    page = (slash + path).rstrip("/")
    if query:
        parameters = sorted(query.split("&"), key=_parameter_name)  # so that ?a=1&b=2 equals ?b=2&a=1
        page += "?" + "&".join(parameters)
    return _OPTIONAL_HOST_PARTS.sub("", host.lower()), _unescaped(page + hash_sign + fragment)


def _parameter_name(parameter: str) -> str:
    return parameter.partition("=")[0]


def _unescaped(page: str) -> str:
    """Decode `caf%C3%A9` to `café`. Escaped separators, such as `%2F`, stay escaped."""
    if "%" not in page:
        return page
    # We escape each separator's percent sign as %25, so %2F becomes %252F. `unquote` then turns that back into %2F.
    protected = _ESCAPED_SEPARATOR.sub(lambda escape: f"%25{escape['code'].upper()}", page)
    return unquote(protected, errors="backslashreplace")  # different invalid bytes stay different


class Addresses:
    """Finds a known article by a link or path. It indexes each article's `url`, and its id if that is an address."""

    def __init__(self, news: pl.DataFrame) -> None:
        self._ids: set[str] = set()  # only the ids that are addresses
        self._by_id = _PageIndex()  # finds an article by another spelling of its id
        self._by_url = _PageIndex()  # finds an article by its `url`
        url = pl.col("url").cast(pl.String) if "url" in news.columns else pl.lit(None, pl.String)
        rows = news.select(pl.col("news_id").cast(pl.String), url=url)
        has_address = pl.any_horizontal(pl.all().str.contains(ADDRESS))
        for news_id, link in rows.filter(has_address).iter_rows():
            self.add(news_id, link)

    def add(self, news_id: str, url: str | None) -> None:
        """Index an article. If it was added before with another link, both links find it."""
        if is_address(news_id):
            self._ids.add(news_id)
            self._by_id.add(news_id, news_id)
        if url and is_address(url):
            self._by_url.add(news_id, url)

    def find(self, text: str) -> str | None:
        """The id of the article with this address, fragment included. None if there is none, or there are several."""
        if text in self._ids:
            return text
        host, page = _host_and_page(text)
        news_id = self._by_id.find(host, page)
        if news_id:
            return news_id
        # An article without a link of its own may have the front page as its `url`, so that page finds no article.
        is_front_page = not page
        return None if is_front_page else self._by_url.find(host, page)

    def resolve(self, text: str) -> str:
        """The `news_id` of the known article that an id, path or link means. Otherwise `clean_id(text)`."""
        if not is_address(text):
            return text
        cleaned = clean_id(text)
        return self.find(text) or self.find(cleaned) or cleaned  # first with the fragment, and then without it


class _PageIndex:
    """Article ids by page and host."""

    def __init__(self) -> None:
        self._id_by_page_and_host: dict[str, dict[str, str | None]] = {}  # None if several articles share the address

    def add(self, news_id: str, link: str) -> None:
        host, page = _host_and_page(link)
        id_by_host = self._id_by_page_and_host.setdefault(page, {})
        first_id = id_by_host.setdefault(host, news_id)
        if first_id != news_id:  # another article has the same address
            id_by_host[host] = None

    def find(self, host: str, page: str) -> str | None:
        id_by_host = self._id_by_page_and_host.get(page, {})
        if host in id_by_host:
            return id_by_host[host]
        if host:  # a link matches an article that is known only by its path
            return id_by_host.get("")
        # A path matches a link on any host, if only one article has that page.
        ids = set(id_by_host.values())
        return ids.pop() if len(ids) == 1 else None
