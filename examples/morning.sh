#!/usr/bin/env bash
# Two mornings of an analyst, on invented feeds, in the current folder. docs/reading-lists.md has the lines for cron.
set -euo pipefail
here=$(dirname "$0")

python "$here/make_feeds.py" feeds 1
dnr subscribe me feeds
dnr recommend --profile me --topic "Water: flood, levee, storm" --topic "Fire: wildfire, evacuation" --top 5 --format csv |
    tee monday.csv

liked=$(sed -n 2p monday.csv | cut -d, -f1)
skipped=$(sed -n 6p monday.csv | cut -d, -f1)
dnr feedback me --liked "$liked" --skipped "$skipped" | dnr info

python "$here/make_feeds.py" feeds 2
dnr fetch me
dnr recommend --profile me --since 1d --format html > briefing.html
dnr search me --liked
