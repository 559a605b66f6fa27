"""The figures and tables of the SUNet paper."""
