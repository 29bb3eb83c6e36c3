"""The user's own news and clicks."""

import io
import json
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dnrcli.core.dataset import Dataset
from dnrcli.core.replay import REPLAY, replay
from dnrcli.datasets.files import InputFile
from dnrcli.datasets.tables.times import parse_times
from dnrcli.errors import InputError
from dnrcli.models.baselines.random import RandomSession
from dnrcli.workflows.build import build_dataset
from tests.reference.site import State
from tests.support.damage import EDITS, damaged
from tests.support.tables import CLICKS, DAY, EVENTS, NEWS, build


def asked(dataset):
    """Each impression's history, its click, and the unread articles of its pool, by id."""
    past, found = dataset.past("train", "valid", "test"), []
    names = past.catalogue.articles.names
    for question in replay(past, RandomSession(past.catalogue, 0), REPLAY):
        for row, clicked in enumerate(past.impressions.candidates.values[question.rows].tolist()):
            history = names.gather(question.requests.history[row]).to_list()
            found.append((history, names[clicked], set(names.gather(question.pool)) - set(history)))
    return found


def test_clicks_become_impressions(tmp_path):
    dataset = build(tmp_path)
    assert dataset.news.select("news_id", "title", "tags").rows()[:2] == [
        ("007", 'Flood, then "calm"', ["river", "storm"]),
        ("8", "NA", []),
    ]
    assert asked(dataset) == [(["007"], "8", {"8", "9"}), (["8", "9"], "007", {"007"})]
    assert not (dataset.path / "lists.parquet").exists()
    counts = {key: count for key, count in dataset.artifact.manifest["counts"].items() if "without" in key}
    assert sorted(counts.values()) == [1, 1, 2]
    assert dataset.past("test").events.clicks.origin.tolist() == [1, 1, 1, 0, 0]  # without the reload
    assert dataset.is_click_log


@given(
    st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("12345"), st.integers(0, 9)), min_size=1, max_size=25)
)
def test_pools_follow_their_definition(tmp_path, events):
    events = sorted({(hour * 12 * 3600 + DAY, user, news) for user, news, hour in events})
    clicks = "user_id,news_id,time\n" + "".join(f"{user},{news},{time}\n" for time, user, news in events)
    dataset = build(tmp_path, {"news.csv": NEWS, "clicks.csv": clicks}, test_days=0)
    expected = []
    for time, user, news in events:
        earlier = [event for event in events if event[0] < time]
        first_reads = [(t, u, n) for t, u, n in earlier if t == min(e[0] for e in earlier if e[1:] == (u, n))]
        site = State(
            None, [{"type": "click", "user_id": u, "news_id": n, "time": t, "known": t} for t, u, n in first_reads], 60
        )
        history = site.history(user)
        pool = site.candidates(time) - set(history)
        if history and news not in history and any(n == news and t >= time - 48 * 3600 for t, _, n in earlier):
            expected.append((history, news, pool))
    assert asked(dataset) == expected


def stamps(pattern):
    rows = (f'{u},{n},"{datetime.fromtimestamp(DAY + t, UTC):{pattern}}"\n' for u, n, t in EVENTS)
    return {"news.csv": NEWS, "clicks.csv": "user_id,news_id,time\n" + "".join(rows)}


def frames():
    news = pl.DataFrame({"News ID": ["007", "8", "9"], "Title": ['Flood, then "calm"', "NA", "Fire"]})
    news = news.with_columns(tags=pl.Series([["river", "storm"], None, ["blaze"]]))
    clicks = pl.DataFrame(EVENTS, ["user_id", "news_id", "time"], orient="row").with_columns(pl.col("time") + DAY)
    return news, clicks


def workbook(table):
    data = io.BytesIO()
    table.write_excel(data, position="A3")
    return data.getvalue()


