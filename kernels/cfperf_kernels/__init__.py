"""cfperf's kernels: arrays in, arrays out, with no units, scenarios or files.

NumPy in gives NumPy out; tensors give tensors on the same device. Leading axes are batch axes.
"""

from cfperf_kernels.ops.apg import apg
from cfperf_kernels.ops.assign_pilots import assign_pilots
from cfperf_kernels.ops.attention.interface import attention
from cfperf_kernels.ops.cascade.interface import Cascade
from cfperf_kernels.ops.hermitian_solve import hermitian_solve, hermitian_solve_ex
from cfperf_kernels.ops.max_min import max_min, uplink_max_min
from cfperf_kernels.ops.project_amplitudes import project_amplitudes
from cfperf_kernels.ops.rates import rates
from cfperf_kernels.ops.sinr import downlink_sinr, uplink_sinr
from cfperf_kernels.ops.sum_rate import Precoding, sum_rate
from cfperf_kernels.runtime.arrays import to_numpy
from cfperf_kernels.runtime.backends import backends, cmake_dir
from cfperf_kernels.runtime.links import Allocation, Links
from cfperf_kernels.runtime.status import Status

__all__ = [
    "Allocation",
    "Cascade",
    "Links",
    "Precoding",
    "Status",
    "apg",
    "assign_pilots",
    "attention",
    "backends",
    "cmake_dir",
    "downlink_sinr",
    "hermitian_solve",
    "hermitian_solve_ex",
    "max_min",
    "project_amplitudes",
    "rates",
    "sum_rate",
    "to_numpy",
    "uplink_max_min",
    "uplink_sinr",
]
