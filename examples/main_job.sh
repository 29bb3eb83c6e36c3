#!/usr/bin/env bash
# From MIND's files to DNR's scores and a prediction file, in the current folder.
# Usage: main_job.sh DOMAIN SOURCE...
# Example: main_job.sh news MINDsmall_train.zip MINDsmall_dev.zip
set -euo pipefail
domain=$1
shift

dnr build-dataset "$@" --domain "$domain" -o data | dnr train -o model | dnr evaluate
dnr predict model -o scores.parquet
