"""Invented news and clicks with a planted signal, in MIND's format or as a publisher's tables.

Each reader follows two themes, and some articles appeal to everyone. A good model finds both.
"""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl

PLACES = ("Alderwick", "Brindlemoor", "Corvale", "Dunmarrow", "Eastmere", "Fennick", "Glenhollow", "Harrowgale")
_OWN_THEME = 0.7  # of the clicks in a click log
_ENDINGS = ("", "", " after a long night", " for the second time", " this week", " as crowds look on", " on Monday")


@dataclass(frozen=True)
class Story:
    theme: int
    category: str
    subcategory: str
    title: str
    place: str


def stories(count: int, rng: np.random.Generator) -> list[Story]:
    themes = [
        line.split("\t") for line in files("dnrcli.sources").joinpath("themes.txt").read_text("utf-8").splitlines()
    ]
    made = []
    for number in range(count):
        category, subcategory, *parts = themes[number % len(themes)]
        place = str(rng.choice(PLACES))
        title = f"{' '.join(rng.choice(part.split('|')) for part in parts)} in {place}{rng.choice(_ENDINGS)}"
        made.append(Story(number % len(themes), category, subcategory, title, place))
    return made


def write_sample(
    folder: Path, impressions: int = 2100, articles: int = 480, days: int = 7, seed: int = 0, appeal_spread: float = 1.2
) -> None:
    """Write `news.tsv` and `behaviors.tsv`. The logs begin on 9 November 2019, as MIND's do."""
    rng = np.random.default_rng(seed)
    news = stories(articles, rng)
    theme = np.array([story.theme for story in news])
    appeal = rng.normal(0, appeal_spread, articles)
    old, fresh = np.split(np.arange(articles), [articles * 2 // 3])
    readers = []
    for _ in range(max(1, impressions // 4)):
        taste = np.zeros(theme.max() + 1)
        taste[rng.choice(len(taste), 2, replace=False)] = (4.0, 2.5)
        read = np.argsort(-taste[theme[old]] - rng.gumbel(size=len(old)))[: rng.integers(0, 25)]
        readers.append((taste, " ".join(f"N{article}" for article in rng.permutation(read))))
    logs = []
    for number in range(impressions):
        user = int(rng.integers(len(readers)))
        taste, history = readers[user]
        shown = rng.choice(fresh, min(len(fresh), int(rng.integers(6, 20))), replace=False)
        clicked = shown[
            np.argsort(-taste[theme[shown]] - appeal[shown] - rng.gumbel(size=len(shown)))[: rng.integers(1, 3)]
        ]
        time = datetime(2019, 11, 9) + timedelta(number % days, int(rng.integers(86400)))
        half = "AM" if time.hour < 12 else "PM"
        clock = f"{time.month}/{time.day}/{time.year} {time.hour % 12 or 12}:{time:%M:%S} {half}"
        candidates = " ".join(f"N{article}-{int(article in clicked)}" for article in shown)
        logs.append(f"{number + 1}\tU{user}\t{clock}\t{history}\t{candidates}\n")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "behaviors.tsv").write_text("".join(logs), encoding="utf-8")
    (folder / "news.tsv").write_text(
        "".join(_row(number, story) for number, story in enumerate(news)), encoding="utf-8"
    )


def _row(number: int, story: Story) -> str:
    entity = {"Label": story.place, "WikidataId": f"X{PLACES.index(story.place)}", "SurfaceForms": [story.place]}
    abstract = f"An invented report from {story.place}." if number % 2 else ""
    fields = (story.category, story.subcategory, story.title, abstract, f"https://example.org/{number}")
    return "\t".join((f"N{number}", *fields, json.dumps([entity]), "[]")) + "\n"


def write_click_sample(folder: Path, clicks: int = 4000, articles: int = 240, days: int = 7, seed: int = 0) -> None:
    """Write `news.csv` and `clicks.csv`, from 1 March 2024.

    Articles come out steadily, and fade within a day or two.
    """
    rng = np.random.default_rng(seed)
    start = 1_709_251_200
    news = stories(articles, rng)
    themes = 1 + max(story.theme for story in news)
    readers = max(2, clicks // 12)
    time = np.sort(rng.integers(days * 86_400, size=clicks))
    user = (readers * rng.random(clicks) ** 1.5).astype(np.int64)  # some read far more than others
    theme = np.where(rng.random(clicks) < _OWN_THEME, user % themes, rng.integers(themes, size=clicks))
    per_theme = articles // themes
    behind = rng.exponential(0.7 * per_theme / days, clicks)
    issue = np.maximum(time * per_theme / (days * 86_400) - behind, 0).astype(np.int64)
    issue -= issue % 2 * (rng.random(clicks) < 0.5)  # every other article is the more popular
    folder.mkdir(parents=True, exist_ok=True)
    table = pl.DataFrame(news).with_row_index("number")
    table.select(pl.format("N{}", "number").alias("news_id"), "title", "category", "subcategory").write_csv(
        folder / "news.csv"
    )
    log = pl.LazyFrame({"user": user, "article": issue * themes + theme, "time": start + time})
    log.select(user_id=pl.format("U{}", "user"), news_id=pl.format("N{}", "article"), time="time").sink_csv(
        folder / "clicks.csv"
    )
