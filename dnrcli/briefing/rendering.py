"""A briefing as plain data, and its renderings."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from dnrcli.reports.table import markdown_text, to_csv, web_link

Item = dict[str, Any]
"""One story: its lead article, with the others in `also`."""

_COLUMNS = "id news_id title url score reason feed other_sources time abstract topic update also"


@dataclass(frozen=True)
class Section:
    topic: str
    items: list[Item]
    more: int = 0  # articles on the topic that got no place
    next_items: list[Item] = field(default_factory=list)  # the first of their stories
    elsewhere: bool = False  # whether its only articles stand under other topics

    @property
    def footer(self) -> str:
        if self.more:
            return f"{self.more:,} more"
        return (
            "" if self.items else "nothing today but what is under other topics" if self.elsewhere else "nothing today"
        )


@dataclass(frozen=True)
class Briefing:
    day: str
    summary: str
    sections: list[Section]
    problems: list[str] = field(default_factory=list)  # feeds that could not be read

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Briefing":
        return cls(**{**stored, "sections": [Section(**section) for section in stored["sections"]]})

    @property
    def items(self) -> list[Item]:
        return [item for section in self.sections for item in section.items]

    def heading(self, section: Section) -> str:
        return section.topic or ("Other interests" if len(self.sections) > 1 else "")


def as_item(
    articles: Sequence[Mapping[str, Any]],
    score: float,
    reason: str,
    topic: str = "",
    others: int = 0,
    update: bool = False,
) -> Item:
    def brief(article: Mapping[str, Any]) -> Item:
        time = article["time"] and f"{article['time']:%Y-%m-%dT%H:%M:%SZ}"
        own = {"score": round(article.get("score", score), 4)}
        return {key: article[key] for key in ("id", "news_id", "title", "url", "feed")} | {"time": time, **own}

    lead, *also = map(brief, articles)
    item = lead | {"score": round(score, 4), "reason": reason, "other_sources": others, "topic": topic}
    item |= {"abstract": articles[0]["abstract"], "update": update, "also": also}
    return {key: item[key] for key in _COLUMNS.split()}


def origin(item: Item) -> str:
    others = item.get("other_sources")
    also = f"{others} other source{'s' if others > 1 else ''}" if others else ""
    time = f"{item['time'][:16].replace('T', ' ')} UTC" if item["time"] else ""
    return " · ".join(filter(None, (item["feed"], also, time)))


def csv(briefing: Briefing) -> str:
    def flat(item: Item) -> Item:
        return item | {"also": [f"{other['title']} {other['url']}".strip() for other in item["also"]]}

    return to_csv([flat(item) for item in briefing.items], _COLUMNS.split())


def markdown(briefing: Briefing) -> str:
    def linked(item: Item) -> str:
        title, link = markdown_text(item["title"]), web_link(item["url"])
        return f"[{title}]({link})" if link else title

    lines = ["# Reading list", "", markdown_text(briefing.summary), ""]
    for section in briefing.sections:
        if heading := briefing.heading(section):
            lines += [f"## {markdown_text(heading)}", ""]
        for number, item in enumerate(section.items, 1):
            facts = " · ".join(filter(None, (item["reason"], origin(item), f"score {item['score']:.2f}")))
            lines.append(f"{number}. {'Update: ' if item['update'] else ''}**{linked(item)}** `{item['id']}`  ")
            lines.append(f"    {markdown_text(facts)}")
            lines += [f"    - {linked(other)} {markdown_text(other['feed'])}".rstrip() for other in item["also"]]
        lines += ["", f"*{section.footer}*", ""] if section.footer else [""]
    lines += [f"- Not read: {markdown_text(problem)}" for problem in briefing.problems]
    return "\n".join(lines).rstrip() + "\n"


def page(briefing: Briefing) -> str:
    from dnrcli.reports.pages import render

    return render("briefing.html", "dnrcli.briefing", briefing=briefing, origin=origin)
