"""The reading list."""

import csv
import io
import json
import subprocess
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from dnrcli.briefing.keywords import split_keywords
from dnrcli.reports.table import Table, to_latex
from dnrcli.sources.synthetic import stories
from tests.conftest import DNR, ENCODER
from tests.support.feeds import PLAIN, all_titles, entry, rss, titles

STORIES = stories(240, np.random.default_rng(0))
THEME = {story.title: story.theme for story in STORIES}


@pytest.fixture
def listing(dnr):
    Path("today.xml").write_bytes(rss(*THEME))

    def run(*options, news="today.xml", **more):
        return dnr.json("recommend", "--news", news, *PLAIN, "--min-score", 0, *options, **more)

    return run


def test_keywords_then_what_occurs_with_them(dnr, listing):
    items = listing("--interest", "Floods", "--top", 999)
    assert sorted(all_titles(items)) == sorted(THEME)
    direct = ["flood" in item["title"] for item in items]
    assert direct == sorted(direct, reverse=True)
    assert THEME[items[sum(direct)]["title"]] == 6
    assert items[sum(direct)]["reason"].split()[1].strip(",") in items[sum(direct)]["title"].lower()
    for item, matched in zip(items, direct, strict=True):
        assert item["reason"].startswith("matches Floods") == matched == (item["score"] >= 0.5)
        assert len(item["reason"]) < 80
    unpadded = dnr.json("recommend", "--news", "today.xml", "--interest", "flood", "--top", 99, *PLAIN)
    assert titles(unpadded) == titles(items[: sum(direct)])


def test_phrases_and_exclusions(listing):
    Path("few.xml").write_bytes(rss("Fire at the brush factory", "Brush fire spreads", "Brush fires near Corvale"))
    options = {"news": "few.xml"}
    found = listing("--interest", "brush fire", "--min-score", 0.5, **options)
    exact = [item for item in found if item["reason"] == "matches brush fire"]
    assert {"Brush fire spreads", "Brush fires near Corvale"} <= set(all_titles(exact))
    assert "Fire at the brush factory" not in titles(exact)
    found = listing("--interest", '"brush fire"', "--min-score", 0.5, "--exclude", "corvale", **options)
    assert titles(found) == ["Brush fire spreads"]
    assert split_keywords("a b，“c, d” ,, e") == ["a b", '"c, d"', "e"]


def test_chinese(listing):
    Path("zh.csv").write_text("title\n球队赢得冠军\n北京房价继续上涨\n", encoding="utf-8")
    assert titles(listing("--interest", "房价", "--min-score", 0.5, news="zh.csv")) == ["北京房价继续上涨"]


def test_the_encoder_finds_meaning(dnr):
    feed = rss("Team wins the cup", "Shares fall sharply", "Homes under water as river bursts its banks")
    first = dnr.json("recommend", "--news", "-", "--interest", "flooding", "--encoder", ENCODER, stdin=feed)[0]
    assert first["title"].startswith("Homes")
    assert "meaning to flooding" in first["reason"]


def test_a_profile_learns_and_does_not_repeat(dnr, listing):
    first = listing("--profile", "me", "--interest", "flood, vaccine", "--top", 4)
    assert not set(titles(first)) & set(titles(listing("--profile", "me", "--top", 4)))
    assert listing("--profile", "me", "--top", 4, "--again") == first
    everything = listing("--profile", "me", "--again", "--top", 999)
    tennis = [other for item in everything for other in (item, *item["also"]) if THEME[other["title"]] == 9]
    dnr("feedback", "me", "--liked", f"{tennis[0]['id']},{tennis[1]['id'].upper()}", "--skipped", first[0]["id"])
    after = listing("--profile", "me", "--again", "--top", 999)
    assert not {tennis[0]["id"], first[0]["id"]} & {item["id"] for item in after}

    def place(items):
        return np.mean([n for n, title in enumerate(all_titles(items)) if THEME[title] == 9])

    assert place(after) < place(everything) / 2
    assert any("you liked stories with" in item["reason"] for item in after if THEME[item["title"]] == 9)
    dnr("feedback", "me", "--skipped", ",".join(other["id"] for other in tennis[2:]))
    facts = dnr.json("info", "me")
    assert facts["interests"] == ["flood", "vaccine"]
    assert facts["lambda"] < 0.99
    assert facts["learnt_tags"]
    dnr("feedback", "me", "--forget", "Flood")
    assert dnr.json("info", "me")["interests"] == ["vaccine"]
    assert Path("me").stat().st_mode & 0o077 == 0


def test_a_skip_lowers_similar_items_at_once(dnr, listing):
    before = listing("--profile", "me", "--interest", "flood, vaccine", "--top", 20)
    dnr("feedback", "me", "--skipped", next(item["id"] for item in before if "vaccine" in item["title"]))
    after = {item["id"]: item["score"] for item in listing("--profile", "me", "--again", "--top", 99)}
    assert all(
        after[item["id"]] < item["score"] for item in before if "vaccine" in item["title"] and item["id"] in after
    )


def test_a_mistake_changes_nothing(dnr, listing):
    item = listing("--profile", "me", "--interest", "flood")[0]
    stored = Path("me").read_bytes()
    assert "never shown" in dnr.error("feedback", "me", "--liked", item["id"], "--liked", "nonsense")
    assert "no profile" in dnr.error("feedback", "you", "--liked", item["id"])
    assert "left alone" in dnr.error("recommend", "--news", "today.xml", "--profile", "today.xml")
    assert "dnr subscribe" in dnr.error("recommend", "--news", "https://example.org/rss", "--profile", "me")
    assert Path("me").read_bytes() == stored


