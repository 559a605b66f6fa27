"""The numba evaluators see row-major doubles, whatever they are given."""

import numpy as np
import pytest

import cfperf_kernels as kernels
from cfperf_kernels.forms import rates, sinr
from cfperf_kernels.ops.sinr import convert_links

LAYOUTS = {
    "plain": lambda x: x,
    "column-major": np.asfortranarray,
    "reversed": lambda x: np.ascontiguousarray(x[..., ::-1])[..., ::-1],
    "padded": lambda x: np.concatenate([x, x], -1)[..., : x.shape[-1]],
    "swapped bytes": lambda x: x.astype(x.dtype.newbyteorder()),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("aps", "users"), [(1, 1), (3, 5), (131, 9)])
def test_sinr_matches_the_reference(layout, dtype, aps, users):
    rng, arrange = np.random.default_rng(aps), LAYOUTS[layout]
    gain, power = rng.random((2, 1, aps, users), dtype), rng.random((3, aps, users), dtype)
    pilots, serving = rng.integers(3, size=(3, users)), rng.random((aps, users)) < 0.8
    exact = kernels.Links(
        gain.astype(float), None, 0.5, rng.random(aps), 4, 2, pilots, None, serving
    )
    given = exact._replace(gain=arrange(gain), pilots=arrange(pilots), serving=arrange(serving))
    exact = convert_links(exact, exact.gain)
    np.testing.assert_allclose(
        kernels.downlink_sinr(given, arrange(power), threads=2),
        sinr.downlink_sinr(exact, np.sqrt(power, dtype=float)),
        rtol=1e-12,
    )
    np.testing.assert_allclose(
        kernels.uplink_sinr(given, arrange(power[:, 0])),
        sinr.uplink_sinr(exact, power[:, 0].astype(float)),
        rtol=1e-12,
    )


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [np.complex64, np.complex128])
@pytest.mark.parametrize(("antennas", "own"), [(1, 1), (2, 1), (3, 2), (2, 5)])
def test_rates_match_the_reference(layout, dtype, antennas, own):
    rng, arrange = np.random.default_rng(own), LAYOUTS[layout]
    h, precoder = (
        (rng.normal(size=(*shape, 2)) @ [1, 1j]).astype(dtype)
        for shape in ((2, 1, 3, antennas, 4, 2), (5, 4, 2, 3 * own))
    )
    noise = np.array([0.5, 1, 2])
    np.testing.assert_allclose(
        kernels.rates(arrange(h), noise, arrange(precoder)),
        rates.rates(h.astype(complex), noise, precoder.astype(complex)),
        rtol=1e-11,
    )


def test_threads_share_a_large_batch():
    rng = np.random.default_rng(0)
    links = kernels.Links(rng.random((3000, 30, 6)), None, 1, 1, 1, pilots=np.arange(6) % 4)
    one, two = (kernels.downlink_sinr(links, links.gain, threads=n) for n in (1, 2))
    np.testing.assert_array_equal(one, two)
