"""Refactored tags: an article's original tags, plus the words and picture labels that agree with them.

The *original* tags are those that the publisher gave. Words and labels are first only *proposals*. A proposal stays if
its vector is near that of an *anchor*, so the anchors filter the proposals. The anchors of an article are its original
tags and the names in its text.
"""

import json
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import ClassVar

import numpy as np
import polars as pl

from dnrcli.core.folding import fold_column
from dnrcli.core.ids import numbers_of
from dnrcli.old_formats.taggers import FixedLabels, tagger_settings
from dnrcli.settings import setting
from dnrcli.tags.phrases import Lexicon
from dnrcli.tags.pictures import PictureTagger
from dnrcli.text.picture_files import NO_PICTURE, PictureFolder
from dnrcli.text.signals import Signal
from dnrcli.text.tfidf import Tfidf
from dnrcli.text.tokens import Tokenizer, full_text
from dnrcli.text.vectors import WordVectors, unit, vectors_for

SOURCES = ("text", "picture", "original")
SOURCE = pl.Enum(SOURCES)

_CHANCE_QUANTILE = 0.95  # The default threshold is the cosine that this share of random word pairs stays below.
_CHANCE_SAMPLE = 2000  # words
_GENERAL_SHARE = 0.01  # An original tag is too general to filter by if it is on over this share of the articles...
_GENERAL_ARTICLES = 20  # ...and on over this many.
_FORMAT_WORDS = ("news", "video", "videos")  # words of category names that say nothing of the subject
# Salience is how much a tag tells about its article. For comparison, a name in a title has 1 to 3, a plain word 0.3.
_SALIENCE = {"picture": 0.5, "original": 2.0, "category": 0.2}
_CHINESE_SALIENCE_SHARE = 0.3  # A Chinese tag needs this share of the highest salience in its article.
_MENTIONS_FOR_OWN_VECTOR = 3  # With this many mentions, a tag's own vector beats the mean of its words' vectors.
_PAIRS_AT_ONCE = 4096
_ENTITY_LABELS = pl.col("entities").list.eval(pl.element().struct.field("label"))  # a list of names for each article
_CHINESE_CHARACTER = r"\p{Han}"


@dataclass(frozen=True)
class TagSettings:
    """`alpha` is the cosine with an anchor that a text tag needs, and `beta` is the one that a picture tag needs."""

    PRESETS: ClassVar = {"paper": {"phrases": False}}

    phrases: bool = setting(True, "names and phrases as tags, weighed by salience; false is single words, by count")
    text: bool = setting(True, "take tags from the text; false leaves pictures and original tags")
    alpha: float | None = setting(
        None, "cosine above which a text tag stays; auto comes from the vectors", low=-1, high=1
    )
    beta: float | None = setting(
        None, "the same for a picture tag; auto keeps all, unless phrases is false", low=-1, high=1
    )
    distinctive: int = setting(10, "text tags kept where no original tag can filter them", low=1)
    picture_labels: int = setting(2, "most labels for an article's pictures", low=0)
    picture_groups: int = setting(3, "most groups of look-alike pictures that an article joins", low=0)


