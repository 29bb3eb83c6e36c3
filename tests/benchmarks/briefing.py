"""A briefing as whole processes: a real morning, many articles, forty troubled feeds, and a year's archive.

    python -m tests.benchmarks.briefing FEEDS [morning|encoder|large|troubled|year...] [--against OTHER_CHECKOUT]

FEEDS has a folder for each day, and in it `en/` with that day's feeds. The year repeats those days with new links and
dates, and one new word in each headline. It goes through the functions behind `fetch`, `recommend` and `feedback`.
"""

import argparse
import os
import shlex
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, closing
from email.utils import formatdate
from pathlib import Path
from unittest.mock import patch

import httpx

from dnrcli import limits
from dnrcli.briefing import local_time
from dnrcli.briefing.feedback import feedback
from dnrcli.briefing.feeds.parsing import read_feeds
from dnrcli.briefing.list_options import ListOptions
from dnrcli.briefing.recommend import recommend
from dnrcli.briefing.subscribe import subscribe
from dnrcli.core.ages import DAY
from tests.benchmarks.usage import dnr, measure
from tests.support.feed_server import Answer, FeedSite, running
from tests.support.feeds import entry, rss

TOPICS = ["Cyber: ransomware, data breach", "Banks: ECB, interest rates", "Climate: COP28, emissions"]
WORDS = shlex.join(option for topic in TOPICS for option in ("--topic", topic))
COMMAND = [sys.executable, "-P", "-m", "dnrcli"]
SEARCHES = ["q=ransomware", "q=the", "q=ukraine+aid", "q=US", "q=sec*", "q=nosuchword", "topic=Cyber", "liked=1"]
REPEATS = 5


def documents_of(day):
    return [document for path in sorted(day.iterdir()) for document in read_feeds(path.name, path.read_bytes())]


def versions_of(against):
    """The environment variables of each version."""
    return {"this": {}} | ({"other": {"PYTHONPATH": against}} if against else {})


def print_times(times, label):
    print(f"{statistics.median(times):8.2f} s ({min(times):.2f} to {max(times):.2f})  {label}")


def morning(days, folder, against):
    """The feeds are on one loopback host. Each run has a new profile, and the versions take turns."""
    versions = versions_of(against)
    seconds = {name: [] for name in versions}
    with running(FeedSite()) as site:
        urls = [site.serve(f"/{path.name}", path.read_bytes()) for path in sorted(days[1].iterdir())]
        for run in range(REPEATS):
            for name, variables in versions.items():
                options = {"cwd": folder, "env": os.environ | variables}
                measure([*COMMAND, "subscribe", f"{name}{run}", *urls], **options)
                listing = shlex.split(f"recommend --profile {name}{run} {WORDS} --encoder none")
                seconds[name].append(measure([*COMMAND, *listing], **options)[0])
        for name, times in seconds.items():
            print_times(times, f"a morning, {name} version")


def encoder(days, folder, against):
    """The same morning with default settings. Each run has a new profile and cache, so no article's vector is cached.

    A list of one article first gives the profile its topics, and downloads the model if necessary.
    """
    versions = versions_of(against)
    commands = {"recommend": f"recommend {WORDS} --profile", "fetch": "fetch"}
    seconds = {(command, name): [] for command in commands for name in versions}
    with running(FeedSite()) as site:
        urls = [site.serve(f"/{path.name}", path.read_bytes()) for path in sorted(days[1].iterdir())]
        for _ in range(REPEATS):
            for (command, name), times in seconds.items():
                own_folder = Path(tempfile.mkdtemp(dir=folder))
                variables = os.environ | versions[name] | {"DNR_CACHE": str(own_folder / "cache")}
                options = {"cwd": own_folder, "env": variables}
                (own_folder / "first.xml").write_bytes(rss("The council opens a new bridge over the river"))
                keep_topics = shlex.split(f"recommend --profile me --news first.xml {WORDS}")
                measure([*COMMAND, *keep_topics], **options)
                measure([*COMMAND, "subscribe", "me", *urls], **options)
                times.append(measure([*COMMAND, *shlex.split(commands[command]), "me"], **options)[0])
                assert cached_vector_count(own_folder / "cache") > 1000, "the articles were not encoded"
    for (command, name), times in seconds.items():
        print_times(times, f"{command} with the encoder, {name} version")


