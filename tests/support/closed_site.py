"""An invented site whose readers click only on the lists that they are shown.

Each article has a hidden appeal, which fades. Each reader prefers one category, and looks more at the top of a list.
For the first days, editors show the newest articles. Then a service makes the lists.
"""

from dataclasses import dataclass, field

import numpy as np
import polars as pl

HOUR = 3600
DAY = 24 * HOUR
START = 1_709_251_200  # 1 March 2024
TICK = 300  # seconds. The events of one tick are reported together, at its end.
TOP = 10
CATEGORIES = ("city", "sport", "crime", "money", "culture", "science")
WORDS = [
    "council",
    "harbour",
    "storm",
    "budget",
    "coach",
    "derby",
    "police",
    "school",
    "bridge",
    "strike",
    "festival",
    "mayor",
    "river",
    "market",
]

APPEAL_HALF_LIFE = 8 * HOUR
FAVOURITE_FACTOR = 3  # on the appeal of an article of the reader's own category
NO_CLICK_WEIGHT = 10  # an article of average appeal, new and at the top, has a weight of about 2
EDITORS_CHOOSE_FROM = 18  # the newest articles


@dataclass
class Outcome:
    """What happened on the service's days. Each list has an entry for each day."""

    clicks: list = field(default_factory=list)
    median_age_hours: list = field(default_factory=list)  # of the listed articles
    listed: set = field(default_factory=set)  # all articles that were in a list


class ClosedSite:
    def __init__(self, seed, editors_days, service_days, lists_per_tick, readers=600, articles_a_day=72):
        rng = np.random.default_rng(seed)
        self.switch = START + editors_days * DAY
        self.end = self.switch + service_days * DAY
        self.published = np.arange(START - 6 * HOUR, self.end, DAY // articles_a_day)
        count = len(self.published)
        self.appeal = rng.lognormal(0, 1, count)
        self.category = rng.integers(len(CATEGORIES), size=count)
        self.titles = [" ".join(rng.choice(WORDS, 4)) + f" {number}" for number in range(count)]
        self.favourite = rng.integers(len(CATEGORIES), size=readers)
        # The visits, and the luck of each, are the same whatever the lists are.
        visit_count = (self.end - START) // TICK * lists_per_tick
        self.visit_times = np.sort(rng.integers(START, self.end, visit_count))
        self.visitors = rng.integers(readers, size=visit_count)
        self.luck = rng.random(visit_count)
        self.read = [set() for _ in range(readers)]
        self._rng = rng

    def rows(self, start, stop):
        """The news rows of the articles that are published in this period."""
        numbers = np.flatnonzero((self.published >= start) & (self.published < stop)).tolist()
        return [
            {
                "news_id": f"a{number}",
                "title": self.titles[number],
                "category": CATEGORIES[self.category[number]],
                "time": int(self.published[number]),
            }
            for number in numbers
        ]

    def visits(self, start, stop):
        return range(*self.visit_times.searchsorted([start, stop]))

    def clicked(self, visit, articles):
        """The article that the visitor clicks in this list, or None."""
        reader = self.visitors[visit]
        ages = self.visit_times[visit] - self.published[articles]
        weights = self.appeal[articles] * 0.5 ** (ages / APPEAL_HALF_LIFE)
        weights *= np.where(self.category[articles] == self.favourite[reader], FAVOURITE_FACTOR, 1)
        weights /= np.sqrt(np.arange(1, len(articles) + 1))
        weights *= [article not in self.read[reader] for article in articles]
        place = weights.cumsum().searchsorted(self.luck[visit] * (weights.sum() + NO_CLICK_WEIGHT))
        if place == len(articles):
            return None
        self.read[reader].add(articles[place])
        return articles[place]

    def write_editors_days(self, folder):
        """Writes news.csv, showings.csv, and clicks.csv, which has only the clicks of showings.csv."""
        showings = []
        for visit in self.visits(START, self.switch):
            time = int(self.visit_times[visit])
            newest = np.flatnonzero(self.published <= time)[-EDITORS_CHOOSE_FROM:]
            articles = self._rng.choice(newest, TOP, replace=False).tolist()
            clicked = self.clicked(visit, articles)
            user_id = f"u{self.visitors[visit]}"
            showings += [(visit, user_id, f"a{article}", time, int(article == clicked)) for article in articles]
        table = pl.DataFrame(showings, ["impression_id", "user_id", "news_id", "time", "label"], orient="row")
        pl.DataFrame(self.rows(0, self.switch)).write_csv(folder / "news.csv")
        table.write_csv(folder / "showings.csv")
        table.filter(label=1).select("user_id", "news_id", "time").write_csv(folder / "clicks.csv")

    def run(self, request, reports_showings):
        """The service's days. `request` takes a method, a route and httpx's options, and gives the answer."""
        outcome = Outcome()
        for day in range(self.switch, self.end, DAY):
            clicks = 0
            ages = []
            for tick in range(day, day + DAY, TICK):
                rows = self.rows(tick, tick + TICK)
                if rows:
                    request("POST", "/articles", json=rows).raise_for_status()
                events = []
                for visit in self.visits(tick, tick + TICK):
                    who = {"user_id": f"u{self.visitors[visit]}", "time": int(self.visit_times[visit])}
                    answer = request("GET", "/recommend", params={"user_id": who["user_id"], "at": who["time"]})
                    articles = [int(item["news_id"][1:]) for item in answer.json()["items"]]
                    ages += (who["time"] - self.published[articles]).tolist()
                    outcome.listed.update(articles)
                    if reports_showings:
                        events += [who | {"news_id": f"a{article}", "type": "impression"} for article in articles]
                    clicked = self.clicked(visit, articles)
                    if clicked is not None:
                        events.append(who | {"news_id": f"a{clicked}"})
                        clicks += 1
                request("POST", "/events", json=events).raise_for_status()
            outcome.clicks.append(clicks)
            outcome.median_age_hours.append(round(float(np.median(ages)) / HOUR, 1))
        return outcome
