"""Stories, topics, subscriptions and the local page."""

import json
import shutil
import subprocess
import sys
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import httpx
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dnrcli import limits
from dnrcli.briefing.feedback import feedback
from dnrcli.briefing.page import ReadingPage
from dnrcli.briefing.recommend import ListOptions, recommend
from tests.conftest import ENCODER
from tests.support.feed_server import Feeds, running
from tests.support.feeds import PLAIN, all_titles, entry, rss, titles

TELKO = [
    "Cyberattack cripples Telko, Ruritania's largest mobile operator",
    "Ruritania's largest mobile carrier Telko down after cyberattack",
    "Telko, Ruritania's top mobile operator, is hit by a cyberattack",
]
OTHERS = ["Game studio investigates ransomware claim", "Ransomware shuts hospital", "Library opens on Sundays"]
RATES = ["Norway lifts interest rates", "Interest rates worry builders", "Savers cheer as interest rates stay high"]
MORNING = [entry(title, f"https://site{n}.example/a") for n, title in enumerate(TELKO + OTHERS + RATES)]
TOPICS = ("--topic", "Cyber: cyberattack, ransomware", "--topic", "Banks: interest rates", "--topic", "Sea: ferry")


@pytest.fixture
def morning(dnr):
    def run(*options, items=MORNING):
        return dnr.json("recommend", "--news", "-", "--profile", "me", *PLAIN, *options, stdin=rss(*items))

    return run


@pytest.mark.parametrize("encoder", ["none", ENCODER])
def test_a_story_appears_once_and_each_topic_and_keyword_gets_a_place(dnr, morning, encoder):
    items = morning(*TOPICS, "--top", 3, "--encoder", encoder)
    assert [item["topic"] for item in items] == ["Cyber", "Cyber", "Banks"]
    (telko,) = (item for item in items if item["also"])
    assert (sorted(all_titles([telko])), telko["other_sources"]) == (sorted(TELKO), 2)
    table = dnr("recommend", "--profile", "me", "--last").stdout
    assert all(text in table for text in ("1 more", "2 more", "nothing today", "https://site"))
    assert dnr.json("recommend", "--profile", "me", "--last") == items


@pytest.mark.parametrize(
    ("monday", "tuesday"),
    [
        ("Evacuation order for Fennick valley residents", "Evacuation order for Fennick valley residents lifted"),
        ("Agency adds one evacuation zone to its map", "Agency adds one evacuation zone to its map"),
    ],
)
def test_a_new_article_on_an_old_story_is_an_update(morning, monday, tuesday):
    (first,) = morning("--interest", "evacuation", items=[entry(monday, "/1")])
    (second,) = morning(items=[entry(monday, "/1"), entry(tuesday, "/2")])
    assert (first["update"], second["update"], second["url"]) == (False, True, "https://example.org/2")


@pytest.mark.parametrize(
    ("before", "after", "hidden"),
    [
        ([entry("Flood near", "/a?utm_source=x")], entry("Flood here", "http://www.example.org/a/"), True),
        ([entry("Flood near", "/a", guid="7")], entry("Flood here", "/b", guid="7"), True),
        ([entry("Flood at Café")], entry("Flood at Cafe\u0301"), True),
        ([entry("Flood report", description="Monday's")], entry("Flood report", description="Tuesday's"), False),
        ([entry("Flood near", "/live"), entry("Flood far", "/live")], entry("Flood here", "/live"), False),
    ],
)
def test_only_the_very_same_item_stays_away(morning, before, after, hidden):
    assert morning("--interest", "flood", items=before)
    assert bool(morning(items=[after])) != hidden


WORDS = ["flood", "floods", "vaccine", "bridge", "harbour", "mayor", "denies", "lifted", "Fennick", "school", "opens"]
DAYS = st.lists(st.lists(st.sampled_from(WORDS), min_size=1, max_size=5).map(" ".join), min_size=1, max_size=12)


