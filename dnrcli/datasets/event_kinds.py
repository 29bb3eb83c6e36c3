"""Decides which rows of the user's log are clicks, which show an article, and which are other events.

A "showing" is an event in which an article was shown. A "read" is an event such as `page_view`, which may be a click.
Words are compared by their `key`: in lower case, with only letters and digits.
`table.source` gives the file's own name for each of our columns.
CLICK_EVENTS, READ_EVENTS, SHOWN_EVENTS and OTHER_EVENTS hold the known words of each sort, and EVENTS holds them all.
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
    """Whether the word means a click or an impression. Returns None if it could mean both, or means neither.

    For example, `view` is a click in some tools and a showing in others.
    """
    may_be_click = key(word) in CLICK_EVENTS or key(word) in READ_EVENTS
    may_be_showing = key(word) in SHOWN_EVENTS
    if may_be_click and not may_be_showing:
        return "click"
    if may_be_showing and not may_be_click:
        return "impression"
    return None


def showing_kinds(kinds: list[str]) -> list[str]:
    """The `kinds` that mean that an article was shown. A kind is a distinct value of the column `event`."""
    # The second test does not use `key`, which would turn "-1" into "1".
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

    # In a log with `click` and `view`, the `view` is taken as a showing, because that word is in both lists.
    # A log with `click` and `page_view` is unclear, because `page_view` is only a read and could be the click too.
    reads_can_be_showings = all(kind in showings for kind in reads)
    if clicks and reads_can_be_showings:
        unknown_kinds = [kind for kind in kinds if key(kind) not in EVENTS and kind not in showings]
        _note_unknown_kinds(table, unknown_kinds)
        return clicks
    has_only_showings_and_others = len(showings) + len(others) == len(kinds)
    if showings and not reads and has_only_showings_and_others:
        return []  # the clicks are in another table
    distinct_reads = {key(kind) for kind in reads}  # `page_view` and `pageview` are the same
    all_are_reads = reads == kinds
    has_only_one_kind_of_read = all_are_reads and len(distinct_reads) <= 1  # then those reads are the clicks
    has_no_known_kind = not (clicks or reads or showings or others)
    # A column such as `type` with values such as `video` describes the article, so it does not tell rows apart.
    is_about_articles = has_no_known_kind and key(table.source["event"]) in _AMBIGUOUS_HEADERS
    if has_only_one_kind_of_read or is_about_articles:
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
    return table.ids("event", filled=False).str.to_lowercase()  # `ids` reads any column as text


def _clicked_by_event(table: UserTable, click_kinds: list[str]) -> pl.Series:
    """For each row: True if its event is one of `click_kinds`, False for a showing, and otherwise null."""
    events = _event_column(table)
    kinds = events.unique(maintain_order=True).to_list()
    showings = showing_kinds(kinds)
    is_click = events.is_in(click_kinds)
    has_only_showings = len(showings) == len(kinds)
    # If no row has a kind that was named as a click, the name is probably wrong. But a table of only showings is fine,
    # because its clicks are in another table.
    if click_kinds and not is_click.any() and not has_only_showings:
        raise _unclear(table, "event", kinds)
    is_showing = events.is_in(showings)
    if table.has("impression_id"):  # if any event has a list's id, its article must have been shown in that list
        is_showing |= table.optional_ids("impression_id").is_not_null()
    is_other_event = ~is_click & ~is_showing
    return is_click.set(is_other_event, None)


def _clicked_by_label(table: UserTable) -> pl.Series:
    """A label is a number, which is a click if it is above 0, or a word such as `yes`."""
    labels = table.text("label").str.to_lowercase()
    by_number = table.numbers("label").fill_nan(0) > 0  # null where the label is not a number
    meanings = dict.fromkeys(_CLICKED_LABELS, True) | dict.fromkeys(_UNCLICKED_LABELS, False)
    by_word = labels.replace_strict(meanings, default=None)  # null where the label is not a known word
    is_click = by_number.fill_null(by_word)
    if is_click.has_nulls():
        raise _unclear(table, "label", labels.unique(maintain_order=True).to_list())
    return is_click


def _unclear(table: UserTable, name: str, values: list[str]) -> InputError:
    column = table.source[name]
    return InputError(
        f"{table.file}: it is unclear which rows are clicks. The column {column} holds: {listed(values, most=8)}.\n"
        f"Say which with --click-when {column}=VALUE."
    )
