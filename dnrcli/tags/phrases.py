"""Names and phrases as single tags. They are learnt from a corpus's spelling and counts, without a model.

The steps, each in its own file:

    mentions    split the text into words; a mention is one occurrence of a word
    naming      how likely each word is to be part of a name
    links       which neighbouring words belong together in the corpus
    binding     which words are joined in this text

Here the joined words become units. A unit is one word, name or phrase in a text. Variants of a unit, such as "storm"
and "storms", share a key and get the same tag.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import polars as pl

from dnrcli.tags.binding import with_bindings
from dnrcli.tags.links import learn_links
from dnrcli.tags.mentions import FIELDS, mentions
from dnrcli.tags.naming import NAME_THRESHOLD, naming_of_mention, naming_of_word
from dnrcli.text.languages import ENGLISH, stem
from dnrcli.text.tokens import Tokenizer, full_text

_CHARACTERS_LEARNT_FROM = 20_000_000  # A larger corpus is sampled.
_CHARACTERS_AT_ONCE = 5_000_000
_GENITIVE_S_LANGUAGES = ("da", "de", "nb", "nl", "nn", "no", "sv")  # They add an s to a name without an apostrophe.
# Chinese words have a part-of-speech code from the library jieba. A word whose code starts with one of these letters is
# not a noun: v is a verb, a an adjective, d an adverb, m a numeral, i an idiom, and so on.
_NON_NOUN_CODE = "^[vadmtrfbscqpzuil]"
_THREE_CHINESE_CHARACTERS = r"\p{Han}{3}"
_SPACE_OR_PUNCTUATION = r"[ .'·-]"
# In these endings, the group is the end of the stem. Its dots set the least length of the stem.
_GENITIVE_S = r"(....)s$"  # Obamas; a short name, such as Lars, keeps its s
_PLURAL_IES = r"(...)ies$"  # ferries, but not ties
_PLURAL_S = r"(...[^sui])s$"  # storms, but not press, virus or crisis

# A unit's salience says how much it tells about its article. It is a product of five factors.
_BASE_SALIENCE = 0.25  # The first factor is this plus the unit's naming, which is its chance of being a name.
_LONG_TAG_FACTOR = 1.8  # for several words, or three Chinese characters
_SURE_NAMING = 0.8  # A unit with a lower naming counts less if it is common.
# Such a unit counts half when its number of articles reaches the larger of these two:
_COMMON_SHARE = 0.003  # of all pairs of a tag and an article
_COMMON_ARTICLES = 50
_LOSS_PER_PLACE = 0.03  # for each word before the unit
_MOST_PLACES_COUNTED = 15
_FIELD_FACTORS = {"title": 1.0, "abstract": 0.4, "body": 0.2}


class _CachedUnits(NamedTuple):
    texts: pl.DataFrame
    units: pl.DataFrame


@dataclass(frozen=True)
class Lexicon:
    """The words, names and phrases of one corpus. It finds them in any text, and weighs them."""

    words: pl.DataFrame  # word, count, naming
    links: pl.DataFrame  # neighbouring words that belong together. Its columns are link, named and strength.
    tags: pl.DataFrame  # key, tag (the commonest spelling of that key), articles (how many have it)
    tokenizer: Tokenizer
    cache: _CachedUnits | None = None  # see `with_cached_units`; it is not stored

    @classmethod
    def fit(cls, news: pl.DataFrame, tokenizer: Tokenizer) -> "Lexicon":
        news = news.unique(["title", "abstract"], maintain_order=True)  # A repeated headline makes no phrase.
        characters = int(full_text(news).str.len_chars().sum())
        step = characters // _CHARACTERS_LEARNT_FROM + 1
        sample = news.gather_every(step)
        corpus = mentions(sample, tokenizer)
        words = corpus.group_by("word").agg(count=pl.len(), naming=naming_of_word()).sort("word")
        links = learn_links(corpus.join(words, "word", "left", maintain_order="left"))
        # The tags are learnt from units, and making units needs a lexicon. So we first make one without tags.
        without_tags = cls(words, links, pl.DataFrame(), tokenizer)
        units = without_tags._as_units(corpus)
        return replace(without_tags, tags=_commonest_spellings(units))

    def with_cached_units(self, news: pl.DataFrame) -> "Lexicon":
        """A lexicon that has this corpus's units ready. Finding them is slow, and learning tags needs them twice."""
        return replace(self, cache=_CachedUnits(news.select(FIELDS), self.units(news)))

    def units(self, news: pl.DataFrame) -> pl.DataFrame:
        """Every unit of the text, in order: `article`, `tag`, `content`, `named` and `salience`.

        Only a unit with `content` can be an article's tag. The others are words such as "the".
        `named` says whether the unit is probably a name.
        """
        if self.cache and self.cache.texts.equals(news.select(FIELDS)):
            return self.cache.units
        characters_so_far = full_text(news).str.len_chars().cast(pl.Int64).cum_sum()
        batch_of_article = characters_so_far // _CHARACTERS_AT_ONCE
        runs = batch_of_article.rle()  # run-length encoding gives one run for each batch
        batch_lengths = runs.struct.field("len").to_list() or [0]  # without articles, there is one empty batch
        batches = []
        start = 0
        for length in batch_lengths:
            words = mentions(news.slice(start, length), self.tokenizer)
            units = self._with_salience(self._as_units(words))
            batches.append(units.with_columns(pl.col("article") + start))  # from a row of the batch to a row of `news`
            start += length
        return pl.concat(batches)

    def heaviest(self, news: pl.DataFrame, most: int) -> pl.DataFrame:
        """`article`, `tag` and `salience` of each article's most salient tags, in the order of its text."""
        units = self.units(news).filter("content")
        tags = units.group_by("article", "tag", maintain_order=True).agg(pl.sum("salience"))
        rank = pl.col("salience").rank("ordinal", descending=True).over("article")
        return tags.filter(rank <= most)

    def _as_units(self, words: pl.DataFrame) -> pl.DataFrame:
        """Join mentions into units. Each has its `tag` as it is spelt here, and its `key`."""
        words = words.join(self.words, "word", "left", maintain_order="left")
        # `naming` becomes the chance that this mention, and not the word in general, is part of a name.
        words = words.with_columns(count=pl.col("count").fill_null(0), naming=naming_of_mention())
        # This adds `bound` (the word joins the word before it) and `continues_name` (it does so as part of a name).
        words = with_bindings(words, self.links)
        words = words.with_columns(
            unit=(~pl.col("bound")).cum_sum(),  # a word that is not bound to the one before starts a new unit
            # A piece is a word with its `joiner`: the space or hyphen that stands before it in the unit.
            piece=pl.when("bound").then(pl.col("joiner") + pl.col("word")).otherwise("word"),
        )
        is_chinese_non_noun = pl.col("part_of_speech").str.contains(_NON_NOUN_CODE).fill_null(False)
        is_subject = pl.col("content") & ~is_chinese_non_noun  # the word can say what an article is about
        units = words.group_by("unit", maintain_order=True).agg(
            pl.first("article", "field", "place"),
            content=is_subject.any() | (pl.len() > 1),  # a unit of several words always counts as content
            naming=pl.max("naming"),
            in_name=pl.any("continues_name"),
            pieces="piece",
            length=pl.len(),
        )
        units = units.with_columns(
            tag=pl.col("pieces").list.join(""),
            naming=pl.when("in_name").then(1.0).otherwise("naming"),  # words joined as a name are surely a name
        )
        return units.with_columns(key=self._keys(units["tag"], is_name=units["naming"] > NAME_THRESHOLD))

    def _keys(self, tags: pl.Series, is_name: pl.Series) -> pl.Series:
        """A name's key is "=" and its letters: "=us" for both US and U.S. Any other key is a singular or a stem."""
        letters = tags.str.replace_all(_SPACE_OR_PUNCTUATION, "")
        distinct = letters.unique()
        singulars = _singulars(distinct, self.tokenizer.language or ENGLISH)
        word_keys = letters.replace(distinct, singulars)
        if self.tokenizer.language in _GENITIVE_S_LANGUAGES:
            letters = letters.str.replace(_GENITIVE_S, "$1")
        name_keys = "=" + letters
        return name_keys.zip_with(is_name, word_keys)  # `name_keys` where `is_name`, and `word_keys` elsewhere

    @cached_property
    def _all_uses(self) -> int:
        """The number of pairs of a tag and an article in the corpus."""
        return int(self.tags["articles"].sum())

    def _with_salience(self, units: pl.DataFrame) -> pl.DataFrame:
        """Give each unit its key's usual spelling, and its salience."""
        units = units.join(self.tags.rename({"tag": "usual_tag"}), "key", "left", maintain_order="left")
        naming = pl.col("naming")

        is_long = (pl.col("length") > 1) | pl.col("tag").str.contains(_THREE_CHINESE_CHARACTERS)
        by_length = pl.when(is_long).then(_LONG_TAG_FACTOR).otherwise(1)
        articles_to_count_half = max(_COMMON_SHARE * self._all_uses, _COMMON_ARTICLES)
        commonness = pl.col("articles").fill_null(1) / articles_to_count_half  # a new tag is in this 1 article
        by_rarity = pl.when(naming < _SURE_NAMING).then(1 / (1 + commonness)).otherwise(1)
        by_place = 1 - _LOSS_PER_PLACE * pl.col("place").clip(0, _MOST_PLACES_COUNTED)
        by_field = pl.col("field").cast(pl.String).replace_strict(_FIELD_FACTORS, return_dtype=pl.Float64)
        return units.select(
            "article",
            tag=pl.coalesce("usual_tag", "tag"),
            content="content",
            named=naming > NAME_THRESHOLD,
            salience=(_BASE_SALIENCE + naming) * by_length * by_rarity * by_place * by_field,
        )

    def save(self, folder: Path) -> None:
        self.words.write_parquet(folder / "lexicon-words.parquet")
        self.links.write_parquet(folder / "lexicon-links.parquet")
        self.tags.write_parquet(folder / "lexicon-tags.parquet")

    @classmethod
    def load(cls, folder: Path, tokenizer: Tokenizer) -> "Lexicon":
        return cls(
            words=pl.read_parquet(folder / "lexicon-words.parquet", glob=False),
            links=pl.read_parquet(folder / "lexicon-links.parquet", glob=False),
            tags=pl.read_parquet(folder / "lexicon-tags.parquet", glob=False),
            tokenizer=tokenizer,
        )


def _commonest_spellings(units: pl.DataFrame) -> pl.DataFrame:
    """`key`, `tag` and `articles`. The spelling in the most articles wins. In a tie, "u.s." wins over "us"."""
    spellings = units.filter("content").group_by("key", "tag").agg(articles=pl.n_unique("article"))
    has_dots = pl.col("tag").str.ends_with(".")
    spellings = spellings.sort("articles", has_dots, "tag", descending=[True, True, False])
    return spellings.group_by("key").agg(pl.first("tag"), pl.sum("articles")).sort("key")


def _singulars(words: pl.Series, language: str) -> pl.Series:
    """English words lose a plural ending. Those of other languages are stemmed.

    The English stemmer would merge unrelated nouns, such as organ and organisation.
    """
    if language != ENGLISH:
        return pl.Series(stem(words.to_list(), language), dtype=pl.String)
    words = words.str.replace(_PLURAL_IES, "${1}y")
    return words.str.replace(_PLURAL_S, "$1")
