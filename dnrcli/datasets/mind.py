"""Reads MIND's `news.tsv`, `behaviors.tsv` and `entity_embedding.vec`. These files have no header."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl

from dnrcli import limits, progress
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.histories import Histories
from dnrcli.core.news import as_news
from dnrcli.datasets.files import MIND_HOME, SNIFF_BYTES, InputFile, decode, is_web_page
from dnrcli.datasets.logs import Logs
from dnrcli.datasets.made_up_times import MadeUpTimes
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.datasets.tables.delimited import first_misfit, header_of, scan_numbered_lines
from dnrcli.datasets.tables.times import parse_times
from dnrcli.datasets.tables.words import LABELLED_ID
from dnrcli.datasets.threads import in_threads
from dnrcli.datasets.word_lists import split_into_words
from dnrcli.errors import InputError, at_line

NEWS_FIELDS = ("news_id", "category", "subcategory", "title", "abstract", "url", "title_entities", "abstract_entities")
# A line of `behaviors.tsv` is one impression. `source_id` is its id in that file.
_SINGLE_FIELDS = ("source_id", "user_id", "time")  # those that are not lists
BEHAVIOR_FIELDS = (*_SINGLE_FIELDS, "history", "candidates")
ENTITY_VECTORS = "entity_embedding.vec"
_UNTIMED_FIELDS = tuple(name for name in BEHAVIOR_FIELDS if name != "time")
_TITLE_PLACE = NEWS_FIELDS.index("title")
_ENTITIES_PLACE = NEWS_FIELDS.index("title_entities")
_TIME_PLACE = BEHAVIOR_FIELDS.index("time")
_SAMPLE_LINES = 20  # the first lines of a file, from which its layout is told
_HEADER_WITHIN_LINES = 30  # MIND has no header, but a user may have added one
_HEADER_WITHIN_BYTES = 200  # this much of a file's start is searched for the name of a column
_MOST_CAPTION_CELLS = 2  # a row with no more filled cells than this is a caption above the table
_MOST_MENTIONS = 100  # of one entity in a title; far more than a real title has
_LABEL_LENGTH = 2  # the "-0" or "-1" at the end of a candidate
_TIME_OF_DAY = r"\d:\d\d"  # as in 9:05
_ONLY_A_DATE = r"^\d+[-/.]\d+[-/.]\d+$"  # as in 11/15/2019
_LOOKS_LIKE_TIME = f"{_TIME_OF_DAY}|{_ONLY_A_DATE}"
_NAME_OF_BEHAVIORS = r"behaviou?rs.*\.(tsv|csv|txt)$"  # as in behaviors.tsv or behaviours_dev.csv
_LABEL = r"-[01]\b"  # the end of a candidate such as N12-0
_IN_QUOTES = r'^"(.*)"$'  # the group is the text between the quotes
_ENTITIES = pl.List(pl.Struct({"WikidataId": pl.String, "Label": pl.String, "SurfaceForms": pl.List(pl.String)}))


def is_named_as_behaviors(file: InputFile) -> bool:
    return bool(re.search(_NAME_OF_BEHAVIORS, file.name))


def is_behaviors(file: InputFile, rules: ColumnRules) -> bool:
    """Whether this is MIND's log. A file of that name with a header for `news_id` is one of the user's own tables."""
    return is_named_as_behaviors(file) and not rules.has("news_id", header_of(file, rules))


def is_news(file: InputFile, rules: ColumnRules, beside_behaviors: bool = False) -> bool:
    """Whether to read a file by MIND's order of columns, and not by a header of its own."""
    header = header_of(file, rules)
    if header:  # It may still be MIND's file, to which someone has added a header.
        fits_mind = len(header) >= len(NEWS_FIELDS) and rules.has("title", [header[_TITLE_PLACE]])
        return fits_mind and _has_entity_lists(file)
    is_in_usual_place = beside_behaviors and file.name == "news.tsv"
    return _has_entity_lists(file) or is_in_usual_place


def _has_entity_lists(file: InputFile) -> bool:
    """Whether one of the first lines has MIND's eight fields, with a JSON list where MIND has its entities."""
    start = file.start().lower()
    if b"\ttags" in start[:_HEADER_WITHIN_BYTES]:  # a user's own table, whose JSON lists are tags and not entities
        return False
    for line in start.splitlines()[:_SAMPLE_LINES]:
        fields = line.rstrip().split(b"\t")
        if len(fields) >= len(NEWS_FIELDS) and fields[_ENTITIES_PLACE].lstrip(b'"').startswith(b"["):
            return True
    return False


