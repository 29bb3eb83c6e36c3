"""A word's naming is the chance that it is part of a name, from 0 to 1.

It comes from capitals or, for a Chinese word, from its part of speech. The expressions here work on a table of
mentions, which are single occurrences of words. Its column `capital` says whether the mention starts with a capital
letter. It is null where a capital tells nothing, as at the start of a sentence.
"""

import polars as pl

NAME_THRESHOLD = 0.5  # A word with a higher naming is taken for a name.
UNKNOWN_NAMING = 0.6  # A word that is seen only where capitals tell nothing is more often a name than not.
_PRIOR_MENTIONS = 0.5  # In smoothing, UNKNOWN_NAMING counts as much as this many mentions.
_EMPHASIS_NAMING = 0.1  # A word with a lower naming is in capitals only for emphasis, like WATCH.
# The keys are codes from jieba, a library for Chinese. A word with any other code has a naming of 0.
_NAMING_BY_PART_OF_SPEECH = {
    "nr": 0.9,  # a person
    "nrt": 0.9,  # a foreign person
    "nrfg": 0.9,  # a person's full name
    "nt": 0.9,  # an organisation
    "ns": 0.7,  # a place
    "nz": 0.7,  # another proper noun
    "x": 0.6,  # an unknown word
    "nw": 0.5,  # a name that is also an everyday word
    "n": 0.35,  # a noun
    "j": 0.3,  # an abbreviation
}


def naming_of_word() -> pl.Expr:
    """The smoothed share of a word's mentions that have a capital. Use it on mentions that are grouped by word."""
    capital = pl.col("capital")
    with_capital = capital.sum() + UNKNOWN_NAMING * _PRIOR_MENTIONS
    counted = capital.count() + _PRIOR_MENTIONS  # `count` leaves out the nulls
    return with_capital / counted


def naming_of_mention() -> pl.Expr:
    """The naming of one mention, from its spelling and from its word's naming in the corpus (the column `naming`)."""
    capital = pl.col("capital")
    part_of_speech = pl.col("part_of_speech")  # null unless the word is Chinese
    usual = pl.col("naming").fill_null(UNKNOWN_NAMING)
    by_spelling = (
        pl.when(pl.col("inner_capital") & (usual > _EMPHASIS_NAMING))  # a capital after the first letter, as in FBI
        .then(1.0)
        .when(capital)
        .then((1 + usual) / 2)  # halfway from the usual naming to certainty
        .when(capital.is_null() & pl.col("content"))  # `content` is false for words such as "the"
        .then(usual)
        .otherwise(0.0)
    )
    by_part_of_speech = part_of_speech.replace_strict(_NAMING_BY_PART_OF_SPEECH, default=0.0, return_dtype=pl.Float64)
    return pl.when(part_of_speech.is_null()).then(by_spelling).otherwise(by_part_of_speech)
