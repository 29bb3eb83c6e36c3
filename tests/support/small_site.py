"""Twelve articles and a day of clicks, for tests of single rules."""

from pathlib import Path

import polars as pl

from dnrcli.workflows.build import build_dataset
from dnrcli.workflows.train import train

HOUR = 3600
DAY = 24 * HOUR
END = 1_710_712_800  # just after the last click: 17 March 2024, 22:00


def write_csv(name, rows):
    pl.DataFrame(rows, infer_schema_length=None).write_csv(name)
    return Path(name)


def click(user_id, news_id, time=END, **more):
    return {"user_id": user_id, "news_id": news_id, "time": time, **more}


def showing(user_id, news_id, time=END, **more):
    return click(user_id, news_id, time, type="impression", **more)


def write_exports(more_news=(), more_clicks=()):
    """Article `aN` has N + 1 readers, all within the last ten hours."""
    news = [{"news_id": f"a{n}", "title": f"Story {n}", "category": ("city", "sport")[n % 2]} for n in range(12)]
    clicks = []
    for n in range(12):
        newest_click = END - 1 - (11 - n) * 3000  # a11 was read last
        clicks += [click(f"u{user}", f"a{n}", newest_click - user) for user in range(n + 1)]
    return [write_csv("news.csv", [*news, *more_news]), write_csv("clicks.csv", [*clicks, *more_clicks])]


def small_model(name="most-read", more_news=(), more_clicks=(), **settings):
    build_dataset(write_exports(more_news, more_clicks), Path("data"), test_days=0, valid_days=0)
    return train(Path("data"), Path(name), name, settings=settings).path
