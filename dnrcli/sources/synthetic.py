"""Invented news and clicks with a planted signal, in MIND's format or as a publisher's tables.

Each reader prefers one or two themes, and some articles appeal to everyone. A good model finds both signals.
"""

import json
from dataclasses import dataclass
from datetime import datetime, timedelta
from importlib.resources import files
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.core.ages import DAY

PLACES = ("Alderwick", "Brindlemoor", "Corvale", "Dunmarrow", "Eastmere", "Fennick", "Glenhollow", "Harrowgale")
# A title ends with one of these. The empty ending is listed twice, so that it is drawn more often.
_ENDINGS = ("", "", " after a long night", " for the second time", " this week", " as crowds look on", " on Monday")

# The sample in MIND's format. The last three pairs are ranges for random counts, without their upper ends.
_MIND_START = datetime(2019, 11, 9)
_IMPRESSIONS_PER_READER = 4
_THEME_PREFERENCES = (4.0, 2.5)  # how much a reader likes their two favourite themes; other themes get 0
_HISTORY_LENGTHS = (0, 25)
_LIST_LENGTHS = (6, 20)
_CLICKS_PER_LIST = (1, 3)

# The click log.
_CLICK_LOG_START = 1_709_251_200  # 1 March 2024
_CLICKS_PER_READER = 12
_ACTIVITY_SKEW = 1.5  # above 1, readers with low numbers click more than others
_FAVOURITE_THEME_SHARE = 0.7  # this share of a reader's clicks is on their favourite theme, the rest on any theme
_MEAN_AGE_DAYS = 0.7  # the mean age of an article when it is clicked
# Each theme's articles come out in rounds 0, 1, 2 and so on. To make some articles more popular, this share of the
# clicks on an odd round's article goes to the theme's article of the round before.
_DIVERTED_SHARE = 0.5


@dataclass(frozen=True)
class Story:
    theme: int  # the number of a line of themes.txt
    category: str
    subcategory: str
    title: str
    place: str


@dataclass(frozen=True)
class _Reader:
    preferences: np.ndarray  # for each theme
    history: np.ndarray  # article numbers


def stories(count: int, rng: np.random.Generator) -> list[Story]:
    """Invent `count` articles. The themes take turns, so story `n` has the theme `n % number of themes`.

    A line of themes.txt has a category, a subcategory, and the parts of a title. Each part lists choices with `|`.
    """
    lines = files("dnrcli.sources").joinpath("themes.txt").read_text("utf-8").splitlines()
    news = []
    for number in range(count):
        theme = number % len(lines)
        category, subcategory, *title_parts = lines[theme].split("\t")
        place = str(rng.choice(PLACES))
        chosen_parts = [rng.choice(part.split("|")) for part in title_parts]
        what_happened = " ".join(chosen_parts)
        title = f"{what_happened} in {place}{rng.choice(_ENDINGS)}"
        news.append(Story(theme, category, subcategory, title, place))
    return news


def write_sample(
    folder: Path, impressions: int = 2100, articles: int = 480, days: int = 7, seed: int = 0, appeal_spread: float = 1.2
) -> None:
    """Write `news.tsv` and `behaviors.tsv`. The logs begin on 9 November 2019, as MIND's do.

    `impressions`, `articles` and `days` are counts. `appeal_spread` is the standard deviation of the articles' appeal.
    Histories hold the first two thirds of the articles, and lists show the last third.
    """
    rng = np.random.default_rng(seed)
    news = stories(articles, rng)
    theme_of = np.array([story.theme for story in news])
    appeal = rng.normal(0, appeal_spread, size=articles)  # how much each article attracts every reader
    old_count = articles * 2 // 3
    old_articles = np.arange(old_count)
    new_articles = np.arange(old_count, articles)
    reader_count = max(1, impressions // _IMPRESSIONS_PER_READER)
    readers = [_invent_reader(theme_of, old_articles, rng) for _ in range(reader_count)]
    lines = []
    for number in range(impressions):
        user = int(rng.integers(reader_count))
        reader = readers[user]
        list_length = min(len(new_articles), int(rng.integers(*_LIST_LENGTHS)))
        shown = rng.choice(new_articles, list_length, replace=False)
        shown_themes = theme_of[shown]
        attraction = reader.preferences[shown_themes] + appeal[shown]
        clicked = _choose(shown, attraction, _CLICKS_PER_LIST, rng)
        time = _MIND_START + timedelta(days=number % days, seconds=int(rng.integers(DAY)))
        history = " ".join(f"N{article}" for article in reader.history)
        # MIND writes a clicked candidate as "N12-1", and any other as "N12-0".
        candidates = " ".join(f"N{article}-{int(article in clicked)}" for article in shown)
        lines.append(f"{number + 1}\tU{user}\t{_mind_time(time)}\t{history}\t{candidates}\n")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "behaviors.tsv").write_text("".join(lines), encoding="utf-8")
    news_lines = [_mind_news_line(number, story) for number, story in enumerate(news)]
    (folder / "news.tsv").write_text("".join(news_lines), encoding="utf-8")


