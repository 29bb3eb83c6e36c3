"""AND, OR, NOT and brackets in keywords, exclusions and searches."""

import re
from http.client import HTTPConnection
from itertools import compress, product
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import HealthCheck, assume, given, settings
from hypothesis import strategies as st

from dnrcli.briefing.archive import open_archive
from dnrcli.briefing.expressions import (
    MAX_DEPTH,
    And,
    ExpressionError,
    Not,
    Or,
    Phrase,
    parse_keyword,
    parse_search,
    printed,
)
from dnrcli.briefing.keyword_evidence import KeywordEvidence
from dnrcli.briefing.keywords import joined, parse_topics, split_keywords, typing_notes, wanted_words
from dnrcli.briefing.meanings import Meanings
from dnrcli.briefing.relevance import Examples, Relevance
from dnrcli.briefing.search import Query, search
from dnrcli.briefing.terms import Terms
from dnrcli.core.news import as_news
from tests.support.feed_server import reading
from tests.support.feeds import PLAIN, all_titles, rss

seeded = settings(max_examples=150, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))

# For each phrase: a text that has it, and a similar text that has not.
WRITINGS = {
    "flood": ("floods", "floor"),
    "US": ("US", "us"),
    '"interest rates"': ("interest rates", "interest rate"),
    "房价": ("北京房价", "北京"),
    "401(k)": ("401(k)", "401"),
    "court": ("Courts", "courtesy"),
    '"OR"': ("OR", "or"),
}


def title_with(number, phrases):
    texts = [has if phrase in phrases else lacks for phrase, (has, lacks) in WRITINGS.items()]
    return f"Item {number} of " + " with the ".join(texts)


# There is an article for each set of the phrases. That is more articles than a search reads at once.
SETS = [set(compress(WRITINGS, flags)) for flags in product([True, False], repeat=len(WRITINGS))]
PHRASES_BY_TITLE = {title_with(number, phrases): phrases for number, phrases in enumerate(SETS)}


def compounds(parts):
    several = st.lists(parts, min_size=2, max_size=3).map(tuple)
    return several.map(And) | several.map(Or) | parts.map(Not)


trees = st.recursive(st.sampled_from(list(WRITINGS)).map(Phrase), compounds, max_leaves=7)


def python_says(text, present):
    """The literal evaluator. Python's `not`, `and` and `or` bind in the same order as the operators."""
    phrase = "|".join(map(re.escape, WRITINGS))
    return eval(
        re.sub(phrase, lambda found: str(found[0] in present), text).lower().replace("true", "1").replace("false", "0")
    )


def terms_of(titles):
    return Terms.of(as_news(pl.DataFrame({"title": titles})), pl.Series(["feed"] * len(titles)))


def listed(dnr, *options):
    return dnr.json("recommend", "--profile", "me", "--news", "news.xml", "--top", 999, *PLAIN, *options)


@pytest.fixture
def news(dnr):
    titles = ["Google faces a lawsuit", "Google sport app in court", "Google opens an office", "Court fines a baker"]
    Path("news.xml").write_bytes(rss(*titles))
    return titles


def test_a_topic_and_a_search_agree_with_the_literal_evaluator(dnr):
    Path("news.xml").write_bytes(rss(*PHRASES_BY_TITLE))
    listed(dnr, "--interest", "x")
    titles = list(PHRASES_BY_TITLE)
    terms = terms_of(titles)

    @settings(seeded, max_examples=80)
    @given(trees, st.booleans())
    def check(tree, short_not):
        text = printed(tree)
        assume(not python_says(text, set()))
        expected = {title for title in titles if python_says(text, PHRASES_BY_TITLE[title])}
        typed = text.replace("AND NOT", "NOT") if short_not else text
        (keyword,) = split_keywords(typed)
        assert {titles[row] for row in np.flatnonzero(terms.match(keyword))} == expected
        assert not expected & {titles[row] for row in np.flatnonzero(terms.rules_out(keyword))}
        assert {item["title"] for item in search(archive, Query(typed, top=None)).items} == expected

    with open_archive(Path("me")) as archive:
        check()


