"""Feeds as sites serve them, and keywords in their languages."""

import gzip
import json
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.briefing.feeds.dates import DateReader
from dnrcli.briefing.feeds.parsing import read_feeds
from dnrcli.briefing.terms import Terms
from dnrcli.core.news import as_news
from dnrcli.datasets.markup import text_of_html
from dnrcli.errors import InputError
from dnrcli.text.tokens import Tokenizer
from tests.support.damage import damaged
from tests.support.feeds import PLAIN, entry, rss, titles

RUSSIAN = ["Наводнение закрыло старый мост", "Театр открыл новый сезон", "Цены на яблоки выросли"]
ATOM = '<a:feed xmlns:a="http://www.w3.org/2005/Atom"><a:entry><a:title>One</a:title>{}</a:entry></a:feed>'


def articles_in(data, url=""):
    return [article for document in read_feeds("feed", data, url) for article in document.articles]


def titles_in(data):
    return [article.title for article in articles_in(data)]


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (rss(*RUSSIAN).replace(b"</channel>", b"<x>\xd0</x></channel>"), RUSSIAN),
        (rss(*RUSSIAN, encoding="cp1251").partition(b"?>")[2], RUSSIAN),
        (rss(*RUSSIAN).replace(b"utf-8", b"iso-8859-1"), RUSSIAN),
        (rss("“Café” – 5 €", encoding="cp1252").replace(b"cp1252", b"iso-8859-1"), ["“Café” – 5 €"]),
        (rss("朱镕基", encoding="gbk").replace(b"gbk", b"gb2312"), ["朱镕基"]),
        (rss("<title>R&D at AT&T: 5 < 6&nbsp;caf&eacute; it&amp;#8217;s</title>"), ["R&D at AT&T: 5 < 6 café it’s"]),
        (rss("<title><![CDATA[Tom &amp; Jerry & <b>co</b>]]></title>"), ["Tom & Jerry & co"]),
        (rss("One", "Two")[:-40], ["One"]),
        (rss("One", "Two").replace(b"</item>", b"", 1), ["One", "Two"]),
        (rss("<title><![CDATA[Up<br>down: a<b and c>d]]></title>"), ["Up down: a<b and c>d"]),
        (rss(f"<title>One</title><description><![CDATA[{'<item>' * 20}]]></description>"), ["One"]),
        (rss("<title>One</title><description>A <feed> tag</description>", "Two"), ["One", "Two"]),
        (ATOM.format("").encode(), ["One"]),
        (b'{"version": "https://jsonfeed.org/version/1", "items": [{"title": "<?xml <rss >"}]}', ["<?xml <rss >"]),
    ],
)
def test_headlines_read_as_in_a_browser(data, expected):
    assert titles_in(data) == expected


def test_entities_are_not_expanded(tmp_path):
    (tmp_path / "secret").write_text("hidden")
    declared = f'<!DOCTYPE rss [<!ENTITY e SYSTEM "{(tmp_path / "secret").as_uri()}">]><rss'.encode()
    assert titles_in(rss("<title>A &e;</title>").replace(b"<rss", declared)) == ["A &e;"]


def test_fields():
    fields = "<title>T</title><link>https://example.org/?a=1&copy=2&amp;b=3</link>"
    fields += '<media:content xmlns:media="http://search.yahoo.com/mrss/"><media:description>A photo'
    fields += "</media:description></media:content><description>Summary</description>"
    fields += "<content:encoded><![CDATA[<p>Whole</p></html><p>text</p>]]></content:encoded><source>Post</source>"
    (article,) = articles_in(rss(fields))
    row = (article.url, article.abstract, article.body, article.feed)
    assert row == ("https://example.org/?a=1&copy=2&b=3", "Summary", "Whole text", "Post")


@pytest.mark.parametrize(
    ("fields", "name", "value"),
    [
        ('<guid isPermaLink="false">https://example.org/?p=1</guid>', "url", ""),
        ("<guid>https://example.org/?p=1</guid>", "url", "https://example.org/?p=1"),
        ('<dc:source xmlns:dc="http://purl.org/dc/elements/1.1/">doi:10.1</dc:source>', "feed", "Wire"),
        ("<source>Oil Herald</source>", "title", "Choir sings"),
        ("<source>Oil Herald</source>" + entry("", description="Choir sings <font>Oil Herald</font>"), "abstract", ""),
        (entry("", description="Loud. The post Choir sings appeared first on Oil Herald."), "abstract", "Loud."),
    ],
)
def test_links_and_outlets_as_the_specifications_say(fields, name, value):
    (article,) = articles_in(rss(entry("Choir sings - Oil Herald") + fields))
    assert getattr(article, name) == value


def test_links_are_relative_to_the_feeds_own_address_without_its_secrets():
    (article,) = articles_in(ATOM.format('<a:link href="#1"/>').encode(), "https://me:pw@example.org/a/feed?key=k")
    assert article.url == "https://example.org/a/feed#1"


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("For $k<n$ we colour graphs if $d>2$", None),
        ("If a<b and c>d, use List<String>", None),
        ("Set the <style> first, then the rest", None),
        ("<table><tr><th>one</th><th>two</th></tr></table>three<hr>four<img src=x>five", "one two three four five"),
        ('un<b>break</b>able <a title="a > b" href=x>link</a><o:p></o:p>', "unbreakable link"),
        ("<video controls>clip</video><custom>own</custom><!-- note --><style>p {}</style>", "clip own"),
    ],
)
def test_removing_markup_neither_loses_nor_joins_words(html, text):
    assert text_of_html(html) == (text or html)


