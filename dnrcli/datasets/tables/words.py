"""Patterns for the words that other tools write in cells and in the names of files."""

import re

from dnrcli.datasets.tables.columns import keys_of

NEWS_FILE = r"(news|articles?|items?|stories|posts)"
"""A word in the name of a table of articles."""
LOG_FILE = r"(clicks?|impressions?|events?|interactions?|page_?views?)"
"""A word in the name of a log."""
LABELLED_ID = r".-[01]$"
"""A candidate with its label, as MIND writes it: N12-1 was clicked, and N12-0 was not."""

_OPENING_BRACKET = r"[(<\[]"
_CLOSING_BRACKET = r"[)>\]]"
_NOTHING = "|".join(
    [
        "",  # the empty text
        "null|none|nil|nan",
        "#?n/?a|<na>",  # NA, N/A, #N/A or <NA>
        r"\\n",  # \N, which databases write for NULL
        "-+",  # one or more dashes
        "undefined",
        f"{_OPENING_BRACKET}(?:not set|not provided|none|null|blank|empty){_CLOSING_BRACKET}",  # such as (not set)
    ]
)
NO_VALUE = rf"(?i)^(?:{_NOTHING})$"
"""An empty cell, in any tool's spelling."""

_GAP = "[ _-]?"  # between two words: a space, an underscore, a dash or nothing
_GUEST = f"(?:unknown|anon|anonym|anonymous|guest)(?:{_GAP}(?:user|visitor))?"  # such as guest or anonymous_user
_OPENING_BRACKET_OR_DOLLAR = r"[(<\[$]"
_NOBODY = "|".join(
    [
        _NOTHING,
        r"-1|\?|false",
        f"{_OPENING_BRACKET_OR_DOLLAR}?{_GUEST}{_CLOSING_BRACKET}?",  # such as guest, (unknown) or $anonymous
        "nobody|unset",
        f"not{_GAP}(?:set|available|logged{_GAP}in)",
        f"logged{_GAP}out",
        r"\(other\)",  # Google Analytics writes this for values that it has merged
        r"\[object object\]",  # JavaScript's text for an object
        "0{8}(?:-?0{4}){3}-?0{12}",  # a UUID of zeros, with or without its dashes
    ]
)
ANONYMOUS = rf"(?i)^(?:{_NOBODY})$"
"""An id that stands for an anonymous reader. Python and polars both accept this pattern."""


# Kinds of event. `keys_of` keeps only lower-case letters and digits, so `$pageview` and `Page View` match `page_view`.
# `view` is among both the reads and the showings, because it means a click in some tools and a showing in others.
CLICK_EVENTS = keys_of(
    "click clicked clicks tap tapped select select_content select_item article_click article_clicked item_click "
    "item_clicked recommendation_click recommendation_clicked teaser_click"
)
READ_EVENTS = keys_of(  # these count as clicks in a log that has no other kind of event
    "view views viewed read reads open opened page_view page_views page_viewed screen_view article_view article_viewed "
    "article_read view_item detail_view detail_page_view visit"
)
SHOWN_EVENTS = keys_of(
    "impression impressions impressed imp shown show view views viewed seen display displayed exposure exposed expose "
    "inview visible served ranking view_item_list view_promotion article_impression item_impression "
    "recommendation_impression recommendation_shown teaser_impression"
)
OTHER_EVENTS = keys_of(
    "scroll share shares like likes dislike dislikes bookmark bookmarks comments hover track identify page_ping "
    "page_leave heartbeat session_start user_engagement purchase purchases subscribe login"
)
EVENTS = CLICK_EVENTS | READ_EVENTS | SHOWN_EVENTS | OTHER_EVENTS


def holds_word(name: str, pattern: str) -> bool:
    """Whether `pattern` matches a whole word of the name: `app-clicks.csv` holds `app` and `clicks`, but not `lick`."""
    no_letter_before = "(?<![a-z])"
    no_letter_after = "(?![a-z])"
    return re.search(no_letter_before + pattern + no_letter_after, name.lower()) is not None
