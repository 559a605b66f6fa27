"""The base class of networks and channels: a batch of drops that can be indexed and moved."""

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, ClassVar, Self

import numpy as np

from cfperf_kernels.runtime.arrays import (
    Array,
    as_array,
    find_reference_array,
    get_dtype_name,
    get_namespace,
    is_tensor,
)
from cfperf_kernels.runtime.operation import broadcast_batches


class Problem:
    """A batch of independent drops, stored as a frozen dataclass of arrays.

    Each array has trailing core axes, such as ``[ap, user]``, and optional leading batch axes. A
    subclass lists its array fields in `_CORE_AXES`, starting with the main array.

    Attributes:
        batch_shape: the broadcast shape of the batch axes of all arrays.
    """

    #: The number of core axes of each array field.
    _CORE_AXES: ClassVar[dict[str, int]]
    batch_shape: tuple[int, ...]

    def _get_arrays(self) -> dict[str, Array]:
        return {
            name: value for name in self._CORE_AXES if (value := getattr(self, name)) is not None
        }

    def _convert_main_array(
        self, dtype_category: str, axes: str | Sequence[str] | None, core: tuple[str, ...]
    ) -> Array:
        """Return the main array in the axis order `core`, as a tensor if any field is one."""
        name = next(iter(self._CORE_AXES))
        array = as_array(
            name,
            getattr(self, name),
            dtype_category,
            find_reference_array(*self._get_arrays().values(), None),
        )
        if axes is not None:
            from cfperf.io.axes import arrange_axes

            array = arrange_axes(array, axes, core)
        if array.ndim < len(core) or 0 in array.shape[-len(core) :]:
            raise ValueError(
                f"{name} has shape {tuple(array.shape)}, but needs the axes "
                f"[..., {', '.join(core)}], none of them empty; name another layout with axes="
            )
        return array

    def _store_fields(self, **fields: Any) -> None:
        """Set validated fields on the frozen instance, and compute `batch_shape`."""
        vars(self).update(fields)
        shapes = {
            name: tuple(array.shape[: array.ndim - self._CORE_AXES[name]])
            for name, array in self._get_arrays().items()
            if array.ndim > self._CORE_AXES[name]
        }
        vars(self)["batch_shape"] = broadcast_batches(shapes)

    def replace(self, **changes: Any) -> Self:
        """Return a validated copy with some constructor arguments changed.

        Args:
            **changes: the new arguments. The other arrays are shared, not copied.

        Raises:
            ValueError: if the changed problem is invalid.

        Example:
            >>> from cfperf import power
            >>> net = power.scenario("thesis-c0", drops=4)
            >>> float(net.replace(ap_power=0.5).ap_power)
            0.5
        """
        return dataclasses.replace(self, **changes)  # type: ignore[type-var]

    def to(self, device: Any) -> Self:
        """Return a copy whose arrays are PyTorch tensors on `device`, such as "cuda"."""
        from cfperf_kernels.runtime.torch_transfers import to_device

        return self.replace(
            **{name: to_device(x, device) for name, x in self._get_arrays().items()}
        )

    def __getitem__(self, index: Any) -> Self:
        """Select drops, indexing the batch axes as NumPy would."""
        indices = index if isinstance(index, tuple) else (index,)
        if len([axis_index for axis_index in indices if axis_index is not None]) > len(
            self.batch_shape
        ):
            raise IndexError(f"too many indices for the batch shape {self.batch_shape}")
        selected, has_ellipsis = {}, any(axis_index is Ellipsis for axis_index in indices)
        for name, array in self._get_arrays().items():
            if (batch_axes := array.ndim - self._CORE_AXES[name]) > 0:
                core = tuple(array.shape[batch_axes:])
                broadcast = get_namespace(array).broadcast_to(array, self.batch_shape + core)
                selected[name] = broadcast[
                    (*indices, *([slice(None)] * len(core) if has_ellipsis else []))
                ]
        return self.replace(**selected)

    def select_drops(
        self, drops: slice | Array, batch_shape: tuple[int, ...] | None = None
    ) -> Self:
        """Select drops by their row-major indices in the batch.

        Args:
            drops: a slice or an integer array of indices.
            batch_shape: a shape to broadcast the batch to first; by default its own.

        Returns:
            A copy with one batch axis, which its main array also has.

        Example:
            >>> from cfperf import power
            >>> net = power.scenario("thesis-c0", drops=4)
            >>> net.select_drops(slice(1, 3)).batch_shape
            (2,)
        """
        batch, main = self.batch_shape if batch_shape is None else batch_shape, self.main
        return self.replace(
            **{
                name: select_flat_drops(array, self._CORE_AXES[name], drops, batch)
                for name, array in self._get_arrays().items()
                if array is main or array.ndim > self._CORE_AXES[name]
            }
        )

    def stand_in(self) -> Self:
        """Return a one-drop placeholder for shape inference, with ones in every batched array."""
        return self.replace(
            **{
                name: np.ones(
                    array.shape[array.ndim - self._CORE_AXES[name] :], get_dtype_name(array)
                )
                for name, array in self._get_arrays().items()
                if array.ndim > self._CORE_AXES[name]
            }
        )

    @property
    def main(self) -> Array:
        """The gains or the channels."""
        return getattr(self, next(iter(self._CORE_AXES)))

    @property
    def drop_values(self) -> int:
        """The number of gains or channel coefficients in one drop."""
        return math.prod(self.main.shape[-next(iter(self._CORE_AXES.values())) :])

    def needs_gradient(self) -> bool:
        """Return whether any array is a tensor with `requires_grad` set."""
        return any(
            is_tensor(array) and array.requires_grad for array in self._get_arrays().values()
        )


def select_flat_drops(
    array: Array, core_axes: int, drops: slice | Array, batch: tuple[int, ...]
) -> Array:
    """Broadcast `array` to `batch`, and return ``[drop, *core]`` at the flat indices `drops`."""
    core, batch = tuple(array.shape[array.ndim - core_axes :]), batch or (1,)
    broadcast = get_namespace(array).broadcast_to(array, batch + core)
    if len(batch) == 1:
        return broadcast[drops]
    flat_indices = (
        np.arange(*drops.indices(math.prod(batch))) if isinstance(drops, slice) else drops
    )
    return broadcast[np.unravel_index(flat_indices, batch)]
