"""A briefing as a whole process: a real morning, many articles, a year's profile, and forty feeds on loopback.

python -m tests.benchmarks.briefing FOLDER_OF_FEEDS
"""

import json
import os
import sys
import tempfile
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import polars as pl

from dnrcli.briefing.feeds.parsing import read_feeds
from tests.benchmarks.commands import dnr
from tests.support.feed_server import Feeds, running
from tests.support.feeds import entry, rss

WORDS = '--interest "ransomware, data breach, ECB, interest rates"'


def main(source):
    source = Path(source).resolve()
    news = pl.concat(read_feeds(path.name, path.read_bytes()) for path in source.iterdir())
    with tempfile.TemporaryDirectory() as folder:
        os.environ |= {"DNR_CACHE": f"{folder}/cache", "NO_PROXY": "127.0.0.1"}
        for encoder in ("none", "auto"):
            dnr(f"recommend --news {source} {WORDS} --profile {encoder} --encoder {encoder}", folder)
        for count in (5000, 50_000):
            rows = news.sample(count, with_replacement=True, seed=0).select("title", "abstract").iter_rows()
            items = (entry(f"{title} {n}", f"/{n}", description=text) for n, (title, text) in enumerate(rows))
            Path(folder, f"{count}.xml").write_bytes(rss(*items))
            dnr(f"recommend --news {count}.xml {WORDS} --encoder none", folder)

        profile = json.loads(Path(folder, "none").read_bytes())
        items = list(profile["shown"].values())
        profile["shown"] = {f"old{n}": items[n % len(items)] | {"keys": [str(n)]} for n in range(365 * 40)}
        profile["verdicts"] = {f"old{n}": n % 3 > 0 for n in range(0, 365 * 40, 8)}
        Path(folder, "year").write_text(json.dumps(profile))
        dnr(f"recommend --news {source} --profile year", folder)

        ThreadingHTTPServer.request_queue_size = 64
        with running(ThreadingHTTPServer(("127.0.0.1", 0), Feeds)) as site:
            site.items, site.answers, site.done = [entry(title) for title in news["title"][:30]], [], threading.Event()
            names = ["good"] * 25 + ["slow", "dead", "huge"] * 5
            urls = " ".join(f"http://127.0.0.1:{site.server_port}/{name}?{n}" for n, name in enumerate(names))
            dnr(f"subscribe forty {urls}", folder)
            dnr(f"recommend --profile forty {WORDS} --encoder none", folder)
            site.done.set()


if __name__ == "__main__":
    main(*sys.argv[1:])
