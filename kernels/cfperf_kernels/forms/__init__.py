"""Reference implementations on the array API, for NumPy and differentiable in PyTorch.

They specify the native kernels, serve as layers in users' models, and are benchmark baselines.
"""
