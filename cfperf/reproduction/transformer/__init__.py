"""The figures of the power-control transformer's thesis."""
