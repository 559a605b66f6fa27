import copy
import dataclasses
import math
import subprocess
import sys

import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from cfperf import sim
from support.cascade_reference import distance, normal

GEOMETRY = {"wavelength": 0.01, "gap": 0.03}
LINE = sim.line_array(2, spacing=0.005, distance=0.02)


def create_stack(shape=(4, 5), layers=3, **options):
    return sim.Stack(shape, layers, **GEOMETRY | options)


def sample_inputs(stack, seed=0):
    rng = np.random.default_rng(seed)
    return rng.uniform(-7, 7, stack.phase_shape), normal(rng, 2, *stack.shape)


def run_python(code):
    return subprocess.run(
        [sys.executable, "-c", code], check=True, capture_output=True, text=True
    ).stdout


@pytest.fixture
def use_float64_default():
    torch.set_default_dtype(torch.float64)
    yield
    torch.set_default_dtype(torch.float32)


@pytest.mark.usefixtures("use_float64_default")
@pytest.mark.parametrize(
    ("shape", "pitch"), [((10, 10), 0.005), ((7, 12), 0.003), ((33, 21), 0.005)]
)
def test_matches_torchoptics(isa, shape, pitch):
    import torchoptics

    stack = create_stack(shape, 4, pitch=pitch)
    phases, field = (torch.tensor(x, requires_grad=True) for x in sample_inputs(stack))
    reference_field = torchoptics.Field(field, wavelength=stack.wavelength, spacing=pitch)
    for layer, angles in enumerate(phases):
        if layer:
            reference_field = reference_field.propagate_to_z(
                layer * stack.gap, propagation_method="DIM"
            )
        reference_field = reference_field.modulate(torch.exp(-1j * angles))
    actual, expected = (
        (out, *torch.autograd.grad(out.real.pow(3).sum(), (phases, field)))
        for out in (stack.propagate(phases, field), reference_field.data)
    )
    assert max(map(distance, actual, expected)) < 1e-12


def test_gradcheck_from_antenna_to_antenna():
    stack = create_stack((3, 4), efficiency=0.8)
    phases = torch.tensor(sample_inputs(stack)[0], requires_grad=True)
    signal = torch.tensor(normal(np.random.default_rng(1), 3, 2), requires_grad=True)

    def compute_received_signal(phases, signal):
        return stack.to_antennas(stack.propagate(phases, stack.from_antennas(signal, LINE)), LINE)

    assert torch.autograd.gradcheck(compute_received_signal, (phases, signal))


def test_antennas_on_the_grid_act_as_one_more_layer():
    stack = create_stack()
    field = sample_inputs(stack)[1]
    antennas = np.pad(stack.positions.reshape(-1, 2), [(0, 0), (0, 1)], constant_values=stack.gap)
    propagated = create_stack(layers=2).propagate(np.zeros((2, 4, 5)), field)
    assert distance(stack.to_antennas(field, antennas), propagated.reshape(2, -1)) < 1e-13
    assert distance(stack.from_antennas(field.reshape(2, -1), antennas), propagated) < 1e-13


def test_columns_run_along_x():
    np.testing.assert_allclose(create_stack((2, 3)).positions[0, 0], [-0.005, -0.0025])
    np.testing.assert_allclose(create_stack((2, 3)).positions[0, 2], [0.005, -0.0025])


def test_free_space_formula_matches_the_closed_form():
    stack = create_stack((1, 2), 2, formula=sim.free_space, pitch=0.04)
    out = stack.propagate(np.zeros((2, 1, 2)), [[1, 0]])
    np.testing.assert_allclose(out, [[1 / (12 * np.pi), 1 / (20 * np.pi)]], atol=1e-15)


def test_efficiency_applies_to_each_layer():
    arguments = sample_inputs(create_stack())
    lossy, ideal = (
        create_stack(efficiency=0.81).propagate(*arguments),
        create_stack().propagate(*arguments),
    )
    assert distance(lossy, 0.9**3 * ideal) < 1e-14


def test_quantised_phases_pass_gradients_straight_through():
    stack = create_stack(levels=4)
    phases, field = sample_inputs(stack)
    quantized = stack.wrap(phases)
    assert set(quantized.ravel() / (math.pi / 2)) == {0, 1, 2, 3}
    assert abs(np.angle(np.exp(1j * (quantized - phases)))).max() <= math.pi / 4
    assert (
        distance(stack.propagate(phases, field), create_stack().propagate(quantized, field)) < 1e-14
    )
    gradients = []
    for current_stack, angles in (stack, phases), (create_stack(), quantized):
        angles = torch.tensor(angles, requires_grad=True)
        gradients += torch.autograd.grad(current_stack.propagate(angles, field).real.sum(), angles)
    assert distance(*gradients) < 1e-14


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_wrapped_phases_are_below_two_pi(dtype):
    wrapped = create_stack((1, 4), 1).wrap(np.array([[[-1e-20, -1, 7, math.tau]]], dtype))
    np.testing.assert_allclose(wrapped[0, 0], [0, math.tau - 1, 7 - math.tau, 0], atol=1e-6)


