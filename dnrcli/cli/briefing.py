"""Prints a briefing, which is a reader's list of stories. On a terminal, each story takes about four lines."""

import sys
from typing import Literal

from rich.console import Console
from rich.padding import Padding
from rich.style import Style as TextStyle
from rich.text import Text

from dnrcli import progress
from dnrcli.briefing import rendering
from dnrcli.briefing.briefing import Briefing, Item
from dnrcli.briefing.phrases import counted
from dnrcli.cli.console import make_console, print_json
from dnrcli.reports.table import safe_line, web_link

Style = Literal["table", "json", "csv", "markdown", "html", "atom"]

_RENDERINGS = {"csv": rendering.csv, "markdown": rendering.markdown, "html": rendering.page, "atom": rendering.atom}
_OTHER_ARTICLES_SHOWN = 2  # of one story; the rest are only counted
_INDENT = 9  # characters: an id of seven, and two spaces
_MIN_TITLE_WIDTH = 20


def print_briefing(briefing: Briefing, style: str) -> None:
    if style in ("json", "csv"):  # these formats have no place for notes, so the notes go to stderr
        for note in briefing.notes:
            progress.note(note)
    if style == "table":
        _draw(briefing)
    elif style == "json":
        print_json(briefing.items)
    else:
        sys.stdout.write(_RENDERINGS[style](briefing))
    sys.stdout.flush()


def _draw(briefing: Briefing) -> None:
    console = make_console(stderr=False)
    for section in briefing.sections:
        heading = briefing.heading(section)
        if heading:
            console.print(safe_line(heading), style="bold underline")  # `safe_line` removes control characters
        for item in section.items:
            _draw_story(console, item)
        if section.footer:
            _draw_detail(console, section.footer, style="italic")
        console.print()
    for remark in briefing.remarks:  # the feeds that could not be read, and the notes
        console.print(safe_line(remark), style="yellow", soft_wrap=True)
    console.print(safe_line(briefing.summary), style="dim", soft_wrap=True)


def _draw_story(console: Console, item: Item) -> None:
    _draw_title(console, item)
    for note in rendering.story_notes(item):
        console.print(Padding.indent(Text(safe_line(note)), _INDENT))
    sources_and_time = rendering.origin(item)
    facts = [item["reason"], sources_and_time, item["verdict"]]  # the verdict is the reader's feedback, if any
    facts_line = " · ".join(fact for fact in facts if fact)
    _draw_detail(console, safe_line(facts_line))
    if item["earlier_title"]:
        _draw_detail(console, safe_line(f"edited; it was: {item['earlier_title']}"))
    link = web_link(item["url"])  # empty if the URL is not a web address
    if link:  # it is printed without line breaks, so that any terminal can open it
        console.print(" " * _INDENT + safe_line(link), style="dim", soft_wrap=True)
    other_articles = item["also"]  # more articles on the same story
    for other_article in other_articles[:_OTHER_ARTICLES_SHOWN]:
        _draw_detail(console, "+ ", _linked_headline(other_article), style="")
    not_shown = len(other_articles) - _OTHER_ARTICLES_SHOWN
    if not_shown > 0:
        _draw_detail(console, f"+ {counted(not_shown, 'other article')} on this story")


def _draw_title(console: Console, item: Item) -> None:
    """The story's id and its headline. A long headline continues on indented lines."""
    update_label = "Update: " if item["update"] else ""  # an update continues a story of the last days
    title = Text.assemble((update_label, "yellow"), _linked_headline(item, bold=True))
    title_width = max(_MIN_TITLE_WIDTH, console.width - _INDENT)
    first_line, *more_lines = title.wrap(console, title_width)
    id_label = f"{item['id']}  "
    console.print(Text.assemble((id_label, "cyan"), first_line), soft_wrap=True)
    for line in more_lines:
        console.print(Padding.indent(line, _INDENT))


def _draw_detail(console: Console, *parts: str | Text, style: str = "dim") -> None:
    """One indented line, which is cut off at the terminal's edge."""
    console.print(Text.assemble(" " * _INDENT, *parts, style=style), no_wrap=True, overflow="ellipsis")


def _linked_headline(item: Item, bold: bool = False) -> Text:
    link = web_link(item["url"]) or None
    return Text(safe_line(item["title"]), TextStyle(bold=bold, link=link))
