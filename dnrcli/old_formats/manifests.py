"""Facts that the manifests of earlier formats lack. A manifest describes a stored model, dataset or tag graph."""

from dnrcli.store.artifacts import Artifact


def splits_in_place_of_dates(model: Artifact) -> list[str] | None:
    """The names of the splits that a model of format 1 was trained on, such as ["train"].

    Such a model did not record the date at which its training data ends. A newer model does, and gives None here.
    """
    if "trained_until" in model.manifest:
        return None
    return model.manifest["training"].get("fitted_on", ["train"])


def lacks_tag_table(artifact: Artifact) -> bool:
    """Whether the table with each article's tags is missing.

    The artifact holds tags, from `dnr refactor-tags`, or a tag graph. A graph of format 1 stored only its tagger.
    """
    return "tags.parquet" not in artifact.manifest["files"]