@settings(max_examples=25)
@given(DAYS, DAYS, st.integers(1, 4))
def test_every_new_match_is_listed_under_a_story_or_counted(tmp_path_factory, monday, tuesday, top):
    folder = tmp_path_factory.mktemp("days")
    options = ListOptions(topics=["Water: flood", "Health: vaccine"], top=top, encoder="none")
    for day, headlines in enumerate((monday, tuesday)):
        links = {f"https://example.org/{day}/{n}": title for n, title in enumerate(headlines)}
        (folder / "feed").write_bytes(rss(*(entry(title, link) for link, title in links.items())))
        briefing = recommend(options, [folder / "feed"], folder / "me")
        unfolded = [item for section in briefing.sections for item in section.next_items]
        reached = [article["url"] for item in briefing.items + unfolded for article in (item, *item["also"])]
        assert {link for link, title in links.items() if "flood" in title or "vaccine" in title} <= set(reached)
        assert len(reached) == len(set(reached))
        assert sum(section.more for section in briefing.sections) == len(all_titles(unfolded))
        if briefing.items:
            feedback(folder / "me", skipped=[item["id"] for item in briefing.items])


def test_options_are_kept_and_a_preview_keeps_nothing(dnr, morning):
    assert morning("--interest", "ransomware", "--preview")
    assert not Path("me").exists()
    assert titles(morning("--interest", "ransomware, interest rates", "--exclude", "studio, Norway", "--top", 1))
    stored = Path("me").read_bytes()
    assert len(morning("--preview")) == 1
    assert not {OTHERS[0], RATES[0]} & set(all_titles(morning("--preview", "--top", 99, "--min-score", 0)))
    assert Path("me").read_bytes() == stored
    dnr("feedback", "me", "--forget", "studio", "--liked", "https://site5.example/a")  # never shown
    facts = dnr.json("info", "me")
    assert (facts["exclusions"], facts["last_liked"]) == (["Norway"], [OTHERS[2]])
    for score in ("nan", "50"):
        assert "0 to 1" in dnr.error("recommend", "--profile", "me", "--min-score", score, status=2)


def test_why(dnr, morning):
    morning("--interest", "ransomware, interest rates", "--exclude", "Norway", "--top", 2)
    reasons = [dnr("recommend", "--profile", "me", "--why", f"https://site{n}.example/a").stdout for n in range(10)]
    assert sum("was shown on" in reason for reason in reasons) == 2
    assert sum("\nIn" in reason for reason in reasons) == 2
    assert ["score of 0.5" in reasons[5], "excluded Norway" in reasons[6], "none of" in reasons[9]] == [True] * 3


def test_a_list_that_could_not_be_written_marks_nothing(dnr):
    def fail(briefing):
        raise OSError

    Path("feed").write_bytes(rss(*MORNING))
    with pytest.raises(OSError):
        recommend(ListOptions("ransomware", encoder="none"), [Path("feed")], Path("me"), deliver=fail)
    assert len(dnr.json("recommend", "--news", "feed", "--profile", "me")) == 2


def test_a_briefing_without_an_encoder_imports_no_torch(dnr):
    Path("feed").write_bytes(rss(*MORNING))
    code = "import sys; from dnrcli.cli.app import app; run = lambda line: app(line.split(), standalone_mode=False); "
    code += "run('subscribe me feed'); run('recommend --profile me --interest ransomware --encoder none'); "
    output = subprocess.check_output([sys.executable, "-c", code + "print('torch' in sys.modules)"], text=True)
    assert OTHERS[1] in output
    assert output.endswith("False\n")


