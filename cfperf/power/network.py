"""A batch of cell-free networks, described by their large-scale gains."""

import functools
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, InitVar, dataclass
from typing import ClassVar

import numpy as np

from cfperf.power.gain_checks import find_no_path_users, require_passive_gain, validate_gain
from cfperf.problem import Problem
from cfperf.problem.validation import (
    require_finite,
    validate_choice,
    validate_constant,
    validate_integer,
    validate_mask,
    validate_shape,
)
from cfperf_kernels import Links
from cfperf_kernels.forms.common import adjoint, squared
from cfperf_kernels.runtime.arrays import (
    Array,
    as_array,
    cast_array,
    get_dtype_name,
    get_namespace,
    is_tensor,
)
from cfperf_kernels.runtime.finite_range import compute_finite_range

LINKS = ("downlink", "uplink")


@dataclass(frozen=True, eq=False, repr=False)
class Network(Problem):
    """A batch of cell-free networks, described by their large-scale fading coefficients.

    The channel between access point (AP) m and user k has independent Rayleigh fading with variance
    ``β[m,k]``, the `gain`, on each antenna. The APs estimate it from uplink pilots, and use the
    estimate for maximum-ratio precoding and combining. The minimum mean-square error (MMSE)
    estimate has the variance

        γ[m,k] = τ p[k] β[m,k]² / (τ Σ_i p[i] β[m,i] |φ[i]ᴴ φ[k]|² + ap_noise[m])

    where τ is `pilot_length`, p is `pilot_power`, and ``φ[k]`` is user k's unit-norm pilot.
    `spectral_efficiency` gives the resulting signal-to-interference-plus-noise ratio (SINR).

    Powers are in watts and gains are linear. Leading axes are batch axes, and constants broadcast
    from the right. Arrays are validated but not copied, so do not modify them afterwards.

    Args:
        gain: ``[..., ap, user]``, large-scale power gains. Zeros are allowed. A gain above 1 is
            an error unless the noise is at least 1e-8, as it is for normalized gains. A user whose
            SNR is under -80 dB at every AP, while another user's is above -40 dB, is unserved: see
            `effective_gain`.
        noise: ``[..., user]``, noise power at the users and, if it is the same for all, at the APs.
        pilot_power: ``[..., user]``, the transmit power of each pilot symbol.
        pilot_length: symbols spent on pilots, which is the number of orthogonal pilots.
        coherence_length: symbols in a coherence block.
        ap_power: ``[..., ap]``, budgets for the downlink.
        user_power: ``[..., user]``, budgets for the uplink.
        antennas: the number of antennas at each AP.
        pilots: ``[..., user]``; users with equal labels share a pilot.
        pilot_sequences: ``[..., symbol, user]`` in place of `pilots`, orthogonal or not. Only
            their directions count. With neither, every user has a pilot of its own.
        serving: ``[..., ap, user]``, true where an AP may serve a user.
        ap_noise: ``[..., ap]``, noise power at the APs, if it is not `noise`.
        axes: the names of `gain`'s axes, such as ``"user,ap,drop"``, if they are in another order.

    Raises:
        ValueError: if a shape or value is invalid, such as a gain in dB, or a drop uses more than
            `pilot_length` orthogonal pilots.
        TypeError: if an array is not numeric, or a gain or power is complex.

    Example:
        >>> Network([[1e-9, 1e-11], [2e-11, 3e-10]], noise=6.4e-13, ap_power=1.0,
        ...         pilot_power=0.2, pilot_length=20, coherence_length=200)
        Network(2 APs with 1 antennas, 2 users, batch shape ())
    """

    gain: Array
    _: KW_ONLY
    noise: Array
    pilot_power: Array
    pilot_length: int
    coherence_length: int
    ap_power: Array = None
    user_power: Array = None
    antennas: int = 1
    pilots: Array = None
    pilot_sequences: Array = None
    serving: Array = None
    ap_noise: Array = None
    axes: InitVar[str | Sequence[str] | None] = None

    _CORE_AXES: ClassVar[dict[str, int]] = {
        "gain": 2,
        "noise": 1,
        "pilot_power": 1,
        "ap_power": 1,
        "user_power": 1,
        "pilots": 1,
        "pilot_sequences": 2,
        "serving": 2,
        "ap_noise": 1,
    }

    def __post_init__(self, axes: str | Sequence[str] | None) -> None:
        gain = self._convert_main_array("real", axes, ("ap", "user"))
        min_gain, max_gain = validate_gain(gain)
        per_ap, per_user = {"ap": gain.shape[-2]}, {"user": gain.shape[-1]}
        for name in ("noise", "pilot_power"):
            if getattr(self, name) is None:
                raise ValueError(f"{name} is required")
        vars(self).update(
            gain=gain,
            pilot_length=validate_integer("pilot_length", self.pilot_length),
            coherence_length=validate_integer("coherence_length", self.coherence_length),
        )
        if self.pilot_length >= self.coherence_length:
            raise ValueError(
                f"pilot_length ({self.pilot_length}) must be less than coherence_length "
                f"({self.coherence_length}), or no symbol carries data"
            )
        self._store_fields(
            noise=validate_constant("noise", self.noise, per_user, gain, positive=True),
            ap_noise=validate_constant("ap_noise", self.ap_noise, per_ap, gain, positive=True),
            pilot_power=validate_constant(
                "pilot_power", self.pilot_power, per_user, gain, positive=True
            ),
            ap_power=validate_constant("ap_power", self.ap_power, per_ap, gain),
            user_power=validate_constant("user_power", self.user_power, per_user, gain),
            antennas=validate_integer("antennas", self.antennas),
            serving=validate_mask("serving", self.serving, per_ap | per_user, gain),
            pilots=self._validate_pilots(),
            pilot_sequences=self._validate_sequences(),
        )
        if self.ap_noise is None and self.noise.ndim and (self.noise != self.noise[..., :1]).any():
            raise ValueError("noise differs between users, so give the APs' noise as ap_noise")
        ap_noise = self._get_ap_noise()
        if max_gain > 1:
            require_passive_gain(gain, self.noise, ap_noise)
        vars(self)["_no_path_users"] = find_no_path_users(
            gain,
            min_gain,
            noise=self.noise,
            ap_noise=ap_noise,
            ap_power=self.ap_power,
            user_power=self.user_power,
            pilot_power=self.pilot_power,
        )

    @property
    def effective_gain(self) -> Array:
        """``[..., ap, user]``, the gains that solvers and evaluators use.

        They equal `gain`, but are zero for a user with no path: one whose downlink, uplink and
        pilot SNRs at full power are under -80 dB at every AP, in a drop where another user's SNR
        is above -40 dB.
        """
        no_path = vars(self)["_no_path_users"]
        return self.gain if no_path is None else self.gain * ~no_path[..., None, :]

    @property
    def aps(self) -> int:
        """The number of APs."""
        return self.gain.shape[-2]

    @property
    def users(self) -> int:
        """The number of users."""
        return self.gain.shape[-1]

    @property
    def drop_values(self) -> int:
        """The size of a drop's largest array: its gains, or the overlaps of its pilots."""
        return self.users * max(self.aps, self.users)

    @property
    def prelog(self) -> float:
        """The fraction of a coherence block that carries data."""
        return 1 - self.pilot_length / self.coherence_length

    def budget(self, link: str = "downlink") -> Array:
        """Return the power budgets of a link.

        Args:
            link: "downlink" for `ap_power`, or "uplink" for `user_power`.

        Returns:
            Watts, in a shape that broadcasts to ``[..., ap]`` or ``[..., user]``.

        Raises:
            ValueError: if `link` is unknown, or the network does not have its budget.

        Example:
            >>> from cfperf import power
            >>> net = power.scenario("thesis-c0", drops=4)
            >>> float(net.budget("uplink"))
            0.2
        """
        name = "user_power" if is_uplink(link) else "ap_power"
        if getattr(self, name) is None:
            raise ValueError(f"the {link} needs {name}, which this network does not have")
        return getattr(self, name)

    def links(self, budget: Array = None, weights: Array = None) -> Links:
        """Convert the network to the input of the `cfperf_kernels` operations.

        Args:
            budget: ``[..., ap]`` in watts, or ``[..., user]`` on the uplink. Solvers need it.
            weights: ``[..., user]``, the users' weights in the objective.

        Returns:
            A `Links` tuple that holds `effective_gain` as its gain.

        Example:
            >>> from cfperf import power
            >>> net = power.scenario("thesis-c0", drops=4)
            >>> net.links(net.budget()).gain.shape
            (4, 10, 4)
        """
        return Links(
            self.effective_gain,
            budget,
            self.noise,
            self._get_ap_noise(),
            self.pilot_power * float(self.pilot_length),
            self.antennas,
            None if self.pilots is None else as_array("pilots", self.pilots, "real", self.gain),
            None if self.pilot_sequences is None else self._overlap,
            self.serving,
            weights,
        )

    def __repr__(self) -> str:
        return (
            f"Network({self.aps} APs with {self.antennas} antennas, {self.users} users, "
            f"batch shape {self.batch_shape})"
        )

    def _get_ap_noise(self) -> Array:
        if self.ap_noise is not None:
            return self.ap_noise
        return self.noise[..., :1] if self.noise.ndim else self.noise

    def _validate_pilots(self) -> Array:
        if self.pilots is None:
            if self.pilot_sequences is None and self.users > self.pilot_length:
                raise ValueError(
                    f"user count ({self.users}) exceeds pilot_length ({self.pilot_length}); "
                    "pass pilots or pilot_sequences"
                )
            return None
        if self.pilot_sequences is not None:
            raise ValueError("give pilots or pilot_sequences, not both")
        values = as_array("pilots", self.pilots, "real", self.pilots)
        validate_shape("pilots", values, {"user": self.users}, exactly=True)
        labels = self.pilots if is_tensor(self.pilots) else np.asarray(self.pilots)
        min_label, max_label = compute_finite_range(values)
        if math.isnan(min_label):
            require_finite("pilots", values)
        if (
            max(-min_label, max_label) >= 2**53
            and max(-labels.min().item(), labels.max().item()) > 2**53
        ):
            raise ValueError("pilots must be labels no larger than 2**53")
        is_integer = "float" not in get_dtype_name(labels)
        if self.users > self.pilot_length and not (
            is_integer and max_label - min_label < self.pilot_length
        ):
            ordered = get_namespace(values).sort(values, axis=-1)
            change_counts = (ordered[..., 1:] != ordered[..., :-1]).sum(-1)
            pilot_count = 1 + (0 if 0 in change_counts.shape else int(change_counts.max()))
            if pilot_count > self.pilot_length:
                raise ValueError(
                    f"pilots names {pilot_count} orthogonal pilots in one drop, more than "
                    f"pilot_length ({self.pilot_length}) allows"
                )
        if is_tensor(self.gain):
            return as_array("pilots", values, "real", self.gain)
        return labels

    def _validate_sequences(self) -> Array:
        if self.pilot_sequences is None:
            return None
        name = "pilot_sequences"
        sequences = require_finite(name, as_array(name, self.pilot_sequences, "number", self.gain))
        axes = {"symbol": self.pilot_length, "user": self.users}
        validate_shape(name, sequences, axes, exactly=True)
        if not (sequences != 0).any(-2).all():
            raise ValueError("pilot_sequences has a column of zeros: every user needs a pilot")
        return sequences

    @functools.cached_property
    def _overlap(self) -> Array:
        xp, is_single_precision = (
            get_namespace(self.gain),
            get_dtype_name(self.pilot_sequences) in ("float32", "complex64"),
        )
        sequences = cast_array(self.pilot_sequences, "complex128")
        unit = sequences / xp.linalg.vector_norm(sequences, axis=-2, keepdims=True)
        overlap = squared(adjoint(unit) @ unit)
        # Rounding errors between orthogonal sequences would make all users interfere.
        return xp.where(overlap > (1e-13 if is_single_precision else 1e-26), overlap, 0)


def is_uplink(link: str) -> bool:
    """Return whether `link` is "uplink", or raise ValueError if it is not in `LINKS`."""
    return validate_choice("link", link, LINKS) == "uplink"
