"""The names under which tables and plots show the methods."""

_DISPLAY_NAMES = {
    "apg": "APG",
    "apg-plain": "Plain APG",
    "equal": "Equal power",
    "transformer": "Transformer",
    "wmmse": "WMMSE",
    "wmmse-plain": "Plain WMMSE",
    "rzf": "RZF",
    "zf": "ZF",
    "mrt": "MR",
    "sunet": "SUNet",
}
# "dual" names two solvers. Only the max-min one proves that its solution is optimal.
_DUAL_DISPLAY_NAMES = {"max-min": "Max-min optimal", "sum-rate": "Dual sum-rate"}


def get_display_name(method: str, objective: str) -> str:
    """Return the name that a paper would print for a method.

    Args:
        method: A `method` of `power.solve` or `beamforming.solve`.
        objective: The power-control objective, or "sum-rate" for beamforming.

    Returns:
        The display name, or `method` itself if it has none.

    Example:
        >>> get_display_name("dual", "max-min"), get_display_name("mrt", "sum-rate")
        ('Max-min optimal', 'MR')
    """
    if method == "dual":
        return _DUAL_DISPLAY_NAMES.get(objective, method)
    return _DISPLAY_NAMES.get(method, method)
