"""Names and phrases as tags, and looking into tags."""

import json
from dataclasses import replace
from pathlib import Path

import networkx
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from lxml import etree

from dnrcli.briefing.title_tags import title_tags
from dnrcli.core.news import as_news
from dnrcli.tags import graph
from dnrcli.tags.graphml import write_graphml
from dnrcli.tags.phrases import Lexicon
from dnrcli.tags.tagger import Tagger, TagSettings, learn_words
from dnrcli.text.tokens import Tokenizer
from dnrcli.text.vectors import unit

TITLES = [
    "Crowds greet Mira Tolland in Port Selwyn",
    "The harbour of Port Selwyn closes as Mira Tolland leaves",
    "Police question Mira Tolland's driver",
    "Two storms hit the Isle of Marr",
    "Ferries to the Isle of Marr stop before a storm",
    "A second storm nears the U.S. coast",
    "Police close roads in the US",
    "Police Close Port Selwyn Roads",
]


def news_of(titles, **columns):
    return as_news(pl.DataFrame({"news_id": [f"n{n}" for n in range(len(titles))], "title": titles, **columns}))


def by_weight(titles, language="en"):
    news = news_of(titles)
    tags = (
        Lexicon.fit(news, Tokenizer(language)).heaviest(news, 20).sort("article", "salience", descending=[False, True])
    )
    return tags.group_by("article", maintain_order=True).agg("tag")["tag"].to_list()


def test_names_are_one_tag_come_first_and_variants_merge():
    tags = by_weight(TITLES)
    assert tags[0][:2] == ["mira tolland", "port selwyn"]
    assert tags[2][0] == "mira tolland"
    assert (tags[3][0], set(tags[3][1:])) == ("isle of marr", {"storm", "hit"})
    assert tags[5][0] == tags[6][0] == "u.s."
    assert tags[7] == ["port selwyn", "police", "close", "roads"]  # in title case, by what the others show


@pytest.mark.parametrize(("usual", "rare"), [("FBI", "F.B.I."), ("F.B.I.", "FBI")])
def test_an_abbreviation_keeps_its_commonest_spelling(usual, rare):
    titles = [f"Agents of the {usual} arrive", f"Court hears the {usual} today", f"Mayor calls the {rare} again"]
    assert [tags[0] for tags in by_weight(titles)] == [usual.lower()] * 3


def test_a_stored_lexicon_keeps_its_spellings(tmp_path):
    news = news_of(["Agents of the FBI arrive", "Court hears the FBI today"])
    lexicon = Lexicon.fit(news, Tokenizer("en"))
    replace(lexicon, tags=lexicon.tags.with_columns(pl.col("tag").replace("fbi", "f.b.i."))).save(tmp_path)
    assert Lexicon.load(tmp_path, Tokenizer("en")).heaviest(news, 1)["tag"].to_list() == ["f.b.i.", "f.b.i."]


def test_danish_genitives_and_chinese_names():
    titles = ["Nu taler Mira Tolland om sagen", "Her er Mira Tollands nye hus", "Derfor tabte Mira Tolland valget"]
    assert {tags[0] for tags in by_weight(titles, "da")} == {"mira tolland"}
    first, second = by_weight(["观众喜欢电影《远方的灯塔》", "今天哈尔滨的房价继续上涨"], "zh")
    assert (first[0], second) == ("远方的灯塔", ["哈尔滨", "房价"])


@given(st.lists(st.text(st.sampled_from("Aa Bb.-'s·《》洪水の,\n1"), max_size=30), min_size=1, max_size=4))
def test_an_articles_tags_do_not_depend_on_its_neighbours(titles):
    news = news_of(titles)
    lexicon = Lexicon.fit(news, Tokenizer("en"))
    together = lexicon.units(news)
    assert (together["salience"] > 0).all()
    last = together.filter(article=len(titles) - 1).drop("article")
    assert last.equals(lexicon.units(news.tail(1)).drop("article"))


def test_a_remembered_corpus_is_used_only_for_the_same_texts():
    news = news_of(TITLES)
    plain = Lexicon.fit(news, Tokenizer.of(news))
    remembering = plain.with_cached_units(news)
    assert remembering.units(news.clone()) is remembering.cache.units
    assert remembering.units(news.reverse()).equals(plain.units(news.reverse()))