def with_column(name, value, more=""):
    header, *rows = CLICKS.splitlines()
    return {"news.csv": NEWS, "clicks.csv": f"{header},{name}\n" + "".join(f"{row},{value}\n" for row in rows) + more}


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
    "padded with nuls": {"news.csv": NEWS, "clicks.csv": CLICKS.replace("\nb,8", "\nb\0\0,8")},
    "floats": {"news.csv": NEWS, "clicks.csv": CLICKS.replace(",8,", ",8.0,")},
    "milliseconds": {"news.csv": NEWS, "clicks.csv": CLICKS.replace("0\n", "0000\n")},
    "json lines": {"news.jsonl": frames()[0].write_ndjson(), "clicks.jsonl": frames()[1].write_ndjson()},
    "json": {"news.json": json.dumps(frames()[0].to_dicts(), indent=1)},
    "utf-16": {"news.txt": NEWS.encode("utf-16"), "clicks.txt": CLICKS.replace(",", "\t").encode("utf-16")},
    "workbook": {
        "news.xlsx": workbook(frames()[0].with_columns(pl.col("tags").list.join(";"))),
        "clicks.xlsx": workbook(frames()[1].with_columns(pl.from_epoch("time"))),
    },
    "envelope": {"news.json": json.dumps({"title": "Export", "data": {"items": frames()[0].to_dicts()}})},
    "title that is a column's name": {"news.csv": "Title\n" + NEWS},
    "item_id": {"news.csv": NEWS.replace("title", "headline"), "clicks.csv": CLICKS.replace("news_id", "itemId")},
    "recbole": {
        "a.item": NEWS.replace("news_id,title", "item_id:token,title:token_seq"),
        "a.inter": CLICKS.replace("user_id,news_id,time", "user_id:token,item_id:token,timestamp:float"),
    },
    "two files": {
        "news.csv": NEWS,
        "clicks.csv": CLICKS[: CLICKS.index("b,9")],
        "clicks2.csv": "user_id,news_id,time\n" + CLICKS[CLICKS.index("b,9") :],
    },
    "rows twice and out of order": {"news.csv": NEWS, "clicks.csv": CLICKS + "".join(CLICKS.splitlines(True)[:0:-1])},
    "title in clicks": with_column("title", "Anything"),
    "date after the time": with_column("date", "2023-11-15"),
    "every row a click": with_column("event", "page_view"),
    "a kind of article": with_column("type", "video"),
    "other events": with_column("event_type", "Click", f"a,9,{DAY + 7},share\n"),
    "rows without an article": with_column("page", "article", f"a,,{DAY + 7},front\n"),
    "microseconds": {"news.csv": NEWS, "clicks.csv": CLICKS.replace("0\n", "0000000\n")},
    "nanoseconds": {"news.csv": NEWS, "clicks.csv": CLICKS.replace("0\n", "0000000000\n")},
    "spreadsheet days": {
        "news.csv": NEWS,
        "clicks.csv": "user_id,news_id,time\n"
        + "".join(f"{u},{n},{(DAY + t) / 86400 + 25569:.8f}\n" for u, n, t in EVENTS),
    },
    "date and time apart": {
        "news.csv": NEWS,
        "clicks.csv": stamps('%d.%m.%Y","%H:%M')["clicks.csv"].replace("time", "date,time"),
    },
    "run together": stamps("%Y%m%d%H%M"),
    "run together with seconds": stamps("%Y%m%d%H%M%S"),
    "basic iso": stamps("%Y%m%dT%H%M%SZ"),
    "web server": stamps("%d/%b/%Y:%H:%M:%S +0000"),
    "iso": stamps("%Y-%m-%dT%H:%M:%SZ"),
    "zone": stamps("%Y-%m-%d %H:%M:%S+00:00"),
    "day first": stamps("%d/%m/%Y %H:%M"),
    "dotted": stamps("%d.%m.%Y %H:%M:%S"),
    "american": stamps("%m/%d/%y %I:%M %p"),
    "email": stamps("%a, %d %b %Y %H:%M:%S GMT"),
}


