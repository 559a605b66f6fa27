"""Evaluators in numba and double precision. They share no arithmetic with the solvers, and so
check them. Importing numba is slow: nothing imports this package until it is needed.
"""
