"""Reading, metrics and evaluation beside plain loops. A loop is timed on a part of the work and scaled.

python -m tests.benchmarks.loops build MIND_FOLDER
python -m tests.benchmarks.loops metrics DATASET
python -m tests.benchmarks.loops evaluate MODEL
"""

import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

from tests.benchmarks.commands import measure

DNR = [sys.executable, "-m", "dnrcli"]


def timed(function, *arguments):
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started


def build(source, part=260_000):
    with tempfile.TemporaryDirectory() as folder:
        seconds, megabytes = measure([*DNR, "build-dataset", source, "-o", f"{folder}/data"])
        from tests.reference.loops import parse_mind

        Path(folder, "news.tsv").symlink_to((source / "news.tsv").resolve())
        with (source / "behaviors.tsv").open("rb") as file:
            head = list(islice(file, part))
            total = len(head) + sum(1 for _ in file)
        Path(folder, "behaviors.tsv").write_bytes(b"".join(head))
        loop = timed(parse_mind, Path(folder)) * total / len(head)
    print(f"{total:,} impressions: {seconds:.1f} s, {megabytes:,.0f} MB; loop {loop:.1f} s ({loop / seconds:.1f}x)")


def metrics(path, count=260_000, part=2000):
    import numpy as np

    from dnrcli.core.dataset import Dataset
    from dnrcli.evaluation.metrics import per_impression
    from tests.reference.loops import sklearn_metrics

    labels = Dataset.open(path).impressions(np.arange(count)).labels
    scores = labels.like(np.random.default_rng(0).random(len(labels.values), np.float32))
    seconds = timed(per_impression, labels, scores.values)
    loop = timed(lambda: [sklearn_metrics(labels[row], scores[row]) for row in range(part)]) * count / part
    print(f"{count:,} impressions: {seconds:.2f} s; loop {loop:.0f} s ({loop / seconds:,.0f}x)")


def evaluate(path, part=2000):
    seconds, megabytes = measure([*DNR, "evaluate", path])
    import numpy as np
    import torch

    from dnrcli.workflows.train import load_model
    from tests.reference.loops import sklearn_metrics

    trained = load_model(path)
    model, dataset = trained.recommender, trained.dataset()
    shown = dataset.impressions(dataset.rows("test")[:part])
    batch = model.batch(dataset.news, shown.requests)
    news = model.network.encode_all(batch.articles)

    @torch.inference_mode()
    def one_by_one():
        for row in range(len(batch)):
            sklearn_metrics(shown.labels[row], model.network.score(news, batch.take(np.array([row]))).numpy())

    total = dataset.size("test")
    loop = timed(one_by_one) * total / len(batch)
    print(f"{total:,} impressions: {seconds:.1f} s, {megabytes:,.0f} MB; loop {loop:,.0f} s ({loop / seconds:.0f}x)")


if __name__ == "__main__":
    {"build": build, "metrics": metrics, "evaluate": evaluate}[sys.argv[1]](Path(sys.argv[2]))