def test_a_lone_showing_leaves_the_clicks_as_they_are(tmp_path):
    with_showing = build(tmp_path / "a", with_column("label", "1", f"a,9,{DAY + 7},0\n"))
    assert asked(with_showing) == asked(build(tmp_path / "b"))
    assert with_showing.artifact.manifest["counts"]["shown lists, kept beside the clicks"] == 1


@pytest.fixture(scope="module")
def plain_fingerprint(tmp_path_factory):
    return build(tmp_path_factory.mktemp("plain")).artifact.fingerprint


@pytest.mark.parametrize("variant", VARIANTS)
def test_variants_give_the_same_dataset(tmp_path, variant, plain_fingerprint):
    files = VARIANTS[variant] if len(VARIANTS[variant]) > 1 else VARIANTS[variant] | {"clicks.csv": CLICKS}
    assert build(tmp_path, files).artifact.fingerprint == plain_fingerprint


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
        ({"clicks.csv": "user_id,news_id,time\na,8,4500000.5\n"}, "line 2: .*not a time"),
        ({"clicks.csv": "user_id,news_id,time\n\na,8,\n"}, "line 3: time is empty"),
        ({"clicks.csv": "who,news_id,time\na,8,2024-01-01\n"}, "no column user_id. Its columns are: who, news_id"),
        ({"clicks.csv": "who,what,when\na,8,2024-01-01\n"}, "(?s)Found: who, what, when.*--column"),
        ({"clicks.csv": "user_id,news_id,time,event\na,8,1700000000,scroll\n"}, "(?s)scroll.*--click-when event="),
        ({"clicks.csv": "user_id,news_id,time,label\na,8,1700000000,maybe\n"}, "(?s)maybe.*--click-when label="),
        ({"clicks.csv": "user_id,news_id\na,8\n"}, "no column time"),
        ({"news.csv": "news_id,title\n1,Flood, then calm\n"}, "line 2: it has 3 fields"),
        ({"news.csv": 'news_id,title\n1,"Open\n2,Next\n'}, "line 2"),
        ({"news.csv": "news_id,title,Title\n1,a,b\n"}, "two columns named title"),
        ({"news.csv": "news_id,title\n1.23E+11,a\n"}, "rounded"),
        ({"news.csv": "1,Flood\n2,Fire\n"}, "no header"),
        ({"news.csv": b"PK\x03\x04 cut off"}, "damaged workbook"),
        ({"news.csv": "<html>Sign in</html>"}, "error page"),
    ],
)
def test_what_is_unclear_is_named(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, {"news.csv": NEWS} | files)


@pytest.mark.parametrize(
    ("title", "encoding"),
    [
        ("Jürgen’s café closes – “naïve” owner says", "cp1252"),
        ("Rødgrød på færgen er dyrere end før", "cp1252"),
        ("Наводнение закрыло старый мост через реку", "cp1251"),
        ("洪水导致老桥关闭，居民被迫撤离家园", "gb18030"),
    ],
)
def test_excels_own_csv(tmp_path, title, encoding):
    assert (
        build(tmp_path, {"news.csv": f"news_id;title\r\n1;{title}\r\n".encode(encoding)}).news["title"].item() == title
    )


def test_quoted_fields_may_span_blocks(tmp_path, monkeypatch):
    monkeypatch.setattr(InputFile.blocks, "__defaults__", (16,))
    titles = ['One\ntwo, three\nfour "five"\nsix', "plain", "x,y"]
    text = "Export\n\n" + pl.DataFrame({"news_id": list("abc"), "title": titles}).write_csv()
    assert build(tmp_path, {"news.csv": text}).news["title"].to_list() == titles
    with pytest.raises(InputError, match="line 10: it has 3 fields"):
        build(tmp_path, {"news.csv": text + "d,e,f\n"})