def _parse_block(file: InputFile, first_line: int, block: bytes, names: Sequence[str]) -> pl.DataFrame:
    """A row for each line that is not blank: its number in `line`, and its fields as text under these `names`.

    Quotes are ordinary text.
    """
    if first_line == 1 and is_web_page(block[:SNIFF_BYTES]):
        raise InputError(f"{file} is a web or error page, not a table. {MIND_HOME}")
    holds_behaviors = names != NEWS_FIELDS
    if holds_behaviors and b"\t" not in block:  # The log was saved as CSV. None of its fields holds a comma.
        separator = b";" if b";" in block else b","
        block = block.replace(separator, b"\t")
    text = pl.col("text")
    try:
        lines = scan_numbered_lines(block, first_line).filter(text.str.contains(r"\S"))
        rows = lines.select("line", fields=text.str.strip_chars_end("\r").str.split("\t")).collect()
    except pl.exceptions.ComputeError:
        decode(file, block, first_line)  # if the text is not UTF-8, this raises an error that names the line
        raise
    if first_line == 1:
        heading_count = _count_heading_rows(rows["fields"])
        rows = rows[heading_count:]
    _check_field_counts(file, rows, names)
    named_fields = [pl.col("fields").list.get(place).alias(name) for place, name in enumerate(names)]
    return rows.select("line", *named_fields)


def _count_heading_rows(rows: pl.Series) -> int:
    """The number of rows that a spreadsheet put above the data: a header, and any captions above it."""
    for count, fields in enumerate(rows.head(_HEADER_WITHIN_LINES).to_list(), start=1):
        filled_count = sum(1 for field in fields if field.strip())
        if filled_count > _MOST_CAPTION_CELLS:  # the first full row is either the header or already data
            return count if _is_header(fields) else 0
    return 0


def _is_header(fields: list[str]) -> bool:
    """Whether the row is a header of `behaviors.tsv`, which names the time, or of `news.tsv`, which names the title."""
    starts_with_id = re.search(r"\d", fields[0])  # an id has a digit, and a column's name has none
    names_time = re.search("(?i)time|date|history", fields[_TIME_PLACE])  # a log without times has `history` there
    names_title = len(fields) > _TITLE_PLACE and re.search("(?i)title", fields[_TITLE_PLACE])
    return bool(names_time or names_title) and not starts_with_id


def _check_field_counts(file: InputFile, rows: pl.DataFrame, names: Sequence[str]) -> None:
    """Refuse a line with too few fields, or with text in extra ones."""
    misfit = first_misfit(rows, width=len(names), least_width=len(names))  # the first such line's number and fields
    if misfit is None:
        return
    line, fields = misfit
    # A log without times is not MIND's layout. Its number of fields was taken from its own first lines.
    others_have = "the lines above have" if names == _UNTIMED_FIELDS else "MIND has"
    cause = f"it has {len(fields)} tab-separated fields where {others_have} {len(names)}."
    if names == BEHAVIOR_FIELDS and len(fields) == len(names) - 1:
        if fields[0].startswith("U"):  # a user's id
            # MIND_HOME completes this sentence: "MIND is published at ...".
            cause += f" This looks like the early format without impression ids; the current {MIND_HOME}"
        else:
            cause += " They are the impression, user, time, history and candidates. Is the time missing?"
    raise at_line(file, line, cause)


def read_news(file: InputFile) -> pl.DataFrame:
    parts = [_parse_block(file, first_line, block, NEWS_FIELDS) for first_line, block in file.blocks()]
    if not any(part.height for part in parts):
        raise InputError(f"{file} is empty.")
    rows = pl.concat(parts)
    if any(rows[column].str.starts_with('"[').any() for column in ("title_entities", "abstract_entities")):
        # Only a spreadsheet quotes the JSON columns, and then it has quoted the others in the same way.
        unquoted = pl.col(NEWS_FIELDS).str.replace(_IN_QUOTES, "$1")
        rows = rows.with_columns(unquoted.str.replace_all('""', '"', literal=True))
    rows = rows.with_columns(pl.col("news_id", "category", "subcategory").str.strip_chars())
    _refuse_first(file, rows["line"], (rows["news_id"] == "").to_numpy(), "the article has no id.")
    in_title = _parse_entities(file, rows, "title_entities")
    in_abstract = _parse_entities(file, rows, "abstract_entities")
    return as_news(rows.with_columns(entities=pl.concat_list(in_title, in_abstract)))


