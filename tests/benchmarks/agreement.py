"""Do the service, `lists` and the evaluation give the same lists on a real day?

    python -m tests.benchmarks.agreement caixin|ebnerd FOLDER [MODEL...]

The log's last full day is posted over HTTP, with each article just before its first event. EB-NeRD is taken twice: as
an export of clicks, and as one of shown lists. Then all three commands are asked about every reader of that day.
"""

import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

import polars as pl

from tests.conftest import DNR
from tests.support.servers import serving

DAY = 86_400
TOP = 10
BATCH = 500  # events in a request
ARTICLE_LEAD = 600  # seconds from an article's time to its first event


def dnr(command):
    subprocess.run([*DNR, *command.split()], check=True, capture_output=True)


def caixin(folder):
    news, clicks = (
        pl.read_csv(folder / f"{name}.tsv", separator="\t", quote_char=None, infer_schema=False)
        for name in ("news", "clicks")
    )
    clicks = clicks.select("user_id", "news_id", pl.col("time").cast(pl.Int64), type=pl.lit("click"))
    return {"caixin": (news.select("news_id", "title"), clicks)}


def ebnerd(folder):
    news = pl.read_parquet(folder / "articles.parquet").select("title", "category", news_id="article_id")
    log = pl.concat(pl.read_parquet(folder / part / "behaviors.parquet") for part in ("train", "validation"))

    def rows(column, kind):
        table = log.select("user_id", news_id=column, time=pl.col("impression_time").dt.epoch("s"), type=pl.lit(kind))
        return table.explode("news_id").cast({"user_id": pl.String, "news_id": pl.String}).unique()

    news = news.cast({"news_id": pl.String})
    clicks = rows("article_ids_clicked", "click")
    showings = rows("article_ids_inview", "impression")
    return {"ebnerd, clicks": (news, clicks), "ebnerd, lists": (news, pl.concat([showings, clicks]))}


def write_exports(news, events):
    """Writes what came before the last full day. Gives that day's articles and events, in order."""
    stop = events["time"].max() // DAY * DAY
    start = stop - DAY
    events = events.filter(pl.col("time") < stop).sort("time", "user_id", pl.col("type") == "click", "news_id")
    first = events.group_by("news_id").agg(pl.min("time") - ARTICLE_LEAD)
    news = news.join(first, "news_id").sort("time", "news_id")
    news.filter(pl.col("time") < start).write_csv("news.csv")
    events.filter(pl.col("time") < start).write_csv("events.csv")
    rows = [*news.filter(pl.col("time") >= start).to_dicts(), *events.filter(pl.col("time") >= start).to_dicts()]
    return sorted(rows, key=lambda row: row["time"]), stop


def post(client, rows):
    batch = []
    for row in rows:
        if "type" not in row or len(batch) == BATCH:
            client.post("/events", json=batch).raise_for_status()
            batch = []
        if "type" in row:
            batch.append(row)
        else:
            client.post("/articles", json=[row]).raise_for_status()
    client.post("/events", json=batch).raise_for_status()


def by_reader(table, key):
    return dict(table.group_by(key, maintain_order=True).agg("news_id").iter_rows())


def compare(model, day, now):
    """The evaluation is asked through one more click by each reader, all in the second `now`."""
    dnr(f"train data --model {model} -o model" + (" --encoder words" if model == "dnr-plus" else ""))
    readers = sorted({row["user_id"] for row in day if "user_id" in row})
    with serving("model", "--state", f"live-{model}") as (_, client):
        post(client, day)
        answers = (client.get("/recommend", params={"user_id": reader, "at": now}).json() for reader in readers)
        served = {
            reader: [item["news_id"] for item in answer["items"]]
            for reader, answer in zip(readers, answers, strict=True)
        }
        dnr(f"lists model --clicks live-{model} --at {now} -o lists.parquet")
        for start in range(0, len(readers), BATCH):
            post(
                client,
                [
                    {"user_id": name, "news_id": "probe", "time": now, "type": "click"}
                    for name in readers[start : start + BATCH]
                ],
            )
    written = by_reader(pl.read_parquet("lists.parquet"), "user_id")
    dnr(f"build-dataset news.csv events.csv live-{model} --test-from {now - 3600} --test-until {now + 1} -o next")
    dnr(f"predict model --dataset next --pool --sample 0 --top {TOP} -o scores.parquet")
    last_id = pl.read_parquet("next/impressions.parquet")["impression_id"].max()
    probes = pl.read_parquet("next/clicks.parquet").with_row_index("row", 1).filter(news_id="probe")
    probes = probes.select("user_id", impression_id=pl.col("impression_id").fill_null(pl.col("row") + last_id))
    evaluated = by_reader(
        pl.read_parquet("scores.parquet").join(probes, "impression_id", maintain_order="left"), "user_id"
    )
    from_lists = sum(served[reader] == written[reader] for reader in readers)
    from_evaluation = sum(served[reader] == evaluated[reader] for reader in readers)
    print(f"  {model}: of {len(readers):,} readers, lists agrees on {from_lists:,}, evaluation on {from_evaluation:,}")


def main(name, folder, *models):
    for title, (news, events) in {"caixin": caixin, "ebnerd": ebnerd}[name](Path(folder).resolve()).items():
        with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
            day, now = write_exports(news, events)
            articles = sum("type" not in row for row in day)
            print(f"{title}: {len(day) - articles:,} events and {articles:,} new articles", flush=True)
            dnr("build-dataset news.csv events.csv --test-days 0 -o data")
            for model in models or ("most-read", "next-click", "adaptive-tags", "dnr-plus"):
                compare(model, day, now)


if __name__ == "__main__":
    main(*sys.argv[1:])