@pytest.mark.parametrize("placeholder", ["", "NULL", "(not set)", "nan", "\\N"])
def test_anonymous_clicks_count_as_popularity_and_are_nobodys_history(tmp_path, placeholder):
    rows = "".join(f"{placeholder},{news},{DAY + time}\n" for news, time in (("9", 1), ("9", 1), ("8", 2), ("007", 3)))
    dataset = build(tmp_path, {"news.csv": NEWS, "clicks.csv": CLICKS + rows})
    assert dataset.artifact.manifest["counts"]["clicks without an impression: anonymous"] == 4
    assert dataset.catalogue().readers.names.to_list() == ["a", "b"]
    assert asked(dataset) == [(["8"], "9", {"007", "9"}), (["007"], "8", {"8", "9"}), (["8", "9"], "007", {"007"})]


def test_what_is_not_read_is_named(dnr, tmp_path):
    build(tmp_path / "in", with_column("browser", "x") | {"export.csv": "a,b\n"})
    summary = " ".join(dnr("build-dataset", "in", "-o", "out", "--valid-days", 0).stderr.split())
    assert "Not read: files export.csv. Not read: columns browser of clicks.csv." in summary
    assert "test 2023-11-16 00:00 2023-11-16 00:00 1" in summary


def test_a_log_whose_readers_are_all_blank_is_refused(dnr):
    Path("clicks.csv").write_text("user_id,visit,news_id,time\n,7,a,1709251200\n,7,b,1709251300\n")
    assert "--column user_id=" in dnr.error("build-dataset", "clicks.csv", "-o", "data")


def test_a_ga4_export_and_adressas_lines_are_mapped(dnr, tmp_path):
    expected = asked(build(tmp_path / "plain"))
    rows = [f"20231115,{(DAY + t) * 10**6},{kind},{u},{n}\n" for u, n, t in EVENTS for kind in ("page_view", "scroll")]
    Path("ga4.csv").write_text("event_date,event_timestamp,event_name,user_pseudo_id,page_location\n" + "".join(rows))
    command = ["build-dataset", "ga4.csv", "-o", "ga4", "--valid-days", 0, "--column", "news_id=page_location"]
    assert "--click-when event_name=" in dnr.error(*command)
    assert "page_view, scroll" in dnr.error(*command, "--click-when", "event_name=click")
    assert "No table has a column 'nope'" in dnr.error(
        *command, "--click-when", "event_name=page_view", "--column", "title=nope"
    )
    assert "Our name comes first" in dnr.error(*command, "--column", "page_location=news_id", status=2)
    dnr(*command, "--click-when", "event_name=page_view")
    assert asked(Dataset.open(Path("ga4"))) == expected
    assert "has no titles" in dnr.error("train", "ga4", "-o", "model")

    lines = [
        {"userId": u, "time": DAY + t} | page
        for u, n, t in EVENTS
        for page in ({"url": "/"}, {"id": n, "title": f"About {n}"})
    ]
    Path("20231115").write_text("".join(json.dumps(line) + "\n" for line in lines))
    dnr("build-dataset", "20231115", "-o", "adressa", "--valid-days", 0, "--column", "news_id=id")
    assert asked(Dataset.open(Path("adressa"))) == expected
    assert Dataset.open(Path("adressa")).news["title"].to_list() == ["About 007", "About 8", "About 9"]


def test_globos_layout(dnr, tmp_path):
    header = "user_id,session_id,session_start,session_size,click_article_id,click_timestamp,click_referrer_type\n"
    (tmp_path / "globo/clicks").mkdir(parents=True)
    for hour, rows in enumerate((EVENTS[:3], [], EVENTS[3:])):
        text = header + "".join(f"{u},1,1,2,{n},{(DAY + t) * 1000 + 7},2\n" for u, n, t in rows)
        (tmp_path / f"globo/clicks/clicks_hour_00{hour}.csv").write_text(text)
    Path("globo/articles_metadata.csv").write_text(
        f"article_id,category_id,created_at_ts,words_count\n8,281,{DAY}000,9\n"
    )
    dnr("build-dataset", "globo", "-o", "g", "--valid-days", 0)
    dataset = Dataset.open(Path("g"))
    assert asked(dataset) == asked(build(tmp_path / "plain"))
    assert dataset.news.select("news_id", "category", "time").row(0) == ("8", "281", datetime(2023, 11, 15))


