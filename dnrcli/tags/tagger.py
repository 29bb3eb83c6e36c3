"""Refactored tags: an article's words and picture labels that agree with its original tags, then those."""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl

from dnrcli.core.folding import fold_column
from dnrcli.core.ids import numbers_of
from dnrcli.settings import setting
from dnrcli.tags.phrases import Lexicon
from dnrcli.text.tfidf import Tfidf
from dnrcli.text.tokens import Tokenizer, full_text
from dnrcli.text.vectors import WordVectors, unit, vectors_for

SOURCES = ("text", "picture", "original")
SOURCE = pl.Enum(SOURCES)
PICTURE_LABELS = pl.Schema({"news_id": pl.String(), "title": pl.String(), "labels": pl.List(pl.String)})
_CHANCE = 0.95  # the default threshold is the cosine that this share of random pairs stays below
_GENERAL = 0.01  # an original tag on more than this share of articles is too general to filter by
_FORMS = ("news", "video", "videos")  # words of category names that say nothing of the subject
_SALIENCE = {"picture": 0.5, "original": 2.0, "category": 0.2}  # a name in a title has 1 to 3, a plain word 0.3
_ENTITY_LABELS = pl.col("entities").list.eval(pl.element().struct.field("label"))
_WEAKEST_NOUN = 0.3  # of the salience of its article's first tag
_OWN_VECTOR = 3  # mentions, from which a tag's own vector says more than its words' do


@dataclass(frozen=True)
class TagSettings:
    PRESETS: ClassVar = {"paper": {"phrases": False}}

    phrases: bool = setting(True, "names and phrases as tags, weighed by salience; false is single words, by count")
    text: bool = setting(True, "take tags from the text; false leaves pictures and original tags")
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
    lexicon: Lexicon | None = None  # with `phrases`

    @classmethod
    def fit(
        cls,
        news: pl.DataFrame,
        vectors: WordVectors,
        settings: TagSettings,
        pictures: pl.DataFrame | None = None,
        lexicon: Lexicon | None = None,
    ) -> "Tagger":
        """`vectors` and `lexicon` are those of `learn_words`."""
        tfidf = Tfidf.fit(vectors.tokenizer.content_words(full_text(news)))
        untagged = news.with_columns(tags=pl.lit([], pl.List(pl.String)))  # so that every category word counts
        used = pl.concat([original_tags(part, vectors, settings.phrases) for part in (news, untagged)])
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
        return cls(replace(settings, alpha=alpha, beta=beta), vectors, tfidf, general, labels, lexicon)

    def tag_vectors(self, tags: pl.Series, composed: bool = True) -> np.ndarray:
        """Unit vectors: a tag's own, or the mean of its words'. Zero if at most half of those have one.

        Without `composed`, a tag too rare for a vector of its own gets none, where Word2vec could have given it one.
        """
        vectors = self.vectors.mean(self.vectors.tokenizer.words(tags), known_over=0.5)
        if self.lexicon and self.vectors.origin in ("word2vec", "co-occurrence"):
            rows = numbers_of(tags, self.vectors.words)
            own = (rows >= 0) & (self.vectors.table["count"].to_numpy()[rows] >= _OWN_VECTOR)
            vectors[own] = self.vectors.matrix[rows[own]]
            if not composed and self.vectors.origin == "word2vec":
                vectors[~own] = 0
        return unit(vectors)

    def tag(self, news: pl.DataFrame) -> pl.DataFrame:
        """`article` (a row of `news`), `tag`, `source`, `count` and `weight`, in each article's order."""
        original = original_tags(news, self.vectors, self.settings.phrases)
        keyed = news.select("news_id", "title").join(self.pictures, ["news_id", "title"], "left", maintain_order="left")
        pictures = _listed(keyed["labels"], "picture", self.settings.phrases)
        found = pl.concat(
            [self._text_tags(news if self.settings.text else news.clear()), pictures], how="diagonal"
        ).with_row_index("order")
        text = pl.col("source") == "text"
        named = pl.col("named").fill_null(False)
        anchors = pl.concat([part.select("article", "tag") for part in (original, found.filter(named))])
        found = found.with_columns(self._agreement(found, anchors))
        threshold = pl.when(text).then(self.settings.alpha).otherwise(self.settings.beta)
        first = pl.col("order") == pl.col("order").min().over("article", "source")
        leading = (
            pl.col("score").rank("ordinal", descending=True).over("article", "source") <= self.settings.distinctive
        )
        unfiltered = pl.when(text).then(leading).otherwise(first)
        filtered = named | (pl.col("cosine") > threshold).fill_null(~text & first)
        if self.lexicon:
            # A Chinese noun's part of speech says more than its cosine does.
            chinese = text & pl.col("tag").str.contains(r"\p{Han}")
            strong = pl.col("score") >= _WEAKEST_NOUN * pl.max("score").over("article")
            filtered = pl.when(chinese).then(strong).otherwise(filtered) & (leading | ~text)
            unfiltered &= strong | ~chinese
        kept = found.filter(pl.when("anchored").then(filtered).otherwise(unfiltered)).select(original.columns)
        # A tag from several sources is listed once, under the last of them, with all its counts.
        merged = pl.concat([kept, original]).with_columns(pl.col("count", "salience").sum().over("article", "tag"))
        merged = merged.unique(["article", "tag"], keep="last", maintain_order=True).sort(
            "article", maintain_order=True
        )
        return merged.with_columns(weight=pl.col("salience") / pl.col("salience").sum().over("article")).drop(
            "salience"
        )

    def _text_tags(self, news: pl.DataFrame) -> pl.DataFrame:
        """With whether each is `named`, and the `score` by which an article's most distinctive are chosen."""
        if self.lexicon:
            units = self.lexicon.units(news).filter("content")
            tags = units.group_by("article", "tag", maintain_order=True).agg(
                pl.lit("text", SOURCE).alias("source"), pl.len().alias("count"), pl.sum("salience"), pl.any("named")
            )
            return tags.with_columns(score="salience")
        idf = self.tfidf.table.rename({"term": "tag"})
        tags = _listed(self.vectors.tokenizer.content_words(full_text(news)), "text", phrases=False)
        score = pl.col("count") * pl.col("idf").fill_null(idf["idf"].max() or 1.0)
        return tags.join(idf, "tag", "left", maintain_order="left").with_columns(named=False, score=score)

    def _agreement(self, found: pl.DataFrame, anchors: pl.DataFrame) -> pl.DataFrame:
        """Each tag's best `cosine` with an original tag or a name, and whether a usable one has `anchored` it."""
        tags = pl.concat([found["tag"], anchors["tag"]]).unique(maintain_order=True)
        vectors = self.tag_vectors(tags)
        number = pl.col("tag").cast(pl.Enum(tags)).to_physical().cast(pl.Int64)
        with_vector = number.is_in(pl.Series(np.flatnonzero(vectors.any(axis=1))).implode())
        anchors = anchors.filter(with_vector).select("article", "tag", anchor=number)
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
        return _by_article(tags, news.height)

    def save(self, folder: Path) -> None:
        self.vectors.save(folder / "tagger-vectors.parquet")
        self.tfidf.table.write_parquet(folder / "tagger-idf.parquet")
        self.pictures.write_parquet(folder / "tagger-pictures.parquet")
        if self.lexicon:
            self.lexicon.save(folder)
        (folder / "tagger.json").write_text(json.dumps({"settings": asdict(self.settings), "general": self.general}))

    @classmethod
    def load(cls, folder: Path) -> "Tagger":
        facts = json.loads((folder / "tagger.json").read_bytes())
        idf, pictures = (pl.read_parquet(folder / f"tagger-{name}.parquet", glob=False) for name in ("idf", "pictures"))
        vectors = WordVectors.load(folder / "tagger-vectors.parquet")
        settings = TagSettings(**{"phrases": False, **facts["settings"]})  # format 1 had single words
        lexicon = Lexicon.load(folder, vectors.tokenizer) if settings.phrases else None
        return cls(settings, vectors, Tfidf(idf), facts["general"], pictures, lexicon)


