"""The facts that `dnr info` prints. They have a file of their own because these imports are slow."""

from pathlib import Path
from typing import Any

from dnrcli.briefing.feedback import describe_profile
from dnrcli.datasets import score_files
from dnrcli.store import artifacts


def describe(path: Path) -> dict[str, Any]:
    """The manifest of an artifact, the origin of a score file, or what a profile has learnt."""
    if not path.is_file():  # an artifact, such as a dataset or a model, is a folder
        return artifacts.read(path).manifest
    origin = score_files.origin_of(path)  # what a score file records about how it was made
    if origin:
        return {"kind": "scores", **origin}
    return describe_profile(path)
