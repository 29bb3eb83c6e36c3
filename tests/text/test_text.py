import gzip
import zipfile
from pathlib import Path
from unittest import mock

import numpy as np
import polars as pl
import pytest
from gensim.models import FastText, KeyedVectors
from gensim.models.fasttext import save_facebook_model
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.core.news import as_news
from dnrcli.errors import InputError
from dnrcli.store.cache import key_of
from dnrcli.text import vector_cache, vectors, word2vec
from dnrcli.text.tokens import Tokenizer
from dnrcli.text.vector_files import read_vectors
from tests.support.damage import EDITS, damaged

ENGLISH = Tokenizer("en")
GLOVE = "Flood 9 9 9\nflood 1 2 3\nflood gate 7 7 7\n. . . 0 0 1\nPolice -1 0.5 2e-1\nunused 4 5 6\n"


def test_tokens():
    texts = pl.Series(["The U.S. mayor’s FIRE bill, 2019", "北京房价上涨，iPhone降价", ""])
    assert ENGLISH.words(texts).to_list() == [
        ["the", "u.s.", "mayor", "fire", "bill", "2019"],
        ["北京", "房价", "上涨", "iphone", "降价"],
        [],
    ]
    assert ENGLISH.content_words(texts)[0].to_list() == ["u.s.", "mayor", "fire", "bill"]


def test_categories_are_split_into_words():
    counts = dict.fromkeys(["news", "new", "politics", "north", "america", "video", "in", "depth"], 9)
    names = pl.Series(["newspolitics", "northamerica-video", "indepth", "zzz", ""])
    expected = [["news", "politics"], ["north", "america", "video"], ["in", "depth"], ["zzz"], []]
    assert ENGLISH.category_words(names, counts).to_list() == expected


@given(st.text())
def test_any_text_gives_tokens_without_spaces(text):
    assert all(token and " " not in token for token in ENGLISH.words(pl.Series([text]))[0])


@pytest.mark.parametrize("form", ["glove", "header", "crlf", "gzip", "zip", "binary"])
def test_vector_files(tmp_path, form):
    path = tmp_path / {"gzip": "v.txt.gz", "zip": "v.zip"}.get(form, "v.txt")
    text = {"header": "6 3\n" + GLOVE.replace("\n", " \n"), "crlf": "\ufeff" + GLOVE.replace("\n", "\r\n")}.get(
        form, GLOVE
    )
    path.write_bytes(gzip.compress(text.encode()) if form == "gzip" else text.encode())
    if form == "zip":
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("narrow.txt", "flood 1 1\n")
            archive.writestr("wide.txt", GLOVE)
    if form == "binary":
        written = KeyedVectors(3)
        written.add_vectors(["flood", "Police"], [[1, 2, 3], [-1, 0.5, 0.2]])
        written.save_word2vec_format(str(path), binary=True)
    found = read_vectors(path, {"flood", "police", "absent"})
    assert {word: vector.tolist() for word, vector in found.items()} == {
        "flood": [1, 2, 3],
        "police": pytest.approx([-1, 0.5, 0.2]),
    }


def test_a_fasttext_model(tmp_path):
    model = FastText([["flood", "police"]] * 5, vector_size=4, bucket=50, workers=1)
    save_facebook_model(model, str(tmp_path / "v.bin"))
    assert read_vectors(tmp_path / "v.bin", {"floods"})["floods"] == pytest.approx(model.wv["floods"])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (GLOVE[:-4].encode(), "line 6: .*cut off"),
        (b"9 3\n" + GLOVE.encode(), "ends after 6"),
        (b"flood 1 nan 3\n", "line 1"),
        (b"\x80\x04data", "pickle"),
        (b"<html>Not found</html>", "error page"),
    ],
)
def test_bad_vector_files(tmp_path, content, message):
    (tmp_path / "v.txt").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_vectors(tmp_path / "v.txt", {"flood"})


@given(EDITS)
def test_damaged_vector_files_give_vectors_or_a_message(tmp_path, edits):
    (tmp_path / "v.txt").write_bytes(damaged(GLOVE, edits))
    try:
        found = read_vectors(tmp_path / "v.txt", {"flood", "police"})
    except InputError:
        return
    assert len({len(vector) for vector in found.values()}) <= 1


@pytest.mark.parametrize("name", ["dnr", "libfm"])
def test_training_takes_another_width_and_reports_coverage(dnr, dataset, name):
    Path("v.txt").write_text(GLOVE)
    result = dnr("train", dataset.path, "--model", name, "--vectors", "v.txt", "--epochs", 1, "-o", "model")
    assert "covers 2 of" in result.stderr
    assert "not a file" in dnr.error("train", dataset.path, "--vectors", "missing.txt", "-o", "model")


