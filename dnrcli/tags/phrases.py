"""Names and phrases as single tags, from how a corpus spells its words and which of them keep together.

It needs no model. Names show by their capitals or, in Chinese, by their parts of speech.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import polars as pl

from dnrcli.tags.mentions import mentions
from dnrcli.text.languages import ENGLISH, stem
from dnrcli.text.tokens import Tokenizer, full_text

_TABLES = ("words", "links", "tags")
_CHARACTERS_LEARNT_FROM = 20_000_000
_CHARACTERS_AT_ONCE = 5_000_000
_NEW_WORDS_NAMING = 0.6  # a word that never stands where capitals tell is likelier a name than not
_PRIOR_MENTIONS = 0.5  # what that guess is worth
_NAMED = 0.5  # the naming above which a word is a name
_SHOUTED = 0.1  # a word with less naming is in capitals only for emphasis, as WATCH is
_GENITIVE_S = ("da", "de", "nb", "nl", "nn", "no", "sv")  # languages that add it to a name without an apostrophe
_RARE = 30  # mentions; a rarer name joins the name beside it
_LONGEST = 4  # words of a name that the corpus does not know
_NAME_SHARE = 0.07  # of its rarer word's mentions, that a known name makes up at least
_PARTICLES = ["of", "af", "al", "bin", "da", "de", "del", "der", "di", "du", "la", "le", "van", "von"]  # inside names
_PHRASE_MENTIONS, _PHRASE_STRENGTH = 4, 0.55  # the least of a phrase that is no name
_COMPOUND_SHARE = 0.6  # of its rarer word's mentions, that a Chinese compound noun makes up at least

# A tag's salience is the product of these.
_PLAIN_WORD = 0.25  # added to its naming
_LONG_TAG = 1.8  # of several words, or of three Chinese characters
_SURE = 0.8  # below this naming, a tag that makes up _GENERAL of all mentions, and over _FEW, counts half
_GENERAL = 0.003
_FEW = 50
_FADING = 0.03  # with each word before it, up to _FADED
_FADED = 15
_FIELD_WEIGHTS = {"title": 1.0, "abstract": 0.4, "body": 0.2}
# How like a name a Chinese word is, by its part of speech: people and bodies, places, unknown words, nouns.
_NAMING = dict.fromkeys(("nr", "nrt", "nrfg", "nt"), 0.9) | {"ns": 0.7, "nz": 0.7, "x": 0.6}
_NAMING |= {"nw": 0.5, "n": 0.35, "j": 0.3}
_GRAMMAR = "^[cdprumy]"  # Chinese particles, pronouns, adverbs and the like, which are no part of a noun
_NO_SUBJECT = "^[vadmtrfbscqpzuil]"  # Chinese verbs, adjectives, idioms and other words that name no subject

word, glue, content, capital, naming, count, speech = map(
    pl.col, ("word", "glue", "content", "capital", "naming", "count", "speech")
)


@dataclass(frozen=True)
class Lexicon:
    words: pl.DataFrame  # word, count, naming (how often it is part of a name)
    links: pl.DataFrame  # link (two words, or two around a particle), named, strength (of a phrase)
    tags: pl.DataFrame  # key, tag (the commonest spelling of that key), articles
    tokenizer: Tokenizer

    @classmethod
    def fit(cls, news: pl.DataFrame, tokenizer: Tokenizer) -> "Lexicon":
        news = news.unique(["title", "abstract"], maintain_order=True)  # a repeated headline makes no phrase
        news = news.gather_every(int(full_text(news).str.len_chars().sum()) // _CHARACTERS_LEARNT_FROM + 1)
        found = mentions(news, tokenizer)
        capitals = (capital.sum() + _NEW_WORDS_NAMING * _PRIOR_MENTIONS) / (capital.count() + _PRIOR_MENTIONS)
        words = found.group_by("word").agg(count=pl.len(), naming=capitals).sort("word")
        draft = cls(words, _links(found.join(words, "word", "left", maintain_order="left")), pl.DataFrame(), tokenizer)
        spelt = draft._units(found).filter("content").group_by("key", "tag").agg(articles=pl.n_unique("article"))
        spelt = spelt.sort(pl.col("tag").str.ends_with("."), "articles", "tag", descending=[True, True, False])
        return replace(draft, tags=spelt.group_by("key").agg(pl.first("tag"), pl.sum("articles")).sort("key"))

    def units(self, news: pl.DataFrame) -> pl.DataFrame:
        """The text as tags and the words between them: `article`, `tag`, `content`, `named` and `salience`."""
        part = full_text(news).str.len_chars().cast(pl.Int64).cum_sum() // _CHARACTERS_AT_ONCE
        start = 0
        found = []
        for length in part.rle().struct.field("len").to_list() or [0]:
            units = self._weighted(self._units(mentions(news.slice(start, length), self.tokenizer)))
            found.append(units.with_columns(pl.col("article") + start))
            start += length
        return pl.concat(found)

    def heaviest(self, news: pl.DataFrame, most: int) -> pl.DataFrame:
        """`article`, `tag` and `salience` of each article's most salient tags, in the order of its text."""
        tags = (
            self.units(news).filter("content").group_by("article", "tag", maintain_order=True).agg(pl.sum("salience"))
        )
        return tags.filter(pl.col("salience").rank("ordinal", descending=True).over("article") <= most)

    def _units(self, found: pl.DataFrame) -> pl.DataFrame:
        """Mentions joined into tags. A mention's naming comes from its own spelling or else from its word's usual."""
        usual = naming.fill_null(_NEW_WORDS_NAMING)
        spelt = (
            pl.when(pl.col("marked") & (usual > _SHOUTED))
            .then(1.0)
            .when(capital)
            .then((1 + usual) / 2)
            .when(capital.is_null() & content)
            .then(usual)
        )
        by_speech = speech.replace_strict(_NAMING, default=0.0, return_dtype=pl.Float64)
        found = found.join(self.words, "word", "left", maintain_order="left").with_columns(
            *_link_columns(),
            count.fill_null(0),
            naming=pl.when(speech.is_null()).then(spelt.otherwise(0.0)).otherwise(by_speech),
        )
        for link in ("pair", "triple"):
            known = self.links.rename({"link": link, "named": f"named {link}", "strength": f"{link} strength"})
            found = found.join(known, link, "left", maintain_order="left")
        found = _bound(found).with_columns(
            unit=(~pl.col("bound")).cum_sum(), piece=pl.when("bound").then(glue + word).otherwise(word)
        )
        units = found.group_by("unit", maintain_order=True).agg(
            pl.first("article", "field", "place"),
            (content & ~speech.str.contains(_NO_SUBJECT).fill_null(False)).any() | (pl.len() > 1),
            naming.max(),
            pl.any("in_name"),
            tag="piece",
            words=pl.len(),
        )
        units = units.with_columns(pl.col("tag").list.join(""), naming=pl.when("in_name").then(1.0).otherwise(naming))
        letters = units["tag"].str.replace_all(r"[ .'·-]", "")  # what variants share, and a common word's stem
        distinct = letters.unique()
        stems = letters.replace(distinct, _singulars(distinct, self.tokenizer.language or ENGLISH))
        if self.tokenizer.language in _GENITIVE_S:
            letters = letters.str.replace(r"(....)s$", "$1")
        return units.with_columns(key=stems.zip_with(units["naming"] <= _NAMED, "=" + letters))

    @cached_property
    def _mentions(self) -> int:
        return int(self.tags["articles"].sum())

    def _weighted(self, units: pl.DataFrame) -> pl.DataFrame:
        units = units.join(self.tags.rename({"tag": "usual"}), "key", "left", maintain_order="left")
        articles = pl.col("articles").fill_null(1)
        specific = pl.when(naming < _SURE).then(1 / (1 + articles / max(_GENERAL * self._mentions, _FEW))).otherwise(1)
        is_long = (pl.col("words") > 1) | pl.col("tag").str.contains(r"\p{Han}{3}")
        early = 1 - _FADING * pl.col("place").clip(0, _FADED)
        field = pl.col("field").cast(pl.String).replace_strict(_FIELD_WEIGHTS, return_dtype=pl.Float64)
        salience = (_PLAIN_WORD + naming) * pl.when(is_long).then(_LONG_TAG).otherwise(1) * specific * early * field
        tag = pl.coalesce("usual", "tag")
        return units.select("article", tag=tag, content=content, named=naming > _NAMED, salience=salience)

    def save(self, folder: Path) -> None:
        for name in _TABLES:
            getattr(self, name).write_parquet(folder / f"lexicon-{name}.parquet")

    @classmethod
    def load(cls, folder: Path, tokenizer: Tokenizer) -> "Lexicon":
        words, links, tags = (pl.read_parquet(folder / f"lexicon-{name}.parquet", glob=False) for name in _TABLES)
        return cls(words, links, tags, tokenizer)