def learn_words(news: pl.DataFrame, choice: str, settings: TagSettings) -> tuple[WordVectors, Lexicon | None]:
    """What a tagger is fitted with. `choice` is that of `vectors_for`."""
    if not settings.phrases:
        return vectors_for(news, choice), None
    lexicon = Lexicon.fit(news, Tokenizer.of(news))
    given = _listed(news.select(pl.concat_list("tags", _ENTITY_LABELS)).to_series(), "original", phrases=True)
    units = pl.concat([part.select("article", "tag") for part in (lexicon.units(news), given)])
    return vectors_for(news, choice, _by_article(units, news.height)), lexicon


def original_tags(news: pl.DataFrame, vectors: WordVectors, phrases: bool) -> pl.DataFrame:
    """An article's own tags. Where it has none, its category's words and its entities stand in."""
    topic = vectors.tokenizer.category_words(news["category"] + " " + news["subcategory"], vectors.counts)
    telling = vectors.tokenizer.is_content(pl.element()) & ~pl.element().is_in(_FORMS if phrases else [])
    topic = topic.list.filter(telling).list.unique(maintain_order=True)
    has_own = pl.col("tags").list.len() > 0
    lists = news.select(
        tags=pl.when(has_own).then("tags").otherwise(pl.concat_list(topic, _ENTITY_LABELS)),
        topic=pl.when(~has_own).then(topic),
    )
    tags = _listed(lists["tags"], "original", phrases)
    if not phrases:
        return tags
    of_category = pl.col("tag").is_in(lists["topic"].gather(tags["article"]))
    return tags.with_columns(salience=pl.when(of_category).then(_SALIENCE["category"]).otherwise("salience"))


def _listed(lists: pl.Series, source: str, phrases: bool) -> pl.DataFrame:
    """One row for each distinct tag of each list, in order, with its count and its salience."""
    rows = lists.to_frame("tag").with_row_index("article").explode("tag").drop_nulls()
    rows = rows.with_columns(fold_column(rows["tag"]).str.replace_all(r"\s+", " ").str.strip_chars())
    counted = rows.filter(pl.col("tag") != "").group_by("article", "tag", maintain_order=True).len("count")
    salience = pl.col("count") * (_SALIENCE[source] if phrases else 1.0)
    return counted.select("article", "tag", pl.lit(source, SOURCE).alias("source"), "count", salience=salience)


def _by_article(tags: pl.DataFrame, articles: int) -> pl.Series:
    """The column `tag` as a list for each article."""
    numbers = pl.int_range(articles, dtype=pl.UInt32, eager=True).to_frame("article")
    return numbers.join(tags.group_by("article").agg("tag"), "article", "left", maintain_order="left")["tag"].fill_null(
        []
    )
