import numpy as np
from dnrcli.models.decay import Decayed
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.core.ragged import Ragged, compact, spans
from dnrcli.models.neural.batches import Clicked

LISTS = st.lists(st.lists(st.integers(0, 3), max_size=4), min_size=1, max_size=8)


def listed(rows):
    return [rows[row].tolist() for row in range(len(rows))]


@given(LISTS, st.data())
def test_ragged_behaves_like_lists(lists, data):
    rows = Ragged.from_lists(lists)
    picks = data.draw(st.lists(st.integers(0, len(lists) - 1)))
    assert listed(rows.take(np.array(picks, int), newest=2)) == [lists[pick][-2:] for pick in picks]
    assert listed(rows.take(slice(1, 4))) == lists[1:4]
    assert listed(rows.where(rows.values > 1)) == [[value for value in row if value > 1] for row in lists]
    assert rows.sums().tolist() == [sum(row) for row in lists]
    assert rows.repeats().tolist() == [place > 0 and row == lists[place - 1] for place, row in enumerate(lists)]
    distinct, first, _ = compact(rows, rows, 4)
    assert distinct[first.values].tolist() == rows.values.tolist()


@given(st.lists(st.integers(0, 9)), st.integers(1, 12))
def test_spans_cover_everything_once_within_the_budget(costs, budget):
    parts = [costs[span] for span in spans(np.array(costs, int), budget)]
    assert [cost for part in parts for cost in part] == costs
    assert all(sum(part) <= budget or len(part) == 1 for part in parts)


@given(st.lists(st.lists(st.booleans(), min_size=1, max_size=9), min_size=1, max_size=6), st.integers(0, 99))
def test_negatives_are_unclicked_and_from_the_same_impression(lists, seed):
    labels = Ragged.from_lists(lists)
    clicked, row_of = labels.values.astype(bool), labels.rows()
    samples = Clicked(labels.like(np.arange(len(clicked))), clicked, 4)
    assert len(samples) == sum(sum(row) for row in lists if not all(row))
    for click, *others in samples.draw(np.arange(len(samples)), np.random.default_rng(seed)):
        assert clicked[click]
        assert not clicked[others].any()
        assert (row_of[others] == row_of[click]).all()
        assert len(set(others)) == min(4, lists[row_of[click]].count(False))


@given(st.lists(st.tuples(st.integers(0, 10**5), st.integers(0, 2)), max_size=12), st.integers(0, 12))
def test_decayed_counts_do_not_depend_on_how_events_are_grouped(events, cut):
    times, items = np.array(sorted(events), int).reshape(-1, 2).T
    counts = Decayed(3, [2.0])
    counts.add(items[:cut], times[:cut])
    counts.add(items[cut:], times[cut:])
    expected = np.bincount(items, 0.5 ** ((10**5 - times) / 7200), 3)
    np.testing.assert_allclose(counts.at(np.arange(3), 10**5)[:, 0], expected)
