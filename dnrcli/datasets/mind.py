"""MIND's `news.tsv` and `behaviors.tsv`."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import polars as pl
import pyarrow.compute as pc

from dnrcli import limits, progress
from dnrcli.core import ages
from dnrcli.core.catalogue import Catalogue
from dnrcli.core.histories import Histories
from dnrcli.core.news import as_news
from dnrcli.core.ragged import Ragged
from dnrcli.datasets.files import MIND_HOME, InputFile, decode, is_web_page
from dnrcli.datasets.logs import Logs
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.datasets.tables.delimited import header_of
from dnrcli.datasets.tables.times import parse_times
from dnrcli.datasets.tables.words import holds_word
from dnrcli.datasets.threads import in_threads
from dnrcli.errors import InputError, at_line

NEWS_FIELDS = ("news_id", "category", "subcategory", "title", "abstract", "url", "in_title", "in_abstract")
BEHAVIOR_FIELDS = ("source_id", "user_id", "time", "history", "candidates")
ENTITY_VECTORS = "entity_embedding.vec"
_UNTIMED_FIELDS = tuple(name for name in BEHAVIOR_FIELDS if name != "time")
_TITLE_PLACE = NEWS_FIELDS.index("title")
_TIME_LIKE = r"\d:\d\d|^\d+[-/.]\d+[-/.]\d+$"
_MADE_UP_START = 946_684_800  # 2000-01-01
_MADE_UP_DAYS = range(10)  # so that validation and test get a tenth each
_DAYS_OF_SPLITS = {"train": range(9), "(dev|val|valid|validation)": range(9, 10), "test": range(10, 11)}
_ENTITIES = pl.List(pl.Struct({"WikidataId": pl.String, "Label": pl.String, "SurfaceForms": pl.List(pl.String)}))


def is_named_as_behaviors(file: InputFile) -> bool:
    return bool(re.search(r"behaviou?rs.*\.(tsv|csv|txt)$", file.name))


def is_behaviors(file: InputFile, rules: ColumnRules) -> bool:
    """A file of that name is the user's own log if its header has a column for one article a row."""
    return is_named_as_behaviors(file) and not rules.has("news_id", header_of(file, rules))


def is_news(file: InputFile, rules: ColumnRules, beside_behaviors: bool = False) -> bool:
    """Whether to read a file by MIND's order of columns, and not by a header of its own."""
    header = header_of(file, rules)
    if header and (len(header) < len(NEWS_FIELDS) or not rules.has("title", [header[_TITLE_PLACE]])):
        return False
    return _has_entity_lists(file) or (beside_behaviors and file.name == "news.tsv" and not header)


def _has_entity_lists(file: InputFile) -> bool:
    """Whether a file has MIND's eight columns, which end in two JSON lists."""
    start = file.start().lower()
    rows = [row.rstrip().split(b"\t") for row in start.splitlines()[:20]]
    return any(len(row) >= 8 and row[6].lstrip(b'"')[:1] == b"[" for row in rows) and b"\ttags" not in start[:200]


def _rows(file: InputFile, first_line: int, block: bytes, names: Sequence[str]) -> pl.DataFrame:
    """The fields of each line that is not blank, with its number in `line`. Quotes are ordinary text."""
    if first_line == 1 and is_web_page(block[:512]):
        raise InputError(f"{file} is a web or error page, not a table. {MIND_HOME}")
    if names != NEWS_FIELDS and b"\t" not in block:  # saved as CSV; no field of this file holds a comma
        block = block.replace(b";" if b";" in block else b",", b"\t")
    try:
        lines = pl.scan_lines(block, name="text", row_index_name="line", row_index_offset=first_line)
        fields = pl.col("text").str.strip_chars_end("\r").str.split("\t")
        rows = lines.filter(pl.col("text").str.contains(r"\S")).select("line", fields=fields).collect()
    except pl.exceptions.ComputeError:
        decode(file, block, first_line)
        raise
    rows = rows[_heading(rows["fields"]) if first_line == 1 else 0 :]
    odd = rows.filter(pl.col("fields").list.len() != len(names))
    spare = pl.col("fields").list.slice(len(names)).list.join("").str.strip_chars()
    wrong = odd.filter((pl.col("fields").list.len() < len(names)) | (spare != ""))
    if wrong.height:
        line, found = wrong.row(0)
        others = "the lines above have" if names == _UNTIMED_FIELDS else "MIND has"
        cause = f"it has {len(found)} tab-separated fields where {others} {len(names)}."
        if names == BEHAVIOR_FIELDS and len(found) == 4 and found[0].startswith("U"):
            cause += f" This looks like the early format without impression ids; the current {MIND_HOME}"
        elif names == BEHAVIOR_FIELDS and len(found) == 4:
            cause += " They are the impression, user, time, history and candidates. Is the time missing?"
        raise at_line(file, line, cause)
    return rows.select("line", *(pl.col("fields").list.get(place).alias(name) for place, name in enumerate(names)))