def _invent_reader(theme_of: np.ndarray, articles: np.ndarray, rng: np.random.Generator) -> _Reader:
    """`theme_of` has the theme of every article. The reader's history is drawn from `articles`."""
    theme_count = theme_of.max() + 1
    preferences = np.zeros(theme_count)
    favourite_themes = rng.choice(len(preferences), len(_THEME_PREFERENCES), replace=False)
    preferences[favourite_themes] = _THEME_PREFERENCES
    attraction = preferences[theme_of[articles]]
    history = _choose(articles, attraction, _HISTORY_LENGTHS, rng)
    return _Reader(preferences, rng.permutation(history))


def _choose(
    articles: np.ndarray, attraction: np.ndarray, count_range: tuple[int, int], rng: np.random.Generator
) -> np.ndarray:
    """Draw some articles without replacement, each in proportion to `exp(attraction)`. This is the Gumbel trick."""
    noisy_attraction = attraction + rng.gumbel(size=len(articles))
    count = rng.integers(*count_range)
    most_attractive_first = np.argsort(-noisy_attraction)
    return articles[most_attractive_first[:count]]


def _mind_time(time: datetime) -> str:
    """As in 11/9/2019 3:05:00 PM. `strftime` has no portable way to leave out the leading zeros."""
    hour = time.hour % 12 or 12
    half_of_day = "AM" if time.hour < 12 else "PM"
    return f"{time.month}/{time.day}/{time.year} {hour}:{time:%M:%S} {half_of_day}"


def _mind_news_line(number: int, story: Story) -> str:
    entity = {"Label": story.place, "WikidataId": f"X{PLACES.index(story.place)}", "SurfaceForms": [story.place]}
    abstract = f"An invented report from {story.place}." if number % 2 else ""  # half of the articles have none
    url = f"https://example.org/{number}"
    title_entities = json.dumps([entity])
    abstract_entities = "[]"
    fields = (
        f"N{number}",
        story.category,
        story.subcategory,
        story.title,
        abstract,
        url,
        title_entities,
        abstract_entities,
    )
    return "\t".join(fields) + "\n"


def write_click_sample(folder: Path, clicks: int = 4000, articles: int = 240, days: int = 7, seed: int = 0) -> None:
    """Write `news.csv` and `clicks.csv`, from 1 March 2024.

    Articles come out steadily, in rounds of one article for each theme. Interest in them fades within a day or two.
    """
    rng = np.random.default_rng(seed)
    news = stories(articles, rng)
    theme_count = 1 + max(story.theme for story in news)
    round_count = articles // theme_count
    reader_count = max(2, clicks // _CLICKS_PER_READER)

    # Each of these arrays has one entry for each click.
    time = np.sort(rng.integers(days * DAY, size=clicks))  # seconds since the start
    skewed_fraction = rng.random(clicks) ** _ACTIVITY_SKEW  # from 0 to 1, and more often near 0
    user = (reader_count * skewed_fraction).astype(np.int64)
    is_on_favourite = rng.random(clicks) < _FAVOURITE_THEME_SHARE
    favourite_theme = user % theme_count
    theme = np.where(is_on_favourite, favourite_theme, rng.integers(theme_count, size=clicks))
    newest_round = time * round_count / (days * DAY)  # the rounds are spread evenly over the days
    mean_age_in_rounds = _MEAN_AGE_DAYS * round_count / days
    age_in_rounds = rng.exponential(mean_age_in_rounds, size=clicks)
    clicked_round = np.maximum(newest_round - age_in_rounds, 0).astype(np.int64)
    is_odd_round = clicked_round % 2 == 1
    is_diverted = is_odd_round & (rng.random(clicks) < _DIVERTED_SHARE)
    clicked_round[is_diverted] -= 1  # this makes the articles of even rounds more popular
    article = clicked_round * theme_count + theme

    folder.mkdir(parents=True, exist_ok=True)
    news_table = pl.DataFrame(news).with_columns(news_id=pl.format("N{}", pl.row_index()))
    news_table.select("news_id", "title", "category", "subcategory").write_csv(folder / "news.csv")
    log = pl.LazyFrame({"user": user, "article": article, "time": _CLICK_LOG_START + time})
    log = log.select(user_id=pl.format("U{}", "user"), news_id=pl.format("N{}", "article"), time="time")
    log.sink_csv(folder / "clicks.csv")