def cached_vector_count(cache):
    (path,) = cache.glob("vectors/*.sqlite")
    with closing(sqlite3.connect(path)) as database:
        return database.execute("SELECT count(*) FROM vectors").fetchone()[0]


def large(days, folder, against):
    articles = [article for document in documents_of(days[1]) for article in document.articles]
    for count in (5000, 50_000):
        chosen = (articles[number % len(articles)] for number in range(count))
        items = (entry(f"{each.title} {n}", f"/{n}", description=each.abstract) for n, each in enumerate(chosen))
        Path(folder, f"{count}.xml").write_bytes(rss(*items))
        dnr(f"recommend --news {count}.xml {WORDS} --encoder none", folder)


def troubled(days, folder, against):
    """Forty feeds on five hosts, each of which has a slow, a dead and a huge one."""
    done = threading.Event()
    answers = [path.read_bytes() for path in sorted(days[1].iterdir())[:5]]
    answers += [lambda request: done.wait(20) and None, Answer(404), Answer(200, b" " * (limits.FETCH_BYTES + 1))]
    with ExitStack() as stack:
        sites = [stack.enter_context(running(FeedSite())) for _ in range(5)]
        urls = [site.serve(f"/{number}", answer) for site in sites for number, answer in enumerate(answers)]
        dnr(f"subscribe forty {shlex.join(urls)}", folder)
        dnr(f"recommend --profile forty {WORDS} --encoder none", folder)
        done.set()


def write_day(documents, number, now, feeds):
    for place, document in enumerate(documents):
        items = [
            entry(f"{each.title} w{number}", f"{each.url}/{number}", description=each.abstract, pubDate=formatdate(now))
            for each in document.articles
        ]
        (feeds / f"{place}.xml").write_bytes(rss(*items, name=f"Feed {place}"))


def year(days, folder, against):
    profile = Path(folder, "year")
    feeds = Path(folder, "feeds")
    feeds.mkdir()
    subscribe(profile, [str(feeds)])
    busy_days = [documents_of(day) for day in days[:-1]]
    for number in range(365):
        now = int(time.time()) - (365 - number) * DAY
        write_day(busy_days[number % len(busy_days)], number, now, feeds)
        with patch.object(local_time, "now", lambda now=now: now):
            ids = [item["id"] for item in recommend(ListOptions(topics=TOPICS, encoder="none"), profile=profile).items]
            feedback(profile, liked=ids[:3], skipped=ids[-2:])
    print(f"{profile.stat().st_size / 2**20:8,.0f} MB  the archive")
    for number, option in enumerate(("none", "auto"), 365):
        dnr(f"recommend --profile year --encoder {option}", folder)
        write_day(busy_days[number % len(busy_days)], number, int(time.time()), feeds)
        dnr("fetch year", folder)
        time_the_page(folder)
    dnr("search year ransomware", folder)
    dnr("recommend --profile year --digest 7d --encoder none", folder)


def time_the_page(folder):
    with httpx.Client(trust_env=False, timeout=60) as client:
        started = time.perf_counter()
        with subprocess.Popen([*COMMAND, "read", "year"], cwd=folder, stdout=subprocess.PIPE, text=True) as process:
            url = process.stdout.readline().strip()
            stories = client.get(url).text.count('class="story')
            print(f"{time.perf_counter() - started:8.2f} s  from starting dnr read to a page of {stories} stories")
            for route in ("", "days", *(f"search?{search}" for search in SEARCHES)):
                print(f"{client.get(url + route).raise_for_status().elapsed.total_seconds():8.3f} s  /{route}")
            process.terminate()


def main():
    trials = {trial.__name__: trial for trial in (morning, encoder, large, troubled, year)}
    parser = argparse.ArgumentParser()
    parser.add_argument("feeds", type=Path)
    parser.add_argument("trials", nargs="*", default=list(trials))
    parser.add_argument("--against")
    arguments = parser.parse_args()
    days = sorted(arguments.feeds.resolve().glob("*/en"))
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"DNR_CACHE": f"{folder}/cache", "no_proxy": "127.0.0.1"}
        for name in arguments.trials:
            trials[name](days, folder, arguments.against)


if __name__ == "__main__":
    main()
