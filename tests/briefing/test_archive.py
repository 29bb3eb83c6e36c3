"""Editions, digests, the search, how long articles are kept, and profiles of earlier releases."""

import json
import shutil
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from dnrcli.briefing import encoder_choice, pools
from dnrcli.briefing.encoder_choice import EncoderChoice
from dnrcli.text.encoder_spec import MULTILINGUAL, SMALL_ENGLISH
from tests.conftest import ROOT
from tests.support.feeds import PLAIN, all_titles, entry, rss, titles

FLOODS = [
    "Flood shuts a bridge",
    "Farmers count flood losses",
    "Insurers fear autumn flood",
    "Zoo repairs flood damage",
]


@pytest.fixture
def publish(dnr, clock):
    """The feed now holds these items, and is fetched."""

    def run(*items):
        Path("feed").write_bytes(rss(*items))
        return dnr("fetch", "me")

    Path("feed").write_bytes(rss())
    dnr("subscribe", "me", "feed")
    dnr("recommend", "--profile", "me", "--topic", "Water: flood", "--top", 2, *PLAIN)
    return run


def edition(dnr, day="today"):
    return titles(dnr.json("recommend", "--profile", "me", "--day", day))


def found(dnr, *query):
    return sorted(titles(dnr.json("search", "me", *query)))


def test_places_go_to_the_best_since_the_last_look_and_then_stay(dnr, publish):
    publish(
        entry("Council meets", description="A flood is on the agenda"), entry("Fair", description="Despite a flood")
    )
    publish(*FLOODS[:2])
    assert sorted(edition(dnr)) == sorted(FLOODS[:2])
    publish(FLOODS[2])
    assert edition(dnr)[0] == FLOODS[2]
    assert sorted(edition(dnr)) == sorted(FLOODS[:3])
    assert "2 more stories" in dnr("recommend", "--profile", "me", "--last").stdout
    assert len(dnr.json("recommend", "--profile", "me")) == 2  # looking has not used up the list


def test_last_evenings_news_is_in_the_mornings_edition_and_each_day_keeps_its_own(dnr, publish, clock):
    for title in FLOODS:
        publish(title)
        clock.wait(days=1)
    publish("Library opens")
    assert len(edition(dnr)) == 2
    assert [edition(dnr, f"2027-03-0{day}") for day in (1, 2, 3)] == [[title] for title in FLOODS[:3]]
    assert edition(dnr, "yesterday") == edition(dnr, "2027/3/4") == FLOODS[3:]
    assert "nearest: 2027-03-01" in dnr.error("recommend", "--profile", "me", "--day", "2027-02-01")
    assert "year first" in dnr.error("recommend", "--profile", "me", "--day", "03/04/2027", status=2)


def test_a_digest_has_the_best_of_its_days_and_marks_nothing(dnr, publish, clock):
    for title in FLOODS[:3]:
        publish(entry(title, f"/{title[0]}{title[1]}"))
        dnr("recommend", "--profile", "me")
        clock.wait(days=3)
    dnr("feedback", "me", "--skipped", "https://example.org/In")
    Path("feed").write_bytes(rss(FLOODS[3]))
    digest = dnr.json("recommend", "--profile", "me", "--digest", "7d", "--top", 9)
    assert sorted(titles(digest)) == [FLOODS[1], FLOODS[3]]
    assert titles(dnr.json("recommend", "--profile", "me")) == [FLOODS[3]]
    assert dnr.json("info", "me")["options"]["top"] == 2


def test_of_a_long_backlog_only_the_newest_and_the_placed_are_ranked(dnr, publish, monkeypatch):
    publish(*FLOODS[:3])
    placed = edition(dnr)
    monkeypatch.setattr(pools, "_MOST_RANKED", 1)
    publish(FLOODS[3])
    assert sorted(titles(dnr.json("recommend", "--profile", "me", "--top", 9))) == sorted([*placed, FLOODS[3]])


def test_an_edit_can_put_an_article_on_the_topic(dnr, publish):
    publish(entry("Bridge is shut", "/1", guid="1"))
    assert not dnr.json("recommend", "--profile", "me")
    assert "score of 0.5" not in dnr("recommend", "--profile", "me", "--why", "https://example.org/1").stdout
    publish(entry("Bridge is shut by flood", "/1", guid="1"))
    assert edition(dnr) == titles(dnr.json("recommend", "--profile", "me")) == ["Bridge is shut by flood"]


