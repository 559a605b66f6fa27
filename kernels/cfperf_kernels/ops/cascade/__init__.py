"""Propagation through a metasurface stack: its interface, autograd and Triton kernels."""
