"""One log as clicks in a pool, and as shown lists."""

from pathlib import Path

import pytest

from dnrcli.core.questions import as_click_log, as_impression_log
from dnrcli.site.backtest import clicks_of
from dnrcli.workflows.build import build_dataset
from tests.support.small_site import END, click, showing, write_csv

LISTS = [  # the reader, the shown articles, and the clicked one
    ("ann", "abc", "a"),
    ("ann", "bcd", "d"),
    (None, "abc", "b"),
    ("ann", "abe", "a"),  # a reload
    ("bob", "cde", "e"),
    ("bob", "abc", None),
    ("bob", "abd", "b"),
]
OTHER_CLICKS = [("a", 1), ("n0", 10), ("n4", 300)]  # they make the split of a click log long enough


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


@pytest.mark.parametrize("train_on", ["lists", "clicks"])
def test_a_click_is_asked_about_before_its_own_list_is_known(dnr, train_on):
    """Otherwise a model would learn to repeat the reader's last list, and the evaluation would reward that."""
    events = []
    for visit, (reader, delay) in enumerate([("ann", 5), ("bob", 5), ("ann", 90), ("bob", 5), ("ann", 5)]):
        time = END + 60 * visit
        events += [showing(reader, article, time) for article in ("a", "b", f"n{visit}")]
        events += [click(reader, f"n{visit}", time + delay, type="click")]
    events += [click("ann", "n3", END + 200, type="click"), click("bob", "n0", END + 30, type="click")]  # in no list
    events += [click("cy", article, END + time, type="click") for article, time in OTHER_CLICKS]
    dataset = build_dataset([write_csv("log.csv", events)], Path("data"), test_days=0, valid_days=0, train_on=train_on)
    expected = [(0, "n0"), (30, "n0"), (60, "n1"), (120, "n2"), (180, "n3"), (200, "n3"), (240, "n4")]

    def asked(past):
        articles = past.catalogue.articles.names.gather(past.impressions.candidates.values)
        pairs = zip((past.impressions.time - END).tolist(), articles, strict=True)
        return [(time, article) for time, article in pairs if (article, time) not in OTHER_CLICKS]

    assert asked(clicks_of(dataset, "train")) == expected
    in_training = asked(as_click_log(dataset.past("train")))
    assert expected[1:6] == [pair for pair in in_training if 0 < pair[0] < 240]  # the split is a little shorter
