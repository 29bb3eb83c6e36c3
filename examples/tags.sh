#!/usr/bin/env bash
# Adaptive tags beside two simple models under replay, in the current folder.
# Usage: tags.sh SOURCE...
set -euo pipefail

dnr build-dataset "$@" -o data |
    dnr refactor-tags -o tags |
    dnr tag-graph -o graph --graphml graph.graphml |
    dnr train --model adaptive-tags -o adaptive-tags
dnr train data --model trending -o trending
dnr train data --model tfidf -o tfidf
dnr evaluate adaptive-tags trending tfidf --protocol replay --metrics hit@5,f1@5