def _heading(rows: pl.Series) -> int:
    """How many rows a spreadsheet put above the data: a header, and any titles above that."""
    for count, fields in enumerate(rows.head(30).to_list(), 1):
        if sum(bool(field.strip()) for field in fields) > 2:
            named = re.search("(?i)time|date|history", fields[2]) or re.search("(?i)title", "".join(fields[3:4]))
            return count if named and not re.search(r"\d", fields[0]) else 0
    return 0


def read_news(file: InputFile) -> pl.DataFrame:
    parts = [_rows(file, line, block, NEWS_FIELDS) for line, block in file.blocks()]
    if not sum(map(len, parts)):
        raise InputError(f"{file} is empty.")
    rows = pl.concat(parts)
    if rows["in_title"].str.starts_with('"[').any() or rows["in_abstract"].str.starts_with('"[').any():
        # Only a spreadsheet quotes the JSON columns, and then it has quoted the others in the same way.
        inner = pl.col(NEWS_FIELDS).str.replace(r'^"(.*)"$', "$1")
        rows = rows.with_columns(inner.str.replace_all('""', '"', literal=True))
    rows = rows.with_columns(pl.col("news_id", "category", "subcategory").str.strip_chars())
    nameless = rows.filter(pl.col("news_id") == "")["line"]
    if len(nameless):
        raise at_line(file, nameless[0], "the article has no id.")
    entities = pl.concat_list(_entities(file, rows, "in_title"), _entities(file, rows, "in_abstract"))
    return as_news(rows.with_columns(entities=entities))


def _entities(file: InputFile, rows: pl.DataFrame, column: str) -> pl.Series:
    text = rows[column].str.strip_chars().replace("", "[]")
    try:
        found = text.str.json_decode(_ENTITIES)
    except pl.exceptions.ComputeError:
        if rows.height == 1:
            raise at_line(file, rows["line"][0], "the entities are not MIND's JSON list.") from None
        half = rows.height // 2
        return pl.concat([_entities(file, rows[:half], column), _entities(file, rows[half:], column)])
    field = pl.element().struct.field
    mentions = field("SurfaceForms").list.head(100 if column == "in_title" else 0)
    return found.list.eval(pl.struct(id=field("WikidataId"), label=field("Label"), title_mentions=mentions))


@dataclass(frozen=True)
class _MadeUpTimes:
    """For a file without times: its lines are spread evenly over some days, in their order."""

    fields: Sequence[str]
    days: range
    lines: int

    def of(self, lines: pl.Series) -> pl.Series:
        seconds = (lines.cast(pl.Int64) - 1) * (len(self.days) * ages.DAY) // self.lines
        return (seconds + _MADE_UP_START + self.days.start * ages.DAY).cast(pl.String)


def _made_up_times(file: InputFile) -> _MadeUpTimes | None:
    """None unless the first lines all lack the time, or leave it empty."""
    start = file.start().decode(errors="ignore")
    lines = [line for line in start.splitlines()[:20] if re.search(r"-[01]\b", line)]
    if len(lines) > 1 and not start.endswith("\n"):
        lines.pop()  # it may be cut off
    rows = [re.split("\t" if "\t" in line else "[,;]", line.rstrip()) for line in lines]
    if not rows or any(re.search(_TIME_LIKE, field) for row in rows for field in row[1:3]):
        return None
    fields: Sequence[str]
    if all(len(row) == len(_UNTIMED_FIELDS) for row in rows):
        fields = _UNTIMED_FIELDS
    elif all(len(row) == len(BEHAVIOR_FIELDS) and not row[2].strip() for row in rows):
        fields = BEHAVIOR_FIELDS
    else:
        return None
    progress.note(
        f"{file} has no times, so it is split in the order of its lines. Its dates are made up: "
        "do not trust models or figures that depend on time."
    )
    count = max(line + block.rstrip().count(b"\n") for line, block in file.blocks())
    return _MadeUpTimes(fields, _made_up_days(file), count)


