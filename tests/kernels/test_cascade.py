import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cfperf_kernels.forms import cascade as form
from cfperf_kernels.ops.cascade.interface import METHODS, Cascade
from support.cascade_reference import distance, naive, normal, problem

SHAPES = [(1, 1), (1, 7), (6, 1), (2, 2), (3, 4), (8, 8), (9, 11), (17, 13), (15, 29), (70, 3)]
quick = settings(max_examples=40, derandomize=True, deadline=None, database=None)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("shape", SHAPES)
def test_matches_the_definition(isa, shape, method):
    taps, phases, field = problem(shape)
    cascade, exact = Cascade(taps, amplitude=0.9, method=method), naive(taps, phases, field, 0.9)
    assert distance(cascade(phases, field), exact) < 1e-14
    single = cascade(phases.astype(np.float32), field.astype(np.complex64))
    assert single.dtype == np.complex64
    assert distance(single, exact) < 2e-6


@pytest.mark.parametrize("method", ["dense", "mirror"])
@pytest.mark.parametrize("shape", SHAPES[:7])
@pytest.mark.parametrize("layers", [1, 3])
def test_many_fields_go_through_together(isa, shape, method, layers):
    """53 fields are two packs, one pack and some left over."""
    taps, phases, field = problem(shape, layers=layers, own=(2, 1), batch=(2, 53))
    cascade, exact = Cascade(taps, amplitude=0.9, method=method), naive(taps, phases, field, 0.9)
    assert distance(cascade(phases, field), exact) < 1e-14
    assert distance(cascade(phases.astype(np.float32), field.astype(np.complex64)), exact) < 2e-6
    field[1, 20, -1, -1] = np.nan
    with pytest.raises(ValueError, match="field must be finite"):
        cascade(phases, field)


def test_every_length_of_transform(isa):
    for length in [*range(1, 135), 200, 257, 520]:
        for shape in (length, 2), (3, length), (1, length):
            taps, phases, field = problem(shape, layers=2, batch=())
            actual = Cascade(taps, method="fft")(phases, field)
            assert distance(actual, naive(taps, phases, field)) < 1e-14, shape


@pytest.mark.parametrize("hop", [form.dense_hop, form.fft_hop])
@pytest.mark.parametrize("shape", SHAPES)
def test_reference(shape, hop):
    taps, phases, field = problem(shape, own=(2,))
    assert (
        distance(form.cascade(hop(taps, field), phases, field), naive(taps, phases, field)) < 1e-14
    )


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("shape", [(1, 1), (4, 6), (7, 9), (18, 17), (150, 1), (170, 2), (3, 200)])
def test_pullback_matches_differences(isa, shape, method):
    taps, phases, field = problem(shape)
    _, turn, change = problem(shape, seed=1)
    gradient = normal(np.random.default_rng(2), *field.shape)
    _, pullback = Cascade(taps, amplitude=0.9, method=method).compute_vjp(phases, field)
    phase_gradient, field_gradient = pullback(gradient)

    def loss(phases, field):
        return np.vdot(gradient, naive(taps, phases, field, 0.9)).real

    slope = (loss(phases + 1e-6 * turn, field) - loss(phases - 1e-6 * turn, field)) / 2e-6
    assert np.vdot(phase_gradient, turn) == pytest.approx(slope, rel=1e-7)
    assert np.vdot(field_gradient, change).real == pytest.approx(loss(phases, change), rel=1e-12)


@quick
@given(
    st.lists(st.sampled_from([(1, 1), (1, 3), (3, 1), (2, 2)]), max_size=3),
    st.integers(0, 3),
    st.booleans(),
)
def test_batch_axes_broadcast(axes, dropped, from_phases):
    own, batch = (tuple(pair[i] for pair in axes) for i in range(2))
    own, batch = (own[dropped:], batch) if from_phases else (own, batch[dropped:])
    taps, phases, field = problem((3, 2), batch=batch, own=own)
    assert distance(Cascade(taps)(phases, field), naive(taps, phases, field)) < 1e-14


