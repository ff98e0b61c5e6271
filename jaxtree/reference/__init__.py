"""A plain, recursive, pure-Python learner for jaxtree's rules.

It is for study, and is the tests' oracle and the benchmarks' baseline. It shares no code with the
kernels, gives every value its own bin, and is outside the compatibility promise.
"""

from jaxtree.reference._fit import fit

__all__ = ["fit"]
