"""The common orders of a gain's or a channel's axes, for `cfperf inspect` to propose."""

from cfperf.io.table_headings import find_heading_axis
from cfperf.io.variable import Variable

_CHANNEL_ORDERS = {
    2: ["user", "ap_ant"],
    3: ["ap_ant", "ap", "user"],
    4: ["user", "user_ant", "ap", "ap_ant"],
}
_SIONNA_CORE = ["rx", "rx_ant", "tx", "tx_ant"]
#: By the number of axes: Sionna's OFDM channel, its ray tracer's, and batches of subcarriers.
_OFDM_ORDERS = {
    6: [[*_SIONNA_CORE, "time", "subcarrier"], ["drop", *_CHANNEL_ORDERS[4], "subcarrier"]],
    7: [["batch", *_SIONNA_CORE, "ofdm_symbol", "subcarrier"]],
}
_MANY_DROPS = 100  # an outer axis this long is likelier to count drops than users or antennas


def guess_axes(variable: Variable, is_complex: bool) -> list[list[str]]:
    """Return orders of axis names that fit the variable, the likeliest first."""
    lengths = [length for length in variable.shape if length != 1]
    if is_complex and len(variable.shape) in _OFDM_ORDERS and not variable.is_matlab:
        return _OFDM_ORDERS[len(variable.shape)]  # these layouts keep their axes of length one
    if len(lengths) > 5:
        batch = ["time", "subcarrier"][7 - len(lengths) :]
        return [[*_CHANNEL_ORDERS[4], *batch[::-1], "drop"], ["drop", *_CHANNEL_ORDERS[4], *batch]]
    if len(lengths) == 2:
        order = _CHANNEL_ORDERS[2] if is_complex else ["ap", "user"]
        is_transposed = find_heading_axis((variable.axis_headings or ("",))[0]) == order[1]
        return [order[::-1], order] if is_transposed else [order, order[::-1]]
    core = _CHANNEL_ORDERS[len(lengths) - 1] if is_complex else ["ap", "user"]
    orders = [[*core, "drop"], ["drop", *core]]
    if not variable.is_matlab and lengths[0] >= lengths[-1]:
        orders.reverse()
    if not is_complex:
        return [*orders, ["user", "ap", "drop"] if variable.is_matlab else ["drop", "user", "ap"]]
    if len(lengths) in _CHANNEL_ORDERS:
        has_drops = max(lengths[0], lengths[-1]) >= _MANY_DROPS
        orders.insert(len(orders) if has_drops else 0, _CHANNEL_ORDERS[len(lengths)])
    if variable.is_matlab and len(lengths) == 3:
        orders.append(["ap*ap_ant=N", "drop", "user"])
    return orders


def describe_axes(variable: Variable, axes: list[str]) -> str:
    """Return `ap=6, user=4` for an order that `guess_axes` proposed first."""
    lengths = [n for n in variable.shape if n != 1 or len(axes) == len(variable.shape)]
    return ", ".join(f"{name}={length}" for name, length in zip(axes, lengths, strict=True))