def test_commands_at_once_lose_nothing(dnr, listing):
    items = listing("--profile", "me", "--interest", "flood", "--top", 6)
    running = [subprocess.Popen([*DNR, "feedback", "me", "--liked", item["id"]]) for item in items]
    assert [process.wait() for process in running] == [0] * 6
    assert dnr.json("info", "me")["counts"]["liked"] == 6


def test_one_outlet_is_no_other_source(listing):
    links = ("/1", "https://www.example.org/2", "https://other.example/3")
    feeds = b"\n".join(rss(entry("Levee bursts in Corvale", link), name=f"Feed {n}") for n, link in enumerate(links))
    (item,) = listing("--interest", "levee", news="-", stdin=feeds)
    assert (item["other_sources"], len(item["also"])) == (1, 2)


def test_the_habits_of_real_feeds(dnr, listing):
    old, new = (format_datetime(datetime.now(UTC) - timedelta(hours=hours)) for hours in (50, 2))
    summary = "<![CDATA[<p>Caf&eacute; <b>shut</b></p><script>x()</script><p>today</p>]]>"
    feed = rss(
        f"<title>Crue à Genève</title><link>../a/1</link><description>{summary}</description>",
        f"<title>Old news</title><pubDate>{old}</pubDate>",
        f"<title>Fresh &lt;b&gt;news&lt;/b&gt; &amp;amp; more</title><pubDate>{new}</pubDate><guid>77</guid>",
        encoding="iso-8859-1",
    )
    first, second = listing("--interest", "genève", "--since", "1d", news="-", stdin=feed)
    assert (first["title"], first["url"], first["abstract"]) == (
        "Crue à Genève",
        "https://example.org/a/1",
        "Café shut today",
    )
    assert (second["title"], second["news_id"], second["url"]) == ("Fresh news & more", "77", "")
    assert titles(listing("--interest", "x", news="-", stdin=rss("<title>Rain&#55357;&#56832;</title>"))) == ["Rain"]
    atom = '<?xml version="1.0" encoding="utf-16"?><feed xmlns="http://www.w3.org/2005/Atom" '
    atom += 'xml:base="https://example.org/"><entry><title>A 5 &lt; 6</title>'
    (item,) = listing("--interest", "x", news="-", stdin=(atom + '<link href="b"/></entry></feed>').encode("utf-16"))
    assert (item["title"], item["url"]) == ("A 5 < 6", "https://example.org/b")
    Path("bad.xml").write_text("<!doctype html><html><title>503 Unavailable</title></html>")
    assert "error page" in dnr.error("recommend", "--news", "bad.xml", "--interest", "x")
    assert "503" in dnr("recommend", "--news", "bad.xml", "--news", "today.xml", "--interest", "x", *PLAIN).stderr
    assert "empty" in dnr.error("recommend", "--news", "-", "--interest", "x", stdin="")


HOSTILE = "=SUM(A1) <script>alert(1)</script> [bold]x[/update] 5% \x1b[31mred\x9b0m | [a](javascript:b)"


@pytest.mark.parametrize("style", ["table", "json", "csv", "markdown", "html", "atom"])
def test_a_hostile_headline_stays_text(dnr, style):
    row = {"news_id": "@1", "title": HOSTILE, "url": " JavaScript:alert(1)", "abstract": "<img src=x>"}
    text = dnr(
        "recommend", "--news", "-", "--topic", "<i>: sum, <i>", "--format", style, *PLAIN, stdin=json.dumps(row)
    ).stdout
    assert not {"\x1b", "\x9b"} & set(text)
    if style == "json":
        assert json.loads(text)[0]["title"] == HOSTILE
    elif style == "csv":
        (item,) = csv.DictReader(io.StringIO(text))
        assert (item["title"][:5], item["news_id"]) == ("'=SUM", "'@1")
    elif style == "table":
        assert "<script>alert(1)</script> [bold]x[/update] 5%" in text
    elif style in ("html", "atom"):
        assert not any(live in text for live in ("<script", "<img", "<i>", "href"))
    else:
        assert r"\<script\>" in text
        assert r"\[a\](javascript" in text


def test_latex_stays_text():
    assert r"{[}1] 5\% \& \textbackslash{}input\{x\}" in to_latex(Table(["a"], [[r"[1] 5% & \input{x}"]]))


def test_a_datasets_user_with_a_model(dnr, model, dataset):
    shown = dataset.split("test").requests()
    row = int(shown.history.lengths.argmax())
    read = dataset.news["title"].gather(shown.history[row]).to_list()
    user = dataset.catalogue().readers.names[int(shown.user[row])]
    clicks = dataset.scan("clicks").filter(pl.col("user_id") == user).collect()
    read += clicks.join(dataset.news, "news_id")["title"].to_list()
    items = dnr.json("recommend", model, "--user", user)
    assert len(items) == 10
    assert not set(titles(items)) & set(read)
    assert any(title[:30] in item["reason"] for title in read for item in items)
    assert "no user" in dnr.error("recommend", model, "--user", "nobody")


@pytest.mark.parametrize("name", ["tfidf", "adaptive-tags", "nrms", "dnr-plus"])
def test_models_rank_new_articles(dnr, listing, dataset, name):
    small = ["--set", f"encoder={ENCODER}", "--set", "impressions=300"] if name == "dnr-plus" else []
    dnr("train", dataset.path, "--model", name, "--epochs", 1, "-o", "model", *small)
    items = listing("model", "--interest", "wildfire", "--top", 20)
    assert items[0]["score"] >= 0.5
    assert THEME[next(item["title"] for item in items if item["score"] < 0.5)] == 7


def test_a_model_that_cannot_says_why(dnr, listing, dataset):
    dnr("train", dataset.path, "--model", "trending", "-o", "model")
    assert "new articles have none" in dnr.error("recommend", "model", "--news", "today.xml", "--interest", "flood")
