"""The user's own news and clicks."""

import json
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnrcli import limits
from dnrcli.errors import InputError
from dnrcli.sources.times import parse_times
from dnrcli.workflows.build import build_dataset
from tests.test_mind_files import EDITS, damaged, lists

NEWS = 'news_id,title,tags\n007,"Flood, then ""calm""",river;storm\n8,NA,\n9,Fire,blaze\n'
DAY = 1_700_006_400
EVENTS = [("a", "007", 0), ("b", "8", 60), ("b", "9", 120), ("a", "8", 180), ("a", "8", 240), ("b", "007", 86_400)]
CLICKS = "user_id,news_id,time\n" + "".join(f"{user},{news},{DAY + time}\n" for user, news, time in EVENTS)


def build(folder, files=None, **options):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (files or {"news.csv": NEWS, "clicks.csv": CLICKS}).items():
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return build_dataset([folder], folder / "out", valid_days=0, **options)


def test_clicks_become_impressions(tmp_path):
    dataset = build(tmp_path)
    assert dataset.news.select("news_id", "title", "tags").rows()[:2] == [
        ("007", 'Flood, then "calm"', ["river", "storm"]),
        ("8", "NA", []),
    ]
    assert lists(dataset, "history") == [["007"], ["8", "9"]]
    assert lists(dataset, "candidates") == [["8", "9"], ["007"]]
    assert lists(dataset, "labels") == [[True, False], [True]]
    counts = {key: count for key, count in dataset.artifact.manifest["counts"].items() if "without" in key}
    assert sorted(counts.values()) == [1, 1, 2]
    assert dataset.events("test").clicks.loose.tolist() == [True, True, True, False, True, False]
    assert not dataset.exposed


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("12345"), st.integers(0, 9)), min_size=1, max_size=25)
)
def test_pools_follow_their_definition(tmp_path, events):
    events = sorted({(hour * 12 * 3600 + DAY, user, news) for user, news, hour in events})
    clicks = "user_id,news_id,time\n" + "".join(f"{user},{news},{time}\n" for time, user, news in events)
    dataset = build(tmp_path, {"news.csv": NEWS, "clicks.csv": clicks}, test_days=0)
    expected = []
    for time, user, news in events:
        history = [n for t, u, n in events if u == user and t < time]
        pool = {n for t, _, n in events if time - 48 * 3600 <= t < time} - set(history)
        if history and news in pool:
            expected.append((history, pool - {n for t, u, n in events if (t, u) == (time, user)} | {news}))
    assert list(zip(lists(dataset, "history"), map(set, lists(dataset, "candidates")), strict=True)) == expected


def stamps(pattern):
    rows = (f'{u},{n},"{datetime.fromtimestamp(DAY + t, UTC):{pattern}}"\n' for u, n, t in EVENTS)
    return {"news.csv": NEWS, "clicks.csv": "user_id,news_id,time\n" + "".join(rows)}


def frames():
    news = pl.DataFrame({"News ID": ["007", "8", "9"], "Title": ['Flood, then "calm"', "NA", "Fire"]})
    news = news.with_columns(tags=pl.Series([["river", "storm"], None, ["blaze"]]))
    clicks = pl.DataFrame(EVENTS, ["user_id", "news_id", "time"], orient="row").with_columns(pl.col("time") + DAY)
    return news, clicks


