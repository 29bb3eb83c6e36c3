"""An article's words, each with what its spelling and its place say about it."""

import polars as pl

from dnrcli.core.folding import normalise_column
from dnrcli.text.tokens import UNSPACED, Tokenizer

FIELDS = ("title", "abstract", "body")
_RUN_TOGETHER = rf"{UNSPACED}|\p{{Han}}"  # scripts that put no space between words
_TOKEN = r"(?:[A-Za-z]\.){2,}|\p{Han}+|[\p{L}\p{M}\p{N}--\p{Han}]+(?:['&][A-Za-z]+)?| - |\S|\n"
_ABBREVIATION = r"\b(St|Mt|Ft|Jr|Sr|vs)\.( |$)"
_RANK = r"\b(?:Dr|Mr|Mrs|Gov|Sen|Rep|Gen|Lt|Col|Sgt|Prof)\. "
_OPENERS = r"""^(?: - |[.:!?|"'“‘«»„(\n–—])$"""  # after these, any word may have a capital
_TITLE_CASE = 0.8  # a text in which this share of the longer words has capitals tells nothing by them


def mentions(news: pl.DataFrame, tokenizer: Tokenizer) -> pl.DataFrame:
    """One row a word, in the order of the text.

    - `article`, `field`, `place` in that field, `word`, and whether it is `content`.
    - `glue` joins it to the word before. It is null after punctuation.
    - `capital` is null where a capital, or its lack, says nothing. `marked` is for one after the first letter.
    - `quoted`: it stands inside 《》, as the title of a work does in Chinese.
    - `speech`: jieba's part of speech of a Chinese word.
    """
    token, text, word, is_word, upper, cased, opening = map(
        pl.col, ("token", "text", "word", "is_word", "upper", "cased", "opening")
    )
    tokens = _tokens(news, tokenizer).with_columns(is_word=token.str.contains(r"^[\p{L}\p{N}]"))
    inside = text == text.shift()
    unspaced = token.str.contains(_RUN_TOGETHER)
    words = tokens.with_columns(
        word=token.str.to_lowercase(),
        glue=pl.when(inside & is_word.shift())
        .then(pl.when(unspaced | unspaced.shift()).then(pl.lit("")).otherwise(pl.lit(" ")))
        .when((text == text.shift(2)) & token.shift().is_in(["-", "·"]) & is_word.shift(2))
        .then(token.shift()),
        opening=(~inside | token.shift().str.contains(_OPENERS)).fill_null(True),
        upper=token.str.contains(r"^\p{Lu}"),
        cased=token.str.contains(r"^[\p{Lu}\p{Ll}]"),
        quoted=pl.when(~inside | token.is_in(["《", "》"])).then(token == "《").forward_fill().fill_null(False),
    ).filter(is_word)
    longer = cased & ~opening & (word.str.len_chars() > 3)
    content = tokenizer.is_content(word)
    title_case = upper.filter(longer).mean().over("text").fill_null(1) >= _TITLE_CASE
    shouting = ~token.str.contains(r"\p{Ll}|\p{Han}").any().over("text")
    return words.select(
        *("article", "field", "word", "glue", "quoted"),
        place=pl.int_range(pl.len(), dtype=pl.Int32).over("text"),
        content=content,
        capital=pl.when(cased & (~upper | ~(opening | title_case))).then(upper),
        marked=token.str.contains(r"^\p{L}.*\p{Lu}") & ~shouting & content,
    ).join(_parts_of_speech(words["word"]), "word", "left", maintain_order="left")


def _tokens(news: pl.DataFrame, tokenizer: Tokenizer) -> pl.DataFrame:
    """Words and punctuation marks as they are spelt. `text` numbers the fields of all articles."""
    texts = news.select(FIELDS).with_row_index("article").unpivot(index="article", variable_name="field")
    texts = texts.filter(pl.col("value") != "").sort("article", maintain_order=True)
    plain = normalise_column(texts["value"])
    plain = plain.str.replace_all(_ABBREVIATION, "$1 ").str.replace_all(_RANK, ", ").str.replace_all(r"(?i)'s\b", ",")
    plain = plain.str.replace_all(rf"({_RUN_TOGETHER})\s+", "$1,")
    field = pl.col("field").cast(pl.Enum(FIELDS))
    tokens = tokenizer.spaced(plain).str.extract_all(_TOKEN)
    return texts.select("article", field, token=tokens).with_row_index("text").explode("token").drop_nulls("token")


def _parts_of_speech(words: pl.Series) -> pl.DataFrame:
    chinese = words.filter(words.str.contains(r"\p{Han}")).unique()
    return pl.DataFrame({"word": chinese, "speech": pl.Series(map(_part_of_speech, chinese), dtype=pl.String)})


def _part_of_speech(word: str) -> str:
    """jieba's, except that most two-character names of its dictionary are everyday words, and so count as `nw`."""
    import rjieba

    found = rjieba.tag(word)
    part = found[0][1] if len(found) == 1 else "nz"
    if len(word) == 2 and (part == "nz" or (part in ("nr", "nrt") and len(rjieba.cut(word, False)) == 1)):
        return "nw"
    return "nr" if part == "zg" else part  # a character that is rare outside names
