"""What an artifact is."""

from pathlib import Path
from typing import Any

import polars as pl

from dnrcli.errors import InputError
from dnrcli.reading.profile import Profile
from dnrcli.sources import score_files
from dnrcli.store import artifacts
from dnrcli.tags.graph import TagGraph
from dnrcli.text.tokens import normalise


def describe(path: Path) -> dict[str, Any]:
    """The manifest of an artifact, the origin of a score file, or what a profile has learnt."""
    if not path.is_file():
        return artifacts.read(path).manifest
    if origin := score_files.origin_of(path):
        return {"kind": "scores", **origin}
    return Profile.load(path).describe()


def surroundings(path: Path, tag: str, most: int = 10) -> tuple[str, pl.DataFrame]:
    """A tag as the graph spells it, and its strongest neighbours."""
    if artifacts.read(path).kind != "graph":
        raise InputError(f"--tag needs a tag graph, and {path} is none. Make one with `dnr tag-graph`.")
    tag = " ".join(normalise(pl.Series([tag])).item().split())
    return tag, TagGraph.load(path).around(tag, most)
