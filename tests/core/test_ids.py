import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.core import ids
from dnrcli.core.ids import UNKNOWN, Ids


@pytest.mark.parametrize("few", [0, 3])
@given(batches=st.lists(st.lists(st.none() | st.text("abé", max_size=2), max_size=8), max_size=5))
def test_ids_are_numbered_as_they_arrive_in_batches_of_any_size(few, batches):
    known = Ids()
    model = {}
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ids, "_FEW_IDS", few)
        for batch in batches:
            expected = [UNKNOWN if name is None else model.setdefault(name, len(model)) for name in batch]
            assert known.add(pl.Series(batch, dtype=pl.String)).tolist() == expected
            assert known.names.to_list() == list(model)
