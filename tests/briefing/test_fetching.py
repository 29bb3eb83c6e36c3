"""Subscriptions, and fetching as feed readers do it."""

import gzip
import json
import threading
import time
from email.utils import formatdate
from pathlib import Path

import feedparser
import pytest

from dnrcli import limits
from dnrcli.briefing.feeds import download, parsing
from dnrcli.briefing.feeds.discovery import linked_feed
from dnrcli.briefing.feeds.names import distinct_names, without_secrets
from tests.support.feed_server import Answer, redirect
from tests.support.feeds import PLAIN, all_titles, entry, rss

FLOOD = rss(entry("Flood shuts a bridge", "/1"))


@pytest.fixture
def follow(dnr):
    """Subscribes, and gives a first list on floods."""

    def run(*sources):
        dnr("subscribe", "me", *sources)
        return dnr.json("recommend", "--profile", "me", "--interest", "flood", *PLAIN)

    return run


def feeds_of(dnr):
    return dnr.json("subscribe", "me", "--list")


def test_an_unchanged_feed_costs_a_304_and_a_holiday_loses_nothing(dnr, follow, secure_site):
    assert len(follow(secure_site.serve("/rss", FLOOD))) == 1
    assert dnr("fetch", "me").stderr == "0 new articles from 1 feed.\n"
    assert secure_site.log[-1] == ("/rss", 304)
    for title in ("Farmers count their flood losses", "Flood barrier opens"):
        secure_site.serve("/rss", rss(title))
        assert dnr("fetch", stdin="me\n").stdout == "me\n"
    table = dnr("recommend", "--profile", "me").stdout
    assert all(text in table for text in ("Farmers count", "Flood barrier", "may be a gap in Wire"))
    assert "gap" not in dnr("recommend", "--profile", "me").stdout


def test_a_certificate_that_is_not_trusted_is_refused(dnr, secure_site, monkeypatch):
    monkeypatch.delenv("SSL_CERT_FILE")
    dnr("subscribe", "me", secure_site.serve("/rss", FLOOD))
    assert "No feed could be read" in dnr.error("fetch", "me")
    assert "CERTIFICATE_VERIFY_FAILED" in feeds_of(dnr)[0]["error"]


def test_no_feed_ends_the_briefing(dnr, secure_site, monkeypatch):
    monkeypatch.setattr(limits, "FETCH_SECONDS", 1.5)
    monkeypatch.setattr(limits, "FETCH_BYTES", 2**20)
    monkeypatch.setattr(limits, "FEED_ITEMS", 100)
    monkeypatch.setattr(limits, "FEED_MARKS", 5000)
    monkeypatch.setattr(limits, "FEED_CHARACTERS", 9000)
    monkeypatch.setattr(parsing, "_MOST_PARTS", 5)
    done = threading.Event()

    def break_the_encryption(request):
        request.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 999\r\n\r\n<rss>")
        super(type(request.connection), request.connection).sendall(b"\x17\x03\x03\x00\x20" + bytes(32))

    bomb = gzip.compress(b" " * 2**21)
    causes = {
        "no answer within": lambda request: done.wait(20) and None,
        "404 Not Found": Answer(404),
        "SSL": break_the_encryption,
        "port must be": redirect(302, "https://127.0.0.1:99999/"),
        "protocol": redirect(302, "file:///feed"),
        "redirects more": redirect(302, "/5"),
        ": it is larger than": b" " * (2**20 + 1),
        "larger than the limit of 1 MB.": Answer(200, bomb, {"Content-Encoding": "gzip"}),
        "is larger than the limit": bomb,
        "inside each other": b"<rss>" + b"<item><description>" * 50 + b"</description></item>" * 50 + b"</rss>",
        "100 items": rss(*["Headline"] * 101),
        "9,000 characters": rss(entry("Long", description="word " * 2000)),
        "feeds in a row": b"<rss a></rss>" * 6,
        "5,000 tags": rss("<a/>" * 5000),
        "It says: Sorry": b"<html><title>Sorry</title></html>",
    }
    urls = [secure_site.serve(f"/{number}", answer) for number, answer in enumerate(causes.values())]
    dnr("subscribe", "me", *urls, secure_site.serve("/good", FLOOD))
    page = dnr("recommend", "--profile", "me", "--interest", "flood", *PLAIN, "--format", "html").stdout
    done.set()
    assert "Flood shuts" in page
    *failing, good = feeds_of(dnr)
    for url, cause, feed in zip(urls, causes, failing, strict=True):
        assert f"Not read: {url}" in page
        assert (feed["health"], feed["failures"], cause in feed["error"]) == ("failing", 1, True), feed
    assert (good["health"], good["articles"], good["title"]) == ("ok", 1, "Wire")


@pytest.mark.parametrize("proxies", [{"no_proxy": "[::1],127.0.0.1"}, {"all_proxy": "socks5://127.0.0.1:9"}])
def test_proxy_settings_that_httpx_alone_refuses(follow, site, monkeypatch, proxies):
    for name, value in proxies.items():
        monkeypatch.setenv(name, value)
    assert follow(site.serve("/rss", FLOOD))


