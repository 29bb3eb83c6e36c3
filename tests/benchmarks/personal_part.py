"""What the personal part of a timely model adds to the timely term alone, on the test days under replay.

    python -m tests.benchmarks.personal_part METRIC MODEL...

Each MODEL is the folder of a trained model. The 95% intervals are clustered by reader.
"""

import sys
from pathlib import Path

import numpy as np

from dnrcli.core.replay import REPLAY
from dnrcli.evaluation.statistics import Uncertainty
from dnrcli.models.timely.session import Weights
from dnrcli.workflows.score import Task
from dnrcli.workflows.train import load_model


def main(metric, *folders):
    for folder in folders:
        model = load_model(Path(folder))
        task = Task(model.dataset(), "test", REPLAY, sample=0)
        whole = task.score(model).measure([metric]).ravel()
        model.recommender.live_weights = Weights(page=0, pool=0)
        alone = task.score(model).measure([metric]).ravel()

        has_value = ~np.isnan(whole)
        gains = (whole - alone)[has_value]
        uncertainty = Uncertainty(task.past.impressions.user[has_value])
        low, high = uncertainty.interval(gains[np.newaxis]) or (0, 0)  # None if no impression differs
        print(
            f"{folder}: term alone {np.nanmean(alone):.4f}, with the personal part {np.nanmean(whole):.4f}, "
            f"gain {gains.mean():+.4f} ({low:+.4f} to {high:+.4f})",
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
