"""Fitting in several processes. The other packages see only `Processes` and the collectives."""
