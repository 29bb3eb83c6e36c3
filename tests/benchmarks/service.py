"""The service on loopback, with Globo's state. Linux only; the load comes from wrk.

    python -m tests.benchmarks.service GLOBO_FOLDER MODEL

The model's dataset must end before 16 October (`--test-until` leaves later clicks in it, so leave their files out).
That day is then posted over HTTP, and its last minutes at 200 events a second while each route is loaded.
"""

import re
import subprocess
import sys
import tempfile
import threading
import time
from datetime import datetime
from pathlib import Path

import httpx
import polars as pl

from tests.support.servers import serving

RATE, SECONDS, CONNECTIONS = 200, 10, 4
READERS = """
local users = {{{users}}}
request = function() return wrk.format("GET", "{route}?at={at}&user_id=" .. users[math.random(#users)]) end
"""


def the_day(folder):
    parts = [pl.read_csv(path, infer_schema=False) for path in Path(folder).rglob("clicks_hour_*.csv")]
    clicks = pl.concat(parts).select(
        "user_id", news_id="click_article_id", time=pl.col("click_timestamp").cast(pl.Int64) // 1000
    )
    return clicks.filter(pl.from_epoch("time").dt.date() == datetime(2017, 10, 16).date()).sort("time").to_dicts()


def resident_megabytes(process):
    return int(re.search(r"VmRSS:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())[1]) / 1024


def trickle(address, events):
    """One event a request, as a site's collector would send them."""
    with httpx.Client(base_url=address, trust_env=False) as client:
        started = time.perf_counter()
        for number, event in enumerate(events):
            time.sleep(max(0, started + number / RATE - time.perf_counter()))
            client.post("/events", json=[event]).raise_for_status()
        print(f"  meanwhile {len(events) / (time.perf_counter() - started):.0f} events a second")


def main(source, model):
    events, held = the_day(source), 2 * RATE * SECONDS
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        with serving(model, "--state", folder) as (process, client):
            print(f"Started in {time.perf_counter() - started:.1f} s, {resident_megabytes(process):,.0f} MB")
            started = time.perf_counter()
            for start in range(0, len(events) - held, 100):
                batch = events[start : min(start + 100, len(events) - held)]
                client.post("/events", json=batch).raise_for_status()
                client.get(
                    "/recommend", params={"user_id": batch[-1]["user_id"], "at": batch[-1]["time"]}
                ).raise_for_status()
            print(
                f"{len(events) - held:,} events in {time.perf_counter() - started:.0f} s, "
                f"{resident_megabytes(process):,.0f} MB"
            )
            users = ",".join(f'"{event["user_id"]}"' for event in events[::40])
            for route, live in (("/health", events[-held : -held // 2]), ("/recommend", events[-held // 2 :])):
                Path(folder, "load.lua").write_text(READERS.format(users=users, route=route, at=events[-1]["time"]))
                posting = threading.Thread(target=trickle, args=(client.base_url, live))
                posting.start()
                options = f"-t1 -c{CONNECTIONS} -d{SECONDS}s --latency -s {folder}/load.lua {client.base_url}"
                report = subprocess.check_output(["wrk", *options.split()], text=True)
                posting.join()
                print(
                    route,
                    *(
                        " ".join(line.split()) + ";"
                        for line in report.splitlines()
                        if re.search("50%|99%|Requests/sec|Non-2xx", line)
                    ),
                )
            print(f"At the end: {resident_megabytes(process):,.0f} MB")
        started = time.perf_counter()
        with serving(model, "--state", folder):
            print(f"Restarted in {time.perf_counter() - started:.1f} s")


if __name__ == "__main__":
    main(*sys.argv[1:])
