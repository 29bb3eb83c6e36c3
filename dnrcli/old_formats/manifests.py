"""Facts that the manifests of earlier formats lack."""

from dnrcli.store.artifacts import Artifact


def splits_in_place_of_dates(model: Artifact) -> list[str] | None:
    """The splits that a model of format 1 learnt from, since it recorded no dates. None for a model that has dates."""
    if "trained_until" in model.manifest:
        return None
    return model.manifest["training"].get("fitted_on", ["train"])


def lacks_tag_table(tags_or_graph: Artifact) -> bool:
    """A graph of format 1 stored its tagger, but not the tags of each article."""
    return "tags.parquet" not in tags_or_graph.manifest["files"]
