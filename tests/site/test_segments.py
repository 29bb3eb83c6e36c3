"""Segments and the context of clicks, from tables and through the service's log."""

import json
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError

from dnrcli import limits
from dnrcli.core.addresses import Addresses
from dnrcli.core.news import NEWS
from dnrcli.core.requests import DEVICES
from dnrcli.core.segments import code_of
from dnrcli.datasets.gather import gather
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.errors import InputError, UsageError
from dnrcli.publishing.bodies import RecommendQuery
from dnrcli.publishing.posted import parse_events
from dnrcli.site.events import Click, Context
from dnrcli.site.exports import journal_of_tables
from dnrcli.site.journal import Journal
from dnrcli.site.journal_files import load_journal, save_journal
from dnrcli.site.log_reader import LogReader
from dnrcli.site.overlap import Overlap
from dnrcli.site.records import Logged, events_in, to_record
from dnrcli.site.site import SiteConfig
from dnrcli.site.sources import LOG_COPY, SiteSources
from dnrcli.workflows import build as build_workflow
from dnrcli.workflows import site_at as site_at_workflow
from tests.support.tables import DAY, build
from tests.support.tables import NEWS as NEWS_TABLE

NO_ADDRESSES = Addresses(NEWS.to_frame())
NO_OVERLAP = Overlap.of(Journal())


def contexts(events, articles):
    """The device, the open page and the known segments of each click or list."""
    rows = []
    for row in range(len(events)):
        device = "unknown" if events.device is None else DEVICES[events.device[row]]
        has_page = events.reading is not None and events.reading[row] >= 0
        pairs = zip(events.segments.names, events.segments.codes[row], strict=True) if events.segments else ()
        page = articles[events.reading[row]] if has_page else None
        rows.append((device, page, {name: code for name, code in pairs if code}))
    return rows


def contexts_of_journal(journal):
    _, first_parts = np.unique(journal.lists.ids, return_index=True)
    return contexts(journal.clicks, journal.articles), contexts(journal.lists.take(first_parts), journal.articles)


def records_of(rows):
    posted = parse_events(json.dumps(rows).encode(), NO_ADDRESSES)
    return [json.dumps(to_record(Logged(row.event))) for row in posted]


VALUES = st.sampled_from([20, "20", 20.0, True, "True", " North", "north", "", None, "NULL"])
CONTEXTS = st.fixed_dictionaries(
    {
        "device": st.sampled_from([None, " Phone ", "desktop", "tv"]),
        "reading": st.sampled_from([None, "page"]),
        "segment": st.fixed_dictionaries({}, optional={"Region": VALUES, "plan": VALUES}),
    }
)


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.lists(st.tuples(CONTEXTS, CONTEXTS, st.sampled_from("ac")), min_size=1, max_size=4), st.integers(1, 5))
def test_a_table_and_the_service_give_the_same_context(visits, batch_size):
    rows = []
    for number, (of_list, of_click, clicked) in enumerate(visits):
        visit = {"user_id": f"u{number}", "time": DAY + 10 * number}
        rows += [visit | of_list | {"type": "impression", "news_id": news_id} for news_id in "ab"]
        rows.append(visit | of_click | {"type": "click", "news_id": clicked, "time": visit["time"] + 5})

    from_service = Journal()
    log_reader = LogReader(NO_OVERLAP, last_list_id=0)
    records = records_of(rows)
    for start in range(0, len(records), batch_size):
        from_service = from_service.joined(log_reader.read(events_in(records[start : start + batch_size])))
        log_reader = LogReader.from_json(json.loads(json.dumps(log_reader.to_json())), NO_OVERLAP)  # a restart

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = folder / "events.jsonl"
        table.write_text("\n".join(map(json.dumps, rows)))
        logs = gather([table], folder, ColumnRules.parse(segments=["region", "plan"])).logs
        save_journal(journal_of_tables(logs), folder)
        from_table = load_journal(folder)
    assert contexts_of_journal(from_service) == contexts_of_journal(from_table)


def test_a_query_gives_its_segments():
    query = {"segment.Region": "20.0", "segment.device": "phone", "segment.plan": "null"}
    context = RecommendQuery.model_validate(query).context(NO_ADDRESSES)
    assert context == Context(device="mobile", segments=(("region", "20"),))


@pytest.mark.parametrize(
    "query",
    [
        {f"segment.s{number}": "x" for number in range(9)},
        {"segment." + "x" * 101: "x"},
        {"segment.region": "x" * 101},
        {"segment. ": "x"},
        {"segment": "north"},
        {"segment": {"region": ["north"]}},
    ],
)
def test_bad_segments_are_refused(query):
    with pytest.raises(ValidationError):
        RecommendQuery.model_validate(query)


def test_a_client_cannot_add_names_without_end_or_displace_the_datasets():
    log_reader = LogReader(NO_OVERLAP, last_list_id=0, segment_names=["region"])
    journal = Journal()
    for name in [*map(str, range(50)), "region"]:
        click = Click("ann", "a", DAY, Context(segments=((name, "x"),)))
        journal = journal.joined(log_reader.read([Logged(click)]))
        log_reader = LogReader.from_json(log_reader.to_json(), NO_OVERLAP)
    assert len(journal.segment_names) == limits.SITE_SEGMENTS
    assert contexts(journal.clicks, [])[-1] == ("unknown", None, {"region": code_of("x")})


