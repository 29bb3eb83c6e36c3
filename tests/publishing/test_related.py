"""Related articles, through the service and through `lists --related`."""

import threading

import numpy as np
import polars as pl
from hypothesis import given, settings
from hypothesis import strategies as st

from dnrcli.core import clock
from dnrcli.core.news import as_news
from dnrcli.models.base import Recommender
from dnrcli.site import related
from dnrcli.site.archive import Archive
from dnrcli.site.events import Article
from dnrcli.site.rows import Rows
from dnrcli.text.sentences import SentenceEncoder
from tests.support.in_process import RunningService
from tests.support.servers import eventually
from tests.support.small_site import DAY, END, HOUR, click, small_model, write_csv

WORDS = ["flood", "floods", "harbour", "bridge", "election", "mayor", "the"]


def row(news_id, title, days_ago=0.0):
    return {"news_id": news_id, "title": title, "time": END - 1 - round(days_ago * DAY)}


FLOODS = [
    row("flood", "Flood closes the harbour bridge"),
    row("recent", "Harbour bridge flood: repairs", days_ago=2),
    row("ancient", "Harbour bridge flood: memories", days_ago=900),
    row("loose", "Harbour gets a ferry", days_ago=1),
    row("other", "Mayor wins the election"),
]


def written_lists(dnr, model, *options):
    """By article, the ids and scores of its list."""
    dnr("lists", model, "--related", *options, "-o", "related.parquet")
    lists = {}
    for owner, _rank, news_id, score in pl.read_parquet("related.parquet").iter_rows():
        lists.setdefault(owner, []).append((news_id, score))
    return lists


def served_list(site, news_id, **parameters):
    return [(item["news_id"], item["score"]) for item in site.items("/related", news_id=news_id, **parameters)]


def test_the_whole_archive_is_searched_and_no_list_is_padded(dnr):
    model = small_model(more_news=FLOODS, more_clicks=[click("u0", "a0", END - day * DAY) for day in range(1, 9)])
    with RunningService(model, keep_days=4) as site:
        items = site.items("/related", news_id="flood")
        assert [item["news_id"] for item in items] == ["recent", "ancient", "loose"]
        assert items[0]["score"] > items[1]["score"]  # They differ only in their times.
        assert (items[1]["title"], items[1]["reason"]) == ("Harbour bridge flood: memories", "More on this subject")
        assert site.ids("/related", news_id="other") == []
        assert site.ids("/related", news_id="flood", top=2, exclude="recent") == ["ancient", "loose"]
        assert not site.service.site.in_catalogue("ancient")
        assert written_lists(dnr, model, "--keep-days", 4)["ancient"] == served_list(site, "ancient")
    write_csv("free.csv", [{"news_id": "flood"}, {"news_id": "loose"}])
    free_lists = written_lists(dnr, model, "--keep-days", 4, "--eligible", "free.csv")
    assert [news_id for news_id, _ in free_lists["flood"]] == ["loose"]


def test_changes_count_at_once_and_lists_and_a_restart_agree(dnr):
    model = small_model(more_news=FLOODS)
    with RunningService(model) as site:
        assert site.ids("/related", news_id="other") == []
        site.post("/articles", [row("vote", "Election turnout"), row("embargoed", "Election mayor", days_ago=-9000)])
        assert site.ids("/related", news_id="other") == ["vote"]
        site.post("/articles", [{"news_id": "loose", "title": "Mayor wins again"}])
        assert site.ids("/related", news_id="other") == ["loose", "vote"]
        site.post("/articles", [{"news_id": "recent", "eligible": False}])
        assert site.ids("/related", news_id="flood") == ["ancient"]
        served = {news_id: served_list(site, news_id) for news_id in ("flood", "other", "vote")}
    with RunningService(None) as site:
        assert served == {news_id: served_list(site, news_id) for news_id in served}
    written = written_lists(dnr, model, "--clicks", "state")
    assert served == {news_id: written[news_id] for news_id in served}


