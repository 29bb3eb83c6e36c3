"""Plain Python loops over MIND's files and over impressions."""

from datetime import datetime

import numpy as np
from sklearn.metrics import ndcg_score, roc_auc_score


def parse_mind(folder):
    with (folder / "news.tsv").open(encoding="utf-8") as file:
        number = {line.split("\t", 1)[0]: row for row, line in enumerate(file)}
    rows = []
    with (folder / "behaviors.tsv").open(encoding="utf-8") as file:
        for line in file:
            impression, user, time, history, candidates = line.rstrip("\n").split("\t")
            rows.append(
                (
                    int(impression),
                    user,
                    datetime.strptime(time, "%m/%d/%Y %I:%M:%S %p"),
                    [number[news_id] for news_id in history.split()],
                    [number[candidate[:-2]] for candidate in candidates.split()],
                    [int(candidate[-1]) for candidate in candidates.split()],
                )
            )
    return rows


def sklearn_metrics(labels, scores):
    """AUC, MRR, nDCG@5 and nDCG@10 of one impression."""
    ranked = labels[np.argsort(-scores)]
    mrr = (ranked / np.arange(1, len(ranked) + 1)).sum() / ranked.sum()
    return [roc_auc_score(labels, scores), mrr, *(ndcg_score([labels], [scores], k=k) for k in (5, 10))]


def auc_at(ranked, cutoff):
    """`ranked` says whether each candidate was clicked, the best first."""
    top = ranked[:cutoff]
    clicked = [place for place, label in enumerate(top) if label]
    unclicked = [place for place, label in enumerate(top) if not label]
    if not clicked:
        return 0
    if not unclicked:
        return 1
    return np.mean([click < other for click in clicked for other in unclicked])


def recall_at(ranked, cutoff):
    return sum(ranked[:cutoff]) / sum(ranked)