def _parse_entities(file: InputFile, rows: pl.DataFrame, column: str) -> pl.Series:
    """A column of MIND's JSON as lists of structs, with the fields `id`, `label` and `title_mentions`."""
    text = rows[column].str.strip_chars().replace("", "[]")
    try:
        entities = text.str.json_decode(_ENTITIES)
    except pl.exceptions.ComputeError:
        # polars does not say which row is wrong. Halving the rows finds it.
        if rows.height == 1:
            raise at_line(file, rows["line"][0], "the entities are not MIND's JSON list.") from None
        half = rows.height // 2
        return pl.concat([_parse_entities(file, rows[:half], column), _parse_entities(file, rows[half:], column)])
    field = pl.element().struct.field
    mentions = field("SurfaceForms")  # the words that name the entity in the text
    # Mentions serve to link entities to the words of the title. So an abstract's entity gets an empty list.
    mentions_to_keep = _MOST_MENTIONS if column == "title_entities" else 0
    title_mentions = mentions.list.head(mentions_to_keep)
    return entities.list.eval(pl.struct(id=field("WikidataId"), label=field("Label"), title_mentions=title_mentions))


def _fields_if_untimed(file: InputFile) -> Sequence[str] | None:
    """For a log without times, the names of its fields. None if the log has times, or if its layout is unclear.

    The time's field may be missing altogether, or be there and empty. Only the first lines are looked at.
    """
    start = file.start().decode(errors="ignore")
    first_lines = start.splitlines()[:_SAMPLE_LINES]
    labelled_lines = [line for line in first_lines if re.search(_LABEL, line)]  # this leaves out any header
    if len(labelled_lines) > 1 and not start.endswith("\n"):
        labelled_lines.pop()  # the last line may be cut off
    rows = []
    possible_times = []
    for line in labelled_lines:
        separator_pattern = "\t" if "\t" in line else "[,;]"
        fields = re.split(separator_pattern, line.rstrip())
        rows.append(fields)
        # Two fields may hold the time. In MIND's early format, without impression ids, it is one place further left.
        possible_times += fields[_TIME_PLACE - 1 : _TIME_PLACE + 1]
    if not rows or any(re.search(_LOOKS_LIKE_TIME, field) for field in possible_times):
        return None
    if all(len(row) == len(_UNTIMED_FIELDS) for row in rows):
        return _UNTIMED_FIELDS
    if all(len(row) == len(BEHAVIOR_FIELDS) and not row[_TIME_PLACE].strip() for row in rows):
        return BEHAVIOR_FIELDS
    return None


@dataclass(frozen=True)
class _ParsedBlock:
    """The impressions of one block of lines.

    Blocks are parsed in threads, which must not change the catalogue. So each block numbers its articles by itself.
    """

    logs: Logs  # a row of `list_rows`, a history and candidates for each impression; articles are places in `ids`
    ids: pl.Series
    byte_count: int

    def with_numbers_of(self, catalogue: Catalogue) -> Logs:
        """The logs with the catalogue's article numbers, in place of the block's own."""
        number_of_place = catalogue.numbers(self.ids)
        history = replace(self.logs.history, articles=number_of_place.take(self.logs.history.articles))
        candidates = self.logs.candidates.with_values(number_of_place.take(self.logs.candidates.values))
        return replace(self.logs, history=history, candidates=candidates)