CLICKS = f"""user_id,news_id,time,device,reading,User Region
a,007,{DAY},pc,9,north
b,8,{DAY + 60}, phone,9,
a,8,{DAY + 120},tablet,9,20.0
b,007,{DAY + 86_400},pc,9,20
"""
EVENTS = f"""user_id,news_id,time,event,device,reading,region
a,007,{DAY},click,pc,,south
b,8,{DAY + 10},click,,,
a,8,{DAY + 60},impression,phone,007,north
a,9,{DAY + 60},impression,phone,007,north
a,8,{DAY + 70},click,,,
b,9,{DAY + 65},impression,pc,,west
b,007,{DAY + 65},impression,pc,,west
b,9,{DAY + 90},click,,,east
b,8,{DAY + 86_400},impression,pc,,west
b,007,{DAY + 86_400},impression,pc,,west
b,007,{DAY + 86_401},click,,,
"""


def test_a_click_table_gives_its_device_and_segments(tmp_path):
    dataset = build(tmp_path, {"news.csv": NEWS_TABLE, "clicks.csv": CLICKS}, segments=["Area=user_region", "device"])
    past = dataset.past("train", "test")
    twenty = {"area": code_of("20")}
    expected = [("tablet", None, twenty), ("desktop", None, twenty)]
    assert dataset.segment_names == ("area",)
    assert dataset.artifact.manifest["ignored"] == ["columns reading of clicks.csv"]
    assert contexts(past.events.clicks, [])[1:] == [("mobile", None, {}), *expected]
    assert contexts(past.impressions, []) == expected


def test_new_tables_are_read_with_the_datasets_segments(tmp_path, monkeypatch):
    dataset = build(tmp_path, {"news.csv": NEWS_TABLE, "clicks.csv": CLICKS}, segments=["area=user_region"])
    table = tmp_path / "later.csv"
    table.write_text(f"user_id,news_id,time,user-region\nc,9,{DAY + 90_000},east\n")
    observed = []
    monkeypatch.setattr("dnrcli.site.site.Site.observe", lambda _site, clicks, _lists: observed.append(clicks))
    site_at_workflow.site_at(dataset, SiteConfig(model=None), None, site_at_workflow.Updates([table]))
    assert contexts(observed[-1], [])[-1] == ("unknown", None, {"area": code_of("east")})


@pytest.mark.parametrize(
    ("segments", "error", "words"),
    [
        (["regoin"], InputError, "nearest are: User Region"),
        (list("abcdefghi"), UsageError, "at most 8"),
        (["a=b", "a=c"], UsageError, "two columns"),
    ],
)
def test_bad_options_are_refused(tmp_path, segments, error, words):
    with pytest.raises(error, match=words):
        build(tmp_path, {"news.csv": NEWS_TABLE, "clicks.csv": CLICKS}, segments=segments)


@pytest.mark.parametrize("train_on", ["clicks", "lists"])
def test_a_click_takes_what_it_lacks_from_its_list(tmp_path, train_on):
    files = {"news.csv": NEWS_TABLE, "events.csv": EVENTS}
    past = build(tmp_path, files, segments=["region"], train_on=train_on, pool_hours=30).past("train", "test")
    articles = past.catalogue.articles.names.to_list()
    north = ("mobile", "007", {"region": code_of("north")})
    assert contexts(past.events.clicks, articles)[2:4] == [north, ("desktop", None, {"region": code_of("east")})]
    assert contexts(past.events.shown, articles)[0] == north
    assert past.pool_seconds == 30 * 3600


def test_a_click_log_gives_its_lists_without_later_clicks(tmp_path):
    dataset = build(tmp_path, {"news.csv": NEWS_TABLE, "events.csv": EVENTS}, train_on="clicks")
    whole = dataset.everything()
    assert whole.lists_beside_clicks.labels.values.tolist() == [True, False, True, False, False, True]
    assert whole.lists_beside_clicks.history.lengths.tolist() == [1, 1, 2]
    assert whole.events.clicks.answers.tolist() == [0, 0, 1, 2, 3]
    assert whole.events.delayed
    assert not whole.events.shown.labels.values.any()
    # The last training impression is the click at 70 seconds. The second list's click comes after it.
    for past in (dataset.past("train"), whole.before(DAY + 71)):
        assert past.lists_beside_clicks.labels.values.tolist() == [True, False, False, False]
        assert past.events.shown.ids.tolist() == [1, 2]


@pytest.mark.parametrize(("chosen", "expected"), [([], tuple("abcdefgh")), (["rare"], ("rare",))])
def test_a_dataset_takes_the_segments_of_a_services_log(tmp_path, monkeypatch, chosen, expected):
    segments = [{"rare": 1}, *[dict.fromkeys("abcdefgh", 1)] * 3]
    rows = [
        {"user_id": f"u{number % 2}", "news_id": "abba"[number], "time": DAY + number, "segment": segment}
        for number, segment in enumerate(segments)
    ]
    copy = pl.DataFrame([("log", "", DAY, record) for record in records_of(rows)], LOG_COPY, orient="row")
    monkeypatch.setattr(build_workflow, "is_log", lambda _path: True)
    monkeypatch.setattr(build_workflow, "with_logs", lambda old, _: SiteSources(old.kind, old.news, old.exports, copy))
    dataset = build_workflow.build_dataset([tmp_path / "log"], tmp_path / "out", valid_days=0, segments=chosen)
    assert dataset.segment_names == expected
    assert dataset.everything().events.clicks.segments.codes.max() == code_of("1")
