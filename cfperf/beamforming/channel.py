"""A batch of downlink channels with their power constraints."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, InitVar, dataclass
from typing import ClassVar

from cfperf.problem import Problem
from cfperf.problem.validation import require_finite, validate_constant, validate_mask
from cfperf_kernels.runtime.arrays import Array, is_tensor
from cfperf_kernels.runtime.memory import require_memory


@dataclass(frozen=True, eq=False, repr=False)
class Channel(Problem):
    """A batch of known downlink channels, with their noise and power constraints.

    The access points (APs) transmit jointly. With unit-power symbols s, user k receives

        y[k] = Σ_m h[k,:,m,:] @ precoder[m] @ s + n[k]

    where ``n[k]`` is complex Gaussian noise with the variance ``noise[k]`` on each antenna.

    Powers are in watts and `h` is a linear amplitude. Leading axes, such as drops, subcarriers and
    time, are batch axes, and each entry has its own budgets. Constants broadcast from the right.
    All given constraints apply. Arrays are validated but not copied, so do not modify them later.

    Args:
        h: ``[..., user, user_ant, ap, ap_ant]``, the coefficients. Precoders have its precision.
        noise: ``[..., user]``, noise power at each receive antenna.
        ap_power: ``[..., ap]``, the power budget of each AP.
        antenna_power: ``[..., ap, ap_ant]``, the power budget of each transmit antenna.
        total_power: ``[...]``, the power budget of all APs together.
        serving: ``[..., ap, user]``, true where an AP may serve a user.
        axes: the names of `h`'s axes, such as ``"ap_ant,ap,user"``, if they are in another order.
        conjugate: whether the argument `h` follows the convention y = hᴴv. The attribute `h` then
            holds its complex conjugate, for y = hv. Like `axes`, this describes one call's
            argument: pass it again with a new array, as in ``replace(h=estimate, conjugate=True)``.

    Raises:
        ValueError: if a shape or value is invalid, or no power budget is given.
        TypeError: if an array is not numeric, or a power is complex.

    Example:
        >>> Channel([[1.0, 2.0j], [0.5, 1.0]], axes="user,ap", ap_power=1.0, noise=0.1)
        Channel(2 APs with 1 antennas, 2 users with 1, batch shape ())
    """

    h: Array
    _: KW_ONLY
    noise: Array
    ap_power: Array = None
    antenna_power: Array = None
    total_power: Array = None
    serving: Array = None
    axes: InitVar[str | Sequence[str] | None] = None
    conjugate: InitVar[bool] = False

    _CORE_AXES: ClassVar[dict[str, int]] = {
        "h": 4,
        "noise": 1,
        "ap_power": 1,
        "antenna_power": 2,
        "total_power": 0,
        "serving": 2,
    }

    def __post_init__(self, axes: str | Sequence[str] | None, conjugate: bool) -> None:
        h = require_finite(
            "h", self._convert_main_array("complex", axes, ("user", "user_ant", "ap", "ap_ant"))
        )
        if conjugate:
            h = _conjugate_channel(h)
        per_user, per_ap = {"user": h.shape[-4]}, {"ap": h.shape[-2]}
        per_antenna = per_ap | {"ap_ant": h.shape[-1]}
        if self.noise is None:
            raise ValueError("noise is required")
        if self.ap_power is None and self.antenna_power is None and self.total_power is None:
            raise ValueError("give at least one of ap_power, antenna_power and total_power")
        self._store_fields(
            h=h,
            noise=validate_constant("noise", self.noise, per_user, h, positive=True),
            ap_power=validate_constant("ap_power", self.ap_power, per_ap, h),
            antenna_power=validate_constant("antenna_power", self.antenna_power, per_antenna, h),
            total_power=validate_constant("total_power", self.total_power, {}, h),
            serving=validate_mask("serving", self.serving, per_ap | per_user, h),
        )

    @property
    def users(self) -> int:
        """The number of users."""
        return self.h.shape[-4]

    @property
    def user_antennas(self) -> int:
        """The number of antennas per user."""
        return self.h.shape[-3]

    @property
    def aps(self) -> int:
        """The number of APs."""
        return self.h.shape[-2]

    @property
    def ap_antennas(self) -> int:
        """The number of antennas per AP."""
        return self.h.shape[-1]

    def __repr__(self) -> str:
        return (
            f"Channel({self.aps} APs with {self.ap_antennas} antennas, {self.users} users with "
            f"{self.user_antennas}, batch shape {self.batch_shape})"
        )


def _conjugate_channel(h: Array) -> Array:
    if is_tensor(h):
        return h.conj().resolve_conj()  # the kernels read memory, which a lazy view leaves as is
    require_memory(h.nbytes, "the complex conjugate of h")
    return h.conj()