@seeded
@given(trees)
def test_printing_and_parsing_round_trip(tree):
    text = printed(tree)
    for parse in (parse_keyword, parse_search):
        if python_says(text, set()):
            with pytest.raises(ExpressionError, match="→NOT"):
                parse(text)
        else:
            assert parse(text) == tree


PIECES = ["a", "b c", " ", " ", "(", ")", ",", "；", "\n", '"', "and", " or ", "not", "ORE", "401(k)", "*", "-"]


@seeded
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_keywords_without_operators_are_split_as_before_and_stay_one_phrase(text):
    parts = re.findall(r'"[^"]+"|[^,，、;；"\n]+', text)
    before = list(dict.fromkeys(" ".join(part.split()) for part in parts if re.search(r"\w", part)))
    assert split_keywords(text) == before
    assert [parse_keyword(keyword) for keyword in before] == [Phrase(keyword) for keyword in before]


@seeded
@given(st.lists(st.sampled_from([*PIECES, " AND ", " OR ", " NOT "]), max_size=10).map("".join))
def test_any_text_is_refused_with_its_place_or_gives_keywords_that_parse(text):
    try:
        keywords = split_keywords(text)
    except ExpressionError as error:
        assert "→" in str(error)
    else:
        assert all(wanted_words(keyword) for keyword in keywords)
        assert all(split_keywords(keyword) == [keyword] for keyword in keywords)


def test_names_commas_and_wanted_words():
    names = ["Amazon (company)", "OR", "AND", "Oregon (OR)", '"war AND peace"', "rock and roll", "AND/OR"]
    assert split_keywords(", ".join(names)) == names
    assert [parse_keyword(name) for name in names] == [Phrase(name) for name in names]
    assert split_keywords('x, a b AND (c, "d, e") NOT f, y') == ["x", 'a b AND (c, "d, e") NOT f', "y"]
    assert parse_keyword("a b AND (c, d)") == And((Phrase("a b"), Or((Phrase("c"), Phrase("d")))))
    assert printed(parse_search("a & b, c OR d (e, f)")) == "a AND b AND c OR d AND (e OR f)"
    assert wanted_words('"a b" AND (c OR d) NOT (e NOT f)') == "a b c d f"
    assert list(parse_topics(['"a b" AND c'])) == ["a b AND c"]
    assert typing_notes(["a AND b"], ["a AND b"]) == []
    assert joined(["x"], ["flood", "Flood", "X", "a AND b", "a and b"]) == ["x", "flood", "a AND b", "a and b"]


@pytest.mark.parametrize(
    "marked",
    [
        "a AND →(b OR c",
        "a OR b→)",
        "a →AND",
        "→OR a",
        "a →AND OR b",
        "→NOT a",
        "a OR →NOT b",
        "→NOT",
        "a AND (→)",
        'a AND →"b',
        "Amazon →(company) AND tax",
        "a AND →&",
        "a AND " + "(" * MAX_DEPTH + "→(b",
    ],
)
def test_a_mistake_is_shown_in_its_place(marked):
    with pytest.raises(ExpressionError, match=re.escape(f"“{marked}”")):
        split_keywords("flood, " + marked.replace("→", ""))


def test_the_limits_can_be_reached_but_not_passed(dnr, news):
    deepest = "zz OR Google AND (" * MAX_DEPTH + "zz OR Google AND lawsuit" + ")" * MAX_DEPTH
    longest = "x OR " * 398 + "lawsuit"
    assert all_titles(listed(dnr, "--topic", f"T: {deepest}")) == news[:1]
    for query in (deepest, longest):
        assert all_titles(dnr.json("search", "me", query, "--topic", "T")) == news[:1]
    assert "at most 2,000" in dnr.error("search", "me", f"x OR {longest}", status=2)


