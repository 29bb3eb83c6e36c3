"""MIND's files as people have them."""

import gzip
import zipfile
from datetime import datetime
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnrcli import limits
from dnrcli.core import clock
from dnrcli.datasets.files import InputFile
from dnrcli.errors import InputError
from dnrcli.workflows.build import build_dataset
from tests.reference.loops import parse_mind
from tests.support.damage import EDITS, damaged

NEWS = (
    "N1\tnews\tnewscrime\tThieves take a van\tMore.\thttp://a\t[]\t[]\n"
    "N2\tnews\tnewscrime\tJury retires\t\t\t[]\t[]\n"
    "N3\tsports\tgolf\tA hole in one\t\t\t[]\t[]\n"
    "N4\tnews\tnewsworld\tTalks resume\t\t\t[]\t[]\n"
)
LOGS = (
    "1\tU1\t11/9/2019 1:02:00 PM\tN1 N2 N3\tN1-0 N4-1\n"
    "2\tU2\t11/10/2019 12:05:00 AM\t\tN2-1 N3-0\n"
    "3\tU1\t11/11/2019 9:00:00 AM\tN1 N2 N3\tN3-0 N2-1 N4-0\n"
)


def write(folder, news=NEWS, logs=LOGS):
    folder.mkdir(parents=True, exist_ok=True)
    for name, text in (("news.tsv", news), ("behaviors.tsv", logs)):
        (folder / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return folder


def build(tmp_path, news=NEWS, logs=LOGS, **options):
    return build_dataset([write(tmp_path / "MIND", news, logs)], tmp_path / "out", **options)


def heads(dataset):
    return dataset.scan("impressions").collect()


def lists(dataset, column):
    return pl.read_parquet(dataset.path / "lists.parquet")[column].to_list()


def test_the_tables_show_the_users_own_ids(tmp_path):
    dataset = build(tmp_path)
    assert heads(dataset)["split"].to_list() == ["train", "valid", "test"]
    assert heads(dataset)["time"].to_list()[:2] == [datetime(2019, 11, 9, 13, 2), datetime(2019, 11, 10, 0, 5)]
    assert lists(dataset, "history") == [["N1", "N2", "N3"], [], ["N1", "N2", "N3"]]
    assert lists(dataset, "labels")[2] == [False, True, False]
    assert lists(dataset, "interest") == [["golf", "newscrime"], [], ["golf", "newscrime"]]
    assert dataset.artifact.manifest["counts"]["empty histories"] == 1


def test_agrees_with_a_plain_loop_across_blocks(mind, tmp_path, monkeypatch):
    monkeypatch.setattr(InputFile.blocks, "__defaults__", (20_000,))
    dataset, expected = build_dataset([mind], tmp_path / "out"), parse_mind(mind)
    shown, users = dataset.split("train", "valid", "test"), dataset.catalogue().readers.names
    assert sorted(shown.ids) == list(range(1, len(expected) + 1))
    assert (np.diff(shown.time) >= 0).all()
    for row, number in enumerate(shown.ids):
        time = datetime.fromisoformat(clock.written(shown.time[row]))
        columns = (shown.history.take(slice(row, row + 1)).lists().values, shown.candidates[row], shown.labels[row])
        assert (users[int(shown.user[row])], time, *(column.tolist() for column in columns)) == expected[number - 1][1:]


@pytest.mark.parametrize(
    "title", ['"Open quote', '"Closed" quote', '"Whole"', "null", "NA", "# no comment", "a\u2028b"]
)
def test_text_is_unchanged(tmp_path, title):
    dataset = build(tmp_path, NEWS.replace("Thieves take a van\tMore.", f"{title}\t{title}"))
    assert dataset.news.select("title", "abstract").row(0) == (title, title)
    assert dataset.news.height == 4


RESAVED = {
    "bom": lambda text, _: "\ufeff" + text,
    "crlf": lambda text, _: text.replace("\n", "\r\n"),
    "blank lines": lambda text, _: "\n" + text.replace("\n", "\n\t\t\t\t\n\n"),
    "no last newline": lambda text, _: text.rstrip("\n"),
    "spare tabs": lambda text, _: text.replace("\n", "\t\t\n"),
    "header": lambda text, header: header + "\n" + text,
    "title and header": lambda text, header: f"Export 2019\t\t\n\n{header}\n{text}",
    "cr": lambda text, _: text.replace("\n", "\r"),
    "commas": lambda text, _: text.replace("\t", ",") if text == LOGS else text,
    "semicolons": lambda text, _: text.replace("\t", ";") if text == LOGS else text,
    "zeros": lambda text, _: text.replace("11/9/2019 1:", "11/09/2019 01:"),
    "iso": lambda text, _: text.replace("11/9/2019 1:02:00 PM", "2019-11-09T13:02:00"),
    "no seconds": lambda text, _: text.replace("11/9/2019 1:02:00 PM", "11/9/19 13:02"),
    "two spaces": lambda text, _: text.replace("N1 N2", "N1  N2").replace("N4-1", " N4-1 "),
}


@pytest.mark.parametrize("change", RESAVED)
def test_resaved_files_give_the_same_dataset(tmp_path, change):
    news = RESAVED[change](NEWS, "News ID\tCategory\tSubCategory\tTitle\tAbstract\tURL\tTitle Entities\tEntities")
    logs = RESAVED[change](LOGS, "Impression ID\tUser ID\tTime\tHistory\tImpressions")
    assert build(tmp_path / "a", news, logs).artifact.fingerprint == build(tmp_path / "b").artifact.fingerprint


def test_a_spreadsheets_quoting_is_undone(tmp_path):
    row = 'N5\tnews\tx\t"""Hi"" there"\t\t\t"[{""Label"": ""Corvale"", ""WikidataId"": ""Q1""}]"\t[]\n'
    title, entities = build(tmp_path, NEWS + row).news.select("title", "entities").row(4)
    assert (title, entities[0]["label"]) == ('"Hi" there', "Corvale")


@pytest.mark.parametrize("form", ["zip", "zip with a folder", "gzip", "files", "odd [1] name"])
def test_every_packing_gives_the_same_dataset(tmp_path, form):
    folder = write(tmp_path / form / "MIND")
    sources = sorted(folder.iterdir()) if form == "files" else [folder]
    if form.startswith("zip"):
        sources = [tmp_path / "MIND.zip"]
        with zipfile.ZipFile(sources[0], "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("__MACOSX/._news.tsv", "junk")
            for path in folder.iterdir():
                archive.write(path, ("MIND/" if "folder" in form else "") + path.name)
    for path in list(folder.iterdir()) if form == "gzip" else ():
        Path(f"{path}.gz").write_bytes(gzip.compress(path.read_bytes()))
        path.unlink()
    dataset = build_dataset(sources, tmp_path / form / "out")
    assert dataset.artifact.fingerprint == build(tmp_path / "plain").artifact.fingerprint
    assert len(dataset.split("test")) == 1


@pytest.mark.parametrize(
    ("content", "cause"), [(b"<?xml version='1.0'?><Error/>", "error page"), (b"PK\x03\x04abc", "cut off")]
)
def test_a_false_zip(dnr, content, cause):
    Path("MINDsmall_train.zip").write_bytes(content)
    message = dnr.error("build-dataset", "MINDsmall_train.zip", "-o", "out")
    assert cause in message
    assert "msnews.github.io" in message
    assert [path.name for path in Path().iterdir()] == ["MINDsmall_train.zip"]


@pytest.mark.parametrize(
    ("news", "logs", "message"),
    [
        (NEWS, LOGS + "\n4\tU1\t11/9/2019\n", r"behaviors.tsv, line 5: it has 3 .* 5"),
        (NEWS, LOGS.replace("N3-0\n", "N3-0\tmore\n"), r"behaviors.tsv, line 2: it has 6"),
        (NEWS + "N5\tnews\n", LOGS, r"news.tsv, line 5: it has 2 .* 8"),
        (NEWS, "U1\t11/9/2019 1:02:00 PM\tN1\tN2-1\n", "line 1: .*early format"),
        (NEWS, LOGS.replace("11/10/2019", "soon"), "line 2: 'soon.* is not a time"),
        (NEWS, LOGS[:-3], "line 3: some candidates"),
        (NEWS, LOGS.replace("N2-1 N3-0", ""), "line 2: the field candidates is empty"),
        (NEWS.encode().replace(b"Jury", b"J\xfcry"), LOGS, "line 2: .*not UTF-8"),
        (NEWS.replace("one\t\t\t[]", "one\t\t\t[{"), LOGS, "line 3: the entities"),
        (NEWS, "", "no impressions"),
        (NEWS, "id\tuser\ttime\thistory\timpressions\n\n", "no impressions"),
    ],
)
def test_a_bad_row_is_named(tmp_path, news, logs, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, news, logs)


def test_ids_without_a_news_row_keep_their_place(dnr, tmp_path):
    write(tmp_path / "MIND", logs=LOGS.replace("N3-0 N2-1", "N9-0 N8-1").replace("\tN1 N2", "\tN7 N2"))
    assert "3 article ids have no news row" in dnr("build-dataset", "MIND", "-o", "out").stderr
    table = pl.read_parquet("out/lists.parquet")
    assert table.row(2)[1:4] == (["N7", "N2", "N3"], ["N9", "N8", "N4"], [False, True, False])
    dnr("train", "out", "-o", "model", "--epochs", 1)
    assert dnr.json("evaluate", "model")[0]["impressions"] == 1


def test_merged_sources_and_a_submission(dnr, tmp_path):
    write(tmp_path / "train")
    write(tmp_path / "dev", logs="1\tU1\t11/12/2019 1:00:00 PM\tN1\tN2-1 N3-0\n")
    write(tmp_path / "test", logs="9\tU5\t11/17/2019 1:00:00 PM\tN1\tN4 N3 N2\n1\tU1\t11/16/2019 1:00:00 PM\t\tN1 N2\n")
    dnr("build-dataset", "train", "dev", "test", "-o", "data")
    heads = pl.read_parquet("data/impressions.parquet")
    assert pl.read_parquet("data/news.parquet").height == 4
    assert heads["impression_id"].is_unique().all()
    assert heads.select("source", "source_id", "split").rows()[3:5] == [
        ("dev", "1", "test"),
        ("test", "9", "unlabelled"),
    ]
    dnr("train", "data", "--model", "trending", "-o", "model")
    dnr("predict", "model", "--format", "mind", "-o", "out.zip")
    assert zipfile.ZipFile("out.zip").read("prediction.txt") == b"9 [2,3,1]\n1 [2,1]\n"
    dnr("predict", "model", "--split", "unlabelled", "--protocol", "replay", "-o", "scores.parquet")
    assert "no labels" in dnr.error("evaluate", "scores.parquet")
    assert "only 1 of the 3" in dnr("predict", "model", "--split", "valid", "-o", "valid.txt").stderr
    dnr("build-dataset", "train", "dev", "-o", "data", "--test-days", 2)
    assert "spans train, dev" in dnr.error("predict", "model", "--dataset", "data", "-o", "p.txt")


def test_a_domain_keeps_logs_with_most_of_their_history_and_a_candidate_in_it(tmp_path):
    more = "4\tU3\t11/9/2019 1:00:00 PM\tN1 N3\tN1-1 N3-0\n5\tU4\t11/9/2019 1:00:00 PM\tN1\tN3-1 N4-0\n"
    dataset = build(tmp_path, logs=LOGS + more, domain="Crime", valid_days=0)
    assert heads(dataset).select("source_id", "split").rows() == [("1", "train"), ("3", "test")]
    assert lists(dataset, "interest") == [["newscrime"], ["newscrime"]]
    events = dataset.past("test").events
    assert (len(events.shown), len(events.clicks)) == (5, 5)  # the other readers' lists and clicks stay as events
    assert events.clicks.origin.tolist() == [2, 2, 0, 2, 0]
    assert (dataset.domain.name, dataset.artifact.manifest["settings"]["test_days"]) == ("crime", 2)


@pytest.mark.parametrize(
    ("domain", "message"),
    [("sport", "nearest are: sports"), ("news", r"(?s)valid would be empty.*2019-11-10: 0"), ("golf", "None of the 3")],
)
def test_a_domain_that_does_not_fit(tmp_path, domain, message):
    with pytest.raises(InputError, match=message):
        build(tmp_path, domain=domain)


def test_odd_impressions_are_counted_and_give_no_nan(dnr, tmp_path):
    odd = "".join(f"{n}\tU9\t11/{day}/2019 1:00:00 PM\tN1\tN2-{n % 2} N3-{n % 2}\n" for day in (9, 11) for n in (4, 5))
    counts = build(tmp_path, logs=LOGS + odd).artifact.manifest["counts"]
    assert [counts[f"impressions with {kind}"] for kind in ("no click", "only clicks", "1-3 unclicked")] == [2, 2, 5]
    dnr("train", "out", "-o", "model", "--epochs", 1)
    (row,) = dnr.json("evaluate", "model")
    assert (row["impressions"], row["left_out"], np.isfinite(row["auc"])) == (1, 2, True)


@given(st.lists(st.text("ab\t", max_size=8), max_size=30), st.sampled_from(["\n", "\r\n", "\r"]), st.integers(10, 40))
def test_blocks_hold_whole_numbered_lines_whatever_ends_them(lines, end, size):
    data = end.join(lines).encode()
    blocks = list(InputFile.in_memory("x", data).blocks(size))
    found = [pair for first, block in blocks for pair in enumerate(block.splitlines(), first)]
    assert found == list(enumerate(data.splitlines(), 1))
    assert all(block.endswith(b"\n") and len(block) < size + 10 for _, block in blocks[:-1])


def test_a_cr_file_may_be_longer_than_a_line_may():
    count = limits.LINE_BYTES // 1000 + 1
    file = InputFile.in_memory("x", (b"a" * 999 + b"\r") * count)
    assert b"".join(block for _, block in file.blocks()) == (b"a" * 999 + b"\n") * count


@pytest.mark.parametrize(("limit", "value"), [("LINE_BYTES", 20), ("CANDIDATES", 2), ("UNPACKED_BYTES", 50)])
def test_limits(tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(limits, limit, value)
    monkeypatch.setattr(InputFile.blocks, "__defaults__", (10,))
    with pytest.raises(InputError, match="limit"):
        build(tmp_path)


@given(EDITS, EDITS)
def test_damaged_files_give_a_dataset_or_a_message(tmp_path, news_edits, log_edits):
    try:
        dataset = build(tmp_path, damaged(NEWS, news_edits), damaged(LOGS, log_edits), valid_days=0)
    except InputError:
        return
    shown = dataset.split("train", "test")
    assert (shown.labels.lengths == shown.candidates.lengths).all()
    assert shown.candidates.values.max(initial=0) < dataset.news.height
