"""Decides which words of a text are bound to the word before them, to form one name or one phrase."""

import polars as pl

from dnrcli.tags.links import with_links
from dnrcli.tags.naming import NAME_THRESHOLD

_RARE_COUNT = 30  # A name with fewer mentions in the corpus joins the name beside it.
_LONGEST_GUESS = 4  # A name that is guessed, and not known from the corpus, has at most this many words.


def with_bindings(mentions: pl.DataFrame, links: pl.DataFrame) -> pl.DataFrame:
    """Adds `bound` (the word joins the one before it) and `continues_name` (it does so as part of a name).

    `mentions` has a row for each word of the text, in order. So `shift()` gives the word before. It must also have
    the word's `count` in the corpus, and the mention's `naming`: the chance that it is part of a name.
    `links` are the pairs and triples of words that belong together in the corpus, from `learn_links`.
    """
    # In `links`, the column `link` holds the words, such as "port selwyn", and `named` says whether they are a name.
    # `strength` says how firmly the words of a phrase belong together, up to about 1. It is 0 for other links.
    pairs = links.select(pair="link", pair_is_name="named", pair_strength="strength")
    triples = links.select(triple="link", triple_is_name="named")
    mentions = with_links(mentions)  # adds the `pair` and the `triple` that end at each word
    mentions = mentions.join(pairs, "pair", "left", maintain_order="left")
    mentions = mentions.join(triples, "triple", "left", maintain_order="left")
    mentions = _with_names(mentions)
    return mentions.with_columns(bound=pl.col("continues_name") | _continues_phrase())


def _with_names(mentions: pl.DataFrame) -> pl.DataFrame:
    """Adds `continues_name`. A name is known from the corpus or from punctuation, or else is guessed from capitals."""
    capital = pl.col("capital")  # whether the word starts with a capital
    is_content = pl.col("content")  # whether the word carries meaning, unlike "the"
    count = pl.col("count")
    joiner = pl.col("joiner")  # what stands before the word: a space, a hyphen, "·" or ""; null after punctuation
    quoted = pl.col("quoted")  # inside the brackets of a Chinese title

    is_initial = pl.col("word").str.len_chars() == 1  # the F of John F Kennedy
    is_chinese = pl.col("part_of_speech").is_not_null()  # only Chinese words have a part of speech
    is_name = (pl.col("naming") > NAME_THRESHOLD) & ~is_chinese & (is_content | is_initial)
    after_space_or_hyphen = joiner != ""
    # `follows_name` is true where this word and the word before it are both names.
    mentions = mentions.with_columns(follows_name=_if_joined(after_space_or_hyphen & is_name & is_name.shift()))

    # We guess that two neighbouring name words form one name in two cases: both are capitalised and no third name word
    # is beside them, as in "Ada Lovelace"; or one of them is rare.
    follows_name = pl.col("follows_name")
    no_third_name = ~_of_previous(follows_name) & ~_of_next(follows_name)
    just_two = no_third_name & capital & capital.shift()
    one_is_rare = pl.min_horizontal(count, count.shift()) < _RARE_COUNT
    after_name_dot = joiner == "·"  # in Chinese, this dot joins the parts of a foreign name
    both_quoted = quoted & quoted.shift()
    ends_known_pair = _if_joined(pl.col("pair_is_name") | after_name_dot | both_quoted)
    ends_known_triple = _if_joined(pl.col("triple_is_name"))
    is_particle_of_triple = _of_next(ends_known_triple)  # the "of" in "isle of marr"
    mentions = mentions.with_columns(
        guessed=_if_joined(follows_name & (just_two | one_is_rare)),
        known=ends_known_pair | ends_known_triple | is_particle_of_triple,
    )

    guessed = pl.col("guessed")
    known = pl.col("known")
    starts_run = ~guessed & ~known  # a run is a word and the words that are joined on after it
    mentions = mentions.with_columns(run_number=starts_run.cum_sum())
    # A long run of guessed words is more likely a headline in capitals than one name.
    short_enough = pl.len().over("run_number") <= _LONGEST_GUESS
    return mentions.with_columns(continues_name=known | (guessed & short_enough))


def _continues_phrase() -> pl.Expr:
    """Whether a word makes a phrase with the one before it.

    Of two phrases that share a word, only the stronger binds. No phrase takes a word from a name.
    """
    # The Chinese word splitter jieba often splits one character off a noun, or a surname off its name.
    # We bind such a pair at full strength, which is 1.
    part_of_speech = pl.col("part_of_speech")
    is_noun = part_of_speech.str.starts_with("n")  # all of jieba's codes for nouns start with n
    one_character = pl.col("word").str.len_chars() == 1
    is_surname = one_character & part_of_speech.str.starts_with("nr")  # jieba's code for a person
    both_nouns = is_noun & is_noun.shift()
    was_split_off = _if_joined(both_nouns & (one_character | is_surname.shift()))

    strength = pl.max_horizontal(pl.col("pair_strength").fill_null(0), was_split_off.cast(pl.Float64))
    previous_strength = strength.shift(fill_value=0)
    next_strength = strength.shift(-1, fill_value=0)
    is_strongest = (strength > previous_strength) & (strength >= next_strength)  # the earlier phrase wins a tie
    previous_word_is_in_name = _of_previous(pl.col("continues_name"))
    this_word_is_in_name = _of_next(pl.col("continues_name"))  # the next word joins it
    return is_strongest & ~previous_word_is_in_name & ~this_word_is_in_name


def _if_joined(condition: pl.Expr) -> pl.Expr:
    """`condition`, but false after punctuation, and false where it is null."""
    return (condition & pl.col("joiner").is_not_null()).fill_null(False)


def _of_previous(flag: pl.Expr) -> pl.Expr:
    return flag.shift(fill_value=False)


def _of_next(flag: pl.Expr) -> pl.Expr:
    return flag.shift(-1, fill_value=False)
