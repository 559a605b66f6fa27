"""A complex variable whose real and imaginary parts are stored separately."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cfperf.io.variable import FileError, Variable


def combine_components(real: Variable, imaginary: Variable) -> Variable:
    """Return the variable `real + 1j * imaginary`. It streams if both parts do."""
    name = f"{real.name},{imaginary.name}"
    if real.shape != imaginary.shape:
        raise FileError(
            f"the real and imaginary parts {name} in {real.path} have the different shapes "
            f"{real.shape} and {imaginary.shape}"
        )

    def load_combined(*components: NDArray[Any]) -> NDArray[Any]:
        if any(map(np.iscomplexobj, components)):
            raise FileError(f"the real and imaginary parts {name} in {real.path} must both be real")
        # Assignment keeps an infinite marker, which multiplication by 1j would turn into NaN.
        array = np.empty_like(components[0], np.result_type(*components, np.complex64))
        array.real, array.imag = components
        return array

    def load_range(axis: int, start: int, stop: int) -> NDArray[Any]:
        return load_combined(
            *(component.read_range(axis, start, stop) for component in (real, imaginary))
        )

    return replace(
        real,
        name=name,
        kind=f"complex {real.kind}",
        itemsize=2 * max(real.itemsize, imaginary.itemsize),
        load=lambda: load_combined(real.read(), imaginary.read()),
        load_range=load_range if real.load_range and imaginary.load_range else None,
    )