def test_word2vec_is_meaningful_reproducible_and_cached(dataset, monkeypatch, tmp_path):
    monkeypatch.setattr(vectors, "SMALL_CORPUS", 0)
    monkeypatch.setattr(word2vec, "_MOST_EPOCHS", 8)
    news = pl.concat([dataset.news] * 15)
    made = []
    for cache in ("a", "b"):
        monkeypatch.setenv("DNR_CACHE", str(tmp_path / cache))
        made.append(vectors.vectors_for(news))
    monkeypatch.delattr(word2vec, "train_word2vec")
    for other in (made[1], vectors.vectors_for(news)):
        np.testing.assert_array_equal(made[0].matrix, other.matrix)
    doctors, nurses, strikers = vectors.unit(made[0].mean(pl.Series([["doctors"], ["nurses"], ["strikers"]])))
    assert doctors @ nurses > doctors @ strikers + 0.3


def titled(titles):
    return as_news(pl.DataFrame({"title": pl.Series(titles, dtype=pl.String)}))


TINY_TITLES = st.lists(st.sampled_from(["the", "of", "7", "x", "!", *(f"word{n}" for n in range(40))]), max_size=4)


@given(st.lists(TINY_TITLES.map(" ".join), min_size=1, max_size=30), st.sampled_from([2, 4, 300]), st.booleans())
def test_any_tiny_corpus_gives_word_vectors(titles, width, by_word2vec):
    """With a small width, a tiny corpus takes the paths of a larger one."""
    with (
        mock.patch.multiple(vectors, WIDTH=width, SMALL_CORPUS=0 if by_word2vec else 1000),
        mock.patch.object(vectors, "_cached", lambda key, make: make()),
        mock.patch.object(word2vec, "_MOST_EPOCHS", 3),
    ):
        if not "".join(titles).strip("! "):
            with pytest.raises(InputError, match="no words"):
                vectors.vectors_for(titled(titles))
            return
        made = vectors.vectors_for(titled(titles))
    assert made.matrix.shape == (len(made.words), width)
    assert made.matrix.dtype == np.float32
    assert np.isfinite(made.matrix).all()


def test_a_thousand_short_titles_that_share_few_words():
    """Many of their singular values are equal, which ARPACK cannot resolve."""
    rng = np.random.default_rng(5)
    titles = [" ".join(f"word{n}" for n in rng.integers(9000, size=rng.integers(1, 4))) for _ in range(1000)]
    made = vectors.vectors_for(titled([*titles, *["flood river", "vote poll"] * 3]))
    flood, river, vote = made.mean(pl.Series([["flood"], ["river"], ["vote"]]))
    assert flood @ river > 0.9 > 0.1 > abs(flood @ vote)


def test_vectors_of_an_older_method_are_not_taken_from_the_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("DNR_CACHE", str(tmp_path))
    monkeypatch.setattr(vectors, "SMALL_CORPUS", 0)
    news = titled(["flood river"] * 2)
    old_key = key_of("skip-gram", ["flood river"] * 2)
    vectors._cached(old_key, lambda: vectors.WordVectors.none(vectors.WIDTH))
    assert vectors.vectors_for(news).words.to_list() == ["flood", "river"]


def test_packed_fasttext_files(tmp_path):
    model = FastText([["flood", "police"]] * 5, vector_size=4, bucket=50, workers=1)
    save_facebook_model(model, str(tmp_path / "v.bin"))
    (tmp_path / "v.bin.gz").write_bytes(gzip.compress((tmp_path / "v.bin").read_bytes()))
    assert read_vectors(tmp_path / "v.bin.gz", {"floods"})["floods"] == pytest.approx(model.wv["floods"])
    with zipfile.ZipFile(tmp_path / "both.zip", "w") as archive:
        archive.write(tmp_path / "v.bin", "v.bin")
        archive.writestr("v.vec", "flood 1 2 3\n")
    assert read_vectors(tmp_path / "both.zip", {"flood"})["flood"].tolist() == [1, 2, 3]


@pytest.mark.parametrize("fault", ["damaged", "unusable"])
def test_a_bad_cache_is_rebuilt_or_passed_over(dataset, monkeypatch, tmp_path, fault):
    monkeypatch.setenv("DNR_CACHE", str(tmp_path / "cache"))
    (tmp_path / "v.txt").write_text(GLOVE)

    def both():
        sentences = vector_cache.cached_vectors("m", [b"a"], lambda places: [(places, np.float32([[0.6, 0.8]]))])
        return vectors.vectors_for(dataset.news, str(tmp_path / "v.txt")).matrix.tolist(), sentences[b"a"].tolist()

    expected = both()
    for path in [*tmp_path.glob("cache/*/*.parquet"), *tmp_path.glob("cache/*/*.sqlite")]:
        path.write_bytes(b"junk" * 100)
    if fault == "unusable":
        monkeypatch.setenv("DNR_CACHE", str(tmp_path / "v.txt"))
    assert both() == both() == expected
