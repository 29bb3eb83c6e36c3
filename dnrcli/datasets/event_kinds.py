"""Decides which rows of the user's log are clicks, which show an article, and which are other events.

A "showing" is an event in which an article was shown. A "read" is an event such as `page_view`, which may be a click.
Words are compared by their `key`: in lower case, with only letters and digits.
`table.source` gives the file's own name for each of our columns.
"""

from typing import Literal

import polars as pl

from dnrcli import progress
from dnrcli.datasets.tables.columns import key, listed
from dnrcli.datasets.tables.table import UserTable
from dnrcli.datasets.tables.words import CLICK_EVENTS, EVENTS, OTHER_EVENTS, READ_EVENTS, SHOWN_EVENTS
from dnrcli.errors import InputError

_NO = ("false", "no", "n", "f")
_CLICKED_LABELS = ("true", "yes", "y", "t", "clicked", "click")
_UNCLICKED_LABELS = (*_NO, "", "null", "\\n")  # MySQL writes \N for null
_UNCLICKED_EVENTS = ("0", "-1", *_NO)  # in the column `event`, these mean shown and not clicked
_AMBIGUOUS_HEADERS = ("type", "kind", "activity")  # such a column may hold the kind of article, not the kind of event


def event_kind(word: str) -> Literal["click", "impression"] | None:
    """None if the word is not clearly either. For example, `view` is a click in some tools and a showing in others."""
    may_be_click = key(word) in CLICK_EVENTS or key(word) in READ_EVENTS
    may_be_showing = key(word) in SHOWN_EVENTS
    if may_be_click and not may_be_showing:
        return "click"
    if may_be_showing and not may_be_click:
        return "impression"
    return None


def showing_kinds(kinds: list[str]) -> list[str]:
    """Those kinds of event that mean that an article was shown."""
    return [kind for kind in kinds if key(kind) in SHOWN_EVENTS or kind.lower() in _UNCLICKED_EVENTS]


def clicked_column(table: UserTable) -> pl.Series | None:
    """For each row: True for a click, False for a showing, and null for any other event.

    None means that the table does not tell kinds of row apart, so that every row is a click.
    """
    if table.has("event") and table.rules.is_click_when_column(table.source["event"]):  # the user gave --click-when
        return _clicked_by_event(table, table.rules.click_values)
    if table.has("label"):
        return _clicked_by_label(table)
    if not table.has("event"):
        return None
    click_kinds = _guess_click_kinds(table)
    return None if click_kinds is None else _clicked_by_event(table, click_kinds)


def _guess_click_kinds(table: UserTable) -> list[str] | None:
    """The values of the column `event` that are clicks. None if every row is a click."""
    kinds = _event_column(table).unique(maintain_order=True).to_list()
    clicks = [kind for kind in kinds if key(kind) in CLICK_EVENTS]
    reads = [kind for kind in kinds if key(kind) in READ_EVENTS]
    showings = showing_kinds(kinds)
    others = [kind for kind in kinds if key(kind) in OTHER_EVENTS]

    # Beside `click`, a `view` is a showing. But beside `click` and `page_view`, either could be the click.
    if clicks and all(kind in showings for kind in reads):
        unknown_kinds = [kind for kind in kinds if key(kind) not in EVENTS and kind not in showings]
        _note_unknown_kinds(table, unknown_kinds)
        return clicks
    if showings and not reads and len(showings) + len(others) == len(kinds):
        return []  # the clicks are in another table
    has_one_kind_of_read = reads == kinds and len(set(map(key, reads))) <= 1
    has_no_known_kind = not (clicks or reads or showings or others)
    is_about_articles = has_no_known_kind and key(table.source["event"]) in _AMBIGUOUS_HEADERS
    if has_one_kind_of_read or is_about_articles:
        return None
    raise _unclear(table, "event", kinds)


def _note_unknown_kinds(table: UserTable, kinds: list[str]) -> None:
    if any(kinds):  # empty cells are not worth a note
        column = table.source["event"]
        progress.note(
            f"{table.file}: {listed(kinds, most=8)} in the column {column} did not count as clicks. "
            f"To choose the clicks, repeat --click-when {column}=VALUE."
        )


def _event_column(table: UserTable) -> pl.Series:
    """Each row's kind of event, as text in lower case. It may be empty."""
    return table.ids("event", filled=False).str.to_lowercase()


def _clicked_by_event(table: UserTable, click_kinds: list[str]) -> pl.Series:
    events = _event_column(table)
    kinds = events.unique(maintain_order=True).to_list()
    showings = showing_kinds(kinds)
    is_click = events.is_in(click_kinds)
    has_only_showings = len(showings) == len(kinds)
    if click_kinds and not is_click.any() and not has_only_showings:
        raise _unclear(table, "event", kinds)
    is_showing = events.is_in(showings)
    if table.has("impression_id"):  # any event that names a list shows that its article was in that list
        is_showing |= table.optional_ids("impression_id").is_not_null()
    is_other_event = ~is_click & ~is_showing
    return is_click.set(is_other_event, None)


def _clicked_by_label(table: UserTable) -> pl.Series:
    """A label is a number, which is a click if it is above 0, or a word such as `yes`."""
    labels = table.text("label").str.to_lowercase()
    by_number = table.numbers("label").fill_nan(0) > 0  # null where the label is not a number
    meanings = dict.fromkeys(_CLICKED_LABELS, True) | dict.fromkeys(_UNCLICKED_LABELS, False)
    is_click = by_number.fill_null(labels.replace_strict(meanings, default=None))
    if is_click.has_nulls():
        raise _unclear(table, "label", labels.unique(maintain_order=True).to_list())
    return is_click


def _unclear(table: UserTable, name: str, values: list[str]) -> InputError:
    column = table.source[name]
    return InputError(
        f"{table.file}: it is unclear which rows are clicks. The column {column} holds: {listed(values, most=8)}.\n"
        f"Say which with --click-when {column}=VALUE."
    )
