"""One log as clicks in a pool, and as shown lists."""

from pathlib import Path

import pytest

from dnrcli.core.questions import as_click_log, as_impression_log
from dnrcli.workflows.build import build_dataset
from tests.support.small_site import END, write_csv

LISTS = [  # the reader, the shown articles, and the clicked one
    ("ann", "abc", "a"),
    ("ann", "bcd", "d"),
    (None, "abc", "b"),
    ("ann", "abe", "a"),  # a reload
    ("bob", "cde", "e"),
    ("bob", "abc", None),
    ("bob", "abd", "b"),
]


@pytest.mark.parametrize("train_on", ["lists", "clicks"])
def test_both_kinds_of_dataset_give_every_counted_click_with_its_earlier_history(dnr, train_on):
    rows = [
        {"impression_id": n, "user_id": reader, "news_id": article, "time": END + n, "label": int(article == clicked)}
        for n, (reader, shown, clicked) in enumerate([("cy", "db", "d"), ("dee", "db", "b"), ("cy", "ba", "b"), *LISTS])
        for article in shown
    ]
    dataset = build_dataset([write_csv("log.csv", rows)], Path("data"), test_days=0, valid_days=0, train_on=train_on)
    past = dataset.past("train").since(END + 2)
    names = past.catalogue.articles.names

    def spelt(lists):
        return ["".join(names.gather(lists[row])) for row in range(len(lists))]

    clicks = as_click_log(past).impressions
    assert spelt(clicks.candidates) == list("badbeb")
    assert spelt(clicks.history.lists()) == ["d", "", "a", "", "", "e"]
    assert not as_click_log(past).events.shown.labels.values.any()
    shown = as_impression_log(past).impressions
    assert spelt(shown.candidates.where(shown.labels.values)) == ["b", *(clicked or "" for _, _, clicked in LISTS)]
