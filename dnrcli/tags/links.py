"""Learns which neighbouring words of a corpus belong together, as a name or as a phrase.

A link is a pair of words ("port selwyn"), or a triple with a particle in the middle ("isle of marr").
"""

import polars as pl

from dnrcli.tags.naming import NAME_THRESHOLD, UNKNOWN_NAMING

_PARTICLES = ["of", "af", "al", "bin", "da", "de", "del", "der", "di", "du", "la", "le", "van", "von"]
_WORDS_BACK = {"pair": 1, "triple": 2}  # how many rows a link's first word is above its last word

# Lower limits for a link to be kept. A link's share is its count, divided by the count of its rarer word.
_NAME_SHARE = 0.07
_COMPOUND_SHARE = 0.6  # for a Chinese compound noun
_PHRASE_COUNT = 4  # how often a phrase occurs in the corpus
_PHRASE_STRENGTH = 0.55  # its normalised pointwise mutual information, which is at most 1

# Patterns for the start of a part-of-speech code from jieba, a library that splits Chinese into words.
_NOUN = "^(n|vn|x|j)"  # a noun (n), a verbal noun (vn), an unknown word (x) or an abbreviation (j)
# A conjunction (c), adverb (d), preposition (p), pronoun (r), particle (u, y) or numeral (m) is never part of a noun.
_FUNCTION_WORD = "^[cdprumy]"


def with_links(mentions: pl.DataFrame) -> pl.DataFrame:
    """Adds `pair` and `triple`: the links that end at each word, or null."""
    word = pl.col("word")  # `mentions` has a row for each word of the text, so `word.shift()` is the word before
    joined = pl.col("joiner").is_not_null()  # no punctuation stands between this word and the one before
    after_particle = joined & joined.shift() & word.shift().is_in(_PARTICLES)
    return mentions.with_columns(
        pair=pl.when(joined).then(word.shift() + " " + word),
        triple=pl.when(after_particle).then(word.shift(2) + " " + word.shift() + " " + word),
    )


def learn_links(mentions: pl.DataFrame) -> pl.DataFrame:
    """A row for each link that is kept: `link`, `named` (whether it is a name) and `strength` (0 if it is no phrase).

    `mentions` has a row for each word of the corpus, in order. It must also have the word's `count` in the corpus,
    and its `naming`: the chance that it is part of a name.
    """
    mentions = with_links(mentions)
    # The expressions below are evaluated on the table from `_repeated_links`, which has a row for each link.
    link_count = pl.col("link_count")
    first_count = pl.col("first_count")
    last_count = pl.col("last_count")
    both_content = pl.col("both_content")  # both words carry meaning, unlike "the"
    not_chinese = pl.col("not_chinese")
    share = link_count / pl.min_horizontal(first_count, last_count)

    # A link is a name if it is usually written with capitals. `informative` counts its mentions where capitals tell
    # something, and `capitalised` counts those among them that have capitals. To smooth their ratio we add one
    # imaginary mention, whose chance of having capitals is the smaller `naming` of the two words.
    capitalised_share = (pl.col("capitalised") + pl.col("min_naming")) / (pl.col("informative") + 1)
    usually_capitalised = capitalised_share > UNKNOWN_NAMING  # above the `naming` of a word without evidence
    is_name = usually_capitalised & not_chinese & pl.col("any_content") & (share >= _NAME_SHARE)

    # The strength is the normalised pointwise mutual information.
    corpus_words = mentions.height
    probability = link_count / max(corpus_words, 1)
    pmi = (link_count * corpus_words / first_count / last_count).log()
    strength = pmi / -probability.log()  # NaN if this is 0 / 0, which counts as full strength below
    neither_is_name = pl.col("max_naming") <= NAME_THRESHOLD
    plain_words = both_content & not_chinese & neither_is_name
    is_phrase = plain_words & (link_count >= _PHRASE_COUNT) & (strength >= _PHRASE_STRENGTH)
    is_compound = pl.col("chinese_nouns") & (share >= _COMPOUND_SHARE)
    phrase_strength = pl.when(is_phrase | is_compound).then(strength.fill_nan(1)).otherwise(0.0)

    # A triple can only be a name, never a phrase.
    pairs = _repeated_links(mentions, "pair").select("link", named=is_name, strength=phrase_strength)
    triples = _repeated_links(mentions, "triple").select("link", named=is_name & both_content, strength=pl.lit(0.0))
    return pl.concat([pairs, triples]).filter(pl.col("named") | (pl.col("strength") > 0)).sort("link")


def _repeated_links(mentions: pl.DataFrame, kind: str) -> pl.DataFrame:
    """A row for each pair, or each triple, that occurs twice or more. It has facts about the first and last words.

    `informative` counts the link's mentions where capitals are evidence of a name. In title case they are not.
    `capitalised` counts the informative mentions in which both words have a capital.
    """

    def of_first_word(column: pl.Expr) -> pl.Expr:
        return column.shift(_WORDS_BACK[kind])

    capital = pl.col("capital")  # null where a capital tells nothing
    content = pl.col("content")  # whether the word carries meaning, unlike "the"
    count = pl.col("count").cast(pl.Float64)
    naming = pl.col("naming")
    part_of_speech = pl.col("part_of_speech")  # null unless the word is Chinese

    # Where the first word's capital tells nothing, as at the start of a sentence, its `naming` decides.
    first_is_usually_name = of_first_word(naming) > NAME_THRESHOLD
    first_has_capital = of_first_word(capital).fill_null(first_is_usually_name)
    noun = part_of_speech.str.contains(_NOUN).fill_null(False)
    # A single Chinese character can be part of a noun, unless it is a function word.
    one_character = pl.col("word").str.len_chars() == 1
    function_word_or_not_chinese = part_of_speech.str.contains(_FUNCTION_WORD).fill_null(True)
    noun_part = one_character & ~function_word_or_not_chinese
    # A Chinese compound is two nouns, or a noun and a noun part in either order.
    ends_in_noun = noun & of_first_word(noun | noun_part)
    ends_in_noun_part = noun_part & of_first_word(noun)
    occurrences = mentions.select(
        link=kind,  # the column `pair` or `triple`
        both_capitals=pl.when(capital.is_not_null()).then(capital & first_has_capital),
        first_count=of_first_word(count),
        last_count=count,
        both_content=content & of_first_word(content),
        any_content=content | of_first_word(content),
        min_naming=pl.min_horizontal(naming, of_first_word(naming)),
        max_naming=pl.max_horizontal(naming, of_first_word(naming)),
        not_chinese=part_of_speech.is_null() & of_first_word(part_of_speech).is_null(),
        chinese_nouns=ends_in_noun | ends_in_noun_part,
    ).drop_nulls("link")
    links = occurrences.group_by("link").agg(
        pl.exclude("both_capitals").first(),  # these describe the words, so any one mention will do
        link_count=pl.len().cast(pl.Float64),
        capitalised=pl.col("both_capitals").sum(),
        informative=pl.col("both_capitals").count(),  # nulls are not counted
    )
    return links.filter(pl.col("link_count") > 1)