def test_copies_are_left_out(dnr):
    copies = [row("copy", "FLOOD closes the harbour bridge!", 0.1), row("twin", "Harbour bridge flood - repairs", 2.1)]
    with RunningService(small_model(more_news=FLOODS + copies)) as site:
        assert site.ids("/related", news_id="flood") == ["recent", "ancient", "loose"]


def test_chinese_titles_are_compared_by_their_words(dnr):
    titles = {"rates": "央行宣布新的利率", "banks": "利率下调影响银行利润", "match": "足球比赛今晚开始"}
    with RunningService(small_model(more_news=[row(*pair) for pair in titles.items()])) as site:
        assert site.ids("/related", news_id="rates") == ["banks"]


def test_an_article_without_text_gets_what_is_read_with_it(dnr):
    visits = [click(f"r{n}", name, END - HOUR + step) for n in range(9) for step, name in enumerate(["bare", "a2"])]
    model = small_model("next-click", more_news=[{"news_id": "bare", "category": "city"}], more_clicks=visits)
    with RunningService(model) as site:
        served = served_list(site, "bare", at=END)
    assert served[0][0] == "a2"
    assert served == written_lists(dnr, model)["bare"]


class FerryEncoder(SentenceEncoder):
    """To it, a ferry means the same as a closed bridge. It records the threads in which it runs."""

    def __init__(self):
        self.threads = set()
        self.texts = set()

    def load(self):
        pass

    def encode(self, texts, queries=False):
        self.threads.add(threading.current_thread())
        self.texts.update(texts)
        return np.array([[1, 0] if "ferry" in text or "closes" in text else [0, 1] for text in texts], np.float32)


def test_the_encoder_orders_the_list_but_only_on_demand_and_in_other_threads(dnr, monkeypatch):
    encoder = FerryEncoder()
    monkeypatch.setattr(Recommender, "sentence_encoder", lambda _: encoder)
    model = small_model(more_news=[*FLOODS, row("unrelated", "Old recipes", days_ago=500)])
    with RunningService(model) as site:
        assert site.ids()
        assert not encoder.texts
        served = served_list(site, "flood")
        assert [news_id for news_id, _ in served] == ["loose", "recent", "ancient"]
        # The background task goes on only while a request keeps this test's event loop running.
        eventually(lambda: site.ids() and "Old recipes" in encoder.texts)
    assert threading.current_thread() not in encoder.threads
    assert served == written_lists(dnr, model)["flood"]


def all_lists(archive):
    ids = archive.catalogue.articles
    listable = archive.listable(clock.FOREVER)
    lists = {}
    for article in np.flatnonzero(listable).tolist():
        listing = related.best(archive, article, related.shortlist(archive, article, listable, 3), None, 3)
        lists[ids.name(article)] = (ids.names_of(listing.articles.values).to_list(), listing.scores.tolist())
    return lists


titles = st.just("Harbour flood") | st.lists(st.sampled_from(WORDS), max_size=4).map(" ".join)  # some are copies
changes = st.tuples(st.sampled_from("abcdefg"), titles, st.integers(0, 1), st.sampled_from([True, True, False]))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(changes, min_size=3, max_size=10))
def test_an_archive_that_followed_each_change_equals_a_new_one(changes):
    rows = Rows(as_news(pl.DataFrame({"news_id": ["a"], "title": ["Harbour flood"]})))
    withdrawn = set()
    followed = Archive(rows, withdrawn)
    for news_id, title, day, is_eligible in changes:
        rows.update(Article(news_id, {"title": title, "time": END + day * DAY}, arrived=END))
        withdrawn = withdrawn - {news_id} if is_eligible else withdrawn | {news_id}
        followed.update(rows, withdrawn)
    in_another_order = Rows(rows.everything().reverse())
    assert all_lists(followed) == all_lists(Archive(in_another_order, withdrawn))
