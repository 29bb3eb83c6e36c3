"""One run of a comparison. It has a process to itself, so that its peak memory is its own."""

import json
import sys
import time
from pathlib import Path
from typing import Any

from dnrcli import artifacts
from dnrcli.errors import InputError
from dnrcli.workflows.score import save_scores, score_split
from dnrcli.workflows.train import load_model, train


def run_trial(folder: Path, dataset: Path, protocol: str, key: str, **options: Any) -> None:
    """Train into `folder/model` unless that is done, then write the test scores and what they cost."""
    done = folder / "trained.json"
    trained = json.loads(done.read_bytes()) if done.exists() else {}
    if trained.get("key") != key or not (folder / "model").exists():
        artifacts.write_json(done, {"begun": key})
        train(dataset, folder / "model", resume=trained.get("begun") == key, **options)
        trained = {"key": key, "peak_mb": peak_megabytes()}
        artifacts.write_json(done, trained)
    model = load_model(folder / "model")
    data = model.dataset(dataset)
    shown, started = data.split("test"), time.perf_counter()
    scores = score_split(model.recommender, data, "test", shown, protocol)
    seconds = time.perf_counter() - started
    save_scores(folder / f"{protocol}.parquet", model, data, shown, scores, split="test", protocol=protocol)
    training = model.artifact.manifest["training"]
    costs = {
        "train_seconds": training["seconds"],
        "ms_per_recommendation": 1000 * seconds / len(shown),
        "peak_mb": max(trained["peak_mb"], peak_megabytes()),
    }
    artifacts.write_json(folder / f"{protocol}.json", {"key": key, "costs": costs, "curve": training.get("curve", [])})


def peak_megabytes() -> float:
    status = Path("/proc/self/status")
    if status.exists():  # Linux's getrusage would count the parent's memory too
        return next(int(line.split()[1]) for line in status.read_text().splitlines() if line.startswith("VmHWM")) / 1024
    if sys.platform == "win32":
        return 0.0
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


if __name__ == "__main__":
    job = json.loads(sys.argv[1])
    try:
        run_trial(Path(job.pop("folder")), Path(job.pop("dataset")), **job)
    except (InputError, OSError) as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