def test_subscriptions(dnr, monkeypatch):
    monkeypatch.setattr(limits, "FETCH_SECONDS", 1.5)
    monkeypatch.setattr(limits, "FETCH_BYTES", 2**20)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    with running(ThreadingHTTPServer(("127.0.0.1", 0), Feeds)) as site:
        site.items, site.answers, site.done = list(MORNING), [], threading.Event()
        urls = [f"http://127.0.0.1:{site.server_port}/{name}" for name in ("good", "slow", "dead", "huge", "file")]
        outlines = "".join(f'<outline xmlUrl="{url}"/>' for url in [*urls, "file:///feed", "feeds.opml"])
        Path("feeds.opml").write_text(f"<opml><body><outline>{outlines}</outline></body></opml>")
        dnr("subscribe", "me", "feeds.opml")
        assert dnr.json("info", "me")["subscriptions"] == urls
        page = dnr("recommend", "--profile", "me", *TOPICS, *PLAIN, "--top", 1, "--format", "html").stdout
        assert all(cause in page for cause in ("Telko", "no answer within", "404", "larger than", "/file: "))
        dnr("subscribe", "me", *urls[1:], "--remove")
        assert dnr.json("recommend", "--profile", "me") == []
        assert site.answers[-1] == ("/good", 304)
        assert "Telko" in dnr("recommend", "--profile", "me", "--last").stdout
        site.items.append(entry("Ferry sinks", "/new"))
        assert titles(dnr.json("recommend", "--profile", "me", "--top", 9)) == ["Ferry sinks"]
        site.done.set()
    assert "could not connect" in dnr("recommend", "--profile", "me").stdout
    assert "Only http" in dnr.error("subscribe", "me", "ftp://127.0.0.1/feed")
    assert Path(".me.cache").stat().st_mode & 0o077 == 0


@pytest.fixture
def page(morning):
    morning(*TOPICS, items=[*MORNING, entry("Ferry <script>document.title='x'</script>", "javascript:x")])
    with running(ReadingPage(Path("me").resolve(), 0)) as server:
        yield server


def test_only_the_owner_reaches_the_page(dnr, page):
    body = {"id": json.loads(Path("me").read_bytes())["shown"].popitem()[0], "verdict": "liked"}
    with httpx.Client(trust_env=False) as client:
        refused = [
            client.get(page.url.replace(page.secret + "/", "")),
            client.get(page.url.replace(page.secret, "guess")),
            client.get(page.url, headers={"Host": "other.example"}),
            client.post(page.url + "verdict", json=body, headers={"Origin": "http://127.0.0.1:1"}),
            client.post(page.url + "verdict", content=json.dumps(body), headers={"Content-Type": "text/plain"}),
        ]
        assert [answer.status_code for answer in refused] == [403] * 5
        assert dnr.json("info", "me")["counts"]["liked"] == 0
        assert client.post(page.url + "verdict", json=[]).status_code == 400
        assert client.post(page.url + "verdict", json=body).status_code == 200
    assert dnr.json("info", "me")["counts"]["liked"] == 1


@pytest.mark.skipif(not shutil.which("chromium"), reason="chromium is not installed")
def test_the_page_in_a_browser(dnr, page):
    from playwright.sync_api import expect, sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        tab = browser.new_page(viewport={"width": 375, "height": 700})
        tab.goto(page.url)
        assert tab.title().startswith("Reading list")
        assert tab.evaluate("document.documentElement.scrollWidth") <= 375
        first, second = tab.locator(".story").nth(0), tab.locator(".story").nth(1)
        first.get_by_text("More like this").click()
        tab.keyboard.press("j")
        tab.keyboard.press("x")
        expect(second).to_have_attribute("data-verdict", "skipped")
        tab.keyboard.press("u")
        expect(second).to_have_attribute("data-verdict", "")
        assert dnr.json("info", "me")["counts"] | {"shown": 0} == {"shown": 0, "liked": 1, "skipped": 0}
        tab.get_by_text("Topics, exclusions").click()
        tab.fill("#topics", "Books: library")
        tab.click("#save")
        expect(tab.locator("h2")).to_have_text(["Books"], timeout=30_000)
        expect(tab.locator(".headline")).to_have_text([OTHERS[2]])
        tab.fill("[name=q]", "NORWAY")
        tab.keyboard.press("Enter")
        expect(tab.locator(".headline")).to_have_text([RATES[0]])
        browser.close()
