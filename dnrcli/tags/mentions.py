"""Splits articles into mentions. A mention is one occurrence of a word, with what its spelling and place tell us."""

import polars as pl

from dnrcli.core.folding import normalise_column
from dnrcli.text.tokens import UNSPACED, Tokenizer

FIELDS = ("title", "abstract", "body")
# In the patterns below, \p{L} is a letter, \p{Lu} a capital, \p{Ll} a small letter, \p{M} an accent and \p{N} a digit.
_CHINESE_CHARACTER = r"\p{Han}"
_UNSPACED_SCRIPT = f"{UNSPACED}|{_CHINESE_CHARACTER}"  # a character of a script without spaces, such as Thai or Chinese
_SPACE_AFTER_UNSPACED = rf"({_UNSPACED_SCRIPT})\s+"
_WORD_CHARACTER = r"[\p{L}\p{M}\p{N}--\p{Han}]"  # `--` takes the Chinese characters out of the set
_WORD_ENDING = r"(?:['&][A-Za-z]+)"  # the 'Neill of O'Neill, or the &T of AT&T
_TOKEN = "|".join(
    [
        r"(?:[A-Za-z]\.){2,}",  # U.S.
        r"\p{Han}+",  # a Chinese word
        f"{_WORD_CHARACTER}+{_WORD_ENDING}?",  # any other word
        r" - ",  # a dash, which is not a hyphen
        r"\S",  # a punctuation mark
        r"\n",
    ]
)
_ABBREVIATION = r"\b(St|Mt|Ft|Jr|Sr|vs)\.( |$)"  # "St. " in St. Louis; the first group is "St"
_PERSONAL_TITLE = r"\b(?:Dr|Mr|Mrs|Gov|Sen|Rep|Gen|Lt|Col|Sgt|Prof)\. "  # "Dr. " in Dr. Smith
_GENITIVE = r"(?i)'s\b"  # the 's of London's
_OPENING_MARK = r"""[.:!?|"'“‘«»„(\n–—]"""  # the end of a sentence or line, a quotation mark, a bracket or a long dash
_SENTENCE_OPENER = f"^(?: - |{_OPENING_MARK})$"  # After such a token, any word may have a capital.
_STARTS_AS_WORD = r"^[\p{L}\p{N}]"
_STARTS_WITH_CASED_LETTER = r"^[\p{Lu}\p{Ll}]"  # not with a digit or a Chinese character, which have no case
_STARTS_WITH_CAPITAL = r"^\p{Lu}"
_CAPITAL_AFTER_FIRST_LETTER = r"^\p{L}.*\p{Lu}"  # FBI, iPhone
_SMALL_LETTER_OR_CHINESE = r"\p{Ll}|\p{Han}"
_HYPHENS = ["-", "·"]  # The dot joins the parts of a foreign name in Chinese.
_SHORT_WORD = 3  # letters. Title case leaves such words in lower case.
_TITLE_CASE_SHARE = 0.8  # A text is in title case if this share of its longer words has capitals.


def mentions(news: pl.DataFrame, tokenizer: Tokenizer) -> pl.DataFrame:
    """One row for each word of each article, in the order of the text.

    article          a row of `news`
    field            title, abstract or body
    place            the word's position in that field
    word             in lower case
    content          whether it carries meaning, unlike "the"
    joiner           what joins it to the word before: a space, a hyphen or "". Null after punctuation.
    capital          whether it starts with a capital. Null if it has no case, or if its place forces the capital.
    inner_capital    whether it has a capital after its first letter, like FBI and iPhone
    quoted           whether it stands inside 《》, as the title of a work does in Chinese
    part_of_speech   for a Chinese word, its code from the library jieba. Null for any other word.
    """
    token = pl.col("token")
    tokens = _with_context(_tokens(news, tokenizer))  # each field of each article has its own `text_number`
    words = tokens.filter("is_word")

    has_case = token.str.contains(_STARTS_WITH_CASED_LETTER)
    starts_upper = token.str.contains(_STARTS_WITH_CAPITAL)
    words = words.with_columns(word=token.str.to_lowercase(), has_case=has_case, starts_upper=starts_upper)
    words = words.with_columns(content=tokenizer.is_content(pl.col("word")))

    has_inner_capital = token.str.contains(_CAPITAL_AFTER_FIRST_LETTER)
    text_has_small_letters = token.str.contains(_SMALL_LETTER_OR_CHINESE).any().over("text_number")
    text_is_all_capitals = ~text_has_small_letters
    words = words.select(
        "article",
        "field",
        "word",
        "content",
        "joiner",
        "quoted",
        place=pl.int_range(pl.len(), dtype=pl.Int32).over("text_number"),
        capital=_capital(),
        inner_capital=has_inner_capital & ~text_is_all_capitals & pl.col("content"),
    )
    return words.join(_parts_of_speech(words["word"]), "word", "left", maintain_order="left")


