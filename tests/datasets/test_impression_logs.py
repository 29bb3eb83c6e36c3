"""The user's own lists, and EB-NeRD's layout."""

import zipfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given

from dnrcli.core.dataset import Dataset
from dnrcli.core.replay import EXPOSURES, FROZEN, REPLAY
from dnrcli.errors import InputError
from dnrcli.workflows.build import build_dataset
from tests.support.damage import EDITS, damaged
from tests.support.spy import spied
from tests.support.tables import DAY, NEWS, build

LISTS = [("a", 0, ["007", "8"], "8"), ("b", 60, ["9", "8", "007"], "9"), ("a", 86_400, ["9", "007"], "007")]
SHOWN = [
    (n, user, news, DAY + time, news == clicked)
    for n, (user, time, shown, clicked) in enumerate(LISTS)
    for news in shown
]
LAYOUTS = {
    "a row an article": "user_id,news_id,time,label\n" + "".join(f"{u},{a},{t},{int(c)}\n" for _, u, a, t, c in SHOWN),
    "with ids": "request_id;user;item;ts;clicked\n" + "".join(f"r{n};{u};{a};{t};{c}\n" for n, u, a, t, c in SHOWN),
    "events": "user_id,news_id,time,event\n"
    + "".join(f"{u},{a},{t},impression\n" + c * f"{u},{a},{t},click\n" for _, u, a, t, c in SHOWN),
    "a row a list": "user_id,time,candidates,clicked\n"
    + "".join(f"{u},{DAY + t},{' '.join(s)},{c}\n" for u, t, s, c in LISTS),
    "json lists": "".join(
        pl.DataFrame({"user_id": u, "time": DAY + t, "inview": [s], "label": [[int(a == c) for a in s]]}).write_ndjson()
        for u, t, s, c in LISTS
    ),
    "marked ids": "user_id,time,impressions\n"
    + "".join(f"{u},{DAY + t},{' '.join(f'{a}-{int(a == c)}' for a in s)}\n" for u, t, s, c in LISTS),
}


def listed(dataset):
    past = dataset.past("train", "test")
    shown, names = past.impressions, past.catalogue.articles.names
    history = shown.history.lists()
    return [
        (
            names.gather(history[row]).to_list(),
            names.gather(shown.candidates[row]).to_list(),
            shown.labels[row].tolist(),
        )
        for row in range(len(shown))
    ]


EXPECTED = [
    ([], ["007", "8"], [False, True]),
    ([], ["9", "8", "007"], [True, False, False]),
    (["8"], ["9", "007"], [False, True]),
]


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_lists(tmp_path, layout):
    dataset = build(tmp_path, {"news.csv": NEWS, "impressions.csv": LAYOUTS[layout]})
    assert listed(dataset) == EXPECTED
    assert not dataset.is_click_log
    assert dataset.past("test").events.clicks.origin.tolist() == [0, 0, 0]


def test_a_later_click_labels_its_list_but_is_known_only_when_it_happens(tmp_path):
    shown = "user_id,news_id,time,event\n" + "".join(f"{u},{a},{t},impression\n" for _, u, a, t, _ in SHOWN)
    clicks = "user_id,news_id,time\n" + "".join(f"{u},{c},{DAY + t + 90}\n" for u, t, _, c in LISTS)
    dataset = build(tmp_path, {"news.csv": NEWS, "impressions.csv": shown, "clicks.csv": clicks})
    assert listed(dataset) == EXPECTED
    calls = spied(dataset.past("train", "test"), REPLAY)
    assert [(clicks, labels) for _, clicks, _, labels in calls] == [(0, 0), (0, 0), (2, 0)]


def test_without_replay_a_history_gains_no_click_of_the_test_days(tmp_path):
    more = f"a,8,{DAY + 86_500},0\na,9,{DAY + 86_500},1\n"
    past = build(tmp_path, {"impressions.csv": LAYOUTS["a row an article"] + more}).past("test")
    lengths = {
        p.name: [int(requests.history.lengths[0]) for requests, *_ in spied(past, p)]
        for p in (FROZEN, EXPOSURES, REPLAY)
    }
    assert lengths == {"frozen": [1, 1], "exposures": [1, 1], "replay": [1, 2]}


