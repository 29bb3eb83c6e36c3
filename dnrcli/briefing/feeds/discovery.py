"""The feed that a web page names."""

import re
from html.parser import HTMLParser

from dnrcli.briefing.archive.feeds import WEB_ADDRESS
from dnrcli.briefing.feeds.parsing import absolute

_FEED_TYPES = ("application/rss+xml", "application/atom+xml", "application/feed+json", "application/rdf+xml")
_HEAD_BYTES = 2**20  # only this much of a page's start is searched
_COMMENTS = re.compile(
    r"[ck]omm?ent"  # as in "comments", "Kommentare" and "comentarios",
    r"(?!ary|aries|ator)",  # but not "commentary" or "commentators", which are opinion pieces
    re.IGNORECASE,
)


class _Head(HTMLParser):
    """Collects a page's base address, and its links to feeds."""

    def __init__(self) -> None:
        super().__init__()
        self.base = ""
        self.feeds: list[str] = []
        self.comment_feeds: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: (value or "").strip() for name, value in attrs}
        if tag == "base":
            self.base = self.base or values.get("href", "")  # as in browsers, only the first <base> counts
        is_alternative = tag == "link" and "alternate" in values.get("rel", "").lower().split()
        if is_alternative and values.get("type", "").lower().startswith(_FEED_TYPES) and values.get("href"):
            link = values["href"]
            title = values.get("title", "")
            if _COMMENTS.search(link) or _COMMENTS.search(title):
                self.comment_feeds.append(link)
            else:
                self.feeds.append(link)


def linked_feed(page: bytes, url: str) -> str | None:
    """The address of the first feed that the page links to. A feed of comments is chosen only if there is no other."""
    head = _Head()
    html = page[:_HEAD_BYTES].decode(errors="replace")
    html = html.replace("<![", "")  # HTMLParser fails on a `<![...` section that it does not know
    head.feed(html)  # HTMLParser's method, which parses the text
    base = absolute(url, head.base) or url  # `absolute(base, link)` resolves a relative link
    addresses = [absolute(base, link) for link in head.feeds + head.comment_feeds]
    return next(filter(WEB_ADDRESS.match, addresses), None)
