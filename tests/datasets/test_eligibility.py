"""Which articles a table allows."""

from pathlib import Path

import polars as pl
import pytest

from dnrcli.datasets.eligibility import eligibility, read_eligible
from dnrcli.datasets.gather import gather
from dnrcli.datasets.tables.columns import ColumnRules
from dnrcli.errors import InputError
from tests.support.tables import CLICKS, build, gathered


def table(*cells):
    return "news_id,title,eligible\n" + "".join(f"a{row},Title,{cell}\n" for row, cell in enumerate(cells))


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["x", "", "X"], [True, False, True]),
        (["✔️", "", "x", "1.0"], [True, False, True, True]),
        (["no", "", "FALSE"], [False, None, False]),
        (["Yes", "0"], [True, False]),
    ],
)
def test_a_blank_is_no_among_yes_words_and_never_yes(tmp_path, cells, expected):
    news = gathered(tmp_path, {"news.csv": table(*cells), "stories.csv": "news_id,title\nb,Other\n"}).articles()
    assert news["eligible"].to_list() == [*expected, None]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["yes", "no", ""], "line 4: .*blank"),
        (["", ""], "line 2: .*blank"),
        (["yes", "nein"], "line 3: .*'nein'"),
        (["✓", "x"], "line 3: .*could mean no"),
    ],
)
def test_what_is_unclear_is_refused_with_its_line(tmp_path, cells, message):
    with pytest.raises(InputError, match=message):
        gathered(tmp_path, {"news.csv": table(*cells)})


@pytest.mark.parametrize("word", ["", " ", "maybe", "2"])
def test_an_unknown_word_is_never_yes(word):
    with pytest.raises(ValueError, match="neither yes nor no"):
        eligibility(word)


def test_any_row_can_deny(tmp_path):
    news = gathered(tmp_path, {"news.csv": table("yes"), "news2.csv": table("no")}).articles()
    assert news["eligible"].to_list() == [False]


def test_a_dataset_keeps_the_column(tmp_path):
    dataset = build(tmp_path, {"news.csv": "news_id,title,eligible\n8,A,x\n9,B,\n", "clicks.csv": CLICKS})
    assert pl.read_parquet(dataset.path / "news.parquet")["eligible"].to_list() == [True, False, None]


def test_the_file_follows_the_options_and_the_known_links(tmp_path):
    (tmp_path / "free.csv").write_text("path,free\n/a?utm_source=x,x\n/b,\n/new,x\n")
    known = pl.DataFrame({"news_id": ["1", "2"], "url": ["https://paper.example/a", "https://paper.example/b"]})
    rules = ColumnRules.parse(["news_id=path", "eligible=free"])
    assert read_eligible(tmp_path / "free.csv", rules, known).to_list() == ["1", "/new"]
    gather([], Path(), rules, may_be_empty=True)
