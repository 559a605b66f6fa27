"""Attention among users: its interface, autograd and Triton kernels."""