def _made_up_days(file: InputFile) -> range:
    """A file of one split, such as `MINDsmall_dev/behaviors.tsv`, gets that split's days."""
    folder_ending = re.split(r"[\W_]", file.path.absolute().parent.name.removesuffix(".zip"))[-1]
    for name in (file.name, folder_ending):
        for split, days in _DAYS_OF_SPLITS.items():
            if holds_word(name, split):
                return days
    return _MADE_UP_DAYS


def read_behaviors(file: InputFile, source: str, catalogue: Catalogue) -> Iterator[Logs]:
    made_up = _made_up_times(file)

    def parse(first_line: int, block: bytes) -> tuple[int, Logs, pl.Series]:
        rows = _rows(file, first_line, block, made_up.fields if made_up else BEHAVIOR_FIELDS)
        if made_up:
            rows = rows.with_columns(time=made_up.of(rows["line"]))
        return len(block), *_logs(file, source, rows)

    with progress.task(f"Reading {source}", file.size) as advance:
        for size, logs, ids in in_threads(parse, file.blocks(), workers=2):
            if logs.heads.height:
                numbers = catalogue.numbers(ids)
                history = replace(logs.history, articles=numbers.take(logs.history.articles))
                yield replace(
                    logs, history=history, candidates=logs.candidates.like(numbers.take(logs.candidates.values))
                )
            advance(size)


def _logs(file: InputFile, source: str, rows: pl.DataFrame) -> tuple[Logs, pl.Series]:
    """Logs whose articles are places in a list of ids, and that list."""
    refuse = partial(_refuse, file, rows["line"])
    rows = rows.with_columns(pl.col(BEHAVIOR_FIELDS).str.strip_chars(' "'))
    for name in ("source_id", "user_id", "time", "candidates"):
        refuse((rows[name] == "").to_numpy(), f"the field {name.replace('source', 'impression')} is empty.")
    history, read = _split(rows["history"])
    candidates, marked = _split(rows["candidates"])
    refuse(candidates.lengths > limits.CANDIDATES, f"it has more candidates than the limit of {limits.CANDIDATES:,}.")
    has_label, clicked = (marked.str.contains(ending).to_numpy() for ending in (".-[01]$", ".-1$"))
    counts = candidates.lengths if has_label.all() else candidates.like(has_label[candidates.values]).sums()
    refuse(
        (counts > 0) & (counts < candidates.lengths),
        "some candidates end in -0 or -1 and others do not. Is the line cut off?",
    )
    shown = marked.str.head(-2).zip_with(pl.Series(has_label), marked)
    time = parse_times(rows["time"], lambda row, cause: at_line(file, rows["line"][row], cause), month_first=True)
    heads = rows.select(pl.lit(source).alias("source"), "source_id", "user_id", time=time, labelled=counts > 0)
    logs = Logs(
        heads, Histories.of(history), candidates.like(candidates.values + len(read)), clicked.take(candidates.values)
    )
    return logs, pl.concat([read, shown])


def _refuse(file: InputFile, lines: pl.Series, wrong: np.ndarray, cause: str) -> None:
    if wrong.any():
        raise at_line(file, lines[int(wrong.argmax())], cause)


def _split(text: pl.Series) -> tuple[Ragged, pl.Series]:
    """Each row's words as places among the distinct words, and those. All further work is once a distinct word."""
    lists = pc.ascii_split_whitespace(text.replace("", None).to_arrow())
    words = lists.flatten().dictionary_encode()
    return Ragged.from_lengths(words.indices.to_numpy(), np.diff(lists.offsets)), pl.Series(words.dictionary)


def read_entity_vectors(file: InputFile) -> pl.DataFrame:
    rows = [line.split() for line in decode(file, file.read()).splitlines() if line.strip()]
    try:
        vectors = np.array([row[1:] for row in rows], np.float32).reshape(len(rows), -1)
    except ValueError:
        raise InputError(f"{file} is empty or cut off: each line needs an id and as many numbers.") from None
    return pl.DataFrame({"id": [row[0] for row in rows], "vector": vectors})