def test_weights_presets_and_a_phrases_own_vector(tmp_path):
    news = news_of(TITLES, category=["news_local"] * len(TITLES))
    found = {}
    for phrases in (True, False):
        settings = TagSettings(phrases=phrases)
        vectors, lexicon = learn_words(news, "word2vec", settings)
        Tagger.fit(news, vectors, settings, lexicon=lexicon).save(tmp_path)
        found[phrases] = Tagger.load(tmp_path).tag(news).filter(article=0).sort("weight", descending=True)
        assert ("mira tolland" in vectors.words) == phrases
    assert (found[True]["tag"][0], found[True]["tag"][-1]) == ("mira tolland", "local")
    assert "news" not in found[True]["tag"]
    assert "news" in found[False]["tag"]
    assert not found[False]["tag"].str.contains(" ").any()
    assert found[False]["weight"].n_unique() == 1


def test_a_profile_learns_names_from_titles_alone():
    news = news_of(TITLES, abstract=["Note: this post has a table"] * len(TITLES))
    assert title_tags(news)[2] == ["police", "question", "mira tolland", "driver"]


def chance_graph():
    """`a` is followed twice by `b`, three times by the very common `the`, and once by `rare`."""
    edges = [("a", "b", 2), ("a", "the", 3), ("a", "rare", 1), ("x", "the", 90), ("x", "y", 100)]
    table = pl.DataFrame(
        [(a, b, "directed", float(n)) for a, b, n in edges] + [("a", "b", "undirected", 0.5)],
        ["source", "target", "kind", "weight"],
        orient="row",
    )
    nodes = pl.DataFrame({"tag": ["a", "b", "the", "rare", "x", "y"], "articles": 3, "correlation": 0.0})
    return graph.TagGraph(nodes, table)


def test_neighbours_are_ranked_by_association():
    assert chance_graph().around("a", 5).filter(relation="follows")["tag"].to_list() == ["b", "the", "rare"]


def test_graphml_gives_parallel_edges_different_types(tmp_path):
    write_graphml(chance_graph(), tmp_path / "g.graphml")
    edges = [
        (e.get("source"), e.get("target"), e.get("label")) for e in etree.parse(tmp_path / "g.graphml").iter("{*}edge")
    ]
    assert len(set(edges)) == len(edges) == 6
    read = networkx.read_graphml(tmp_path / "g.graphml")["a"]["b"].values()
    assert [(edge["kind"], edge["weight"]) for edge in read] == [("directed", 2), ("undirected", 0.5)]


def test_each_known_tag_joins_its_nearest_known_ones():
    vectors = unit(np.random.default_rng(0).normal(size=(700, 8)))
    known = np.arange(0, 700, 7)
    cosines = vectors @ vectors.T
    pairs = {tuple(sorted((a, b))) for a in known for b in known[np.argsort(-cosines[a, known])[1:4]]}
    first, second, _ = graph.nearest_pairs(vectors, known, 3, 0.6, 0.85)
    assert sorted(zip(first, second, strict=True)) == sorted(pair for pair in pairs if 0.6 < cosines[pair] < 0.85)


@pytest.fixture
def built(dnr):
    titles = [f"{TITLES[n % 7]} on day {n}" for n in range(70)] + ["Floods reach Dunmere </script><img src=x>"] * 6
    rows = [
        {
            "news_id": f"n{n}",
            "title": title,
            "category": "weather" if "torm" in title else "local",
            "time": 1.7e9 + 3600 * n,
        }
        for n, title in enumerate(titles)
    ]
    Path("news.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    dnr("build-dataset", "news.jsonl", "-o", "data")
    dnr("tag-graph", "-o", "graph", stdin=dnr("refactor-tags", "data", "-o", "tags").stdout)


def test_an_articles_tags_and_the_top_and_rising_ones(dnr, built):
    for artifact in ("tags", "graph"):
        assert dnr.json("info", artifact, "--article", "n2")[0]["tag"] == "mira tolland"
    listed = dnr.json("info", "tags", "--top", 3)
    assert "mira tolland" in [row["tag"] for row in listed if row["list"] == "heaviest"]
    assert "dunmere" in {row["tag"] for row in dnr.json("info", "tags", "--top", 9) if row["list"] == "rising"}
    assert dnr.json("info", "tags", "--category", "Weather")[0]["tag"] == "isle of marr"
    assert "nearest are: weather" in dnr.error("info", "tags", "--category", "wether")
    assert "no article" in dnr.error("info", "tags", "--article", "n999")
    assert "holds no tags" in dnr.error("info", "data", "--top", 3)
