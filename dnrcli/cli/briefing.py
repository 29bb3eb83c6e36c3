"""A briefing on a terminal, in about four lines a story."""

import sys
from typing import Literal

from rich.padding import Padding
from rich.style import Style as TextStyle
from rich.text import Text

from dnrcli import progress
from dnrcli.briefing import rendering
from dnrcli.briefing.briefing import Briefing, Item
from dnrcli.cli.console import make_console, show
from dnrcli.reports.table import plain, web_link

Style = Literal["table", "json", "csv", "markdown", "html", "atom"]

_RENDERINGS = {"csv": rendering.csv, "markdown": rendering.markdown, "html": rendering.page, "atom": rendering.atom}
_ALSO = 2  # other articles of a story that get a line
_INDENT = 9  # an id and two spaces


def print_briefing(briefing: Briefing, style: str) -> None:
    if style in ("json", "csv"):  # they have no room for notes
        for note in briefing.notes:
            progress.note(note)
    if style == "table":
        _draw(briefing)
    elif style == "json":
        show(style, briefing.items, [], "")
    else:
        sys.stdout.write(_RENDERINGS[style](briefing))
    sys.stdout.flush()


def _headline(item: Item, bold: bool = False) -> Text:
    return Text(plain(item["title"]), TextStyle(bold=bold, link=web_link(item["url"]) or None))


def _draw(briefing: Briefing) -> None:
    console = make_console(stderr=False)

    def line(*parts: str | Text, style: str = "dim") -> None:
        console.print(Text.assemble(" " * _INDENT, *parts, style=style), no_wrap=True, overflow="ellipsis")

    for section in briefing.sections:
        if heading := briefing.heading(section):
            console.print(plain(heading), style="bold underline")
        for item in section.items:
            title = Text.assemble(("Update: " if item["update"] else "", "yellow"), _headline(item, bold=True))
            first, *rest = title.wrap(console, max(20, console.width - _INDENT))
            console.print(Text.assemble((f"{item['id']}  ", "cyan"), first), soft_wrap=True)
            for wrapped in rest:
                console.print(Padding.indent(wrapped, _INDENT))
            line(plain(" · ".join(filter(None, (item["reason"], rendering.origin(item), item["verdict"])))))
            if item["earlier_title"]:
                line(plain(f"edited; it was: {item['earlier_title']}"))
            if link := web_link(item["url"]):  # never broken, so that any terminal can open it
                console.print(" " * _INDENT + plain(link), style="dim", soft_wrap=True)
            for other in item["also"][:_ALSO]:
                line("+ ", _headline(other), style="")
            if len(item["also"]) > _ALSO:
                line(f"+ {len(item['also']) - _ALSO:,} other articles on this story")
        if section.footer:
            line(section.footer, style="italic")
        console.print()
    for remark in briefing.remarks:
        console.print(plain(remark), style="yellow", soft_wrap=True)
    console.print(plain(briefing.summary), style="dim", soft_wrap=True)
