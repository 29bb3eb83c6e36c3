"""Exploration: which places it takes, which articles get them, and that it keeps a closed site fresh."""

from collections import Counter
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.core.catalogue import Catalogue
from dnrcli.core.events import Clicks
from dnrcli.core.histories import Histories
from dnrcli.core.news import as_news
from dnrcli.core.pool import Pool
from dnrcli.core.ragged import Ragged
from dnrcli.core.ranking import best_of
from dnrcli.core.requests import Impressions, Requests
from dnrcli.site.exploration import Exploration
from dnrcli.site.shown_lists import NO_LISTS, ShownLists
from dnrcli.workflows.build import build_dataset
from dnrcli.workflows.train import train
from tests.support.closed_site import ClosedSite
from tests.support.in_process import RunningService
from tests.support.small_site import END, small_model

HOUR = 3600
NOW = 1_700_000_000
OLD = 40  # the articles 0 to 39 are a day old


def exploration_of(ages, share):
    """For a site with OLD old articles, and then new ones of these ages in seconds."""
    times = [datetime(1970, 1, 1) + timedelta(seconds=NOW - age) for age in [24 * HOUR] * OLD + list(ages)]
    news = pl.DataFrame({"news_id": [f"a{number}" for number in range(len(times))], "time": times})
    return Exploration(Pool(Catalogue(as_news(news)), 48 * HOUR), share)


def lists_of(exploration, histories, top=10, now=NOW, tied=False):
    """Each reader's list, and its explored articles. The model's order is 0, 1, 2 and so on."""
    pool = np.arange(len(exploration.catalogue), dtype=np.int32)
    read = Ragged.from_lists(histories)
    requests = Requests.of(np.arange(len(histories)), now, read, candidates=None)
    scores = np.broadcast_to(
        (pool < OLD).astype(np.float32) if tied else -pool.astype(np.float32), (len(histories), len(pool))
    )
    explored = exploration.explore(requests, pool, scores, read)
    articles, _ = best_of(explored.scores, pool, read, top, exploration.catalogue.precedence)
    return [articles[row].tolist() for row in range(len(read))], explored.articles


def places_won(exploration):
    """How often each new article is in the top ten of 2,400 different readers."""
    histories = [[20 + last] * length for last in range(20) for length in range(1, 121)]
    lists, _ = lists_of(exploration, histories)
    return Counter(article - OLD for articles in lists for article in articles if article >= OLD)


def observe(exploration, clicks, showings=None):
    """Both are counts, by the number of the new article. A thousand more clicks and 9,000 showings are on old ones."""
    clicked = np.repeat(np.int32([0, *(OLD + new for new in clicks)]), [1000, *clicks.values()])
    anonymous = np.full(len(clicked), -1, np.int32)
    lists = NO_LISTS
    if showings:
        shown = np.repeat(np.int32([0, *(OLD + new for new in showings)]), [9000, *showings.values()])
        one_list = Ragged(shown, np.array([0, len(shown)]))
        ids = np.ones(1, np.int64)
        lists = ShownLists.of(Impressions.of(ids, anonymous[:1], ids * NOW, Histories.empty(1), one_list, one_list))
    exploration.observe(Clicks.of(anonymous, clicked, np.full(len(clicked), NOW)), lists)


@given(
    ages=st.lists(st.integers(0, 20 * HOUR), max_size=6),
    histories=st.lists(st.lists(st.integers(0, OLD + 5), max_size=4), min_size=1, max_size=6),
    share=st.sampled_from([0, 0.05, 0.5, 1]),
)
def test_it_only_inserts_new_unread_articles_below_the_first_place(ages, histories, share):
    exploration = exploration_of(ages, share)
    histories = [[article for article in history if article < OLD + len(ages)] for history in histories]
    lists, explored = lists_of(exploration, histories, top=100)
    for row, (history, articles) in enumerate(zip(histories, lists, strict=True)):
        inserted = explored[row].tolist()
        assert all(ages[article - OLD] < 12 * HOUR and article not in history for article in inserted)
        assert share or not inserted
        by_score = [article for article in range(OLD + len(ages)) if article not in history]
        assert articles[0] == by_score[0]
        assert [article for article in articles if article not in inserted] == [
            article for article in by_score if article not in inserted
        ]
        assert lists_of(exploration, [history], top=100)[0] == [articles]  # the batch does not matter


