"""SINR of a power allocation: by numba, or by the torch reference for gradients or a GPU."""

from cfperf_kernels.forms import sinr as form
from cfperf_kernels.forms.common import root
from cfperf_kernels.runtime.arrays import (
    Array,
    as_array,
    find_reference_array,
    get_namespace,
    is_eager_cpu_array,
    is_tensor,
)
from cfperf_kernels.runtime.links import Links


def convert_links(links: Links, like: Array) -> Links:
    """Arrays of the library of `like`, with their core axes. Tensors also take its precision."""
    xp, gain = get_namespace(like), as_array("gain", links.gain, "real", like)
    if gain.ndim < 2:
        raise ValueError(f"gain needs the axes [..., ap, user], not shape {tuple(gain.shape)}")

    def convert_field(name: str, core: tuple[int, ...], kind: str = "real") -> Array:
        if (value := getattr(links, name)) is None:
            return None
        array = as_array(name, value, kind, like)
        if is_tensor(like) and kind == "real" and name != "pilots":
            array = array.to(like.dtype)
        return xp.broadcast_to(array, (*array.shape[: max(array.ndim - len(core), 0)], *core))

    aps, users = gain.shape[-2:]
    return links._replace(
        gain=convert_field("gain", (aps, users)),
        noise=convert_field("noise", (users,)),
        ap_noise=convert_field("ap_noise", (aps,)),
        pilot_energy=convert_field("pilot_energy", (users,)),
        pilots=convert_field("pilots", (users,)),
        overlap=convert_field("overlap", (users, users)),
        serving=convert_field("serving", (aps, users), "bool"),
    )


def _compute_sinr(links: Links, allocation: Array, input_name: str, threads: int | None) -> Array:
    like = find_reference_array(allocation, *links)
    allocation = as_array("power", allocation, "real", like)
    if is_eager_cpu_array(like):
        import cfperf_kernels.evaluators.sinr as evaluators

        gain = as_array("gain", links.gain, "real", like)
        arguments = dict(zip(Links._fields, links, strict=False), gain=gain)
        arguments["amplitude" if input_name == "amplitude" else "power"] = allocation
        arguments["workspace"] = evaluators.get_workspace_size(*(0, 0, *gain.shape)[-2:])
        evaluator = evaluators.UPLINK if input_name == "uplink" else evaluators.DOWNLINK
        if (sinr := evaluator.evaluate(arguments, threads, allocation)) is not None:
            return sinr
    links = convert_links(links, allocation)
    if input_name == "uplink":
        return form.uplink_sinr(links, allocation)
    return form.downlink_sinr(links, root(allocation) if input_name == "power" else allocation)


def downlink_sinr(
    links: Links, power: Array = None, *, amplitude: Array = None, threads: int | None = None
) -> Array:
    """Compute the downlink SINR of maximum-ratio precoding, by the use-and-then-forget bound.

    Args:
        links: the networks. Budgets and weights are ignored.
        power: ``[..., ap, user]``, in the units of `links`. Only ``links.serving`` transmits.
        amplitude: the square root of `power`, to give in its place.
        threads: CPU threads; by default, all that the process may use.

    Returns:
        The linear SINR, ``[..., user]``.

    Raises:
        ValueError: if the shapes do not broadcast.

    Example:
        >>> links = Links([[1.0]], budget=1, noise=1, ap_noise=1, pilot_energy=1)
        >>> round(float(downlink_sinr(links, [[1.0]])[0]), 6)
        0.25
    """
    if amplitude is None:
        return _compute_sinr(links, power, "power", threads)
    return _compute_sinr(links, amplitude, "amplitude", threads)


def uplink_sinr(links: Links, power: Array, *, threads: int | None = None) -> Array:
    """Compute the uplink SINR of maximum-ratio combining, by the use-and-then-forget bound.

    Args:
        links: the networks. Budgets and weights are ignored.
        power: ``[..., user]``, in the units of `links`.
        threads: CPU threads; by default, all that the process may use.

    Returns:
        The linear SINR, ``[..., user]``.

    Raises:
        ValueError: if the shapes do not broadcast.

    Example:
        >>> links = Links([[1.0]], budget=1, noise=1, ap_noise=1, pilot_energy=1)
        >>> round(float(uplink_sinr(links, [1.0])[0]), 6)
        0.25
    """
    return _compute_sinr(links, power, "uplink", threads)
