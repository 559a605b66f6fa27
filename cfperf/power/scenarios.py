"""Named, reproducible sets of networks."""

import math
from dataclasses import dataclass, replace
from types import MappingProxyType
from typing import Any

from cfperf.power.assignment import assign_pilots
from cfperf.power.network import Network
from cfperf.problem.validation import validate_choice, validate_integer
from cfperf_kernels.ops.draw import draw_gains, draw_labels
from cfperf_kernels.runtime.arrays import get_namespace

#: Changes whenever the drops of any scenario do.
SCENARIO_VERSION = 1


@dataclass(frozen=True)
class Scenario:
    aps: int
    users: int
    antennas: int
    ap_power: float
    user_power: float  #: for pilots and uplink data alike
    ap_density: float | None  #: per km², with APs fixed across drops; or new APs on 1 km²
    shadowed_beyond: float  #: km
    greedy_pilots: bool  #: or distinct pilots for the first users, and random ones for the rest


_THESIS = Scenario(10, 4, 4, 1.0, 0.2, ap_density=1000, shadowed_beyond=0, greedy_pilots=False)
SCENARIOS = MappingProxyType(
    {
        "thesis-c0": _THESIS,
        "thesis-c1": replace(_THESIS, aps=100, users=20),
        "thesis-c2": replace(_THESIS, aps=100, users=40),
        "ngo2017": Scenario(
            100, 40, 1, 0.2, 0.1, ap_density=None, shadowed_beyond=0.05, greedy_pilots=True
        ),
    }
)


def scenario(
    name: str,
    drops: int = 1,
    *,
    seed: int = 0,
    first: int = 0,
    aps: int | None = None,
    users: int | None = None,
    threads: int | None = None,
    device: Any = None,
    **overrides: Any,
) -> Network:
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
        threads: the number of CPU threads; by default, all CPUs that the process may use.
        device: a PyTorch device, such as "cuda", on which to generate tensors. The values equal
            those of the default, NumPy arrays, bit for bit.
        **overrides: arguments of `Network` that replace the scenario's constants.

    Returns:
        A `Network` with the batch shape ``(drops,)``.

    Raises:
        ValueError: if `name` is unknown, or a size or constant is invalid.

    Example:
        >>> scenario("ngo2017", drops=3, users=25)
        Network(100 APs with 1 antennas, 25 users, batch shape (3,))
    """
    parameters = SCENARIOS[validate_choice("scenario", name, SCENARIOS)]
    aps = parameters.aps if aps is None else validate_integer("aps", aps)
    users = parameters.users if users is None else validate_integer("users", users)
    first = validate_integer("first", first, 0)
    drop_indices = range(first, first + validate_integer("drops", drops, 0))
    gain = draw_gains(
        drop_indices,
        seed,
        aps,
        users,
        side=1.0 if parameters.ap_density is None else math.sqrt(aps / parameters.ap_density),
        unit_gain_db=-140.715,
        near=0.01,
        far=0.05,
        shadowing_db=8.0,
        shadowed_beyond=parameters.shadowed_beyond,
        fixed_aps=parameters.ap_density is not None,
        threads=threads,
        device=device,
    )
    constants: dict[str, Any] = {
        "antennas": parameters.antennas,
        "ap_power": parameters.ap_power,
        "user_power": parameters.user_power,
        "pilot_power": parameters.user_power,
        "noise": 6.36e-13,
        "pilot_length": 20,
        "coherence_length": 200,
    } | overrides
    if "pilots" in overrides or "pilot_sequences" in overrides:
        return Network(gain, **constants)
    pilot_count = validate_integer("pilot_length", constants["pilot_length"])
    pilots = draw_labels(drop_indices, seed, users, pilot_count, device)
    if parameters.greedy_pilots:
        net = Network(gain, pilots=pilots, **constants)
        return net.replace(
            pilots=assign_pilots(net, "greedy", seed=seed, first=first, threads=threads)
        )
    pilots[:, :pilot_count] = get_namespace(pilots).arange(
        min(pilot_count, users), device=pilots.device
    )
    return Network(gain, pilots=pilots, **constants)