@dataclass(frozen=True)
class Tagger:
    """Gives articles their tags. It is fitted on one corpus, and can then tag new articles too."""

    settings: TagSettings  # Its `alpha` is never None. If `beta` is, picture tags are not filtered.
    vectors: WordVectors
    tfidf: Tfidf
    general: list[str]  # the original tags that are too general to filter by
    pictures: PictureTagger | FixedLabels | None
    lexicon: Lexicon | None = None  # the corpus's names and phrases; None if the setting `phrases` is false

    @classmethod
    def fit(
        cls,
        news: pl.DataFrame,
        vectors: WordVectors,
        settings: TagSettings,
        pictures: PictureTagger | FixedLabels | None = None,
        lexicon: Lexicon | None = None,
    ) -> "Tagger":
        """`vectors` and `lexicon` come from `learn_words`."""
        tfidf = Tfidf.fit(vectors.tokenizer.content_words(full_text(news)))
        chance = _chance_cosine(vectors, tfidf.terms)
        alpha = chance if settings.alpha is None else settings.alpha
        # A picture often shows what the text does not say. So only the paper's tags filter its tags by default.
        beta = chance if settings.beta is None and not settings.phrases else settings.beta
        return cls(
            settings=replace(settings, alpha=alpha, beta=beta),
            vectors=vectors,
            tfidf=tfidf,
            general=_general_tags(news, vectors, settings.phrases),
            pictures=pictures,
            lexicon=lexicon,
        )

    def tag_vectors(self, tags: pl.Series, composed: bool = True) -> np.ndarray:
        """[tags, width]: each tag's unit vector, or zeros if it has none.

        A frequent tag has a vector of its own, if the vectors were learnt from this corpus. Any other tag gets the
        mean of its words' vectors, if over half of its words have one. With `composed=False` and Word2vec vectors,
        those other tags get zeros.
        """
        words_of_tags = self.vectors.tokenizer.words(tags)
        vectors = self.vectors.mean(words_of_tags, known_over=0.5)
        # Vectors of these two origins were learnt from this corpus. With a lexicon, they include whole phrases.
        if self.lexicon and self.vectors.origin in ("word2vec", "co-occurrence"):
            rows = numbers_of(tags, self.vectors.words)
            count_by_row = self.vectors.table["count"].to_numpy()
            mention_counts = count_by_row[rows]
            has_own_vector = (rows >= 0) & (mention_counts >= _MENTIONS_FOR_OWN_VECTOR)  # an unknown tag has row -1
            own_rows = rows[has_own_vector]
            vectors[has_own_vector] = self.vectors.matrix[own_rows]
            if not composed and self.vectors.origin == "word2vec":
                vectors[~has_own_vector] = 0
        return unit(vectors)

    def tag(self, news: pl.DataFrame) -> pl.DataFrame:
        """A row for each tag of each article: `article` (a row of `news`), `tag`, `source`, `count` and `weight`.

        An article's tags from its text come first, then those from its pictures, and then its original tags.
        """
        original = original_tags(news, self.vectors, self.settings.phrases)
        text_tags = self._text_tags(news if self.settings.text else news.clear())  # `clear` gives a table without rows
        proposals = pl.concat([text_tags, self._picture_tags(news)], how="diagonal").with_row_index("order")
        proposals = proposals.with_columns(pl.col("named").fill_null(False))  # a picture label is never a name
        names = proposals.filter("named")
        anchors = pl.concat([original.select("article", "tag"), names.select("article", "tag")])
        proposals = self._with_agreement(proposals, anchors)
        accepted = proposals.filter(self._stays()).select(original.columns)
        return _merged(pl.concat([accepted, original]))

    def _text_tags(self, news: pl.DataFrame) -> pl.DataFrame:
        """Proposals from the text. They also have `named` (is it a name?) and a `score` (how distinctive is it?)."""
        if self.lexicon:
            # A unit is one word, name or phrase in a text. `content` is false for words such as "the".
            units = self.lexicon.units(news).filter("content")
            tags = units.group_by("article", "tag", maintain_order=True).agg(
                source=pl.lit("text", SOURCE),
                count=pl.len(),
                salience=pl.sum("salience"),
                named=pl.any("named"),
            )
            return tags.with_columns(score="salience")
        idf = self.tfidf.table.rename({"term": "tag"})
        idf_of_unknown_words = idf["idf"].max() or 1.0  # they count as the rarest; `max` is None for an empty table
        words_by_article = self.vectors.tokenizer.content_words(full_text(news))
        tags = _tag_rows(words_by_article, "text", phrases=False)
        tags = tags.join(idf, "tag", "left", maintain_order="left")
        return tags.with_columns(named=False, score=pl.col("count") * pl.col("idf").fill_null(idf_of_unknown_words))

    def _picture_tags(self, news: pl.DataFrame) -> pl.DataFrame:
        """Proposals from the pictures."""
        lists = pl.Series(dtype=pl.List(pl.String))
        if isinstance(self.pictures, PictureTagger):
            tags = self.pictures.tags(news, self.settings.picture_labels, self.settings.picture_groups)
            lists = _tag_lists(tags, news.height)
        elif self.pictures:
            lists = self.pictures.of(news)
        return _tag_rows(lists, "picture", self.settings.phrases)

    def file_readers(self) -> tuple[Signal, ...]:
        """What reads a new article's pictures. That is slow, so the service does it early, in another thread."""
        return (self.pictures.pictures,) if isinstance(self.pictures, PictureTagger) else ()

    def _with_agreement(self, proposals: pl.DataFrame, anchors: pl.DataFrame) -> pl.DataFrame:
        """Adds two columns to the proposals.

        `anchored`: whether the article has an anchor that has a vector and is not too general.
        `cosine`: the proposal's highest cosine with any anchor of its article. It is null if the article is not
        anchored, or if the proposal has no vector.
        """
        tags = pl.concat([proposals["tag"], anchors["tag"]]).unique(maintain_order=True)
        vectors = self.tag_vectors(tags)
        # An Enum stores each value as its place among `tags`, and that is also the tag's row in `vectors`.
        vector_row = pl.col("tag").cast(pl.Enum(tags)).to_physical().cast(pl.Int64)
        nonzero_rows = pl.Series(np.flatnonzero(vectors.any(axis=1)))
        has_vector = vector_row.is_in(nonzero_rows.implode())  # `implode` makes one list of the whole series

        anchors = anchors.filter(has_vector).select("article", "tag", anchor_row=vector_row)
        anchored_articles = anchors.filter(~pl.col("tag").is_in(self.general))["article"].unique()
        is_anchored = pl.col("article").is_in(anchored_articles.implode())

        comparable = proposals.filter(has_vector & is_anchored).select("order", "article", proposal_row=vector_row)
        pairs = comparable.join(anchors, "article")
        cosines = pair_cosines(vectors, pairs["proposal_row"].to_numpy(), pairs["anchor_row"].to_numpy())
        pairs = pairs.with_columns(cosine=cosines.astype(np.float64))
        highest = pairs.group_by("order").agg(pl.max("cosine"))  # `order` is the proposal's number
        return proposals.join(highest, "order", "left", maintain_order="left").with_columns(anchored=is_anchored)

    def _stays(self) -> pl.Expr:
        """Whether a proposal becomes a tag.

        In an article without an anchor, only the most distinctive words and the top picture label stay. Without a
        `beta`, every picture tag stays.
        """
        score = pl.col("score")  # how distinctive a text proposal is; null for a picture label
        from_text = pl.col("source") == "text"
        # `order` numbers the proposals, and a picture's best label comes first.
        is_first_of_source = pl.col("order") == pl.col("order").min().over("article", "source")
        is_top_label = ~from_text & is_first_of_source
        rank = score.rank("ordinal", descending=True).over("article", "source")
        is_distinctive = rank <= self.settings.distinctive

        threshold = pl.when(from_text).then(self.settings.alpha).otherwise(self.settings.beta)
        agrees = (pl.col("cosine") > threshold).fill_null(is_top_label)  # A top label without a vector stays.
        with_anchor = pl.col("named") | agrees
        without_anchor = pl.when(from_text).then(is_distinctive).otherwise(is_top_label)
        if self.lexicon:
            # For a Chinese word, the salience (from its part of speech) is a better test than the cosine.
            is_chinese = from_text & pl.col("tag").str.contains(_CHINESE_CHARACTER)
            is_salient = score >= _CHINESE_SALIENCE_SHARE * score.max().over("article")
            with_anchor = pl.when(is_chinese).then(is_salient).otherwise(with_anchor)
            with_anchor &= is_distinctive | ~from_text  # a text tag must also be distinctive
            without_anchor &= is_salient | ~is_chinese  # a Chinese tag must also be salient
        stays = pl.when("anchored").then(with_anchor).otherwise(without_anchor)
        return stays | ~from_text if self.settings.beta is None else stays

    def documents(self, news: pl.DataFrame) -> pl.Series:
        """A list of tags for each article. A tag is repeated `count` times."""
        tags = self.tag(news).select("article", pl.col("tag").repeat_by("count")).explode("tag")
        return _tag_lists(tags, news.height)

    def save(self, folder: Path) -> None:
        self.vectors.save(folder / "tagger-vectors.parquet")
        self.tfidf.table.write_parquet(folder / "tagger-idf.parquet")
        if self.pictures:
            self.pictures.save(folder)
        if self.lexicon:
            self.lexicon.save(folder)
        (folder / "tagger.json").write_text(json.dumps({"settings": asdict(self.settings), "general": self.general}))

    @classmethod
    def load(cls, folder: Path, files: PictureFolder = NO_PICTURE) -> "Tagger":
        """`files` says which files may be read as the pictures of new articles."""
        stored = json.loads((folder / "tagger.json").read_bytes())
        settings = TagSettings(**tagger_settings(stored["settings"]))  # this upgrades settings from older releases
        vectors = WordVectors.load(folder / "tagger-vectors.parquet")
        return cls(
            settings=settings,
            vectors=vectors,
            tfidf=Tfidf(pl.read_parquet(folder / "tagger-idf.parquet", glob=False)),
            general=stored["general"],
            pictures=PictureTagger.load(folder, files) or FixedLabels.load(folder),
            lexicon=Lexicon.load(folder, vectors.tokenizer) if settings.phrases else None,
        )


