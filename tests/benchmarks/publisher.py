"""One day of EB-NeRD over HTTP, with one dnr-plus folder that learnt from the export of all earlier days.

    python -m tests.benchmarks.publisher EBNERD_FOLDER WORK_FOLDER [DAY_START [SHARE...]]

For each list that the real site showed, we ask /recommend and /rank, and then post that list and its clicks. The day is
run once for each SHARE of exploration. A model that WORK_FOLDER already has is used again.
"""

import subprocess
import sys
import tempfile
from contextlib import chdir
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import polars as pl

from tests.benchmarks.ebnerd_export import tables
from tests.conftest import DNR
from tests.support.servers import serving

DAY = 86_400
LISTED_WITHIN = 1800  # seconds


def train(news, showings, start):
    news.filter(pl.col("time") < start).write_parquet("news.parquet")
    showings.filter(pl.col("time") < start).write_parquet("showings.parquet")
    for command in (
        "build-dataset news.parquet showings.parquet --test-days 0 -o data",
        "train data --model dnr-plus --encoder words -o model",
    ):
        subprocess.run([*DNR, *command.split()], check=True, capture_output=True)


def auc(ranked_ids, clicked):
    is_clicked = np.isin(ranked_ids, clicked)
    unclicked_below = (~is_clicked)[::-1].cumsum()[::-1]
    return unclicked_below[is_clicked].mean() / (~is_clicked).sum()


def run_day(client, new_articles, lists):
    unposted = new_articles.to_dicts()
    first_listed = {}
    hits = []  # for each click: whether it was in the top ten, and whether it was on an article's page
    aucs = []
    for shown in lists.iter_rows(named=True):
        now = shown["time"]
        due = [row for row in unposted if row["time"] <= now]
        if due:
            client.post("/articles", json=due).raise_for_status()
            unposted = unposted[len(due) :]
        context = {name: shown[name] for name in ("user_id", "device", "reading") if shown[name]}
        listed = [item["news_id"] for item in client.get("/recommend", params=context | {"at": now}).json()["items"]]
        first_listed = dict.fromkeys(listed, now) | first_listed
        hits += [(news_id in listed, "reading" in context) for news_id in shown["clicked"]]
        ranked = client.post("/rank", json=context | {"at": now, "news_ids": shown["news_id"]}).json()["items"]
        aucs.append(auc([item["news_id"] for item in ranked], shown["clicked"]))

        event = context | {"time": now, "list_id": shown["impression_id"]}
        events = [event | {"news_id": news_id, "type": "impression"} for news_id in shown["news_id"]]
        events += [event | {"news_id": news_id} for news_id in shown["clicked"]]
        client.post("/events", json=events).raise_for_status()

    is_hit, on_a_page = np.array(hits).T
    waits = np.array(
        [first_listed.get(news_id, np.inf) - time for news_id, time in new_articles["news_id", "time"].rows()]
    )
    return (
        f"hit@10 {is_hit.mean():.4f} of {len(is_hit):,} clicks; on an article's page {is_hit[on_a_page].mean():.4f} of "
        f"{on_a_page.sum():,}; /rank AUC {np.mean(aucs):.4f}; {(waits <= LISTED_WITHIN).mean():.1%} of "
        f"{len(waits)} new articles listed within 30 minutes"
    )


def main(folder, work, day_start="2023-05-31T07:00", *shares):
    start = int(datetime.fromisoformat(day_start).replace(tzinfo=UTC).timestamp())
    news, showings = tables(Path(folder))
    is_in_day = pl.col("time").is_between(start, start + DAY, closed="left")
    lists = (
        showings.filter(is_in_day)
        .group_by("impression_id", "user_id", "time", "device", "reading", maintain_order=True)
        .agg("news_id", clicked=pl.col("news_id").filter(pl.col("label") == 1))
    )
    with chdir(work):
        if not Path("model").exists():
            train(news, showings, start)
        for options in [["--explore", share] for share in shares] or [[], ["--explore", "0"]]:
            with tempfile.TemporaryDirectory() as state, serving("model", "--state", state, *options) as (_, client):
                print(" ".join(options) or "default", run_day(client, news.filter(is_in_day), lists), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
