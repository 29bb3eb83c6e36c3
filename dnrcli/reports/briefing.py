"""A reading list for people."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from dnrcli.reports.table import Table, markdown_text, plain, web_link

COLUMNS = ("id", "news_id", "title", "url", "score", "reason", "feed", "other_sources", "time", "abstract")
Items = Sequence[Mapping[str, Any]]


def origin(item: Mapping[str, Any]) -> str:
    others = item["other_sources"]
    also = f"{others} other source{'s' * (others > 1)}" if others else ""
    time = f"{item['time'][:16].replace('T', ' ')} UTC" if item["time"] else ""
    return " · ".join(filter(None, (item["feed"], also, time)))


def table(items: Items, summary: str) -> Table:
    def lines(item: Mapping[str, Any]) -> str:
        return "\n".join(filter(None, map(plain, (item["title"], item["reason"], origin(item), web_link(item["url"])))))

    rows = [[item["id"], f"{item['score']:.2f}", lines(item)] for item in items]
    return Table(["Id", "Score", "Article"], rows, caption=summary, text_columns=3)


def markdown(items: Items, summary: str) -> str:
    lines = ["# Reading list", "", markdown_text(summary), ""]
    for number, item in enumerate(items, 1):
        title, link = markdown_text(item["title"]), web_link(item["url"])
        facts = " · ".join(filter(None, (item["reason"], origin(item), f"score {item['score']:.2f}")))
        lines.append(f"{number}. **{f'[{title}]({link})' if link else title}** `{item['id']}`  ")
        lines.append(f"    {markdown_text(facts)}")
    return "\n".join(lines) + "\n"


def page(items: Items, summary: str) -> str:
    from dnrcli.reports.pages import render

    return render("briefing.html", items=items, summary=summary, day=date.today().isoformat(), origin=origin)
