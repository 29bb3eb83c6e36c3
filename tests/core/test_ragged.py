import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from dnrcli.core.ragged import Ragged, compact, spans
from dnrcli.models.neural.training.samples import ListNegatives
from dnrcli.models.plus.features.decay import DecayedCounts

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
    wanted = Ragged.from_lists([[2, 0]] * len(lists))
    starts = rows.offsets.tolist()
    expected = [starts[n] + row.index(value) if value in row else -1 for n, row in enumerate(lists) for value in (2, 0)]
    assert rows.find(wanted).tolist() == expected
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
    samples = ListNegatives(labels.with_values(np.arange(len(clicked))), clicked, 4)
    assert len(samples.rows) == sum(sum(row) for row in lists if not all(row))
    for click, *others in samples.draw(np.arange(len(samples.rows)), np.random.default_rng(seed)):
        assert clicked[click]
        assert not clicked[others].any()
        assert (row_of[others] == row_of[click]).all()
        assert len(set(others)) == min(4, lists[row_of[click]].count(False))


@given(st.lists(st.tuples(st.integers(0, 10**5), st.integers(0, 2)), max_size=12), st.integers(0, 12))
def test_decayed_counts_follow_their_definition_in_any_order_and_grouping(events, cut):
    times, items = np.array(events, int).reshape(-1, 2).T.copy()
    counts, logs = DecayedCounts(range(3), [7200, 100]), np.zeros((2, 3))
    counts.add(items[:cut], times[:cut])
    counts.add(items[cut:], times[cut:])
    counts.logs(np.arange(3), np.full(3, 10**5), 1e-9, logs)
    for row, half_life in enumerate((7200, 100)):
        np.testing.assert_allclose(
            np.exp(logs[row]), np.bincount(items, 0.5 ** ((10**5 - times) / half_life), 3) + 1e-9
        )
