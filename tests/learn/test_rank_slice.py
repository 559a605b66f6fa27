"""The arithmetic of sharing a batch. `tests/cluster` runs it on real processes."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfperf.learn.parallel import RANK_SLICE, RankSlice, SingleProcessGroup
from support.gradients import CASES, compute_first_step, compute_relative_error
from support.toy_task import TOY


@settings(derandomize=True, max_examples=50)
@given(st.integers(1, 20), st.integers(0, 200))
def test_rank_slices_cover_batch_evenly(ranks, extra):
    batch, rank_slices = (
        list(range(ranks + extra)),
        [RankSlice(rank, ranks) for rank in range(ranks)],
    )
    parts = [batch[rank_slice.get_slice(len(batch))] for rank_slice in rank_slices]
    assert [sample for part in parts for sample in part] == batch
    assert max(map(len, parts)) - min(map(len, parts)) <= 1
    assert [rank_slice.weight for rank_slice in rank_slices] == [
        len(part) / len(batch) for part in parts
    ]


def test_one_process_takes_the_full_batch():
    assert TOY.task().share(7) == slice(0, 7)


def test_rank_slices_that_cannot_be_weighted_raise_error():
    with pytest.raises(ValueError, match="batch of 2 is too small for 3"):
        RankSlice(0, 3).get_slice(2)
    rank_slice = RankSlice(0, 2)
    assert (rank_slice.get_slice(4), rank_slice.get_slice(6)) == (slice(0, 2), slice(0, 3))
    with pytest.raises(ValueError, match="6 and 5 in one step"):
        rank_slice.get_slice(5)


@pytest.mark.parametrize("case", CASES)
def test_gradients_of_uneven_rank_slices_add_up(case, monkeypatch):
    _, expected = compute_first_step(case, 5)
    total, backward = dict.fromkeys(expected, 0), SingleProcessGroup.backward
    for rank_slice in (RankSlice(0, 2), RankSlice(1, 2)):

        def as_rank(*arguments, rank_slice=rank_slice):
            token = RANK_SLICE.set(rank_slice)
            try:
                return backward(*arguments)
            finally:
                RANK_SLICE.reset(token)

        monkeypatch.setattr(SingleProcessGroup, "backward", as_rank)
        for name, gradient in compute_first_step(case, 5)[1].items():
            total[name] = total[name] + rank_slice.weight * gradient
    assert compute_relative_error(total, expected) < 1e-5
