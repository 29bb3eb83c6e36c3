"""From a dataset to refactored tags, and from those to the tag graph."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import asdict
from pathlib import Path

import polars as pl

from dnrcli import progress
from dnrcli.core.dataset import Dataset
from dnrcli.errors import InputError
from dnrcli.models.corpus import Corpus
from dnrcli.settings import configure
from dnrcli.store import artifacts
from dnrcli.store.artifacts import Artifact
from dnrcli.store.files import replacing_own
from dnrcli.tags import pictures
from dnrcli.tags.graph import GraphSettings, build_graph
from dnrcli.tags.graphml import write_graphml
from dnrcli.tags.tagger import SOURCES, Tagger, TagSettings, learn_words, original_tags
from dnrcli.workflows.provenance import provenance, vectors_identity


def refactor_tags(
    source: Path,
    output: Path,
    vectors: str = "word2vec",
    image_model: str | None = None,
    settings: Mapping[str, object] | None = None,
) -> Artifact:
    """With an `image_model`, the articles' pictures are labelled too."""
    chosen = configure(TagSettings, settings or {})
    dataset = Dataset.open(source)
    news = dataset.news
    counts = {}
    labels = None
    labeller = pictures.PictureLabeller(image_model) if image_model else None
    if labeller and not news["images"].list.len().sum():
        raise InputError(f"No article in {source} has a picture. Add the column `images`, or leave out --images.")
    with artifacts.write(output, "tags", dataset.artifact) as draft:
        words, lexicon = learn_words(news, vectors, chosen)
        if labeller:
            labels = labeller.label(news, dataset.path, original_tags(news, words, chosen.phrases)["tag"])
            counts = {"pictures": news["images"].list.len().sum(), "pictures skipped": labeller.skipped}
            if labeller.skipped:
                progress.note(f"{labeller.skipped:,} pictures were skipped: missing, cut off, CMYK, huge or a URL.")
        tagger = Tagger.fit(news, words, chosen, labels, lexicon)
        tags = tagger.tag(news)
        tagger.save(draft.folder)
        _as_table(tags, news).write_parquet(draft.folder / "tags.parquet")
        draft.manifest = {
            "settings": asdict(tagger.settings) | {"vectors": words.origin, "image_model": image_model},
            "counts": {"articles": news.height, "articles with tags": tags["article"].n_unique()}
            | {"distinct tags": tags["tag"].n_unique()}
            | {f"{name} tags": int((tags["source"] == name).sum()) for name in SOURCES}
            | counts,
            "vectors": vectors_identity(vectors),
            **provenance(),
        }
    return artifacts.read(output)


def _as_table(tags: pl.DataFrame, news: pl.DataFrame) -> pl.DataFrame:
    position = pl.int_range(1, pl.len() + 1).over("article").alias("position")
    return tags.select(news["news_id"].gather(tags["article"]), position, "tag", "source", "count", "weight")


def tag_graph(
    source: Path, output: Path, settings: Mapping[str, object] | None = None, graphml: Path | None = None
) -> Artifact:
    chosen = configure(GraphSettings, settings or {})
    given = artifacts.read(source, "tags", "dataset")
    dataset = Dataset(given if given.kind == "dataset" else given.source("dataset"))
    if graphml and graphml.resolve().parent == output.resolve() and graphml.suffix.lower() in (".parquet", ".json"):
        raise InputError(f"{graphml} could be one of the graph's own files. Name a .graphml file.")
    with (
        replacing_own(graphml) if graphml and graphml.resolve().parent != output.resolve() else nullcontext() as export,
        artifacts.write(output, "graph", dataset.artifact, given) as draft,
    ):
        if given.kind == "tags":
            tagger = Tagger.load(source)
            tags = pl.read_parquet(source / "tags.parquet", glob=False)
        else:
            tagger = Corpus(dataset.news).tagger
            tags = _as_table(tagger.tag(dataset.news), dataset.news)
        graph, threshold = build_graph(tags.rename({"news_id": "article"}), tagger, chosen)
        tags.write_parquet(draft.folder / "tags.parquet")
        graph.save(draft.folder)
        tagger.save(draft.folder)
        kinds = ("directed", "undirected")
        draft.manifest = {
            "settings": asdict(chosen) | {"threshold": threshold, "vectors": tagger.vectors.origin},
            "counts": {"tags": graph.nodes.height}
            | {f"{kind} edges": int((graph.edges["kind"] == kind).sum()) for kind in kinds},
            **provenance(),
        }
        if export:
            write_graphml(graph, export)
        elif graphml:  # it lies inside the graph's folder, and so becomes one of its files
            write_graphml(graph, draft.folder / graphml.name)
    return artifacts.read(output)
