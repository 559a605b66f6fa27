"""Run each solver on a seeded batch of edge cases, and assert that the solution is valid."""

from functools import partial

from cfperf import beamforming, power
from support import edge_cases
from support.validity import assert_valid_allocation, assert_valid_precoder


def _check_power_solver(method, link, objective, seed, drop_count):
    net, weights = edge_cases.generate_networks(seed, drop_count)
    options = {"objective": objective, "weights": weights}
    result = power.solve(net, method, link=link, **options)
    assert_valid_allocation(net, result, link, **options)
    if objective == "max-min" and method != "dual":  # each bound covers both objectives
        certified = power.solve(net, link=link, **options)
        assert (result.upper_bound >= certified.objective).all()
        assert (certified.upper_bound >= result.objective).all()
    return result


def _check_precoder_solver(method, seed, drop_count):
    channel, options = edge_cases.generate_channels(seed, drop_count)
    if method == "sunet":
        channel, options["streams"] = channel.replace(antenna_power=None, total_power=None), 1
    if method == "zf" and channel.users * options["streams"] > channel.aps * channel.ap_antennas:
        return _check_precoder_solver(method, seed + 2**32, drop_count)
    result = beamforming.solve(channel, method, **options)
    assert_valid_precoder(channel, result, options["weights"], tolerance=1e-5)
    return result


SOLVERS = {
    f"{link}:{method}:{objective}": partial(_check_power_solver, method, link, objective)
    for link in ("downlink", "uplink")
    for method in power.METHODS
    for objective in (power.OBJECTIVES if method == "apg" else ["max-min"])
    if (link, method) != ("uplink", "transformer")
} | {
    f"beamforming:{method}": partial(_check_precoder_solver, method)
    for method in beamforming.METHODS
}