def test_a_proxy_is_used(follow, site, monkeypatch):
    monkeypatch.setenv("no_proxy", "elsewhere.example")
    monkeypatch.setenv("http_proxy", site.url)
    site.serve("http://127.0.0.1:9/rss", FLOOD)
    assert follow("http://127.0.0.1:9/rss")


def test_only_permanent_redirects_to_a_feed_are_remembered(dnr, follow, site):
    site.serve("/new", redirect(307, "/mirror"))
    site.serve("/mirror", FLOOD)
    site.serve("/login", b"<html></html>")
    old = [site.serve("/a", redirect(301, "/new")), site.serve("/b", redirect(302, "/new"))]
    old.append(site.serve("/c", redirect(301, "/login")))
    follow(*old)
    assert dnr.json("info", "me")["subscriptions"] == [f"{site.url}/new", *old[1:]]
    site.log.clear()
    dnr("fetch", "me")
    assert "/a" not in dict(site.log)
    assert "Subscriptions: 3" in dnr("subscribe", "me", old[0], f"{site.url}/new").stderr


def test_a_feed_that_is_gone_is_left_in_peace(dnr, follow, site):
    url = site.serve("/rss", Answer(410))
    follow(url)
    assert "410 Gone" in dnr("recommend", "--profile", "me").stdout
    assert (len(site.log), feeds_of(dnr)[0]["health"], feeds_of(dnr)[0]["failures"]) == (1, "gone", 1)
    site.serve("/rss", FLOOD)
    assert follow(url)


@pytest.mark.parametrize("as_date", [False, True])
def test_a_long_pause_is_kept_between_fetches(dnr, follow, site, clock, as_date):
    pause = formatdate(clock.now + 3600, usegmt=True) if as_date else "3600"
    follow(site.serve("/rss", Answer(503, headers={"Retry-After": pause})))
    site.serve("/rss", FLOOD)
    clock.wait(seconds=3599)
    assert "asked to wait until" in dnr("recommend", "--profile", "me").stdout
    clock.wait(seconds=2)
    assert dnr.json("recommend", "--profile", "me")
    assert len(site.log) == 2


def test_a_host_gets_few_requests_at_once_and_the_pauses_that_it_asks_for(follow, site):
    lock = threading.Lock()
    under_way = []
    most = []
    allowed = [0.0]

    def rationed(request):
        with lock:
            under_way.append(request)
            most.append(len(under_way))
            early = time.monotonic() < allowed[0]
            allowed[0] = allowed[0] if early else time.monotonic() + 0.1
        time.sleep(0.02)
        under_way.remove(request)
        return Answer(429, headers={"Retry-After": "0.1"}) if early else rss(entry("Flood", request.path))

    assert len(all_titles(follow(*(site.serve(f"/rss?n={number}", rationed) for number in range(6))))) == 6
    assert max(most) <= download._AT_ONCE_A_HOST


def test_feeds_for_which_there_was_no_time_come_first_next_time(dnr, site, monkeypatch):
    monkeypatch.setattr(limits, "FETCH_SECONDS", 0.5)
    monkeypatch.setattr(download, "_ALL_SECONDS", 0.4)
    hanging = [site.serve(f"/{number}", lambda request: time.sleep(1)) for number in range(2)]
    dnr("subscribe", "me", *hanging, site.serve("/good", FLOOD))
    assert "comes first next time" in dnr("fetch", "me", status=1).stderr
    assert "1 new article" in dnr("fetch", "me").stderr


def test_a_page_leads_to_its_feed_but_a_broken_feed_does_not(dnr, follow, site):
    links = '<link rel="alternate" type="application/rss+xml" title="Comments" href="talk">'
    links += "<LINK REL=Alternate TYPE='application/atom+xml' HREF='rss?a=1&amp;b=2'>"
    page = f"<!doctype html><html><head>{links}</head></html>".encode()
    feed = site.serve("/blog/rss?a=1&b=2", rss(entry("Flood", "1")).replace(b"https://example.org/news/", b"/"))
    (story,) = follow(site.serve("/blog/", page))
    assert story["url"] == f"{site.url}/1"
    assert dnr.json("info", "me")["subscriptions"] == [feed]
    site.serve("/blog/rss?a=1&b=2", page.replace(b"a=1", b"a=3"))
    site.serve("/blog/rss?a=3&b=2", FLOOD)
    dnr("fetch", "me", status=1)
    assert dnr.json("info", "me")["subscriptions"] == [feed]


@pytest.mark.parametrize(
    ("title", "is_chosen"),
    [("Commentary", True), ("Commentaries", True), ("Comments on Commentary", False), ("Commentaires", False)],
)
def test_commentary_is_not_a_feed_of_comments(title, is_chosen):
    link = '<link rel="alternate" type="application/rss+xml" title="{}" href="/{}">'
    page = link.format(title, "first") + link.format("Sport", "second")
    expected = "https://a.example/first" if is_chosen else "https://a.example/second"
    assert linked_feed(page.encode(), "https://a.example/") == expected


