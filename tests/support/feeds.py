"""Invented feeds."""

from xml.sax.saxutils import escape

PLAIN = ("--encoder", "none")


def entry(title, link="", **more):
    return "".join(f"<{key}>{escape(text)}</{key}>" for key, text in {"title": title, "link": link, **more}.items())


def rss(*items, encoding="utf-8", name="Wire"):
    """An item is a headline, or the XML of its fields."""
    entries = "".join(f"<item>{item if item[0] == '<' else entry(item)}</item>" for item in items)
    channel = f"<channel><title>{name}</title><link>https://example.org/news/</link>{entries}</channel>"
    return f'<?xml version="1.0" encoding="{encoding}"?><rss version="2.0">{channel}</rss>'.encode(encoding)


def titles(items):
    return [item["title"] for item in items]


def all_titles(items):
    return [article["title"] for item in items for article in (item, *item["also"])]
