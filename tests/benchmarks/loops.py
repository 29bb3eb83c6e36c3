"""Reading and metrics beside plain loops, which are timed on a part of the work and scaled; and one request's latency.

python -m tests.benchmarks.loops build MIND_FOLDER
python -m tests.benchmarks.loops metrics DATASET
python -m tests.benchmarks.loops request MODEL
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


def metrics(path, part=20_000):
    import numpy as np

    from dnrcli.core.dataset import Dataset
    from dnrcli.evaluation.metrics import per_impression
    from tests.reference.loops import numpy_metrics

    labels = Dataset.open(path).split("train", "valid", "test").labels
    count, part = len(labels), min(part, len(labels))
    scores = labels.with_values(np.random.default_rng(0).random(len(labels.values), np.float32))
    seconds = timed(per_impression, labels, scores.values)
    loop = timed(lambda: [numpy_metrics(labels[row], scores[row]) for row in range(part)]) * count / part
    print(f"{count:,} impressions: {seconds:.2f} s; loop {loop:.1f} s ({loop / seconds:.1f}x)")


def request(path, count=500):
    """Test impressions one at a time, on a session that has met their articles."""
    import numpy as np

    from dnrcli.workflows.train import load_model

    model = load_model(path)
    past = model.dataset().past("test").sample(count)
    session = model.recommender.session(past.catalogue)
    session.score(past.impressions.requests())
    requests = [past.impressions.requests(slice(row, row + 1)) for row in range(len(past.impressions))]
    print(f"Median of {len(requests)}: {1000 * np.median([timed(session.score, one) for one in requests]):.2f} ms")


if __name__ == "__main__":
    {"build": build, "metrics": metrics, "request": request}[sys.argv[1]](Path(sys.argv[2]))