@settings(max_examples=30, derandomize=True, deadline=None, database=None)
@given(st.integers(1, 24), st.integers(1, 24), st.integers(1, 5), st.floats(0.02, 1))
def test_an_accepted_stack_is_passive(rows, columns, layers, gap):
    stack = create_stack((rows, columns), layers, gap=gap)
    phases, field = sample_inputs(stack)
    growth = np.linalg.norm(stack.propagate(phases, field)) / np.linalg.norm(field)
    assert growth <= 1.05 ** (layers - 1) * (1 + 1e-12)


@pytest.mark.parametrize(("gap", "norm"), [(0.005, 1.15), (0.0025, 1.72)])
def test_amplifying_gap_requires_allow_gain(gap, norm):
    with pytest.raises(ValueError, match=f"gap of {gap} m .* {norm} times.*allow_gain"):
        create_stack((10, 10), gap=gap)
    assert create_stack((10, 10), gap=gap, allow_gain=True).gap_norm() == pytest.approx(
        norm, abs=0.005
    )


def test_stack_has_value_semantics():
    assert {create_stack([4.0, 5]), copy.deepcopy(create_stack())} == {create_stack()}
    assert dataclasses.replace(create_stack(), layers=2) == create_stack(layers=2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: create_stack(10), r"shape must be \(rows, columns\)"),
        (lambda: create_stack((0, 3)), "shape must be at least 1"),
        (lambda: create_stack((10**6, 10**6)), "too large"),
        (lambda: create_stack(layers=0), "layers must be at least 1"),
        (lambda: create_stack(layers=10**9), "layers must be at most"),
        (lambda: create_stack(wavelength=-1), "wavelength must be"),
        (lambda: create_stack(gap=math.nan), "gap must be"),
        (lambda: create_stack(gap=None), "gap must be"),
        (lambda: create_stack(pitch=0), "pitch must be"),
        (lambda: create_stack(efficiency=1.5), "efficiency"),
        (lambda: create_stack(levels=1), "levels must be at least 2"),
        (lambda: create_stack(formula=lambda r, *_: r / 0), "formula's result must be finite"),
        (lambda: create_stack(formula=lambda *_: 1), "formula gave shape"),
        (
            lambda: create_stack().propagate(np.ones((2, 4, 5)), np.ones((4, 5))),
            "layer=3, row=4, column=5",
        ),
        (lambda: create_stack().propagate(np.ones((3, 4, 5)), np.ones(20)), "field has shape"),
        (lambda: create_stack().link([1, 2, 3]), "antennas must be positions"),
        (lambda: create_stack().link([[0, 0, -1]]), "must be positive"),
        (lambda: create_stack().link(torch.ones(1, 3, requires_grad=True)), "detach"),
        (lambda: create_stack().from_antennas(np.ones(3), LINE), "antenna=2"),
        (lambda: create_stack().to_antennas(np.ones((5, 4)), LINE), "row=4, column=5"),
        (lambda: sim.nn.StackLayer(create_stack(), np.ones((4, 5))), "phases has shape"),
    ],
)
def test_invalid_arguments_raise(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_training_focuses_the_field():
    stack = create_stack((9, 9))
    layer = sim.nn.StackLayer(stack, sample_inputs(stack)[0].astype(np.float32))
    optimiser = torch.optim.Adam(layer.parameters(), 0.2)
    for _ in range(100):
        optimiser.zero_grad()
        (-layer(torch.ones(9, 9))[2, 6].abs()).backward()
        optimiser.step()
    power = abs(stack.propagate(layer.wrapped_phases(), np.ones((9, 9)))) ** 2
    assert power[2, 6] > 10 * np.median(power)
    assert power.argmax() == 2 * 9 + 6
    assert list(copy.deepcopy(layer).state_dict()) == ["phases"]


def test_the_layer_compiles_into_one_graph():
    layer = sim.nn.StackLayer(create_stack(levels=8))
    field = torch.ones(2, 4, 5)
    assert torch.equal(
        torch.compile(layer, backend="aot_eager", fullgraph=True)(field), layer(field)
    )


def test_fit_does_not_import_torch():
    code = """
import sys
from cfperf import sim
sim.fit(sim.Stack((1, 2), 2, wavelength=1, gap=2), [[1, 0], [0, 1]])
print("torch" in sys.modules)
"""
    assert run_python(code) == "False\n"


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_large_stack_trains_in_under_a_gibibyte():
    code = """
import torch
from cfperf import sim
layer = sim.nn.StackLayer(sim.Stack((128, 128), 8, wavelength=0.01, gap=0.1))
optimiser = torch.optim.Adam(layer.parameters())
for _ in range(3):
    layer(torch.ones(64, 128, 128))[:, 0, 0].abs().sum().backward()
    optimiser.step()
print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0])
"""
    assert int(run_python(code)) < 2**20  # KiB