VARIANTS = {
    "upper case": {
        "NEWS.CSV": NEWS.replace("news_id,title", "News ID,TITLE"),
        "Clicks.csv": CLICKS.replace("time", "Time"),
    },
    "semicolons": {"news.csv": NEWS, "clicks.csv": "sep=;\n" + CLICKS.replace(",", ";")},
    "tabs": {"news.tsv": 'news_id\ttitle\ttags\n007\tFlood, then "calm"\triver,storm\n8\tNA\t\n9\tFire\tblaze\n'},
    "quoted tabs": {
        "news.tsv": 'news_id\ttitle\ttags\n007\t"Flood, then ""calm"""\triver|storm\n8\tNA\t\n9\tFire\tblaze'
    },
    "title above": {"news.csv": "My articles,,\n\n" + NEWS + ",,\n\n"},
    "bom and crlf": {"news.csv": "\ufeff" + NEWS.replace("\n", "\r\n")},
    "python lists": {"news.csv": NEWS.replace("river;storm", "\"['river', 'storm']\"")},
    "spaces": {"news.csv": NEWS, "clicks.csv": CLICKS.replace(",", ", ")},
    "floats": {"news.csv": NEWS, "clicks.csv": CLICKS.replace(",8,", ",8.0,")},
    "milliseconds": {"news.csv": NEWS, "clicks.csv": CLICKS.replace("0\n", "0000\n")},
    "json lines": {"news.jsonl": frames()[0].write_ndjson(), "clicks.jsonl": frames()[1].write_ndjson()},
    "json": {"news.json": json.dumps(frames()[0].to_dicts(), indent=1)},
    "iso": stamps("%Y-%m-%dT%H:%M:%SZ"),
    "zone": stamps("%Y-%m-%d %H:%M:%S+00:00"),
    "day first": stamps("%d/%m/%Y %H:%M"),
    "dotted": stamps("%d.%m.%Y %H:%M:%S"),
    "american": stamps("%m/%d/%y %I:%M %p"),
    "email": stamps("%a, %d %b %Y %H:%M:%S GMT"),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_same_dataset(tmp_path, variant):
    files = VARIANTS[variant] if len(VARIANTS[variant]) == 2 else VARIANTS[variant] | {"clicks.csv": CLICKS}
    assert build(tmp_path / "a", files).artifact.fingerprint == build(tmp_path / "b").artifact.fingerprint


def test_a_category_is_one_in_any_case_or_width(tmp_path):
    news = "news_id,title,category\n1,a,Sport\n2,b, SPORT\n3,c,ｓｐｏｒｔ\n"
    assert build(tmp_path, {"news.csv": news}).news["category"].to_list() == ["sport"] * 3


def test_parquet_files_by_any_name(tmp_path):
    news, clicks = frames()
    news.write_parquet(tmp_path / "x.parquet")
    clicks.with_columns(pl.from_epoch("time").dt.convert_time_zone("Asia/Tokyo")).write_parquet(tmp_path / "y.parquet")
    dataset = build_dataset([tmp_path / "y.parquet", tmp_path / "x.parquet"], tmp_path / "out", valid_days=0)
    assert dataset.artifact.fingerprint == build(tmp_path / "b").artifact.fingerprint


def test_an_unclosed_quote_in_a_tsv_swallows_nothing(tmp_path):
    titles = ['"Open', "plain", 'ends 12"', '"Closed" first']
    text = "news_id\ttitle\n" + "".join(f"{n}\t{title}\n" for n, title in enumerate(titles))
    assert build(tmp_path, {"news.tsv": text}).news["title"].to_list() == titles
    text = 'news_id\ttitle\n1\t"Open\n2\tends 12"\n'
    assert build(tmp_path, {"news.tsv": text}).news.height == 2


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"clicks.csv": "user_id,news_id,time\na,8,01/02/2024\n"}, "line 2: .*day first or month first"),
        ({"clicks.csv": "user_id,news_id,time\na,8,1.7E+09\n"}, "line 2: .*not a time"),
        ({"clicks.csv": "user_id,news_id,time\na,8,45000.5\n"}, "line 2: .*not a time"),
        ({"clicks.csv": "user_id,news_id,time\n\n,8,2024-01-01\n"}, "line 3: user_id is empty"),
        ({"clicks.csv": "user_id,news_id\na,8\n"}, "no column time"),
        ({"news.csv": "news_id,title\n1,Flood, then calm\n"}, "line 2: it has 3 fields"),
        ({"news.csv": 'news_id,title\n1,"Open\n2,Next\n'}, "line 2"),
        ({"news.csv": "news_id,title,Title\n1,a,b\n"}, "two columns named title"),
        ({"news.csv": "news_id,title\n1.23E+11,a\n"}, "rounded"),
        ({"news.csv": "1,Flood\n2,Fire\n"}, "no header"),
        ({"news.csv": NEWS.encode("utf-16")}, "not UTF-8"),
        ({"news.csv": "<html>Sign in</html>"}, "error page"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, {"news.csv": NEWS} | files)


def test_too_many_candidates_are_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "POOLED_CANDIDATES", 3)
    with pytest.raises(InputError, match="--pool-hours"):
        build(tmp_path)


@given(st.datetimes(datetime(2001, 1, 1), datetime(2060, 1, 1)))
def test_times_survive_their_spellings(time):
    time = time.replace(microsecond=0)
    texts = [format(time, f) for f in ("%Y-%m-%d %H:%M:%S", "%Y/%m/%d %I:%M:%S %p", "%B %d, %Y %H:%M:%S", "%FT%T.000Z")]
    assert parse_times(pl.Series(texts), lambda row, cause: InputError(cause)).to_list() == [time] * 4


@given(EDITS, EDITS, st.booleans())
def test_damaged_tables_give_a_dataset_or_a_message(tmp_path, news_edits, click_edits, as_json):
    news, clicks = (frame.write_ndjson() for frame in frames()) if as_json else (NEWS, CLICKS)
    try:
        dataset = build(tmp_path, {"news.csv": damaged(news, news_edits), "clicks.csv": damaged(clicks, click_edits)})
    except InputError:
        return
    assert dataset.news["news_id"].is_unique().all()


@pytest.mark.parametrize("name", ["dnr", "lstur", "mvl", "dkn", "libfm", "adaptive-tags", "ptga", "trending"])
def test_models_work_on_a_click_log_without_categories(dnr, dataset, name):
    dataset.news.select("news_id", "title").write_csv("news.csv")
    pl.read_parquet(dataset.path / "clicks.parquet").drop("impression_id").gather_every(3).write_csv("clicks.csv")
    dnr("build-dataset", "news.csv", "clicks.csv", "-o", "data")
    dnr("train", "data", "--model", name, "--epochs", 1, "-o", "model")
    (row,) = dnr.json("evaluate", "model", "--protocol", "replay", "--metrics", "hit@5")
    assert row["protocol"] == "replay"
    assert 0 < row["hit@5"] < 1