@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("Mon, 01 Jun 2026 12:00:00 CEST", "2026-06-01 10:00:00"),
        ("Mon, 01 Jun 2026 12:00:00 JST", "2026-06-01 03:00:00"),
        ("Mon, 01 Jun 2026 12:00:00 EDT", "2026-06-01 16:00:00"),
        ("Mon, 01 Jun 2026 12:00:00 IST", "None"),
        ("Di, 15 Okt 2019 08:00:00 +0200", "2019-10-15 06:00:00"),
        ("Seg, 16 Set 2019 08:00:00 -0300", "2019-09-16 11:00:00"),
        ("2026/6/20", "2026-06-20 00:00:00"),
        ("2026-06-20T08:00:00+02:00", "2026-06-20 06:00:00"),
        ("01/02/2026", "None"),
    ],
)
def test_dates(text, utc):
    dates = DateReader()
    assert (str(dates(text)), dates.unread) == (utc, utc == "None")


def test_piped_feeds_keep_their_names(dnr):
    page = b"<!DOCTYPE html><html><title>503</title></html>"
    piped = (
        page
        + rss("Flood shuts a bridge", name="A")
        + b"<!-- cached -->"
        + page
        + rss("Farmers count their flood losses", name="B").partition(b"?>")[2]
    )
    for data in (piped, gzip.compress(piped)):
        result = dnr("recommend", "--news", "-", "--interest", "flood", *PLAIN, "--format", "json", stdin=data)
        assert [(item["title"], item["feed"]) for item in json.loads(result.stdout)] == [
            ("Flood shuts a bridge", "A"),
            ("Farmers count their flood losses", "B"),
        ]
        assert "503" in result.stderr


def test_json_feed(dnr):
    items = [{"id": 1, "title": "Library opens"}, {"id": 2, "title": "Bridge shut", "content_html": "<p>A flood</p>"}]
    Path("f.json").write_text(json.dumps({"version": "https://jsonfeed.org/version/1.1", "title": "G", "items": items}))
    assert titles(dnr.json("recommend", "--news", "f.json", "--interest", "flood", *PLAIN)) == ["Bridge shut"]


@given(
    st.lists(
        st.tuples(
            st.integers(0, 400),
            st.integers(0, 30),
            st.sampled_from([b"", b"<", b"&", b"\xff", b"]]>", b"&#0;", b"&#xd800;", b"<![x", b"<a:b>", b"\0"]),
        ),
        max_size=3,
    )
)
def test_damaged_feeds_give_articles_or_a_message(edits):
    feed = rss(entry("One", "//[", description="<p>Text", pubDate="2026-01-01"), "Two").decode()
    try:
        assert len(articles_in(damaged(feed, edits))) < 5
    except InputError as error:
        assert "feed" in str(error)


@pytest.mark.parametrize(
    ("keyword", "found", "missed"),
    [
        ("central bank", "Central banks raise rates", "Raids in the West Bank as strikes hit central Gaza"),
        ("zero-day", "Vendor patches a zero day", "Zero tolerance for litter on market day"),
        ("cyberattack", "Port hit by cyber-attacks", "Cyber week: attack on prices"),
        ('"interest rates"', "Interest rates rise", "An interesting rating"),
        ('"WHO"', "WHO warns of measles", "The baker who won"),
        ("Hochwasser", "Hoch\u00adwasser sperrt alte Brücke", "Hoch steht das Wasser"),
        ("स्वास्थ्य", "गाँव में स्\u200dवास्\u200dथ्\u200dय शिविर शुरू", "गाँव में शिविर शुरू"),
        ("US", "US raises a tariff", "Library tells us its plans"),
        ("istanbul", "İstanbul limanı yeniden açıldı", "Ankara limanı yeniden açıldı"),
        ("αθηνα", "Βροχή σήμερα στην Αθήνα", "Βροχή σήμερα στην Πάτρα"),
        ("Wahl", "Wahlen im Dorf verschoben", "Wale im Hafen gesichtet"),
        ("наводнение", "Жертв наводнения нет", RUSSIAN[1]),
        ("زلزال", "مدرسة تضررت بالزلزال", "المكتبة تفتح يوم الأحد"),
        ("Ukraine", "L'Ukraine exporte plus de blé", "L'Italie exporte plus de blé"),
        ("น้ำท่วม", "ชาวบ้านเตรียมรับมือน้ำท่วมคืนนี้", "ทีมฟุตบอลของเมืองชนะสองนัด"),
        ("ワクチン", "新しいワクチンを承認", "サッカーの試合が雨で中止"),
        ("축구", "축구가 비로 취소되다", "도서관이 일요일에 연다"),
    ],
)
def test_keywords(keyword, found, missed):
    long = "Filler words. " * 1000 + found
    news = as_news(pl.DataFrame({"title": [found, missed, missed], "body": ["", "", long]}))
    assert Terms.of(news, pl.Series([""] * 3)).match(keyword).tolist() == [1, 0, 0.6]


def test_datasets_get_their_languages_words_and_stored_models_keep_theirs(tmp_path):
    danish = as_news(pl.DataFrame({"title": ["Politiet leder efter en mand, der ikke er set siden søndag"]}))
    Tokenizer.of(danish).save(tmp_path)
    assert Tokenizer.load(tmp_path).content_words(danish["title"])[0].to_list()[:2] == ["politiet", "leder"]
    assert "ikke" not in Tokenizer.load(tmp_path).content_words(danish["title"])[0]
    assert "ikke" in Tokenizer.load(tmp_path / "format-1").content_words(danish["title"])[0]
    japanese = pl.Series(["新しいワクチンを承認"])
    assert Tokenizer("ja").words(japanese)[0].to_list() == ["新しい", "ワクチン", "を", "承認"]
    assert Tokenizer().words(japanese)[0].to_list() == ["新", "しいワクチンを", "承認"]