def test_a_correction_is_told_and_both_wordings_are_kept(dnr, publish):
    publish(entry("Flood shuts 3 schools", "/1", guid="1", description="They open tomorrow."))
    dnr("recommend", "--profile", "me")
    dnr("feedback", "me", "--liked", "https://example.org/1")
    publish(entry("Flood shuts 30 schools", "/1", guid="1", description="Correction: they stay closed."))
    assert "now reads “Flood shuts 30 schools”" in dnr("recommend", "--profile", "me").stdout
    (story,) = dnr.json("recommend", "--profile", "me", "--last")
    assert (story["earlier_title"], story["verdict"]) == ("Flood shuts 3 schools", "liked")
    assert found(dnr, '"shuts 3 schools"', "tomorrow") == found(dnr, "correction") == ["Flood shuts 30 schools"]


def test_words_of_another_feed_of_the_full_text_and_of_tags_count_through_edits(dnr, publish):
    Path("other").write_bytes(rss(entry("Bridge is shut", "/1", description="Because of a flood"), name="Other"))
    publish(entry("Bridge is shut", "/1"), entry("Road is shut", "/2"))
    dnr("subscribe", "me", "other")
    dnr("fetch", "me")
    publish(entry("Bridge is shut", "/1", description="Until Monday"), entry("Road is shut", "/2", category="flood"))
    assert (
        found(dnr, "flood")
        == sorted(all_titles(dnr.json("recommend", "--profile", "me")))
        == ["Bridge is shut", "Road is shut"]
    )


def test_unseen_stories_are_carried_for_a_week_also_past_a_list_of_other_news(dnr, publish, clock):
    publish(FLOODS[0])
    for day in range(2, 10):
        clock.wait(days=1)
        dnr("recommend", "--profile", "me", "--news", "-", stdin=rss("Library opens"))
        publish(FLOODS[0])
        if day == 8:
            shutil.copy("me", "copy")
            assert titles(dnr.json("recommend", "--profile", "copy", "--last")) == FLOODS[:1]
    assert edition(dnr) == []


def test_a_higher_least_score_takes_no_story_away(dnr, publish):
    dnr("recommend", "--profile", "me", "--topic", "Water: flood, levee")
    publish(FLOODS[0])
    assert edition(dnr) == FLOODS[:1]
    dnr("recommend", "--profile", "me", "--topic", "Water: flood", "--min-score", 0.99)
    assert edition(dnr) == FLOODS[:1]


def test_syntax_of_other_tools_is_explained(dnr, publish):
    said = dnr("recommend", "--profile", "me", "--topic", "X - flood, cyber*, levee OR -Kraft").stderr
    assert all(advice in said for advice in ("colon", "longer words", "exclusion"))
    assert not dnr("recommend", "--profile", "me").stderr
    assert "Write NOT dam" in dnr.error("search", "me", "levee -dam")
    assert "30d" in dnr.error("recommend", "--profile", "me", "--digest", "1m", status=2)


def test_how_long_articles_are_kept(dnr, publish, clock):
    publish(FLOODS[0], entry("Old and liked", "/liked"), "Old and dull", "Old but still in the feed")
    dnr("feedback", "me", "--liked", "https://example.org/liked")
    clock.wait(days=399)
    publish("Old but still in the feed")
    assert len(found(dnr)) == 4
    clock.wait(days=2)
    publish("Old but still in the feed")
    assert found(dnr) == [FLOODS[0], "Old and liked", "Old but still in the feed"]
    assert found(dnr, "dull") == []
    with closing(sqlite3.connect("me")) as database:
        database.execute("INSERT INTO search (search, rank) VALUES ('integrity-check', 1)")


@pytest.mark.parametrize(
    ("query", "match", "other"),
    [
        ("rate rising", "Rates rise again", "Rates fall"),
        ('"interest rates"', "Interest-rates worry", "Interest rate worries"),
        ("US", "US raises a tariff", "Library tells us its plans"),
        ("lodz", "Łódź zamyka most", "Kraków zamyka most"),
        ("wybor*", "Po wyborach", "Po meczu"),
        ("αθηνα", "Βροχή στην Αθήνα", "Βροχή στην Πάτρα"),
        ("房价", "北京房价继续上涨", "价房"),
        ("Hochwasser", "Hoch\u00adwasser sperrt Brücke", "Hoch das Wasser"),
        ("स्वास्थ्य", "गाँव में स्\u200dवास्\u200dथ्\u200dय शिविर", "गाँव में शिविर"),
        ("Ukraine's grain", "Ukraine exports grain", "Grain prices"),
        ('title:x near( "', "Title X is near", "Near"),
    ],
)
def test_search(dnr, query, match, other):
    dnr("recommend", "--profile", "me", "--news", "-", "--interest", "x", *PLAIN, stdin=rss(match, other))
    assert found(dnr, query) == [match]


