"""Refactored tags: an article's words and picture labels that agree with its original tags, then those."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from dnrcli.settings import setting
from dnrcli.text.tfidf import Tfidf
from dnrcli.text.tokens import full_text, normalise
from dnrcli.text.vectors import WordVectors, unit

SOURCES = ("text", "picture", "original")
SOURCE = pl.Enum(SOURCES)
PICTURE_LABELS = pl.Schema({"news_id": pl.String(), "title": pl.String(), "labels": pl.List(pl.String)})
_CHANCE = 0.95  # the default threshold is the cosine that this share of random pairs stays below
_GENERAL = 0.01  # an original tag on more than this share of articles is too general to filter by


@dataclass(frozen=True)
class TagSettings:
    alpha: float | None = setting(None, "cosine above which a text tag stays; auto comes from the vectors", -1, 1)
    beta: float | None = setting(None, "the same for a picture tag", -1, 1)
    distinctive: int = setting(10, "text tags kept where no original tag can filter them", 1)


@dataclass(frozen=True)
class Tagger:
    settings: TagSettings  # with both thresholds known
    vectors: WordVectors
    tfidf: Tfidf
    general: list[str]
    pictures: pl.DataFrame  # the labels found in the pictures of the articles that it was fitted on

    @classmethod
    def fit(
        cls, news: pl.DataFrame, vectors: WordVectors, settings: TagSettings, pictures: pl.DataFrame | None = None
    ) -> "Tagger":
        tfidf = Tfidf.fit(vectors.tokenizer.content_words(full_text(news)))
        untagged = news.with_columns(tags=pl.lit([], pl.List(pl.String)))  # so that every category word counts
        used = pl.concat([original_tags(part, vectors) for part in (news, untagged)])
        used = used.unique(["article", "tag"])["tag"].value_counts()
        general = used.filter(pl.col("count") > max(20, _GENERAL * news.height))["tag"].sort().to_list()
        sample = unit(
            vectors.mean(tfidf.terms.gather_every(len(tfidf.terms) // 2000 + 1).reshape((-1, 1)).arr.to_list())
        )
        sample = sample[sample.any(axis=1)]
        cosines = (sample @ sample.T)[np.triu_indices(len(sample), 1)]
        chance = round(float(np.quantile(cosines, _CHANCE)), 3) if len(cosines) else 0.0
        alpha, beta = (chance if given is None else given for given in (settings.alpha, settings.beta))
        labels = PICTURE_LABELS.to_frame() if pictures is None else pictures
        return cls(replace(settings, alpha=alpha, beta=beta), vectors, tfidf, general, labels)

    def tag_vectors(self, tags: pl.Series) -> np.ndarray:
        """Unit vectors; zero for a tag of which at most half the words have a vector."""
        return unit(self.vectors.mean(self.vectors.tokenizer.words(tags), known_over=0.5))

    def tag(self, news: pl.DataFrame) -> pl.DataFrame:
        """`article` (a row of `news`), `tag`, `source`, `count` and `weight`, in each article's order."""
        original = original_tags(news, self.vectors)
        keyed = news.select("news_id", "title").join(self.pictures, ["news_id", "title"], "left", maintain_order="left")
        found = pl.concat(
            [
                _listed(self.vectors.tokenizer.content_words(full_text(news)), "text"),
                _listed(keyed["labels"], "picture"),
            ]
        ).with_row_index("order")
        found = found.with_columns(self._agreement(found, original))
        text, score = pl.col("source") == "text", pl.col("count") * pl.col("idf")
        idf = self.tfidf.table.rename({"term": "tag"})
        found = found.join(idf, "tag", "left", maintain_order="left").with_columns(
            pl.col("idf").fill_null(idf["idf"].max() or 1.0),
            threshold=pl.when(text).then(self.settings.alpha).otherwise(self.settings.beta),
        )
        first = pl.col("order") == pl.col("order").min().over("article", "source")
        leading = score.rank("ordinal", descending=True).over("article", "source") <= self.settings.distinctive
        unfiltered = pl.when(text).then(leading).otherwise(first)
        filtered = (pl.col("cosine") > pl.col("threshold")).fill_null(~text & first)
        kept = found.filter(pl.when("anchored").then(filtered).otherwise(unfiltered)).select(original.columns)
        # A tag from several sources is listed once, under the last of them, with all its counts.
        merged = pl.concat([kept, original]).with_columns(pl.col("count").sum().over("article", "tag"))
        merged = merged.unique(["article", "tag"], keep="last", maintain_order=True).sort(
            "article", maintain_order=True
        )
        return merged.with_columns(weight=pl.col("count") / pl.col("count").sum().over("article"))

    def _agreement(self, found: pl.DataFrame, original: pl.DataFrame) -> pl.DataFrame:
        """Each tag's best `cosine` with an original tag, and whether its article is `anchored` by a usable one."""
        tags = pl.concat([found["tag"], original["tag"]]).unique(maintain_order=True)
        vectors = self.tag_vectors(tags)
        number = pl.col("tag").cast(pl.Enum(tags)).to_physical().cast(pl.Int64)
        with_vector = number.is_in(pl.Series(np.flatnonzero(vectors.any(axis=1))).implode())
        anchors = original.filter(with_vector).select("article", "tag", anchor=number)
        anchored = anchors.filter(~pl.col("tag").is_in(self.general))["article"].unique().implode()
        pairs = found.filter(with_vector & pl.col("article").is_in(anchored)).select("order", "article", word=number)
        pairs = pairs.join(anchors, "article")
        cosine = [
            np.einsum("ij,ij->i", vectors[part["word"].to_numpy()], vectors[part["anchor"].to_numpy()])
            for part in pairs.iter_slices(4096)
        ]
        best = pairs.with_columns(cosine=np.concatenate([np.zeros(0), *cosine])).group_by("order").agg(pl.max("cosine"))
        joined = found.join(best, "order", "left", maintain_order="left")
        return joined.select("cosine", anchored=pl.col("article").is_in(anchored))

    def documents(self, news: pl.DataFrame) -> pl.Series:
        """Each article's tags as a list, repeated as often as they count."""
        tags = self.tag(news).select("article", pl.col("tag").repeat_by("count")).explode("tag")
        articles = pl.DataFrame({"article": pl.int_range(news.height, dtype=pl.UInt32, eager=True)})
        return articles.join(tags.group_by("article").agg("tag"), "article", "left", maintain_order="left")[
            "tag"
        ].fill_null([])

    def save(self, folder: Path) -> None:
        self.vectors.save(folder / "tagger-vectors.parquet")
        self.tfidf.table.write_parquet(folder / "tagger-idf.parquet")
        self.pictures.write_parquet(folder / "tagger-pictures.parquet")
        (folder / "tagger.json").write_text(json.dumps({"settings": asdict(self.settings), "general": self.general}))

    @classmethod
    def load(cls, folder: Path) -> "Tagger":
        facts = json.loads((folder / "tagger.json").read_bytes())
        idf, pictures = (pl.read_parquet(folder / f"tagger-{name}.parquet", glob=False) for name in ("idf", "pictures"))
        vectors = WordVectors.load(folder / "tagger-vectors.parquet")
        return cls(TagSettings(**facts["settings"]), vectors, Tfidf(idf), facts["general"], pictures)


def original_tags(news: pl.DataFrame, vectors: WordVectors) -> pl.DataFrame:
    """An article's own tags. Where it has none, its category's words and its entities stand in."""
    topic = vectors.tokenizer.category_words(news["category"] + " " + news["subcategory"], vectors.counts)
    topic = topic.list.filter(vectors.tokenizer.is_content(pl.element())).list.unique(maintain_order=True)
    stand_ins = pl.concat_list(topic, pl.col("entities").list.eval(pl.element().struct.field("label")))
    tags = news.select(pl.when(pl.col("tags").list.len() > 0).then("tags").otherwise(stand_ins)).to_series()
    return _listed(tags, "original")


def _listed(lists: pl.Series, source: str) -> pl.DataFrame:
    """One row for each distinct tag of each list, in order, with its count."""
    rows = lists.to_frame("tag").with_row_index("article").explode("tag").drop_nulls()
    rows = rows.with_columns(normalise(rows["tag"]).str.replace_all(r"\s+", " ").str.strip_chars())
    counted = rows.filter(pl.col("tag") != "").group_by("article", "tag", maintain_order=True).len("count")
    return counted.select("article", "tag", pl.lit(source, SOURCE).alias("source"), "count")
