#!/usr/bin/env bash
# From two exports to live lists, in the current folder. It needs the `serve` extra and curl.
# Usage: publisher.sh NEWS_TABLE CLICKS_TABLE USER_ID
set -euo pipefail

echo "Does it beat most read, if lists are made hourly?"
dnr build-dataset "$1" "$2" -o data | dnr train --model dnr-plus -o model
dnr train data --model most-read --refit -o most-read
dnr evaluate model most-read --refresh 1h --metrics hit@10

echo "The hourly job. Clicks that the dataset has already count once."
dnr lists model --clicks "$2" --news "$1" --refresh 1h -o lists.csv
head -4 lists.csv

echo "The service, which follows each click."
dnr serve model --state live --port 0 2> serve.log &
service=$!
trap 'kill $service; wait $service || true' EXIT
until address=$(grep -o 'http://.*' serve.log); do kill -0 $service; sleep 0.2; done
article=$(curl -fsS "$address/recommend?user_id=$3&top=1" | tee /dev/stderr | cut -d'"' -f6)
curl -fsS "$address/events" -d "[{\"user_id\": \"$3\", \"news_id\": \"$article\", \"id\": \"click-1\"}]"
curl -fsS "$address/recommend?user_id=$3&top=1"

echo "The next dataset reads the service's log too."
dnr build-dataset "$1" "$2" live -o next-data
