"""What each part of dnr-plus gives, pooled over the test splits of several datasets.

    python -m tests.benchmarks.ablation METRIC DATASET... [KEY=VALUE...]

Give datasets that end before the days on which results are reported. Settings replace the list of ablations.
"""

import sys
from pathlib import Path

import numpy as np

from dnrcli.core.dataset import Dataset
from dnrcli.evaluation import metrics
from dnrcli.models import registry
from dnrcli.models.base import Training
from dnrcli.workflows.score import PROTOCOLS, score_split

ABLATIONS = ("width=0", "prior=false", "hidden=0", "final_fit=false", "live=counts", "live=trails")


def measure(datasets, settings, metric):
    """[protocols, impressions]"""
    found = []
    for dataset in datasets:
        model, shown = registry.create("dnr-plus", settings), dataset.split("test")
        model.fit(Training(dataset))
        scores = (score_split(model, dataset, "test", shown, protocol) for protocol in PROTOCOLS)
        found.append(np.hstack([metrics.per_impression(shown.labels, each, [metric]) for each in scores]))
    values = np.concatenate(found)
    return values[~np.isnan(values[:, 0])].T


def main(metric, *arguments):
    datasets = [Dataset.open(Path(path)) for path in arguments if "=" not in path]
    whole = measure(datasets, {}, metric)
    print(f"{whole.shape[1]:,} impressions; frozen {whole[0].mean():.4f}, replay {whole[1].mean():.4f}", flush=True)
    for change in [argument for argument in arguments if "=" in argument] or ABLATIONS:
        differences = measure(datasets, dict([change.split("=")]), metric) - whole
        print(change, *(f"{row.mean():+.4f} ±{row.std() / len(row) ** 0.5:.4f}" for row in differences), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