@quick
@given(st.integers(1, 40), st.integers(1, 40), st.integers(1, 5))
def test_reversed_layers_give_the_transpose(rows, columns, layers):
    taps, phases, (a, b) = problem((rows, columns), layers)
    cascade = Cascade(taps)
    assert (b * cascade(phases, a)).sum() == pytest.approx(
        (a * cascade(phases[::-1], b)).sum(), rel=1e-10
    )


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-7), (np.float64, 4e-16)])
def test_phase_shifts_are_accurate_at_any_angle(isa, dtype, tolerance):
    for scale in 1, 100, 7e3, 9e5, 1e30:
        phases = np.random.default_rng(0).uniform(-scale, scale, (1, 30, 30)).astype(dtype)
        actual = Cascade(np.ones((30, 30)))(phases, np.ones((30, 30), dtype))
        assert abs(actual - np.exp(-1j * phases[0].astype(float))).max() < tolerance


def test_threads_agree():
    taps, phases, field = problem((32, 32), batch=(101,))
    (one, back), (three, back_on_three) = (
        Cascade(taps).compute_vjp(phases, field, threads=n) for n in (1, 3)
    )
    np.testing.assert_array_equal(one, three)
    assert distance(back_on_three(field)[0], back(field)[0]) < 1e-14
    np.testing.assert_array_equal(back_on_three(field)[0], back_on_three(field)[0])


def test_strided_real_and_empty_inputs():
    taps, phases, field = problem((5, 5))
    phases, field = phases.mT[::-1], field.real.mT
    assert distance(Cascade(taps)(phases, field), naive(taps, phases, field)) < 1e-14
    out, pullback = Cascade(taps).compute_vjp(phases, field[:0])
    assert out.shape == (0, 5, 5)
    assert not pullback(out)[0].any()


def test_the_method_follows_the_size(isa):
    chosen = [METHODS[Cascade(np.ones((n, n))).get_plan(True).method] for n in (2, 8, 32, 1000)]
    assert chosen == ["dense", "mirror", "fft", "fft"]


@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (12, 9)])
def test_norm(shape):
    taps = problem(shape)[0]
    assert Cascade(taps, amplitude=0.5).norm() == pytest.approx(
        np.linalg.norm(form.matrix(taps), 2), rel=1e-6
    )


def test_pickles_after_use():
    taps, phases, field = problem((4, 4))
    cascade = Cascade(taps)
    out = cascade(phases, field)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(cascade))(phases, field), out)


@pytest.mark.parametrize("method", METHODS[1:])
@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_names_what_is_not_finite(isa, method, bad):
    for index, name in enumerate(["phases", "field"]):
        taps, *arguments = problem((5, 7))
        arguments[index][-1, -1, -1] = bad
        with pytest.raises(ValueError, match=f"{name} must be finite"):
            Cascade(taps, method=method)(*arguments)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Cascade(np.ones(3)), "rows and columns"),
        (lambda: Cascade(np.ones((1, 5000))), "too large"),
        (lambda: Cascade([[np.nan]]), "taps and amplitude must be finite"),
        (lambda: Cascade([[1]], method="lu"), "method must be one of"),
        (
            lambda: Cascade(np.ones((65, 64)), method="dense").get_plan(True),
            "at most 4096 elements",
        ),
        (lambda: Cascade([[1]])(np.ones((0, 1, 1)), [[1]]), "phases has shape"),
        (lambda: Cascade([[1]])([[[1]]], [[1, 2]]), r"field has shape \(1, 2\)"),
        (lambda: Cascade([[1]])(np.ones((2, 1, 1, 1)), np.ones((3, 1, 1))), "does not match"),
        (lambda: Cascade([[1e200]])(np.ones((3, 1, 1)), [[1]]), "overflows complex128"),
    ],
)
def test_invalid_arguments_raise_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