def learn_words(news: pl.DataFrame, choice: str, settings: TagSettings) -> tuple[WordVectors, Lexicon | None]:
    """The vectors and the lexicon that `Tagger.fit` needs. `choice` is `word2vec`, `random` or a vector file."""
    if not settings.phrases:
        return vectors_for(news, choice), None
    lexicon = Lexicon.fit(news, Tokenizer.of(news)).with_cached_units(news)
    # The vectors also learn from each article as a list of names, phrases and original tags.
    tags_and_entities = news.select(pl.concat_list("tags", _ENTITY_LABELS)).to_series()
    original = _tag_rows(tags_and_entities, "original", phrases=True)
    units = pl.concat([lexicon.units(news).select("article", "tag"), original.select("article", "tag")])
    return vectors_for(news, choice, _tag_lists(units, news.height)), lexicon


def original_tags(news: pl.DataFrame, vectors: WordVectors, phrases: bool) -> pl.DataFrame:
    """The tags that came with each article. An article without any gets its category's words and its entities."""
    tokenizer = vectors.tokenizer
    category_names = news["category"] + " " + news["subcategory"]
    category_words = tokenizer.category_words(category_names, vectors.counts)  # a list of words for each article
    names_a_subject = tokenizer.is_content(pl.element())
    if phrases:
        names_a_subject &= ~pl.element().is_in(_FORMAT_WORDS)
    category_words = category_words.list.filter(names_a_subject).list.unique(maintain_order=True)

    has_tags = pl.col("tags").list.len() > 0
    substitute_tags = pl.concat_list(category_words, _ENTITY_LABELS)
    lists = news.select(
        tags=pl.when(has_tags).then("tags").otherwise(substitute_tags),
        category_words=pl.when(~has_tags).then(category_words),
    )
    tags = _tag_rows(lists["tags"], "original", phrases)
    if not phrases:
        return tags
    category_words_by_row = lists["category_words"].gather(tags["article"])  # one list for each row of `tags`
    from_category = pl.col("tag").is_in(category_words_by_row)
    return tags.with_columns(salience=pl.when(from_category).then(_SALIENCE["category"]).otherwise("salience"))


