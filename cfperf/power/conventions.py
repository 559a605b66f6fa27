"""Downlink powers in watts, to and from the coefficients that papers use."""

from cfperf.power.evaluation import validate_allocation
from cfperf.power.network import Network
from cfperf.problem import convert_like
from cfperf_kernels.forms.common import root
from cfperf_kernels.forms.sinr import estimate_variance
from cfperf_kernels.ops.sinr import convert_links
from cfperf_kernels.runtime.arrays import Array, get_namespace


def _compute_watts_per_unit(
    net: Network, values: Array, name: str, eta: bool
) -> tuple[Array, Array]:
    values = validate_allocation(net, values, "downlink", name)
    unit = net.antennas * convert_like(net.budget(), values)[..., None]
    return values, unit * estimate_variance(convert_links(net.links(), values)) if eta else unit


def _divide_or_zero(power: Array, unit: Array) -> Array:
    xp = get_namespace(power)
    return xp.where(unit > 0, power / xp.where(unit > 0, unit, 1), 0)


def to_eta(net: Network, power: Array) -> Array:
    """Convert downlink powers to ``η = power / (ap_power · antennas · γ)``.

    These are the power control coefficients of Ngo et al. (2017). γ is the variance of the
    channel estimate, as in `Network`. Where γ or the budget is zero, η is 0.

    Args:
        net: the networks.
        power: ``[..., ap, user]`` in watts.

    Returns:
        η, ``[..., ap, user]``.

    Raises:
        ValueError: if `power` is negative or has the wrong shape, or `net` has no `ap_power`.

    Example:
        >>> from cfperf import power
        >>> net = power.scenario("thesis-c0")
        >>> power.to_eta(net, power.solve(net).power).shape
        (1, 10, 4)
    """
    return _divide_or_zero(*_compute_watts_per_unit(net, power, "power", eta=True))


def from_eta(net: Network, eta: Array) -> Array:
    """Convert η to downlink powers. This is the inverse of `to_eta`.

    Args:
        net: the networks.
        eta: ``[..., ap, user]``.

    Returns:
        ``[..., ap, user]`` in watts.

    Raises:
        ValueError: if `eta` is negative or has the wrong shape, or `net` has no `ap_power`.

    Example:
        >>> from cfperf import power
        >>> net = power.scenario("thesis-c0", drops=4)
        >>> equal = power.solve(net, "equal").power
        >>> bool(abs(power.from_eta(net, power.to_eta(net, equal)) - equal).max() < 1e-12)
        True
    """
    eta, unit = _compute_watts_per_unit(net, eta, "eta", eta=True)
    return eta * unit


def to_mu(net: Network, power: Array) -> Array:
    """Convert downlink powers to ``μ = √(power / (ap_power · antennas))``.

    These are the normalized amplitudes that the published transformer predicts. Where the budget
    is zero, μ is 0.

    Args:
        net: the networks.
        power: ``[..., ap, user]`` in watts.

    Returns:
        μ, ``[..., ap, user]``.

    Raises:
        ValueError: if `power` is negative or has the wrong shape, or `net` has no `ap_power`.

    Example:
        >>> from cfperf import power
        >>> net = power.scenario("thesis-c0")
        >>> power.to_mu(net, power.solve(net).power).shape
        (1, 10, 4)
    """
    return root(_divide_or_zero(*_compute_watts_per_unit(net, power, "power", eta=False)))


def from_mu(net: Network, mu: Array) -> Array:
    """Convert μ to downlink powers. This is the inverse of `to_mu`.

    Args:
        net: the networks.
        mu: ``[..., ap, user]``.

    Returns:
        ``[..., ap, user]`` in watts.

    Raises:
        ValueError: if `mu` is negative or has the wrong shape, or `net` has no `ap_power`.

    Example:
        >>> from cfperf import power
        >>> net = power.scenario("thesis-c0", drops=4)
        >>> equal = power.solve(net, "equal").power
        >>> bool(abs(power.from_mu(net, power.to_mu(net, equal)) - equal).max() < 1e-12)
        True
    """
    mu, unit = _compute_watts_per_unit(net, mu, "mu", eta=False)
    return mu**2 * unit