def read_behaviors(file: InputFile, source: str, catalogue: Catalogue) -> Iterator[Logs]:
    """The impressions, block by block. `source` is the file's name in the dataset."""
    untimed_fields = _fields_if_untimed(file)
    made_up_times = None
    if untimed_fields:
        progress.note(
            f"{file} has no times, so it is split in the order of its lines. Its dates are made up: "
            "do not trust models or figures that depend on time."
        )
        made_up_times = MadeUpTimes.for_file(file)

    def parse(first_line: int, block: bytes) -> _ParsedBlock:
        rows = _parse_block(file, first_line, block, untimed_fields or BEHAVIOR_FIELDS)
        if made_up_times:
            rows = rows.with_columns(time=made_up_times.of_lines(rows["line"]))
        # Strip the long lists only if the block has quotes. Splitting them drops their spaces anyway.
        fields_to_strip = BEHAVIOR_FIELDS if b'"' in block else _SINGLE_FIELDS
        rows = rows.with_columns(pl.col(fields_to_strip).str.strip_chars(' "'))
        logs, ids = _as_logs(file, source, rows)
        return _ParsedBlock(logs, ids, len(block))

    with progress.task(f"Reading {source}", file.size) as advance:
        for parsed in in_threads(parse, file.blocks(), workers=2):
            if parsed.logs.list_rows.height:
                yield parsed.with_numbers_of(catalogue)
            advance(parsed.byte_count)


def _as_logs(file: InputFile, source: str, rows: pl.DataFrame) -> tuple[Logs, pl.Series]:
    """Logs whose articles are places in a series of ids, and that series."""
    refuse_first = partial(_refuse_first, file, rows["line"])
    for name in _SINGLE_FIELDS:
        name_in_mind = "impression_id" if name == "source_id" else name
        refuse_first((rows[name] == "").to_numpy(), f"the field {name_in_mind} is empty.")
    # `history` holds places in `history_ids`, and `candidates` holds places in `words`.
    history, history_ids = split_into_words(rows["history"])
    candidates, words = split_into_words(rows["candidates"])  # a word is N12-0 or N12-1, or N12 without a label
    refuse_first(candidates.lengths == 0, "the field candidates is empty.")
    too_many = f"it has more candidates than the limit of {limits.CANDIDATES:,}."
    refuse_first(candidates.lengths > limits.CANDIDATES, too_many)

    word_has_label = words.str.contains(LABELLED_ID).to_numpy()
    word_is_clicked = word_has_label & words.str.ends_with("-1").to_numpy()
    if word_has_label.all():  # the usual case, which needs no counting
        label_counts = candidates.lengths
    else:
        candidate_has_label = word_has_label[candidates.values]
        label_counts = candidates.with_values(candidate_has_label).sums()  # for each impression
    is_partly_labelled = (label_counts > 0) & (label_counts < candidates.lengths)
    refuse_first(is_partly_labelled, "some candidates end in -0 or -1 and others do not. Is the line cut off?")
    words_without_labels = words.str.head(-_LABEL_LENGTH)  # all but the last characters
    id_of_word = pl.when(pl.Series(word_has_label)).then(words_without_labels).otherwise(words)
    candidate_ids = pl.select(id_of_word).to_series()

    def error_at(row: int, cause: str) -> InputError:
        return at_line(file, rows["line"][row], cause)

    time = parse_times(rows["time"], error_at, month_first=True)
    # The series that is returned has the ids of the histories first, and then those of the candidates.
    candidate_places = candidates.values + len(history_ids)
    logs = Logs(
        list_rows=rows.select(
            pl.lit(source).alias("source"), "source_id", "user_id", time=time, labelled=label_counts > 0
        ),
        history=Histories.of(history),
        candidates=candidates.with_values(candidate_places),
        labels=word_is_clicked.take(candidates.values),
    )
    return logs, pl.concat([history_ids, candidate_ids])


def _refuse_first(file: InputFile, lines: pl.Series, is_wrong: np.ndarray, cause: str) -> None:
    """Raise an error for the first row that is wrong, if any. `lines` has each row's line in the file."""
    if is_wrong.any():
        first_wrong_row = int(is_wrong.argmax())
        raise at_line(file, lines[first_wrong_row], cause)


def read_entity_vectors(file: InputFile) -> pl.DataFrame:
    """A table of `id` and `vector`. Each line of the file has an entity's id and its numbers."""
    rows = [line.split() for line in decode(file, file.read()).splitlines() if line.strip()]
    ids = [entity_id for entity_id, *_ in rows]
    try:
        vectors = np.array([numbers for _, *numbers in rows], np.float32).reshape(len(rows), -1)
    except ValueError:
        raise InputError(f"{file} is empty or cut off: each line needs an id and an equally long vector.") from None
    return pl.DataFrame({"id": ids, "vector": vectors})
