import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rnnverify.layouts import LAYOUTS, Batch, convert

seeded = settings(derandomize=True, deadline=None, database=None)
any_lengths = st.lists(st.integers(0, 6), max_size=20)


def in_every_layout(lengths, steps, marker):
    padded, rows = np.full((steps, len(lengths), 2), marker), []
    for step in range(steps):
        for sequence in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
            if step < lengths[sequence]:
                padded[step, sequence] = step, sequence
                rows.append((step, sequence))
    return {
        "packed": np.array(rows, float).reshape(-1, 2),
        "seq_major": padded,
        "batch_major": padded.swapaxes(0, 1),
    }


@seeded
@given(any_lengths, st.integers(0, 2), st.sampled_from(LAYOUTS), st.sampled_from(LAYOUTS))
def test_conversions_and_round_trips(lengths, spare_steps, source, target):
    if source == target == "packed":
        lengths = sorted(lengths, reverse=True)
    steps = max(lengths, default=0) + spare_steps
    start, expected = (
        in_every_layout(lengths, steps, np.nan)[source],
        in_every_layout(lengths, steps, -7.0)[target],
    )
    converted = convert(start, lengths, source, target, steps=steps, padding=-7)
    np.testing.assert_array_equal(converted, expected, strict=True)
    assert not np.shares_memory(converted, start)
    np.testing.assert_array_equal(
        convert(converted, lengths, target, source, steps=steps, padding=np.nan), start
    )


@seeded
@given(any_lengths)
def test_states_follow_a_stable_sort(lengths):
    batch, states = Batch(tuple(lengths), 6, "seq_major"), np.arange(len(lengths)).reshape(1, -1, 1)
    ranked = batch.sort_states(states)
    assert ranked.ravel().tolist() == sorted(range(len(lengths)), key=lambda index: -lengths[index])
    np.testing.assert_array_equal(batch.unsort_states(ranked), states)


def test_no_lengths_means_every_step():
    x = np.arange(24.0).reshape(3, 4, 2)
    np.testing.assert_array_equal(convert(x, None, "batch_major", "packed"), x.swapaxes(0, 1).reshape(12, 2))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((5, 2)), [3, 1], "packed", "seq_major"), "4 rows"),
        ((np.ones((4, 2)), None, "packed", "seq_major"), "lengths is needed"),
        ((np.ones((2, 2, 1)), [3, 1], "seq_major", "packed"), "must not exceed"),
        ((np.ones((2, 2, 1)), [1, 1], "seq_major", "pakced"), "did you mean 'packed'"),
    ],
)
def test_wrong_conversions_are_refused(arguments, message):
    with pytest.raises(ValueError, match=message):
        convert(*arguments)
