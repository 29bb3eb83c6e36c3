"""WordPress's posts as a table: from its REST API, its database, or its export file."""

import re
from collections import Counter
from dataclasses import replace
from typing import Any

import polars as pl

from dnrcli.datasets import markup
from dnrcli.datasets.tables.columns import is_wordpress, key
from dnrcli.datasets.tables.nested import Row, is_objects
from dnrcli.datasets.tables.table import UserTable

_UNPUBLISHED = ("draft", "auto-draft", "pending", "private", "future", "trash", "inherit")
_NO_ARTICLE = r"^(attachment|page|revision|nav_menu_item|custom_css|customize_changeset|oembed_cache|wp_.*|acf-.*)$"
_SHORTCODE = re.compile(r"\[/?(?:caption|gallery|embed|audio|video|playlist)\b[^\[\]]*\]")


def with_term_names(post: Row) -> Row:
    """The REST API numbers a post's categories and tags. Their names come with `?_embed`.

    A number will do for a category, but not for a tag, which is shown and matched as a word.
    """
    title = post.get("title")
    if not isinstance(title, dict) or "rendered" not in title:
        return post
    embedded = post.get("_embedded")
    groups = _as_list(embedded.get("wp:term")) if isinstance(embedded, dict) else []
    terms = [term for group in groups if is_objects(group) for term in group]

    def names(taxonomy: str) -> list[str]:
        return [markup.unescaped(str(term.get("name", ""))) for term in terms if term.get("taxonomy") == taxonomy]

    named = {name: value for name, value in post.items() if name not in ("_embedded", "_links", "categories", "tags")}
    if categories := names("category") or _as_list(post.get("categories")):
        named.setdefault("category", categories[0])
    named["tags"] = names("post_tag") or [tag for tag in _as_list(post.get("tags")) if isinstance(tag, str)]
    return named


def _as_list(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def published_posts(table: UserTable) -> UserTable:
    """Without drafts, pictures and menus, and with plain text for HTML. Any other table is unchanged."""
    if table.is_log or not is_wordpress(map(key, table.header)):
        return table
    hidden = pl.repeat(False, table.rows.height, eager=True)
    if table.has("status"):
        hidden |= table.text("status").str.to_lowercase().is_in(_UNPUBLISHED)
    if table.has("post_type"):
        hidden |= table.text("post_type").str.to_lowercase().str.contains(_NO_ARTICLE)
    if table.has("password"):
        hidden |= table.text("password") != ""
    table = table.where(~hidden)
    texts = [
        pl.Series(name, [markup.text_of_html(_SHORTCODE.sub(" ", cell)) for cell in table.text(name)], pl.String)
        for name in ("title", "abstract", "body")
        if table.has(name)
    ]
    left_out = table.left_out + Counter({"drafts, pages and attachments": int(hidden.sum())})
    return replace(table, rows=table.rows.with_columns(texts), left_out=left_out)