def pair_cosines(vectors: np.ndarray, first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The cosine of rows `first[n]` and `second[n]` of the unit `vectors`, for each `n`."""
    cosines = np.empty(len(first), vectors.dtype)
    for start in range(0, len(first), _PAIRS_AT_ONCE):
        pairs = slice(start, start + _PAIRS_AT_ONCE)
        cosines[pairs] = np.einsum("ij,ij->i", vectors[first[pairs]], vectors[second[pairs]])
    return cosines


def _general_tags(news: pl.DataFrame, vectors: WordVectors, phrases: bool) -> list[str]:
    """The original tags that are on too many articles to filter by."""
    # An article without tags gets its category's words. Those are counted here for all articles, tagged or not.
    without_tags = news.with_columns(tags=pl.lit([], pl.List(pl.String)))
    uses = pl.concat([original_tags(news, vectors, phrases), original_tags(without_tags, vectors, phrases)])
    counts = uses.unique(["article", "tag"])["tag"].value_counts()
    limit = max(_GENERAL_ARTICLES, _GENERAL_SHARE * news.height)
    return counts.filter(pl.col("count") > limit)["tag"].sort().to_list()


def _chance_cosine(vectors: WordVectors, words: pl.Series) -> float:
    """A cosine that two random words seldom exceed."""
    step = len(words) // _CHANCE_SAMPLE + 1
    sample = words.gather_every(step)
    one_word_lists = sample.reshape((-1, 1)).arr.to_list()  # `mean` takes a list of words for each vector
    matrix = unit(vectors.mean(one_word_lists))
    matrix = matrix[matrix.any(axis=1)]  # without the words that have no vector
    above_diagonal = np.triu_indices(len(matrix), 1)  # each pair once
    cosines = (matrix @ matrix.T)[above_diagonal]
    if not len(cosines):
        return 0.0
    return round(float(np.quantile(cosines, _CHANCE_QUANTILE)), 3)


def _merged(tags: pl.DataFrame) -> pl.DataFrame:
    """List each tag of an article once, and turn `salience` into a `weight`. An article's weights add up to 1.

    A tag from several sources gets the sum of their counts. It keeps the last source, so an original tag stays one.
    """
    tags = tags.with_columns(pl.col("count", "salience").sum().over("article", "tag"))
    tags = tags.unique(["article", "tag"], keep="last", maintain_order=True)
    tags = tags.sort("article", maintain_order=True)
    salience = pl.col("salience")
    return tags.with_columns(weight=salience / salience.sum().over("article")).drop("salience")


def _tag_rows(lists: pl.Series, source: str, phrases: bool) -> pl.DataFrame:
    """`article`, `tag`, `source`, `count` and `salience`: a row for each distinct tag of each list, in order."""
    rows = lists.to_frame("tag").with_row_index("article").explode("tag").drop_nulls()
    lower_case = fold_column(rows["tag"])
    single_spaced = lower_case.str.replace_all(r"\s+", " ").str.strip_chars()
    rows = rows.with_columns(tag=single_spaced)
    counted = rows.filter(pl.col("tag") != "").group_by("article", "tag", maintain_order=True).len("count")
    # Without phrases, tags are weighed by their count alone. With phrases, text tags come from the lexicon, not here.
    salience = pl.col("count") * (_SALIENCE[source] if phrases else 1.0)
    return counted.select("article", "tag", source=pl.lit(source, SOURCE), count="count", salience=salience)


def _tag_lists(tags: pl.DataFrame, articles: int) -> pl.Series:
    """The column `tag` as one list for each article. An article without tags gets an empty list."""
    all_articles = pl.int_range(articles, dtype=pl.UInt32, eager=True).to_frame("article")
    lists = tags.group_by("article").agg("tag")
    return all_articles.join(lists, "article", "left", maintain_order="left")["tag"].fill_null([])