def _bound(found: pl.DataFrame) -> pl.DataFrame:
    """Adds whether each word is `bound` to the one before, and whether that is `in_name`."""

    def flag(condition: pl.Expr) -> pl.Expr:
        return (condition & glue.is_not_null()).fill_null(False)

    # Names side by side are one if they are just two capitalised words, or if one of them is rare.
    name = (naming > _NAMED) & speech.is_null() & (content | (word.str.len_chars() == 1))
    side_by_side = flag((glue != "") & name & name.shift())
    triple = flag(pl.col("named triple"))
    found = found.with_columns(side_by_side=side_by_side)
    side_by_side = pl.col("side_by_side")
    only_two = (
        ~side_by_side.shift(fill_value=False) & ~side_by_side.shift(-1, fill_value=False) & capital & capital.shift()
    )
    found = found.with_columns(
        guessed=flag(side_by_side & (only_two | (pl.min_horizontal(count, count.shift()) < _RARE))),
        known=flag(pl.col("named pair") | (glue == "·") | (pl.col("quoted") & pl.col("quoted").shift()))
        | triple
        | triple.shift(-1, fill_value=False),
    ).with_columns(run=(~pl.col("guessed") & ~pl.col("known")).cum_sum())
    found = found.with_columns(in_name=pl.col("known") | (pl.col("guessed") & (pl.len().over("run") <= _LONGEST)))
    # jieba often leaves one character of a Chinese name or noun on its own.
    noun = speech.str.starts_with("n")
    single = word.str.len_chars() == 1
    stray = flag(noun & noun.shift() & (single | (single & speech.str.starts_with("nr")).shift()))
    in_name = pl.col("in_name")
    # Of two phrases that share a word, only the stronger binds, and none takes a word from a name.
    strength = pl.max_horizontal(pl.col("pair strength").fill_null(0), stray.cast(pl.Float64))
    apart = ~in_name.shift(fill_value=False) & ~in_name.shift(-1, fill_value=False)
    strongest = (strength > strength.shift(fill_value=0)) & (strength >= strength.shift(-1, fill_value=0))
    return found.with_columns(bound=in_name | (apart & strongest))