@pytest.mark.parametrize("share", [0.05, 0.2])
def test_about_that_share_of_the_places_is_taken_and_equal_articles_get_equal_chances(share):
    won = places_won(exploration_of([HOUR] * 8, share))
    assert won.total() / (2400 * 9) == pytest.approx(share, rel=0.2)
    assert min(won.values()) > 0.6 * max(won.values())


def test_an_article_stands_at_the_place_that_it_won():
    (articles,), _ = lists_of(exploration_of([HOUR] * 3, share=1), [[30]], top=6)
    assert (articles[0], set(articles[1:4]), articles[4:]) == (0, {OLD, OLD + 1, OLD + 2}, [1, 2])


def test_among_equal_scores_it_keeps_the_first_place_and_the_order():
    (by_score,), _ = lists_of(exploration_of([HOUR] * 3, share=0), [[30]], top=6, tied=True)
    (articles,), _ = lists_of(exploration_of([HOUR] * 3, share=1), [[30]], top=6, tied=True)
    assert [articles[0], *articles[4:]] == by_score[:3]
    assert set(articles[1:4]) == {OLD, OLD + 1, OLD + 2}


def test_a_reload_gives_the_same_list_and_a_later_visit_another():
    exploration = exploration_of([HOUR] * 8, share=0.3)
    start = NOW - NOW % 600
    first, reloaded, later = (lists_of(exploration, [[30], [31]], now=start + pause)[0] for pause in (0, 500, 600))
    assert first == reloaded != later


def test_the_article_that_is_clicked_more_for_its_showings_gets_the_places():
    exploration = exploration_of([HOUR] * 3, share=0.05)
    observe(exploration, clicks={0: 20, 1: 30}, showings={0: 60, 1: 900})
    won = places_won(exploration)
    assert won[0] > won[2] > won[1]  # 2 has had no chance yet


def test_without_showings_an_article_that_nobody_clicks_gives_way():
    exploration = exploration_of([6 * HOUR, HOUR // 2], share=0.05)
    observe(exploration, clicks={})
    won = places_won(exploration)
    assert won[1] > 3 * won[0]


def test_an_article_that_is_just_in_gets_places_whatever_its_appeal():
    exploration = exploration_of([HOUR, 600], share=0.05)
    observe(exploration, clicks={0: 100}, showings={0: 200, 1: 500})
    won = places_won(exploration)
    assert won[1] > 0.4 * won.total()


@pytest.mark.usefixtures("dnr")
def test_a_posted_article_without_a_time_is_explored_also_after_a_restart():
    model = small_model()
    with RunningService(model, explore=1) as service:
        service.post("/articles", [{"news_id": "new", "title": "Just written"}])
        items = service.items(at=END)
    assert (items[1]["news_id"], items[1]["reason_code"]) == ("new", "exploring")
    with RunningService(model, explore=1) as service:
        assert service.items(at=END) == items
    with RunningService(model) as service:  # a baseline does not explore by default
        assert "new" not in service.ids(at=END)


@pytest.mark.usefixtures("dnr")
def test_a_site_that_relies_on_its_lists_stays_fresh_only_with_exploration():
    outcomes = {}
    for share in (0, 0.2):
        site = ClosedSite(seed=0, editors_days=1, service_days=1, lists_per_tick=2)
        site.write_editors_days(Path())
        build_dataset([Path("news.csv"), Path("clicks.csv")], Path("data"), test_days=0, valid_days=0)
        train(Path("data"), Path("model"), "trending", settings={"half_life": 1})
        with RunningService(Path("model"), state=f"state-{share}", explore=share) as service:
            outcomes[share] = site.run(service.request, reports_showings=False)
    assert outcomes[0.2].median_age_hours[-1] < 0.7 * outcomes[0].median_age_hours[-1]
    assert outcomes[0.2].clicks[-1] > 1.3 * outcomes[0].clicks[-1]