@pytest.mark.parametrize("layout", LAYOUTS)
@given(edits=EDITS)
def test_damaged_lists_give_a_dataset_or_a_message(tmp_path, layout, edits):
    try:
        dataset = build(tmp_path, {"impressions.csv": damaged(LAYOUTS[layout], edits)})
    except InputError:
        return
    shown = dataset.past("train", "test").impressions
    assert (shown.labels.lengths == shown.candidates.lengths).all()


START = datetime(2023, 5, 18, 7)
LEAKS = ("read_time", "scroll_percentage", "next_read_time", "next_scroll_percentage")
TOTALS = ("total_inviews", "total_pageviews", "total_read_time")


def write_ebnerd(folder, leak_seed=0):
    """Invented rows under EB-NeRD's columns: three days of training, two of validation, and one without labels."""
    rng, leak = np.random.default_rng(0), np.random.default_rng(leak_seed)
    ids = np.arange(9000, 9060, dtype=np.int32)
    crime = ids % 2 == 0
    articles = {
        "article_id": ids,
        "title": np.where(crime, "Tyv fanget efter røveri", "Mål i sidste minut"),
        "subtitle": "Opdigtet",
        "body": "Tekst",
        "last_modified_time": [START + timedelta(hours=int(hours)) for hours in leak.integers(99, size=60)],
        "published_time": START - timedelta(days=1),
        "premium": crime,
        "image_ids": [[1]] * 60,
        "article_type": "article_default",
        "url": "https://example.org/",
        "ner_clusters": [["Corvale"]] * 60,
        "entity_groups": [["LOC"]] * 60,
        "topics": [["Kriminalitet"] if own else ["Sport"] for own in crime],
        "category": np.where(crime, 140, 142).astype(np.int16),
        "subcategory": [[] if own else [196, 271] for own in crime],
        "category_str": np.where(crime, "krimi", "sport"),
        "sentiment_score": 0.5,
        "sentiment_label": "Neutral",
    } | {name: leak.random(60) for name in TOTALS}
    folder.mkdir(parents=True)
    pl.DataFrame(articles).write_parquet(folder / "articles.parquet")
    for name, first, days in (("train", 0, 3), ("validation", 3, 2), ("test", 5, 1)):
        count, start = 40 * days, START + timedelta(days=first)
        users, shown = rng.integers(10, size=count), [rng.choice(ids[20:], 6, replace=False) for _ in range(count)]
        behaviors = {
            "impression_id": rng.permutation(count) + 1,
            "article_id": [None if n % 3 else 9001 for n in range(count)],
            "impression_time": [start + timedelta(seconds=int(n)) for n in rng.permutation(count) * 2160 + 3],
            "device_type": rng.integers(1, 4, count),
            "article_ids_inview": [row.tolist() for row in shown],
            "user_id": users,
        } | {leaking: leak.random(count) for leaking in LEAKS}
        if name != "test":
            behaviors["article_ids_clicked"] = [
                [row[np.argmax(row % 2 == user % 2)]] for row, user in zip(shown, users, strict=True)
            ]
        history = {
            "user_id": range(10),
            "article_id_fixed": [ids[user % 2 + first // 3 * 2 : 20 : 2][:5].tolist() for user in range(10)],
            "impression_time_fixed": [[start - timedelta(days=n, hours=1) for n in range(4, -1, -1)]] * 10,
            "read_time_fixed": leak.random((10, 5)),
        }
        (folder / name).mkdir()
        pl.DataFrame(behaviors).write_parquet(folder / name / "behaviors.parquet")
        pl.DataFrame(history).write_parquet(folder / name / "history.parquet")
    return folder


def test_ebnerd_as_published(dnr, tmp_path):
    folder = write_ebnerd(tmp_path / "ebnerd")
    with zipfile.ZipFile("ebnerd_demo.zip", "w") as archive:
        for path in folder.rglob("*.parquet"):
            archive.write(path, path.relative_to(folder))
    assert "next_read_time" in dnr("build-dataset", "ebnerd_demo.zip", "-o", "data").stderr
    dataset = Dataset.open(Path("data"))
    assert [dataset.size(split) for split in ("train", "valid", "test", "unlabelled")] == [80, 40, 80, 40]
    assert dataset.artifact.manifest["splits"]["test"]["first"] == "2023-05-21 07:00:03"
    assert build_dataset([folder], Path("again")).artifact.manifest["counts"] == dataset.artifact.manifest["counts"]
    news = pl.read_parquet("data/news.parquet").row(1, named=True)
    assert (news["category"], news["subcategory"], news["tags"], news["premium"]) == (
        "sport",
        "196",
        ["Sport", "Corvale"],
        False,
    )

    past = dataset.past("test")
    requests = past.impressions.requests()
    assert (set(requests.device), set(requests.reading)) == ({1, 2, 3}, {-1, 1})
    assert (requests.history.values.min(), set(requests.history.lengths)) == (2, {5})
    assert (
        dataset.past("train", "valid").events.clicks.origin == 2
    ).sum() == 20  # the validation folder's are not yet known
    assert (past.events.clicks.origin == 2).sum() == 40

    by_name, by_number = (build_dataset([folder], Path(name), name) for name in ("Krimi", "140"))
    assert by_name.artifact.fingerprint == by_number.artifact.fingerprint
    assert 0 < by_name.size("test") < 80

    dnr("train", "data", "--model", "tfidf", "-o", "model")
    assert dnr.json("evaluate", "model")[0]["auc"] > 0.7
    dnr("predict", "model", "--format", "ebnerd", "--protocol", "exposures", "-o", "submission.zip")
    lines = zipfile.ZipFile("submission.zip").read("predictions.txt").decode().splitlines()
    assert [int(line.split()[0]) for line in lines] == pl.read_parquet(folder / "test/behaviors.parquet")[
        "impression_id"
    ].to_list()
    assert all(sorted(line.split()[1].strip("[]").split(",")) == list("123456") for line in lines)


def test_ebnerds_beyond_accuracy_lists_are_scored_but_never_observed(tmp_path):
    folder = write_ebnerd(tmp_path / "in")
    behaviors = pl.read_parquet(folder / "test/behaviors.parquet")
    behaviors = behaviors.with_columns(is_beyond_accuracy=pl.row_index() < 15)
    behaviors.write_parquet(folder / "test/behaviors.parquet")
    dataset = build_dataset([folder], tmp_path / "out")
    past = dataset.past("unlabelled", unlabelled_events=True)
    ids = dataset.impression_rows("unlabelled")["impression_id"]
    assert sorted(past.impressions.ids) == ids.to_list()
    assert set(past.events.shown.ids) == set(range(1, dataset.last_impression_id + 1)) - set(ids[:15])


def test_scrambling_the_columns_that_leak_changes_no_score(dnr, tmp_path):
    found = []
    for seed in (1, 2):
        data = build_dataset([write_ebnerd(tmp_path / f"in{seed}", seed)], Path(f"data{seed}"))
        dnr("train", data.path, "--model", "dnr-plus", "--set", "encoder=words", "-o", f"model{seed}")
        dnr("predict", f"model{seed}", "--protocol", "replay", "-o", f"{seed}.parquet")
        found.append((data.artifact.fingerprint, pl.read_parquet(f"{seed}.parquet").rows()))
    assert found[0] == found[1]


@pytest.mark.parametrize("file", ["articles.parquet", "train/behaviors.parquet", "train/history.parquet"])
@pytest.mark.parametrize("fault", ["drop", "null", "text"])
def test_each_faulty_ebnerd_column_gives_a_dataset_or_a_message(tmp_path, file, fault):
    folder = write_ebnerd(tmp_path / "in")
    table, refused = pl.read_parquet(folder / file), 0
    for name in table.columns:
        broken = {
            "drop": table.drop(name),
            "null": table.with_columns(pl.when(pl.row_index() > 0).then(name).alias(name)),
            "text": table.with_columns(pl.lit("x").alias(name)),
        }[fault]
        broken.write_parquet(folder / file)
        try:
            build_dataset([folder], tmp_path / "out").past("test")
        except InputError:
            refused += 1
    assert 0 < refused < table.width
