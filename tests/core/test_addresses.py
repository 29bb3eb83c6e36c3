"""When two links are the same article."""

import doctest

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.core import addresses
from dnrcli.core.addresses import Addresses, address, clean_id


def test_the_example_runs():
    assert doctest.testmod(addresses).failed == 0


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("https://paper.example/a", "http://WWW.Paper.example:80/a/"),
        ("https://paper.example/a", "https://m.paper.example/a?utm_source=x&fbclid=1&_gl=2"),
        ("https://paper.example/a", "paper.example/a#xtor=RSS-1"),
        ("https://paper.example/a", "https://paper.example/a#:~:text=flood"),
        ("/a?id=1&page=2", "/a?page=2&gclid=7&id=1"),
        ("/café", "/caf%c3%a9"),
    ],
)
def test_the_same(first, second):
    assert address(first) == address(second)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("/read?docid=101", "/read?docid=102"),
        ("/read?cat_id=1", "/read?cat_id=2"),
        ("/read?at_id=1", "/read?at_id=2"),
        ("/read?source=ap", "/read?source=dpa"),
        ("/aB", "/ab"),
        ("/a%2Fb", "/a/b"),
        ("/%E9", "/%E8"),
        ("/live#one", "/live#two"),
        ("https://one.example/a", "https://two.example/a"),
    ],
)
def test_not_the_same(first, second):
    assert address(first) != address(second)


@pytest.mark.parametrize(
    ("text", "cleaned"),
    [
        ("https://WWW.paper.example/A/?utm_source=x&id=7#top", "https://WWW.paper.example/A/?id=7"),
        ("/a?fbclid=1", "/a"),
        ("/#/story/12?utm_source=x", "/#/story/12"),
        ("N1#2?utm_source=x", "N1#2?utm_source=x"),
        ("10.1000/a#b", "10.1000/a#b"),
    ],
)
def test_a_clean_id_is_otherwise_as_written(text, cleaned):
    assert clean_id(text) == cleaned


PIECES = ["/", "a", "?", "&", "#", "id=1", "utm_source=x", "%2F", "%c3%a9", "!", ".", "https://paper.example/"]
LINKS = st.lists(st.sampled_from(PIECES), max_size=8).map(lambda pieces: "/" + "".join(pieces))


@given(st.lists(LINKS, max_size=5), LINKS)
def test_a_known_id_is_itself_and_resolving_twice_changes_nothing(ids, link):
    known = Addresses(pl.DataFrame({"news_id": ids}, {"news_id": pl.String}))
    assert [known.resolve(news_id) for news_id in ids] == ids
    assert known.resolve(known.resolve(link)) == known.resolve(link)
    assert clean_id(clean_id(link)) == clean_id(link)


def test_a_path_or_link_means_the_only_article_that_has_it():
    urls = {"1": "https://one.example/a/", "2": "https://one.example/b", "3": "https://two.example/b", "/c": None}
    known = Addresses(pl.DataFrame({"news_id": list(urls), "url": list(urls.values())}))
    known.add("4", "https://one.example/")
    known.add("5", "https://one.example/notices")
    known.add("6", "https://one.example/notices")
    expected = {
        "/a?utm_source=x#comments": "1",
        "https://two.example/a": "https://two.example/a",
        "http://two.example/b": "3",
        "/b": "/b",
        "https://one.example/c": "/c",
        "/": "/",
        "/notices": "/notices",
        "7": "7",
    }
    assert {text: known.resolve(text) for text in expected} == expected
