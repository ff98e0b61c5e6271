"""A plain, recursive, pure-Python learner for jaxtree's rules.

It is written to be read, and it is the oracle of the tests and the baseline of the benchmarks. It shares no
code with the grower, does not bin values, and is outside the compatibility promise.
"""

from jaxtree.reference._fit import fit

__all__ = ["fit"]
