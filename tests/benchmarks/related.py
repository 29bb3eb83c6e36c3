"""How many of a story's other articles are among an article's top five, through `dnr lists --related`.

    python -m tests.benchmarks.related FOLDER [ENCODER...]

FOLDER has news.csv or news.jsonl, and truth.tsv with an article's id and its story on each line. The figure is the
mean, over articles, of the others found divided by the most that five places can hold. The first run uses no encoder.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl

from dnrcli.core import clock

TOP = 5
FILES = {"news.csv", "clicks.csv", "data", "model", "lists.parquet"}  # the words of a command that are paths
READERS = 20
CLICKS_FROM = 1_700_000_000  # after the publication of every article


def read_news(folder):
    if (folder / "news.csv").exists():
        return pl.read_csv(folder / "news.csv", try_parse_dates=True)
    return pl.read_ndjson(folder / "news.jsonl")


def related_lists(news, encoder):
    """A model needs clicks, so a few are made up. They have no effect on these lists."""
    clicks = pl.DataFrame({"user_id": range(READERS)}).join(news.select("news_id").head(READERS), how="cross")
    clicks = clicks.with_columns(time=CLICKS_FROM + pl.int_range(pl.len()))
    model = ["--model", "most-read"] if encoder is None else ["--model", "cosine", "--encoder", encoder]
    commands = [
        ["build-dataset", "news.csv", "clicks.csv", "--test-days", "0", "--valid-days", "0", "-o", "data"],
        ["train", "data", *model, "-o", "model"],
        ["lists", "model", "--related", "-o", "lists.parquet"],
    ]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        news.write_csv(folder / "news.csv")
        clicks.write_csv(folder / "clicks.csv")
        for command in commands:
            in_folder = [str(folder / word) if word in FILES else word for word in command]
            subprocess.run([sys.executable, "-m", "dnrcli", *in_folder], check=True, capture_output=True)
        return pl.read_parquet(folder / "lists.parquet").filter(pl.col("rank") <= TOP)


def recall(lists, truth, ids):
    """The mean over those of `ids` whose story has another article."""
    pairs = truth.rename({"news_id": "related_to"}).join(truth, on="story")
    pairs = pairs.filter(pl.col("related_to") != pl.col("news_id"), pl.col("related_to").is_in(ids.implode()))
    pairs = pairs.unique(["related_to", "news_id"]).join(lists, on=["related_to", "news_id"], how="left")
    shares = pairs.group_by("related_to").agg(share=pl.col("rank").count() / pl.len().clip(upper_bound=TOP))
    return shares["share"].mean()


def main(folder, encoders):
    news = read_news(folder)
    columns = {"news_id": pl.String, "story": pl.String}
    truth = pl.read_csv(folder / "truth.tsv", separator="\t", has_header=False, schema=columns)
    tables = {"no times": news.drop("time", strict=False)}
    parts = {"whole": news["news_id"]}
    if "time" in news.columns:
        tables["with times"] = news
        times = clock.seconds(news["time"])
        is_early = times <= sorted(times)[len(times) // 3 - 1]
        parts["first third"] = news["news_id"].filter(is_early)
        parts["rest"] = news["news_id"].filter(~is_early)
    for encoder in [None, *encoders]:
        for label, table in tables.items():
            lists = related_lists(table, encoder)
            figures = [f"{part} {recall(lists, truth, ids):.3f}" for part, ids in parts.items()]
            print(f"{encoder or 'no encoder'}, {label}: {', '.join(figures)}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
