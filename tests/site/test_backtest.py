"""Evaluation on a pool."""

from pathlib import Path

import numpy as np
import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.core.ragged import Ragged
from dnrcli.core.ranking import best_of, rank_clicks
from dnrcli.site import lists
from tests.support.small_site import DAY, END, click, write_csv, write_exports

TEST_DAY = END + 3 * 3600


def evaluated(dnr, test_clicks, *options):
    write_exports(more_clicks=test_clicks)
    dnr(
        "build-dataset",
        "news.csv",
        "clicks.csv",
        "--test-from",
        END,
        "--test-until",
        END + 9 * DAY,
        "--valid-days",
        0,
        "-o",
        "data",
    )
    dnr("train", "data", "--model", "most-read", "-o", "model")
    return dnr.json("evaluate", "model", "--metrics", "hit@1,hit@2", *options)[0]


def test_every_click_is_scored_by_its_readers_list(dnr):
    """The list is a11, a10 and so on, without what the reader has read. u11 has read only a11, and u10 a10 too."""
    clicks = [
        click("new", "a11", TEST_DAY),  # first-time, at rank 1
        click(None, "a10", TEST_DAY + 1),  # anonymous, at rank 2
        click("u11", "a10", TEST_DAY + 2),  # returning, at rank 1
        click("u10", "a11", TEST_DAY + 3),  # returning: a reload
        click("u10", "/login", TEST_DAY + 4),  # returning: no article
        click("new", "a0", TEST_DAY + 5),  # returning by now, at the last rank
    ]
    row = evaluated(dnr, clicks)
    assert (row["impressions"], row["on_candidates"], row["hit@1"], row["hit@2"]) == (6, 4, 2 / 6, 3 / 6)
    groups = {group["group"]: (group["impressions"], group["hit@1"]) for group in row["groups"]}
    assert groups == {"returning": (4, 0.25), "first-time": (1, 1), "anonymous": (1, 0)}
    assert "first-time" in dnr("evaluate", "model").stdout

    dnr("predict", "model", "-o", "scores.parquet")
    assert dnr.json("evaluate", "scores.parquet", "--metrics", "hit@1,hit@2")[0]["groups"] == row["groups"]
    pl.read_parquet("scores.parquet").write_csv("theirs.csv")
    theirs, ours = dnr.json("evaluate", "theirs.csv", "model", "--metrics", "hit@1")
    assert (theirs["impressions"], theirs["hit@1"]) == (ours["impressions"], ours["hit@1"]) == (2, 0.5)


def test_a_stray_click_is_not_known_when_it_is_scored(dnr):
    row = evaluated(dnr, [click("u10", "a9", TEST_DAY), click("u11", "a10", END + 5 * DAY)])
    assert (row["impressions"], row["on_candidates"]) == (2, 2)


def test_a_reader_gets_one_list_for_all_their_clicks_of_a_second(dnr, monkeypatch):
    asked = []
    requests_of = lists.requests_of
    monkeypatch.setattr(
        lists, "requests_of", lambda site, users, now: asked.append(len(users)) or requests_of(site, users, now)
    )
    row = evaluated(dnr, [click("u11", f"a{n}", TEST_DAY) for n in range(11)])
    assert (row["impressions"], row["hit@2"], asked) == (11, 2 / 11, [1])


def test_an_impression_log_gives_the_same_pool_as_its_clicks(dnr, click_files):
    clicks = pl.read_csv(click_files / "clicks.csv").unique(["user_id", "time"], keep="first", maintain_order=True)
    others = clicks.with_columns(pl.col("news_id").shift(1), label=0).drop_nulls()
    write_csv("shown.csv", pl.concat([clicks.with_columns(label=1), others]))
    rows = []
    for kind in ("lists", "clicks"):
        dnr("build-dataset", click_files / "news.csv", "shown.csv", "--train-on", kind, "-o", kind)
        dnr("train", kind, "--model", "most-read", "-o", f"{kind}-model")
        rows.append(dnr.json("evaluate", f"{kind}-model", "--pool", "--metrics", "hit@10")[0])
    assert Path("lists/lists.parquet").exists()
    assert rows[0]["groups"] == rows[1]["groups"]
    assert rows[0]["hit@10"] > 0.1
    dnr("predict", "lists-model", "-o", "own-lists.parquet")
    assert "predict --pool" in dnr.error("evaluate", "own-lists.parquet", "--pool")


@given(st.lists(st.integers(0, 3), min_size=1, max_size=12), st.sets(st.integers(0, 15)), st.randoms())
def test_a_clicks_rank_is_its_place_in_the_list(values, read, rng):
    pool = np.array(sorted(rng.sample(range(16), len(values))), np.int32)
    precedence = np.array(rng.sample(range(16), 16))
    scores = np.array([values], np.float32)
    skipped = Ragged.from_lists([sorted(read)])
    order = sorted(zip(values, precedence[pool], pool.tolist(), strict=True), reverse=True)
    expected = [article for _, _, article in order if article not in read]
    assert best_of(scores, pool, skipped, 5, precedence)[0].values.tolist() == expected[:5]
    ranks = rank_clicks(scores, pool, skipped, np.zeros(16, np.int64), np.arange(16, dtype=np.int32), precedence)
    assert ranks[:, 0].tolist() == [expected.index(article) if article in expected else -1 for article in range(16)]
