import polars as pl
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.datasets.word_lists import split_into_words


@given(st.lists(st.text("ab é字-", max_size=20), max_size=8), st.integers(0, 3))
def test_rows_are_split_as_python_splits_them(rows, skipped):
    places, words = split_into_words(pl.Series(rows, dtype=pl.String)[skipped:])
    found = [words.gather(places[row]).to_list() for row in range(len(places))]
    assert found == [row.split() for row in rows[skipped:]]
