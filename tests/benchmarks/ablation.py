"""What each feature group of dnr-plus is worth, pooled over the test splits of several datasets.

    python -m tests.benchmarks.ablation PROTOCOL METRIC DATASET... [KEY=VALUE...]

Give datasets that end before the days on which results are reported. Settings replace the list of ablations. Errors are
clustered by reader.
"""

import sys
from pathlib import Path

import numpy as np

from dnrcli.core.dataset import Dataset
from dnrcli.core.replay import Protocol
from dnrcli.evaluation import scoring
from dnrcli.evaluation.statistics import Uncertainty
from dnrcli.models import registry

SAMPLE = 20_000


def measure(datasets, protocol, settings, metric):
    """Each impression's value and reader, and the groups that the ranker had."""
    values, readers = [], []
    for dataset in datasets:
        model, test = registry.create("dnr-plus", settings), dataset.past("test").sample(SAMPLE)
        model.protocols = lambda past: [protocol]
        model.refit(dataset.past("train", "valid"))
        session = model.session(test.catalogue, protocol)
        values.append(scoring.score(test, session, protocol).measure([metric])[:, 0])
        readers.append(test.catalogue.readers.names_of(test.impressions.user).to_numpy())
    values, readers = np.concatenate(values), np.unique(np.concatenate(readers), return_inverse=True)[1]
    return values[~np.isnan(values)], readers[~np.isnan(values)], session.inputs.groups


def main(name, metric, *arguments):
    datasets, protocol = [Dataset.open(Path(path)) for path in arguments if "=" not in path], Protocol(name)
    whole, readers, groups = measure(datasets, protocol, {}, metric)
    print(f"{len(whole):,} impressions: {whole.mean():.4f}", flush=True)
    for change in [argument for argument in arguments if "=" in argument] or [f"without={group}" for group in groups]:
        difference = measure(datasets, protocol, dict([change.split("=")]), metric)[0] - whole
        print(
            f"{change}: {difference.mean():+.4f} ±{Uncertainty(readers).standard_error(difference[None]):.4f}",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