def test_the_charset_of_the_header_counts(dnr, site):
    body = rss("Łódź zamyka most", encoding="iso-8859-2").partition(b"?>")[2]
    dnr("subscribe", "me", site.serve("/rss", Answer(200, body, {"Content-Type": "text/xml; charset=iso-8859-2"})))
    assert all_titles(dnr.json("recommend", "--profile", "me", "--interest", "Łódź", *PLAIN)) == ["Łódź zamyka most"]


def test_names_tell_feeds_apart_and_keep_their_secrets(dnr, site):
    urls = [f"{site.url}/rss?desk={desk}&token=hunter".replace("//", "//me:hunter@") for desk in ("tram", "x9Qhunter")]
    dnr("subscribe", "me", *urls)
    result = dnr("recommend", "--profile", "me", "--interest", "flood", *PLAIN)
    said = result.stdout + result.stderr + dnr("subscribe", "me", "--list").stdout
    assert "hunter" not in said
    assert all(name in said for name in ("/rss?desk=tram (feed 1)", "/rss (feed 2)"))
    assert distinct_names({1: "https://a.example/rss?q=tram"}) == {1: "https://a.example/rss"}
    for login in ("", "me:hunter/2@", "me:hunter?2@", "me:hun/ter@2@", "me@b.example:hunter@"):
        assert without_secrets(f"https://{login}a.example?to=me@b.example&key=hunter") == "https://a.example"
    assert without_secrets("https://[::1]:8?to=me@b.example&key=hunter") == "https://[::1]:8"
    assert without_secrets("https://a.example:8/@me/hunter1234567890/rss") == "https://a.example:8/@me/…/rss"


URLS = ["https://a.example/rss?x=1&y=2", "https://b.example/rss"]
OUTLINES = '<outline text="Weekly "The Lantern"" XMLURL="https://a.example/rss?x=1&amp;y=2"/>'
OUTLINES += "<outline text='Desk'><outline xmlUrl='HTTPS://b.example/rss'/><outline xmlUrl=\"file:///feed\"/></outline>"
OUTLINES += '<!-- <outline xmlUrl="https://c.example/rss"/> -->'


@pytest.mark.parametrize(
    "data",
    [
        f'<?xml version="1.0"?><opml><body>{OUTLINES}</body></opml>'.encode(),
        f"<opml><body>{OUTLINES}</body></opml>".encode("utf-16"),
        "\n".join(URLS).encode(),
        ("\ufeffMy feeds\r\n\r\n# daily\r\n" + " \r\n".join(URLS)).encode(),
    ],
)
def test_lists_of_feeds(dnr, data):
    Path("feeds").write_bytes(data)
    dnr("subscribe", "me", "feeds")
    assert dnr.json("info", "me")["subscriptions"] == URLS
    Path("exported").write_text(dnr("subscribe", "me", "--export").stdout)
    assert not feedparser.parse("exported").bozo
    dnr("subscribe", "you", "exported")
    assert dnr.json("info", "you")["subscriptions"] == URLS
    assert "Subscriptions: 0" in dnr("subscribe", "me", "feeds", "--remove").stderr


def test_slips_with_a_folder_or_a_profile_are_named(dnr):
    Path("feeds/en").mkdir(parents=True)
    assert "such as feeds/en" in dnr.error("subscribe", "me", "feeds")
    dnr("subscribe", "me", "feeds/en")
    assert "write --profile me" in dnr.error("recommend", "me", status=2)
    assert "There is no profile mee" in dnr.error("recommend", "--profile", "mee", status=2)


def test_folders_and_the_readers_own_names_go_through_import_and_export(dnr, site):
    mine = f'<outline text="Mine" xmlUrl="{site.serve("/rss", FLOOD)}"></outline>'
    folders = f'<outline text="Work"><outline text="Security">{mine}</outline></outline>'
    Path("in").write_text(f'<opml><body>{folders}<outline xmlUrl="{site.url}/rss?2"/></body></opml>')
    dnr("subscribe", "me", "in")
    dnr("fetch", "me")
    Path("out").write_text(dnr("subscribe", "me", "--export").stdout)
    dnr("subscribe", "you", "out", "feed://a.example/rss,")
    feeds = dnr.json("subscribe", "you", "--list")
    assert [(feed["folder"], feed["title"]) for feed in feeds[:2]] == [("Work/Security", "Mine"), ("", "")]
    assert feeds[2]["feed"] == "https://a.example/rss"


def test_what_cannot_be_followed_or_removed(dnr):
    Path("empty.opml").touch()
    Path("none.opml").write_text("<opml><body/></opml>")
    causes = {"empty.opml": "empty", "none.opml": "lists no feed", "ftp://a.example/": "Only http", "x": "not exist"}
    for source, cause in causes.items():
        assert cause in dnr.error("subscribe", "me", source)
    assert not Path("me").exists()
    dnr("subscribe", "me", *URLS)
    assert "does not follow" in dnr.error("subscribe", "me", "--remove", "1", "7")
    dnr("subscribe", "me", "--remove", "1")
    assert [feed["number"] for feed in json.loads(dnr("subscribe", "me", "--list", "--format", "json").stdout)] == [2]