def test_stray_late_clicks_are_no_test_day(dnr, click_files, click_log):
    late = "".join(f"U{user},N{news},{1_711_000_000 + 60 * user}\n" for user in range(4) for news in (3, 7))
    Path("clicks.csv").write_text((click_files / "clicks.csv").read_text() + late)
    dataset = build_dataset([click_files / "news.csv", Path("clicks.csv")], Path("data"))
    assert dataset.spans == click_log.spans
    assert dataset.artifact.manifest["counts"]["clicks without an impression: after the test days"] > 0


def test_the_test_days_and_the_domains_share_can_be_given(click_files, tmp_path):
    dataset = build_dataset([click_files], tmp_path / "a", test_from="2024-03-03 12:00", test_until="March 4, 2024")
    dates = dataset.artifact.manifest["splits"]
    assert [dates["valid"]["first"][:13], dates["test"]["first"][:13], dates["test"]["last"][:13]] == [
        "2024-03-02 12",
        "2024-03-03 12",
        "2024-03-03 23",
    ]
    for share in (0.2, 0.8):
        past = build_dataset([click_files], tmp_path / "b", "news", domain_share=share).past("train", "valid", "test")
        history = past.impressions.history
        assert share < (history.count(past.catalogue.inside) / history.lengths).min() <= share + 0.1


@settings(max_examples=10)  # of 30 times each, because parsing a column takes no longer than parsing one time
@given(st.lists(st.datetimes(datetime(2001, 1, 1), datetime(2060, 1, 1)), min_size=30, max_size=30))
def test_times_survive_their_spellings(times):
    spellings = ("%Y-%m-%d %H:%M:%S", "%Y/%m/%d %I:%M:%S %p", "%B %d, %Y %H:%M:%S", "%FT%T.000Z")
    texts = [format(time, spelling) for time in times for spelling in spellings]
    expected = [time.replace(microsecond=0) for time in times for _ in spellings]
    assert parse_times(pl.Series(texts), lambda row, cause: InputError(cause)).to_list() == expected


def test_a_year_of_two_digits_may_be_of_the_last_century():
    times = parse_times(pl.Series(["12/31/99 10:00", "1/13/00 10:00"]), lambda row, cause: InputError(cause))
    assert times.dt.year().to_list() == [1999, 2000]


@given(EDITS, EDITS, st.booleans())
def test_damaged_tables_give_a_dataset_or_a_message(tmp_path, news_edits, click_edits, as_json):
    news, clicks = (frame.write_ndjson() for frame in frames()) if as_json else (NEWS, CLICKS)
    try:
        dataset = build(tmp_path, {"news.csv": damaged(news, news_edits), "clicks.csv": damaged(clicks, click_edits)})
    except InputError:
        return
    assert dataset.news["news_id"].is_unique().all()


@pytest.fixture(scope="module")
def log_without_categories(dataset, tmp_path_factory):
    folder = tmp_path_factory.mktemp("without-categories")
    dataset.news.select("news_id", "title").write_csv(folder / "news.csv")
    clicks = pl.read_parquet(dataset.path / "clicks.parquet").drop("impression_id")
    clicks.gather_every(3).write_csv(folder / "clicks.csv")
    return build_dataset([folder], folder / "data")


@pytest.mark.parametrize("name", ["dnr", "lstur", "mvl", "dkn", "libfm", "adaptive-tags", "ptga", "trending"])
def test_models_work_on_a_click_log_without_categories(dnr, log_without_categories, name):
    dnr("train", log_without_categories.path, "--model", name, "--epochs", 1, "-o", "model")
    (row,) = dnr.json("evaluate", "model", "--protocol", "replay", "--metrics", "hit@5")
    assert row["protocol"] == "replay"
    assert 0 < row["hit@5"] < 1
