"""A week on an invented site whose readers click only on our lists. Do the lists stay fresh, and earn clicks?

    python -m tests.benchmarks.closed_site SEED ARTICLES_A_DAY [OLDER_DNR]

Every row has the same articles, visits and luck. OLDER_DNR is the command of an earlier release, for one more row.
"""

import subprocess
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from tests.conftest import DNR
from tests.support.closed_site import ClosedSite
from tests.support.servers import serving

PLUS = "--model dnr-plus --encoder words"
TRENDING = "--model trending --refit"
ROWS = {  # the log, the options of `train` and those of `serve`
    "dnr-plus, showings and clicks": ("showings.csv", PLUS, ""),
    "dnr-plus, clicks alone": ("clicks.csv", PLUS, ""),
    "dnr-plus, clicks alone, no exploration": ("clicks.csv", PLUS, "--explore 0"),
    "trending, showings and clicks, exploring": ("showings.csv", TRENDING, "--explore 0.04"),
    "trending, clicks alone, exploring": ("clicks.csv", TRENDING, "--explore 0.04"),
}


def run(title, seed, articles_a_day, program, log, training, options):
    site = ClosedSite(seed, editors_days=5, service_days=7, lists_per_tick=8, articles_a_day=articles_a_day)
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        site.write_editors_days(Path())
        for command in (f"build-dataset news.csv {log} --test-days 0 -o data", f"train data {training} -o model"):
            subprocess.run([*program, *command.split()], check=True, capture_output=True)
        with serving("model", "--state", "live", *options.split(), program=program) as (_, client):
            outcome = site.run(client.request, reports_showings=log == "showings.csv")
    new_articles = {int(row["news_id"][1:]) for row in site.rows(site.switch, site.end)}
    listed = len(outcome.listed & new_articles) / len(new_articles)
    print(f"{title}: {sum(outcome.clicks):,} clicks {outcome.clicks}; {listed:.0%} of new articles listed")
    print(f"    median age in hours, by day: {outcome.median_age_hours}", flush=True)


def main(seed, articles_a_day, older=None):
    for title, row in ROWS.items():
        run(title, int(seed), int(articles_a_day), DNR, *row)
    if older:
        run(
            "dnr-plus of the earlier release, clicks alone",
            int(seed),
            int(articles_a_day),
            [older],
            "clicks.csv",
            PLUS,
            "",
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
