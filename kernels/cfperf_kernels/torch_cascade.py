"""Registers ``torch.ops.cfperf.cascade``. Import it before loading an exported program."""

import cfperf_kernels.ops.cascade.autograd  # noqa: F401
