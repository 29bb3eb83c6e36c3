"""What each feature group of dnr-plus is worth, over the test splits of several datasets together.

    python -m tests.benchmarks.ablation PROTOCOL METRIC DATASET... [KEY=VALUE...]

It trains the whole model, and then the model without each group in turn. If settings are given, it tries each of those
instead. Standard errors are clustered by reader. Use datasets that end before the days on which results are reported.
"""

import sys
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from dnrcli.core.dataset import Dataset
from dnrcli.core.replay import Protocol
from dnrcli.evaluation import scoring
from dnrcli.evaluation.statistics import Uncertainty
from dnrcli.models import registry

TEST_IMPRESSIONS = 20_000  # of each dataset


@dataclass(frozen=True)
class Measurement:
    values: np.ndarray  # the metric, for each impression that has one
    readers: np.ndarray  # a number for the reader of each of those impressions
    groups: list[str]  # the feature groups that the ranker had


def measure(datasets, protocol, settings, metric):
    values_by_dataset = []
    reader_ids_by_dataset = []
    for dataset in datasets:
        model = registry.create("dnr-plus", settings)
        model.protocols = lambda past: [protocol]  # train only the ranker that is measured
        model.refit(dataset.past("train", "valid"))
        test = dataset.past("test").sample(TEST_IMPRESSIONS)
        session = model.session(test.catalogue, protocol)
        values_by_dataset.append(scoring.score(test, session, protocol).measure([metric]).ravel())
        reader_ids_by_dataset.append(test.catalogue.readers.names_of(test.impressions.user).to_numpy())
    values = np.concatenate(values_by_dataset)
    _, readers = np.unique(np.concatenate(reader_ids_by_dataset), return_inverse=True)
    has_value = ~np.isnan(values)
    return Measurement(values[has_value], readers[has_value], session.inputs.groups)


def main(protocol_name, metric, *arguments):
    protocol = Protocol(protocol_name)
    datasets = [Dataset.open(Path(argument)) for argument in arguments if "=" not in argument]
    changes = [argument for argument in arguments if "=" in argument]
    whole = measure(datasets, protocol, {}, metric)
    print(f"{len(whole.values):,} impressions: {whole.values.mean():.4f}", flush=True)
    if not changes:
        changes = [f"without={group}" for group in whole.groups]
    for change in changes:
        key, value = change.split("=")
        differences = measure(datasets, protocol, {key: value}, metric).values - whole.values
        error = Uncertainty(whole.readers).standard_error(differences[np.newaxis])
        print(f"{change}: {differences.mean():+.4f} ±{error:.4f}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
