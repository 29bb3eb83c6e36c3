"""When two items are one article."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.briefing.archive import open_archive
from dnrcli.briefing.archive.intake import Intake
from dnrcli.briefing.article import Article

MONDAY = 1_709_539_200  # 08:00
TUESDAY = MONDAY + 86_400
MIDNIGHT = MONDAY - 8 * 3600
GUID = "tag:paper.example,2024:1234"


def item(title, page="", guid="", text="", time=None, feed="News", site="paper.example"):
    return Article(title, page and f"https://{site}{page}", guid, text, time=time, feed=feed)


def numbers(*documents):
    """Of each item's article, when each document is a fetch of its own."""
    with open_archive(None) as archive, archive.transaction():
        return [Intake(archive).take(document) for document in documents]


SAME = {
    "tracking": (item("Flood near", "/a?utm_source=x"), item("Flood near", "/a/", site="www.paper.example")),
    "another feed": (item("Flood near", "/a", "1", "Short"), item("Flood near", "/a", "9", "Long", feed="World")),
    "new summary": (item("Flood near", "/a", text="Roads shut"), item("Flood near", "/a", text="Army called")),
    "new link": (item("Flood near", "/a", "7"), item("Flood near", "/b", "7")),
    "new guid": (item("Flood near", "/a", "7#0", time=MONDAY), item("Flood near", "/a", "7#1", time=MONDAY + 60)),
    "dated anew": (item("Flood near", "/a", time=MONDAY), item("Flood near", "/a", time=TUESDAY)),
    "new headline": (item("Flood kills 2", "/a", "7", time=MONDAY), item("Flood kills 5", "/a", "7", time=TUESDAY)),
    "typing error": (item("Flood shuts the brigde", "/a"), item("Flood shuts the bridge", "/a")),
    "label": (item("Flood shuts bridge", "/a"), item("Updated: Flood shuts bridge", "/a")),
    "new slug": (item("Flood near town", "/a", GUID), item("Flood reaches town", "/b", GUID)),
    "new redirect": (item("Flood near", "/Q1", "Q1", time=MONDAY), item("Flood near", "/Q2", "Q2", time=MONDAY)),
    "no link": (item("Flood at Café", guid="1"), item("Flood at Cafe\u0301", guid="2")),
}
DIFFERENT = {
    "parameter": (item("Advisory", "/view?docid=101"), item("Advisory", "/view?docid=102")),
    "dates alone": (item("Advisory", "/1", time=MIDNIGHT), item("Advisory", "/2", time=MIDNIGHT)),
    "two outlets": (item("Flood", "/1", time=MONDAY), item("Flood", "/1", time=MONDAY, site="other.example")),
    "reused guid": (item("Ransomware hits port", "/a", "1"), item("Ransomware hits dairy", "/b", "1")),
    "reused link": (item("Ransomware hits port", "/latest"), item("Ransomware hits dairy", "/latest")),
    "reused link, new guid": (item("Flood near", "/a", "811"), item("Flood near town", "/a", "812")),
    "both reused": (item("Water is safe", "/a", "1"), item("Library opens late", "/a", "1")),
    "numbered": (item("Security advisory 101", "/latest"), item("Security advisory 102", "/latest")),
    "lifted": (item("Evacuation order", "/a", time=MONDAY), item("Evacuation order lifted", "/a", time=TUESDAY)),
    "bulletin": (item("Bulletin", "/a", "", "Dry", MONDAY), item("Bulletin", "/a", "", "Storms", TUESDAY)),
    "two feeds of one name": (item("Vote", "/a", "57"), item("Vote", "/b", "57", site="other.example")),
    "front page": (item("Flood near", "/"), item("Flood near town", "/")),
    "row number": (item("Flood near", guid="3"), item("Flood near town", guid="3")),
    "no link": (item("Flood report", text="Monday's"), item("Flood report", text="Tuesday's")),
}


@pytest.mark.parametrize("case", SAME)
def test_one_article(case):
    assert numbers(*([each] for each in SAME[case])) == [[1], [1]]


@pytest.mark.parametrize("case", DIFFERENT)
def test_two_articles(case):
    assert numbers(*([each] for each in DIFFERENT[case])) == [[1], [2]]


def test_items_that_stand_side_by_side_are_not_versions_of_each_other():
    first, second = SAME["new redirect"]
    assert numbers([first], [second, first, first]) == [[1], [2, 1, 1]]


ITEMS = st.builds(
    item,
    title=st.sampled_from(["Flood near", "Flood near town", "Vote"]),
    page=st.sampled_from(["", "/a", "/b"]),
    guid=st.sampled_from(["", "1", GUID]),
    text=st.sampled_from(["", "Roads shut"]),
    time=st.sampled_from([None, MONDAY, TUESDAY]),
)


@given(st.lists(ITEMS, max_size=6))
def test_reading_a_document_again_adds_nothing(document):
    first, second = numbers(document, document)
    assert first == second
    assert len(set(first)) >= len({(each.title, each.abstract, each.url) for each in document})
