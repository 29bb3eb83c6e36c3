"""Cleans a table of WordPress's posts. It may come from the REST API, the database, or the export file."""

import re
from collections import Counter
from dataclasses import replace

import polars as pl

from dnrcli.datasets import markup
from dnrcli.datasets.tables.columns import is_wordpress
from dnrcli.datasets.tables.nested import Row, is_objects
from dnrcli.datasets.tables.table import UserTable

# "inherit" is the status of attachments and revisions.
_UNPUBLISHED_STATUSES = ("draft", "auto-draft", "pending", "private", "future", "trash", "inherit")
# The types of post that are not articles. WordPress's own begin with wp_, and those of the plugin ACF with acf-.
_OTHER_POST_TYPES = (
    r"^(attachment|page|revision|nav_menu_item|custom_css|customize_changeset|oembed_cache|wp_.*|acf-.*)$"
)
_SHORTCODE = re.compile(  # Matches [gallery ids="1,2"] or [/caption].
    r"""
    \[ /?
    (?:caption|gallery|embed|audio|video|playlist) \b
    [^\[\]]*    # the attributes: any text without square brackets
    \]
    """,
    re.VERBOSE,
)


def with_term_names(post: Row) -> Row:
    """A post from the REST API, with the keys `category` and `tags`. Any other object is unchanged.

    The API gives categories and tags as numbers, and adds their names only if it is asked with `?_embed`.
    Without names, the category's number serves as its name. But tags that are only numbers are dropped, because dnr
    shows tags to people and matches them with words.
    """
    title = post.get("title")
    is_from_api = isinstance(title, dict) and "rendered" in title
    if not is_from_api:
        return post
    dropped_keys = ("_embedded", "_links", "categories", "tags")
    row = {name: value for name, value in post.items() if name not in dropped_keys}
    categories = _embedded_names(post, "category") or _as_list(post.get("categories"))
    if categories:
        row.setdefault("category", categories[0])  # dnr has only one category for each article
    tags_as_words = [tag for tag in _as_list(post.get("tags")) if isinstance(tag, str)]
    row["tags"] = _embedded_names(post, "post_tag") or tags_as_words
    return row


def _embedded_names(post: Row, taxonomy: str) -> list[str]:
    """The names of the post's categories or tags. `wp:term` holds a list of terms for each taxonomy."""
    embedded = post.get("_embedded")
    if not isinstance(embedded, dict):
        return []
    terms: list[Row] = []
    for group in _as_list(embedded.get("wp:term")):
        if is_objects(group):  # a list of JSON objects
            terms += group
    return [markup.unescaped(str(term.get("name", ""))) for term in terms if term.get("taxonomy") == taxonomy]


def _as_list(value: object) -> list[object]:
    return value if isinstance(value, list) else []


def published_posts(table: UserTable) -> UserTable:
    """Drop drafts, pictures and menus from a WordPress table, and make its text plain. Other tables stay as is."""
    # `is_log` means that the table has readers' events, and not articles.
    if table.is_log or not is_wordpress(table.header):
        return table
    is_hidden = pl.repeat(False, table.rows.height, eager=True)
    if table.has("status"):
        is_hidden |= table.text("status").str.to_lowercase().is_in(_UNPUBLISHED_STATUSES)
    if table.has("post_type"):
        is_hidden |= table.text("post_type").str.to_lowercase().str.contains(_OTHER_POST_TYPES)
    if table.has("password"):  # a post with a password is not public
        is_hidden |= table.text("password") != ""
    table = table.where(~is_hidden)
    texts = [_plain_text(table.text(name)) for name in ("title", "abstract", "body") if table.has(name)]
    # `left_out` counts the dropped rows by their reason, for a note to the user.
    left_out = table.left_out + Counter({"drafts, pages and attachments": int(is_hidden.sum())})
    return replace(table, rows=table.rows.with_columns(texts), left_out=left_out)


def _plain_text(column: pl.Series) -> pl.Series:
    """Without HTML, and without WordPress's shortcodes, such as `[gallery]`."""
    cells = [markup.text_of_html(_SHORTCODE.sub(" ", cell)) for cell in column]
    return pl.Series(column.name, cells, pl.String)
