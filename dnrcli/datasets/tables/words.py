"""Patterns for the words that other tools write in cells and in the names of files."""

import re

from dnrcli.datasets.tables.columns import keys_of

NEWS_FILE = r"(news|articles?|items?|stories|posts)"
"""A word in the name of a table of articles."""
LOG_FILE = r"(clicks?|impressions?|events?|interactions?|page_?views?)"
"""A word in the name of a log."""
LABELLED_ID = r".-[01]$"
"""A candidate with its label, as MIND writes it: N12-1 was clicked, and N12-0 was not."""

# The first alternative is the empty text. The last is a phrase in brackets, such as `(not set)`.
_NOTHING = r"|null|none|nil|nan|#?n/?a|<na>|\\n|-+|undefined|[(<\[](?:not set|not provided|none|null|blank|empty)[)>\]]"
NO_VALUE = rf"(?i)^(?:{_NOTHING})$"
"""An empty cell, in any tool's spelling."""
ANONYMOUS = (
    rf"(?i)^(?:{_NOTHING}|-1|\?|false|[(<\[$]?(?:unknown|anon|anonym|anonymous|guest)(?:[ _-]?(?:user|visitor))?[)>\]]?"
    r"|nobody|unset|not[ _-]?(?:set|available|logged[ _-]?in)|logged[ _-]?out|\(other\)|\[object object\]"
    r"|0{8}(?:-?0{4}){3}-?0{12})$"  # a UUID of zeros
)
"""An id that stands for an anonymous reader. Python and polars both accept this pattern."""


# Kinds of event. `keys_of` keeps only lower-case letters and digits, so `$pageview` and `Page View` match `page_view`.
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
    return re.search(rf"(?<![a-z]){pattern}(?![a-z])", name.lower()) is not None
