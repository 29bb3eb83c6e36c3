"""The pool against its definition, around silences."""

import numpy as np
import polars as pl
from hypothesis import example, given
from hypothesis import strategies as st

from dnrcli.core import clock
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.news import as_news
from dnrcli.core.pool import Pool
from tests.reference.site import HOUR, POOL, State

START = 1_709_251_200
hours = st.integers(0, 20).map(lambda steps: 6 * steps)


@given(st.lists(hours, min_size=1, max_size=6), hours, hours)
@example([0, 48, 12, 12, 12], 24, 12)  # published in a silence that ends exactly one pool's length ago
def test_the_pool_follows_its_definition(gaps, published, wait):
    times = START + HOUR * np.cumsum(gaps)
    now = int(times[-1]) + wait * HOUR
    rows = {"unread": {"time": START + published * HOUR}} | {f"a{n}": {} for n in range(len(times))}
    clicks = [
        {"type": "click", "user_id": None, "news_id": f"a{n}", "time": time, "known": time}
        for n, time in enumerate(times.tolist())
    ]
    news = pl.DataFrame({"news_id": list(rows)})
    news = news.with_columns(time=clock.datetimes(np.array([rows["unread"]["time"]])).extend_constant(None, len(times)))
    pool = Pool(Catalogue(as_news(news)), POOL)
    pool.advance(times)
    pool.touch(np.arange(1, len(rows)), times)
    assert set(news["news_id"].gather(pool.at(now))) == State(rows, clicks, 60).candidates(now)
