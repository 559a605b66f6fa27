import numpy as np
import pytest
import torch

from cfperf.sim import Stack
from cfperf.sim.channels import (
    SCATTERER_AREA,
    ScatteredLink,
    Scatterers,
    line_offsets,
    stack_offsets,
)
from cfperf.sim.nn import MINN

WAVELENGTH, ORIGIN = 0.01, np.array([0.0, 0.0, 4.0])


def link(offsets, origin=ORIGIN, **options):
    return ScatteredLink(
        Scatterers.draw(20, 0),
        origin,
        offsets,
        wavelength=WAVELENGTH,
        receive_antennas=8,
        **options,
    )


def test_factors_match_rays_traced_from_element_to_element():
    """Far from the scatterers, plane waves differ from exact path lengths only by curvature."""
    scatterers = Scatterers([[900, 300, 40], [500, -700, -200]], [1 - 2j, 0.5j])
    offsets = stack_offsets(Stack((2, 3), 1, wavelength=WAVELENGTH, gap=0.1))
    position = np.array([100.0, 50, 1])
    actual = ScatteredLink(scatterers, ORIGIN, offsets, wavelength=WAVELENGTH, receive_antennas=3)
    antennas, expected = position + line_offsets(3, WAVELENGTH / 2), 0
    for point, gain in zip(scatterers.positions, scatterers.gains, strict=True):
        path = np.add.outer(
            *(np.linalg.norm(point - e, axis=1) for e in (antennas, ORIGIN + offsets))
        )
        expected += gain * WAVELENGTH / (4 * np.pi * path) * np.exp(2j * np.pi * path / WAVELENGTH)
    np.testing.assert_allclose(actual.matrix(position), expected / np.sqrt(2), rtol=1e-4)


def test_only_the_carrier_phase_changes_within_wavelength():
    positions = [[10, 1, 1], [10.004, 1, 1]]
    for carrier_phase, least, most in ((False, 0, 0.05), (True, 0.5, 2)):
        here, there = link(line_offsets(4, 0.005), carrier_phase=carrier_phase).matrix(positions)
        assert least < np.linalg.norm(here - there) / np.linalg.norm(here) < most


def test_scatterers_follow_their_distribution_and_extend_each_other():
    many, few = Scatterers.draw(20_000, 1), Scatterers.draw(5, 1)
    np.testing.assert_allclose(
        [many.positions.min(0), many.positions.max(0)], SCATTERER_AREA, atol=0.01
    )
    moments = [many.gains.mean(), (many.gains**2).mean(), (abs(many.gains) ** 2).mean()]
    np.testing.assert_allclose(moments, [0, 0, 1], atol=0.03)
    np.testing.assert_array_equal(few.gains, many.gains[:5])


def test_layout_never_changes():
    """Stored weights name their scatterers only by a seed."""
    np.testing.assert_allclose(
        Scatterers.draw(1, 0).positions, [[16.2870805, -2.3021329, 0.1638941]]
    )


def test_invalid_positions_raise_error():
    channel = link(line_offsets(4, 0.005))
    for positions, message in (
        ([1, 2], "xyz=3"),
        ([1, np.nan, 2], "must be finite"),
        (channel.scatterers.positions[3], "coincide with a scatterer"),
    ):
        with pytest.raises(ValueError, match=message):
            channel.matrix(positions)


def test_published_channel_is_the_corrected_equation_6():
    settings = {"gap": 0.1, "feed": "far", "feed_distance": 0.5, "transmit_antennas": 3}
    model = MINN(shape=(3, 4), layers=2, direct_path=True, carrier_phase=False, **settings)
    offsets = stack_offsets(model.layer.stack)
    r = np.hypot(np.linalg.norm(offsets[:, None] - offsets, axis=-1), 0.1)
    psi = WAVELENGTH**2 / 4 * 0.1 / r**2 * (1 / (2 * np.pi * r) - 1j / WAVELENGTH)
    psi = psi * np.exp(2j * np.pi * r / WAVELENGTH)
    first, second = (np.diag(np.exp(-1j * layer.ravel())) for layer in model.layer.wrapped_phases())
    feed = np.full((12, 3), WAVELENGTH / (4 * np.pi * 0.5))
    position = [12.0, -2.0, 1.5]
    leaving = link(offsets, (0.6, 0, 4), carrier_phase=False).matrix(position)
    direct = link(line_offsets(3, 0.005), carrier_phase=False).matrix(position)
    actual = model.air(torch.tensor(position)).detach().numpy()
    through_stack = leaving @ second @ psi @ first @ feed
    assert np.linalg.norm(actual - direct - through_stack) < 1e-3 * np.linalg.norm(through_stack)
