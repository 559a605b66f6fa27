"""Launch every CUDA kernel on a few small problems, for compute-sanitizer.

The argument names the sanitizer's tool. racecheck is slow and sees only shared memory, so it skips
the large batches and the teams of several blocks.
"""

import sys

import numpy as np
import torch

import cfperf_kernels
from cfperf import beamforming, power


def solve_power(drop_count, ap_count, user_count, *method, **options):
    network = power.scenario(
        "ngo2017", drop_count, aps=ap_count, users=user_count, pilot_length=3, device="cuda"
    )
    power.solve(network, *method, max_iterations=12, **options)


def solve_beamforming(drop_count, ap_count, user_count, *method, serving=None, **options):
    channel = beamforming.scenario(
        "sunet", drop_count, aps=ap_count, users=user_count, serving=serving, device="cuda"
    )
    beamforming.solve(channel, *method, max_iterations=4, **options)


def main(tool):
    for order in (3, 7, 13, 29, 37):
        root = torch.randn(3, order, 2 * order, dtype=torch.complex64, device="cuda")
        cfperf_kernels.hermitian_solve(root @ root.mH, root[..., :5])
    cfperf_kernels.project_amplitudes(torch.randn(70, 19, device="cuda"))
    for link in ("downlink", "uplink"):
        solve_power(2, 37, 19, link=link)
        solve_power(2, 11, 5, link=link, tol=1e-8)
        solve_power(2, 11, 5, "apg", link=link)
    solve_beamforming(2, 7, 11)
    solve_beamforming(1, 3, 3, serving=1 - np.eye(3), streams=2)
    solve_beamforming(1, 3, 5, "wmmse")
    if tool != "racecheck":
        subwarp_count = 40 * torch.cuda.get_device_properties().multi_processor_count
        solve_power(subwarp_count, 7, 3)
        solve_beamforming(subwarp_count, 2, 2)
        solve_power(1, 301, 121)
        solve_beamforming(1, 57, 45)
    torch.cuda.synchronize()


if __name__ == "__main__":
    main(sys.argv[1])
