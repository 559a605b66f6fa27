"""Attention on a CPU, forward and backward, beside torch's own forms."""

import pytest

from attention_baselines import CASES, build_eager_layers, build_gradient_calls


@pytest.mark.parametrize(("shape", "pair_input", "dtype"), CASES.values(), ids=CASES)
def test_attention(compare_with_baselines, shape, pair_input, dtype):
    calls = build_gradient_calls(build_eager_layers(pair_input), shape, pair_input, dtype, "cpu")
    compare_with_baselines(calls.pop("cfperf"), shape[0], **calls)
