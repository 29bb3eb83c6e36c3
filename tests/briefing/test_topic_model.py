"""What a topic learns from its keywords and verdicts."""

from pathlib import Path

import lxml.html
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, special

from dnrcli.briefing.archive import open_archive
from dnrcli.briefing.logistic import fit_logistic
from dnrcli.briefing.profile import Profile
from tests.support.feed_server import reading
from tests.support.feeds import PLAIN, rss

FILLER = [f"Choir{n} sings anthem{n} at hall{n}" for n in range(80)]
LEVEES = ["Levee and sandbags hold at Corvale", "Sandbags pile up on Marrow levee", "Army brings sandbags to a levee"]
UNNAMED_FLOOD = "Volunteers guard the levee with sandbags"
TOPICS = ("--topic", "Water: flood", "--topic", "Health: vaccine")


@pytest.fixture
def morning(dnr):
    """Lists these headlines among others. Gives the listed articles by title, each with its story's topic."""

    def run(*headlines, options=()):
        Path("today.xml").write_bytes(rss(*headlines, *FILLER))
        stories = dnr.json("recommend", "--profile", "me", "--news", "today.xml", "--again", *PLAIN, *options)
        return {article["title"]: story | article for story in stories for article in (story, *story["also"])}

    return run


@pytest.fixture
def taught(dnr, morning):
    """The topic Water has likes that lack its keyword."""
    assert not morning(UNNAMED_FLOOD, options=TOPICS)
    Path("starred.xml").write_bytes(rss(*LEVEES, name="Starred"))
    assert "Liked 3 articles" in dnr("feedback", "me", "--like-all", "starred.xml", "--topic", "water").stderr


@given(st.integers(0, 1000))
def test_the_fit_is_the_optimum(seed):
    rng = np.random.default_rng(seed)
    columns = rng.normal(size=(20, 6))
    offsets, importance = rng.normal(size=20), rng.random(20)
    labels = rng.integers(0, 2, 20)
    fitted = fit_logistic(sparse.csr_array(columns[:, :4]), columns[:, 4:], offsets, labels, importance)
    weights = np.concatenate(fitted)
    pull = (importance * (labels - special.expit(offsets + columns @ weights))) @ columns
    np.testing.assert_allclose(weights, pull, atol=1e-2)


def test_likes_admit_an_article_to_their_own_topic_only(taught, morning):
    found = morning(UNNAMED_FLOOD)
    assert list(found) == [UNNAMED_FLOOD]
    assert found[UNNAMED_FLOOD]["topic"] == "Water"
    assert found[UNNAMED_FLOOD]["score"] >= 0.5
    assert found[UNNAMED_FLOOD]["reason"].startswith("you liked stories with")


def test_a_search_counts_the_topic_of_a_verdict(dnr, taught):
    found = dnr.json("search", "me", "--liked", "--topic", "Water")
    assert {item["title"] for item in found} == set(LEVEES)
    assert not dnr.json("search", "me", "--liked", "--topic", "Health")


def test_a_strict_topic_widens_from_the_third_like(dnr, morning):
    morning(options=("--topic", "Water: flood AND river"))
    for like_count, title in enumerate(LEVEES, start=1):
        Path("starred.xml").write_bytes(rss(title, name=f"Starred {like_count}"))
        dnr("feedback", "me", "--like-all", "starred.xml", "--topic", "Water")
        assert bool(morning("Levee and sandbags")) == (like_count == 3)


@pytest.mark.parametrize(
    ("elsewhere", "here", "merged"),
    [
        ({"Old": ["a", "b"]}, {"New": ["a"]}, {"New": ["a", "b"]}),
        ({"New": ["a"]}, {"Old": ["a", "b"]}, {"New": ["a", "b"]}),
        ({"Other": ["a", "b"]}, {"New": ["a"]}, {"New": ["a", "b"]}),
        ({"New": ["a"]}, {}, {}),
    ],
)
def test_edits_in_two_tabs_follow_a_renamed_topic(elsewhere, here, merged):
    profile = Profile(topics=elsewhere)
    profile.merge(before=Profile(topics={"Old": ["a"]}), after=Profile(topics=here))
    assert profile.topics == merged


def test_a_removed_topic_teaches_no_other(dnr, taught, morning):
    dnr("feedback", "me", "--forget", "Water")
    assert not morning(UNNAMED_FLOOD)


def test_a_renamed_topic_keeps_its_verdicts(dnr, taught, morning):
    morning(options=("--topic", "Rivers: flood, deluge"))
    dnr("feedback", "me", "--forget", "Water")
    assert morning(UNNAMED_FLOOD)[UNNAMED_FLOOD]["topic"] == "Rivers"


def test_a_verdict_without_a_topic_teaches_those_that_it_matches(dnr, morning):
    morning(options=TOPICS)
    Path("starred.xml").write_bytes(rss(*(f"{title} in flood" for title in LEVEES), name="Starred"))
    dnr("feedback", "me", "--like-all", "starred.xml")
    found = morning("Flood tops the levee", "Vaccine clinic opens by the levee")
    assert found["Flood tops the levee"]["reason"] == "matches flood; you liked stories with levee"
    assert found["Vaccine clinic opens by the levee"]["reason"] == "matches vaccine"


def test_a_match_sinks_but_stays_on_topic(dnr, morning):
    wrecks = [f"Divers{n} find shipping wreck with treasure" for n in range(8)]
    wreck, freight = "Shipping wreck yields treasure", "Canal tolls rise for container shipping lines this winter"
    before = morning(wreck, freight, *wrecks, options=("--topic", "Sea: shipping", "--top", 20))
    assert before[wreck]["score"] > before[freight]["score"]
    dnr("feedback", "me", "--skipped", ",".join(before[title]["id"] for title in wrecks))
    assert list(morning(wreck, freight)) == [freight]
    after = morning(wreck, freight, options=["--unfold"])
    assert after[wreck]["held_back"].startswith("you skipped")
    assert 0.5 <= after[wreck]["score"] < after[freight]["score"]
    assert after[wreck]["reason"].startswith("matches shipping; you skipped stories with")