def test_topics_exclusions_reasons_and_forgetting(dnr, news):
    (item,) = listed(dnr, "--topic", "Law: Google AND (lawsuit, court) NOT sport, tea")
    assert item["title"] == news[0]
    assert item["reason"].startswith("matches Google and lawsuit")
    assert all_titles(dnr.json("search", "me", "--topic", "Law")) == news[:1]
    dnr("feedback", "me", "--forget", "google AND (lawsuit OR court) AND NOT sport")
    assert dnr.json("info", "me")["topics"] == {"Law": ["tea"]}
    items = listed(dnr, "--again", "--interest", "court", "--exclude", "court NOT baker")
    assert all_titles(items) == news[3:]


def test_closeness_in_meaning_does_not_overrule_a_not_or_an_and():
    terms = terms_of(["Search giant sued", "Search giant sued over sport"])

    def on_topic(*keywords):
        meanings = Meanings(np.ones((2, 1)), dict.fromkeys(keywords, np.ones(1)), 1.0, 0.0, 0.0)
        evidence = KeywordEvidence.of(terms, list(keywords), meanings)
        no_verdicts = Examples(count=2, liked=np.zeros(0, int), skipped=np.zeros(0, int))
        return Relevance.of(terms, evidence, meanings, no_verdicts).on_topic.tolist()

    assert on_topic("Alphabet") == on_topic("Alphabet", "Google NOT (sport AND tennis)") == [True, True]
    assert on_topic("Alphabet", "Google NOT sport") == [True, False]
    assert on_topic("sued AND Google") == on_topic('"Google"') == [False, False]


def test_a_stored_faulty_keyword_still_lists_with_a_note(dnr, news):
    listed(dnr, "--interest", "baker")
    with open_archive(Path("me")) as archive, archive.editing() as profile:
        profile.follow({"Old": ["Google AND", "lawsuit"]})
    result = dnr("recommend", "--profile", "me", "--news", "news.xml", "--again")
    assert news[0] in result.stdout
    assert "Google →AND" in result.stdout + result.stderr
    assert news[0] in all_titles(dnr.json("search", "me", "--topic", "Old"))
    dnr("feedback", "me", "--forget", "Google AND")
    assert dnr.json("info", "me")["topics"] == {"Old": ["lawsuit"]}


def test_the_page_shows_a_mistake_and_keeps_what_was_typed(dnr, news):
    listed(dnr, "--interest", "baker")
    with reading("me") as client:
        page = client.get("search", params={"q": "a AND (b"}).text
        assert "a AND →(b" in page
        assert 'value="a AND (b"' in page
        answer = client.post("topics", json={"base": {}, "topics": "T: a OR", "exclude": "", "top": 3})
        assert answer.status_code == 422
        assert "a →OR" in answer.text

        connection = HTTPConnection("127.0.0.1", client.page.server_port)
        connection.putrequest("POST", f"/{client.page.secret}/topics")
        connection.putheader("Content-Type", "application/json")
        connection.endheaders()
        assert b"needs a Content-Length" in connection.getresponse().read()
        connection.close()


def test_an_expression_with_commas_can_be_forgotten(dnr, news):
    listed(dnr, "--topic", "Law: Google AND (lawsuit, court), tea, baker")
    dnr("feedback", "me", "--forget", "Google AND (lawsuit, court), tea")
    assert dnr.json("info", "me")["topics"] == {"Law": ["baker"]}


def test_an_acronym_between_commas_is_no_operator_in_a_search():
    assert printed(parse_search("Portland, OR, flood NOT sport")) == 'Portland AND "OR" AND flood AND NOT sport'


def test_a_quoted_operator_negates_nothing():
    evidence = KeywordEvidence.of(terms_of(["Love wins", "War ends"]), ['"love NOT war"'], None)
    assert evidence.cosine.all()


@pytest.mark.parametrize("keyword", ["(Google NOT sport) OR court", "(Google AND fine) OR court"])
def test_a_reason_names_only_the_alternatives_that_match(keyword):
    assert terms_of(["Google sport app in court"]).matched_words(keyword, 0) == "court"
