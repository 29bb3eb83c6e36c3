import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.core import folding

TEXTS = st.text("aAéÉe\u0301’'Ｏﬁłßİıςά한\u00ad\u200d स्", max_size=8)


@pytest.mark.parametrize("step", ["normalise", "fold", "fold_category", "visible", "without_accents"])
@given(TEXTS)
def test_a_text_and_a_column_are_folded_alike(step, text):
    assert getattr(folding, f"{step}_column")(pl.Series([text])).item() == getattr(folding, step)(text)