@pytest.mark.parametrize(
    ("keyword", "is_found"),
    [
        ("Acme lawsuit", True),
        ("news about a lawsuit that Acme may face before a jury", True),
        ('"Acme lawsuit"', False),
    ],
)
def test_words_need_not_stand_in_a_row(morning, keyword, is_found):
    verdict = "Jury decides the lawsuit against Acme"
    found = morning(verdict, options=("--topic", f"Law: {keyword}"))
    assert list(found) == [verdict] * is_found
    assert all(item["reason"].startswith("no exact match") for item in found.values())


def test_a_wrong_topic_or_file_stores_nothing(dnr, morning):
    morning(options=TOPICS)
    Path("starred.xml").write_bytes(rss(*LEVEES))
    stored = Path("me").read_bytes()
    assert "Water, Health" in dnr.error("feedback", "me", "--like-all", "starred.xml", "--topic", "Wter")
    assert "--like-all takes files" in dnr.error("feedback", "me", "--like-all", "https://example.org/starred")
    assert Path("me").read_bytes() == stored


def test_the_page_offers_learnt_words(dnr, taught, morning):
    morning(UNNAMED_FLOOD)
    with reading("me") as page:

        def offers():
            rows = lxml.html.fromstring(page.get("topics").text).find_class("offer")
            return {(row.get("data-topic"), row.get("data-word")) for row in rows}

        assert offers() == {("Water", "levee"), ("Water", "sandbags")}
        assert page.post("words/refuse", json={"topic": "Water", "word": "sandbags"}).status_code == 200
        assert page.post("words/accept", json={"topic": "Water", "word": "levee"}).status_code == 200
        assert "no longer on offer" in page.post("words/accept", json={"topic": "Health", "word": "levee"}).text
        Path("starred.xml").write_bytes(rss("One more sandbag", name="Starred"))
        dnr("feedback", "me", "--like-all", "starred.xml", "--topic", "Water")
        morning(UNNAMED_FLOOD)
        assert not offers()
    assert dnr.json("info", "me")["topics"]["Water"] == ["flood", "levee"]


def test_a_new_name_comes_before_another_topic_with_the_same_keyword():
    insurance = {"Insurance": ["flood", "premium"]}
    before = Profile(topics=insurance | {"Water": ["flood"]})
    after = Profile(topics=insurance | {"Rivers": ["flood"]})
    assert after.renamed_since(before) == {"Water": "Rivers"}


def test_a_changed_verdict_stays_with_its_topic(dnr, taught):
    (first, *_) = dnr.json("search", "me", "--liked")
    assert dnr("feedback", "me", "--skipped", first["id"]).stderr.startswith(f"Skipped: “{first['title'][:20]}")
    with open_archive(Path("me")) as archive:
        assert [article.verdict_topic for article in archive.articles.rated()] == ["Water"] * 3


def test_a_long_sentence_needs_only_three_of_its_words(morning):
    sentence = "any lawsuit or fine or inquiry or appeal or settlement that regulators bring against Acme before a jury"
    other_words = ["fine", "inquiry", "appeal", "settlement", "regulators"]
    others = [f"Town{n} mayor{n} reads{n} poem{n} on {word}" for n, word in enumerate(other_words)]
    verdict = "Tired Corvale jury decides bitter patent lawsuit over garden robots, solar pumps and hoses of Acme"
    assert list(morning(verdict, *others, options=("--topic", f"Law: {sentence}"))) == [verdict]


def test_one_word_of_a_keyword_admits_nothing_to_a_new_topic(morning):
    lawsuits = ["Acme lawsuit goes to a jury", "Acme lawsuit is put off"]
    found = morning(*lawsuits, "Acme sells winter hats", options=("--topic", "Law: Acme lawsuit"))
    assert set(found) == set(lawsuits)


def test_one_like_does_not_admit_what_shares_a_side_issue(dnr, morning):
    morning(options=TOPICS)
    Path("starred.xml").write_bytes(rss("Flood closes the Corvale stadium", name="Starred"))
    dnr("feedback", "me", "--like-all", "starred.xml", "--topic", "Water")
    assert list(morning("Flood reaches Marrow", "Corvale stadium sells tickets")) == ["Flood reaches Marrow"]


def test_a_reader_without_topics_is_ranked_by_likes(dnr, morning):
    morning()
    Path("starred.xml").write_bytes(rss(*LEVEES, name="Starred"))
    dnr("feedback", "me", "--like-all", "starred.xml")
    best = max(morning(UNNAMED_FLOOD).values(), key=lambda item: item["score"])
    assert best["title"] == UNNAMED_FLOOD


def test_a_story_that_has_sunk_gets_no_spare_place(dnr, morning):
    wrecks = [f"Divers{n} find shipping wreck{n} with treasure near reef{n}" for n in range(8)]
    listed = morning(*wrecks, options=("--topic", "Sea: shipping", "--top", 20))
    dnr("feedback", "me", "--skipped", ",".join(listed[title]["id"] for title in wrecks))
    museum = "Corvale museum shows porcelain, cannons, coins, maps and treasure that divers find from sail shipping"
    freight = [f"Shipping rates rise for container line{n}" for n in range(6)]
    assert morning(museum, *freight, options=["--unfold"])[museum]["held_back"] == "you skipped stories like it"
    assert morning(museum, *freight, options=("--min-score", 0.5))[museum]["placed"]
