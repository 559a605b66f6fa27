"""Named, reproducible sets of channels."""

from dataclasses import dataclass
from types import MappingProxyType
from typing import Any

from cfperf.beamforming.channel import Channel
from cfperf.problem.validation import validate_choice, validate_integer
from cfperf_kernels.ops.draw import draw_channels

#: Changes whenever the drops of any scenario do.
SCENARIO_VERSION = 1


@dataclass(frozen=True)
class Scenario:
    aps: int
    users: int
    ap_antennas: int
    user_antennas: int
    side: float  #: of the square, in metres
    ap_power: float
    noise: float


SCENARIOS = MappingProxyType({"sunet": Scenario(16, 16, 4, 2, 500.0, ap_power=1.0, noise=1e-2)})


def scenario(
    name: str,
    drops: int = 1,
    *,
    seed: int = 0,
    first: int = 0,
    aps: int | None = None,
    users: int | None = None,
    ap_antennas: int | None = None,
    user_antennas: int | None = None,
    side: float | None = None,
    threads: int | None = None,
    device: Any = None,
    **overrides: Any,
) -> Channel:
    """Generate random drops of a named scenario.

    A drop is one placement of APs and users, with its fading. It depends only on the scenario,
    `SCENARIO_VERSION`, `seed` and its index, so a set can be generated in slices.

    Args:
        name: a key of `SCENARIOS`.
        drops: the number of drops.
        seed: the random seed.
        first: the index of the first drop.
        aps: the number of APs; by default the scenario's.
        users: the number of users; by default the scenario's.
        ap_antennas: the number of antennas per AP; by default the scenario's.
        user_antennas: the number of antennas per user; by default the scenario's.
        side: the side of the square area in metres; by default the scenario's.
        threads: the number of CPU threads; by default, all CPUs that the process may use.
        device: a PyTorch device, such as "cuda", on which to generate tensors. The values equal
            those of the default, NumPy arrays, bit for bit.
        **overrides: arguments of `Channel` that replace the scenario's constants.

    Returns:
        A complex64 `Channel` with the batch shape ``(drops,)``.

    Raises:
        ValueError: if `name` is unknown, or a size or constant is invalid.

    Example:
        >>> scenario("sunet", drops=3, users=8)
        Channel(16 APs with 4 antennas, 8 users with 2, batch shape (3,))
    """
    parameters = SCENARIOS[validate_choice("scenario", name, SCENARIOS)]

    def resolve_size(axis: str, override: int | None) -> int:
        return getattr(parameters, axis) if override is None else validate_integer(axis, override)

    if side is not None and not 0 < side < 1e9:
        raise ValueError(f"side must be a positive number of metres, below 1e9, not {side}")
    first = validate_integer("first", first, 0)
    h = draw_channels(
        range(first, first + validate_integer("drops", drops, 0)),
        seed,
        (
            resolve_size("users", users),
            resolve_size("user_antennas", user_antennas),
            resolve_size("aps", aps),
            resolve_size("ap_antennas", ap_antennas),
        ),
        side=float(side or parameters.side),
        reference=200.0,
        near=10.0,
        exponent=3.0,
        shadowing_db=8.0,
        threads=threads,
        device=device,
    )
    constants: dict[str, Any] = {
        "ap_power": parameters.ap_power,
        "noise": parameters.noise,
    } | overrides
    return Channel(h, **constants)
