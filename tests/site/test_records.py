"""The stored form of a log's events."""

import json

import pytest

from dnrcli.core.clock import NEVER
from dnrcli.site.events import Article, Click, Context, Eligibility, Erase, Merge, Shown
from dnrcli.site.records import Logged, events_in, to_record


@pytest.mark.parametrize(
    "event",
    [
        Click("ann", "a1", 5, Context("list", "mobile", "a2")),
        Shown(None, ("a1", "a2"), 5),
        Article("a1", {"title": "Flood", "time": 3, "tags": ["river"]}, arrived=5, attributes={"paywall": True}),
        Article("a1", {}, arrived=5),
        Eligibility("a1", eligible=False),
        Merge("cookie", "ann"),
        Erase("digest", time=5, clock=4),
    ],
    ids=lambda event: type(event).__name__,
)
def test_an_event_is_read_as_it_was_written(event):
    logged = Logged(event, clock_at_arrival=4)
    assert events_in([json.dumps(to_record(logged))]) == [logged]


def test_records_of_format_2_are_read():
    records = [
        {"news_id": "a1", "title": "Flood", "eligible": False, "type": "article", "time": 5, "published": 3},
        {"news_id": "a2", "eligible": True, "type": "article", "time": 5},
        {"type": "forget", "reader": "digest", "time": 5},
    ]
    assert events_in([json.dumps(record) for record in records]) == [
        Logged(Eligibility("a1", eligible=False)),
        Logged(Article("a1", {"title": "Flood", "time": 3}, arrived=5)),
        Logged(Eligibility("a2", eligible=True)),
        Logged(Erase("digest", time=5, clock=NEVER)),
    ]
