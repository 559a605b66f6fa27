"""The table ``[data]`` for power control."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from cfperf import power
from cfperf.experiments.drop_dataset import Constant, DatasetSettings
from cfperf.experiments.sampling import DropSampler
from cfperf.experiments.transformer.families import FAMILIES, draw_family
from cfperf.pipeline.adapter import ProblemChunk
from cfperf.pipeline.power_adapter import PowerAdapter
from cfperf.power.scenarios import SCENARIOS
from cfperf.problem.validation import validate_choice
from cfperf_kernels.ops.draw import draw_labels


@dataclass(frozen=True, kw_only=True)
class NetworkData(DatasetSettings):
    task: ClassVar[Any] = PowerAdapter()

    scenario: tuple[str, ...] = ("thesis-c2",)
    #: Fixes the AP positions to those of this scenario seed.
    layout_seed: int | None = None
    #: Each drop keeps from this many to all of its users, and the rest become padding.
    fewest_users: int | None = None
    antennas: Constant = None
    pilots: str | None = None
    pilot_sequences: str | None = None
    pilot_power: Constant = None
    pilot_power_dbm: Constant = None
    pilot_length: Constant = None
    coherence_length: Constant = None
    ap_noise: Constant = None
    ap_noise_dbm: Constant = None

    def check(self) -> None:
        super().check()
        self.require_range(0, 2**32 - 1, "layout_seed")
        self.require_range(1, 10**5, "fewest_users")

    def draw(self, case: dict[str, Any], drops: range, seed: int, **constants: Any) -> ProblemChunk:
        if self.layout_seed is not None:
            # `layout_seed` replaces `seed`, so `seed` selects a distant range of drop indices.
            first_drop = 2**40 + (
                int(np.random.SeedSequence(seed).generate_state(1, np.uint64)[0]) >> 12
            )
            drops, seed = range(first_drop + drops.start, first_drop + drops.stop), self.layout_seed
        if validate_choice("scenario", case["scenario"], (*SCENARIOS, *FAMILIES)) in FAMILIES:
            net = draw_family(case, DropSampler(drops, seed), **constants)
        else:
            net = super().draw(case, drops, seed, **constants).problem
        if self.fewest_users is not None:
            if (optional_user_count := net.users - self.fewest_users) < 0:
                raise ValueError(f"fewest_users is {self.fewest_users}, of only {net.users} users")
            active_user_count = self.fewest_users + draw_labels(
                drops, seed + 2**43, 1, optional_user_count + 1
            )
            net = net.replace(gain=net.gain * (np.arange(net.users) < active_user_count[..., None]))
        return ProblemChunk(net)


@dataclass(frozen=True, kw_only=True)
class VariedData(NetworkData):
    """Further lists, which make the cases unlike the scenarios. A 0 changes nothing."""

    #: Each user is served by this many of its strongest APs.
    strongest: tuple[int, ...] = ()
    #: The users share this many pilots.
    pilot_count: tuple[int, ...] = ()
    #: The maximum extra path loss: half is drawn for the drop, half for the user.
    extra_loss_db: tuple[float, ...] = ()
    #: This fraction of the gains is zero.
    blocked: tuple[float, ...] = ()
    #: The range of the users' weights.
    weight_spread_db: tuple[float, ...] = ()

    def check(self) -> None:
        super().check()
        self.require_range(0, 10**5, "strongest", "pilot_count")
        self.require_range(0, 200, "extra_loss_db", "weight_spread_db")
        self.require_range(0, 0.99, "blocked")

    def draw(self, case: dict[str, Any], drops: range, seed: int, **constants: Any) -> ProblemChunk:
        sizes, uniform = dict(case), DropSampler(drops, seed).draw_uniform
        strongest, pilot_count, loss_db, blocked, spread_db = (
            sizes.pop(name, 0)
            for name in ("strongest", "pilot_count", "extra_loss_db", "blocked", "weight_spread_db")
        )
        pilots = {"pilot_length": pilot_count} if pilot_count else {}
        net = super().draw(sizes, drops, seed, **pilots | constants).problem
        if loss_db:
            loss_fraction = (uniform(1, 1, 1) + uniform(2, 1, net.users)) / 2
            net = net.replace(gain=net.gain * 10 ** (-loss_db * loss_fraction / 10))
        if blocked:
            net = net.replace(gain=net.gain * (uniform(3, net.aps, net.users) >= blocked))
        if strongest:
            net = net.replace(serving=power.associate(net, strongest=strongest))
        weights = 10 ** (spread_db * (uniform(4, net.users) - 0.5) / 10) if spread_db else None
        return ProblemChunk(net, weights)