def test_search_by_likes_topic_age_and_link(dnr, publish, clock):
    publish(entry(FLOODS[0], "/0"), "Storm shuts a school")
    clock.wait(days=3)
    publish(FLOODS[1], entry("Mayor shuts a road", "/1"))
    dnr("feedback", "me", "--liked", "https://example.org/0", "--liked", "https://example.org/1")
    assert found(dnr, "--liked") == found(dnr, "shuts", "--liked") == [FLOODS[0], "Mayor shuts a road"]
    assert found(dnr, "--liked", "--topic", "water") == found(dnr, "https://example.org/0?utm_source=x") == FLOODS[:1]
    assert (
        found(dnr, "shuts", "--since", "2d") == found(dnr, "shuts", "--since", "2027-03-02") == ["Mayor shuts a road"]
    )
    dnr("recommend", "--profile", "me", "--topic", "Water: storm")
    assert found(dnr, "shuts", "--topic", "Water") == [FLOODS[0], "Storm shuts a school"]
    assert "there are more" in dnr("search", "me", "--top", 1).stdout
    assert "topics are: Water" in dnr.error("search", "me", "--topic", "Fire")


def test_times_are_local(dnr, monkeypatch):
    feed = rss(entry("Flood", pubDate="Mon, 04 Mar 2024 23:30:00 GMT"))
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "JST-9")
        time.tzset()
        table = dnr("recommend", "--news", "-", "--interest", "flood", *PLAIN, stdin=feed).stdout
    time.tzset()
    assert "2024-03-05 08:30 JST" in table


def test_the_encoder_changes_only_for_good_reason_and_says_so(monkeypatch):
    monkeypatch.setattr(encoder_choice.Meanings, "of", lambda name, news, keywords: name)
    feeds = pl.Series(["Wire"] * 90 + ["Gazeta"] * 10)
    choice = EncoderChoice("auto")

    def encoder_with(foreign):
        return choice.meanings(None, np.array(["en"] * (100 - foreign) + ["pl"] * foreign), feeds, ["flood"])

    assert [encoder_with(1), encoder_with(4), choice.notes] == [SMALL_ENGLISH, SMALL_ENGLISH, []]
    assert [encoder_with(10), encoder_with(0)] == [MULTILINGUAL, MULTILINGUAL]
    (note,) = choice.notes
    assert "Gazeta is not in English" in note


def test_other_files_are_left_alone(dnr, publish):
    with closing(sqlite3.connect("theirs")) as database:
        database.execute("CREATE TABLE notes (text)")
    data = Path("theirs").read_bytes()
    assert "left alone" in dnr.error("subscribe", "theirs", "feed")
    assert Path("theirs").read_bytes() == data
    assert not Path(".theirs.lock").exists()
    Path("cut").write_bytes(Path("me").read_bytes()[:5000])
    assert "cut is damaged" in dnr.error("search", "cut")
    with closing(sqlite3.connect("me")) as database:
        database.execute("PRAGMA user_version = 99")
    assert "Upgrade dnr" in dnr.error("fetch", "me")


@pytest.mark.parametrize(("with_cache", "idle_days"), [(True, 0), (False, 500)])
def test_a_used_profile_of_format_2_migrates_whole(dnr, clock, with_cache, idle_days):
    """0.2.0 made it, from two mornings of `feed.xml`, and printed `last.json` and `learnt.json`."""
    shutil.copytree(ROOT / "tests/fixtures/format-2/briefing", ".", dirs_exist_ok=True)
    Path("cache").rename(".me.cache") if with_cache else shutil.rmtree("cache")
    clock.wait(days=idle_days)
    old = Path("me").read_bytes()
    stored = json.loads(old)
    assert dnr.json("info", "me") == json.loads(Path("learnt.json").read_text())
    assert Path("me.format-2.json").read_bytes() == old
    assert {Path(name).stat().st_mode & 0o077 for name in ("me", "me.format-2.json")} == {0}
    last = dnr.json("recommend", "--profile", "me", "--last")
    for story, before in zip(last, json.loads(Path("last.json").read_text()), strict=True):
        assert titles(story.pop("also")) == titles(before.pop("also"))
        assert story.items() >= before.items()
    archived = {item["id"]: item for item in dnr.json("search", "me")}
    assert [archived[key]["title"] for key in stored["shown"]] == [item["title"] for item in stored["shown"].values()]
    assert [archived[key]["verdict"] for key in stored["known"]] == ["knew"]
    assert len(edition(dnr, min(item["day"] for item in stored["shown"].values()))) >= 2
    Path("feed.xml").write_bytes(
        Path("feed.xml").read_bytes().replace(b"<item>", b"<item><title>Flood!</title></item><item>", 1)
    )
    assert all_titles(dnr.json("recommend", "--profile", "me")) == ["Flood!"]
    assert len(found(dnr)) == len(set(found(dnr)))