def _singulars(words: pl.Series, language: str) -> pl.Series:
    if language == ENGLISH:  # its stemmer would join unrelated nouns, such as organ and organisation
        return words.str.replace(r"(...)ies$", "${1}y").str.replace(r"(...[^sui])s$", "$1")
    return pl.Series(stem(words.to_list(), language), dtype=pl.String)


def _link_columns() -> list[pl.Expr]:
    """`pair`: a word with the one before. `triple`: with the two before, if the middle one is a particle."""
    joined = glue.is_not_null()
    bridged = joined & joined.shift() & word.shift().is_in(_PARTICLES)
    return [
        pl.when(joined).then(word.shift() + " " + word).alias("pair"),
        pl.when(bridged).then(word.shift(2) + " " + word.shift() + " " + word).alias("triple"),
    ]


def _links(found: pl.DataFrame) -> pl.DataFrame:
    """Words that belong together: as a name, or as a phrase whose strength is its normalised mutual information."""
    found = found.with_columns(_link_columns())
    times, first, second = map(pl.col, ("times", "first", "second"))
    together = times / pl.min_horizontal(first, second)
    share = times / max(found.height, 1)
    strength = (times * found.height / first / second).log() / -share.log()
    capitalised = (pl.col("capitals") + pl.col("least")) / (pl.col("told") + 1) > _NEW_WORDS_NAMING
    capitalised &= pl.col("spaced") & pl.col("some_content")
    phrase = content & pl.col("spaced") & (pl.col("most") <= _NAMED) & (times >= _PHRASE_MENTIONS)
    compound = pl.col("nouns") & (together >= _COMPOUND_SHARE)
    pairs = _counted(found, "pair", 1).select(
        "link",
        named=capitalised & (together >= _NAME_SHARE),
        strength=pl.when((phrase & (strength >= _PHRASE_STRENGTH)) | compound)
        .then(strength.fill_nan(1))
        .otherwise(0.0),
    )
    triples = _counted(found, "triple", 2).select(
        "link", named=capitalised & content & (together >= _NAME_SHARE), strength=pl.lit(0.0)
    )
    return pl.concat([pairs, triples]).filter(pl.col("named") | (pl.col("strength") > 0)).sort("link")


def _counted(found: pl.DataFrame, link: str, back: int) -> pl.DataFrame:
    """Each link that occurs twice or more, with facts about its two ends, which are `back` words apart."""
    noun = speech.str.contains("^(n|vn|x|j)").fill_null(False)
    syllable = (word.str.len_chars() == 1) & ~speech.str.contains(_GRAMMAR).fill_null(True)
    ends = found.select(
        link=link,
        capital=pl.when(capital.is_not_null()).then(
            capital & capital.shift(back).fill_null(naming.shift(back) > _NAMED)
        ),
        first=count.shift(back).cast(pl.Float64),
        second=count.cast(pl.Float64),
        content=content & content.shift(back),
        some_content=content | content.shift(back),
        least=pl.min_horizontal(naming, naming.shift(back)),
        most=pl.max_horizontal(naming, naming.shift(back)),
        spaced=speech.is_null() & speech.shift(back).is_null(),
        nouns=(noun & noun.shift(back)) | (noun & syllable.shift(back)) | (syllable & noun.shift(back)),
    ).drop_nulls("link")
    counts = {"times": pl.len().cast(pl.Float64), "capitals": capital.sum(), "told": capital.count()}
    return ends.group_by("link").agg(pl.exclude("capital").first(), **counts).filter(pl.col("times") > 1)