def _tokens(news: pl.DataFrame, tokenizer: Tokenizer) -> pl.DataFrame:
    """`text_number`, `article`, `field` and `token`: the words and punctuation marks, as they are spelt.

    A text is one field of one article.
    """
    fields = news.select(FIELDS).with_row_index("article")
    texts = fields.unpivot(index="article", variable_name="field")
    texts = texts.filter(pl.col("value") != "").sort("article", maintain_order=True)  # `value` is the field's text

    plain = normalise_column(texts["value"])
    plain = plain.str.replace_all(_ABBREVIATION, "$1 ")  # The dot of "St. Louis" ends no sentence.
    # No name or phrase crosses a comma, so we put a comma wherever a name must end.
    plain = plain.str.replace_all(_PERSONAL_TITLE, ", ")
    plain = plain.str.replace_all(_GENITIVE, ",")
    plain = plain.str.replace_all(_SPACE_AFTER_UNSPACED, "$1,")  # In these scripts, a space is punctuation.

    spaced = tokenizer.spaced(plain)  # puts spaces between the words of unspaced scripts
    token_lists = spaced.str.extract_all(_TOKEN)
    texts = texts.select("article", pl.col("field").cast(pl.Enum(FIELDS)), token=token_lists)
    return texts.with_row_index("text_number").explode("token").drop_nulls("token")


def _with_context(tokens: pl.DataFrame) -> pl.DataFrame:
    """Adds `is_word`, and what the tokens before each one decide: `joiner`, `opens_sentence` and `quoted`."""
    token = pl.col("token")
    text_number = pl.col("text_number")
    is_word = pl.col("is_word")
    previous_token = token.shift()
    continues_text = text_number == text_number.shift()

    after_word = continues_text & is_word.shift()
    after_word_and_hyphen = (text_number == text_number.shift(2)) & previous_token.is_in(_HYPHENS) & is_word.shift(2)
    unspaced = token.str.contains(_UNSPACED_SCRIPT)
    space = pl.when(unspaced | unspaced.shift()).then(pl.lit("")).otherwise(pl.lit(" "))
    joiner = pl.when(after_word).then(space).when(after_word_and_hyphen).then(previous_token)  # otherwise null

    after_opener = previous_token.str.contains(_SENTENCE_OPENER)
    opens_sentence = (~continues_text | after_opener).fill_null(True)  # it is null only for the very first token

    # Quoting changes only at a bracket, or at the start of a text. Any other token inherits it from the last change.
    may_change_quoting = ~continues_text | token.is_in(["《", "》"])
    quoted = pl.when(may_change_quoting).then(token == "《").forward_fill().fill_null(False)

    tokens = tokens.with_columns(is_word=token.str.contains(_STARTS_AS_WORD))
    return tokens.with_columns(joiner=joiner, opens_sentence=opens_sentence, quoted=quoted)


def _capital() -> pl.Expr:
    """Whether a word starts with a capital.

    It is null if the word has no case, or if its capital is forced: at the start of a sentence, or in a text in title
    case. A word that starts with a small letter gives False, even in those places.
    """
    has_case = pl.col("has_case")
    starts_upper = pl.col("starts_upper")
    opens_sentence = pl.col("opens_sentence")
    can_show_title_case = has_case & ~opens_sentence & (pl.col("word").str.len_chars() > _SHORT_WORD)
    # If no word of a text can show it, we assume title case (a share of 1), and so do not trust the text's capitals.
    share_of_capitals = starts_upper.filter(can_show_title_case).mean().over("text_number").fill_null(1)
    in_title_case = share_of_capitals >= _TITLE_CASE_SHARE
    capital_is_forced = starts_upper & (opens_sentence | in_title_case)
    return pl.when(has_case & ~capital_is_forced).then(starts_upper)


def _parts_of_speech(words: pl.Series) -> pl.DataFrame:
    """`word` and `part_of_speech` of each distinct Chinese word."""
    chinese = words.filter(words.str.contains(_CHINESE_CHARACTER)).unique()
    return pl.DataFrame({"word": chinese, "part_of_speech": pl.Series(map(_part_of_speech, chinese), dtype=pl.String)})


def _part_of_speech(word: str) -> str:
    """The code from jieba, a library for Chinese: `nr` or `nrt` for a person, `nz` for another proper noun, etc.

    Most two-character names in jieba's dictionary are also everyday words. We give those a code of our own, `nw`,
    which means a name or a word.
    """
    import rjieba

    codes = [code for _, code in rjieba.tag(word)]
    code = codes[0] if len(codes) == 1 else "nz"  # a word that the tagger splits is taken for a proper noun
    if code == "zg":  # jieba gives this code to characters that are rare outside personal names
        return "nr"
    if len(word) == 2 and code == "nz":
        return "nw"
    if len(word) == 2 and code in ("nr", "nrt"):
        in_dictionary = len(rjieba.cut(word, False)) == 1  # False: do not guess unknown words
        return "nw" if in_dictionary else code
    return code
