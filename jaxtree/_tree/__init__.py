"""The explicit tree, on the host. It knows nothing of how it was grown."""

from .arrays import FRACTIONAL, TOLERANCE, Kind, Tree, comparable, first_largest, ranges
from .outputs import Outputs

__all__ = ["FRACTIONAL", "TOLERANCE", "Kind", "Outputs", "Tree", "comparable", "first_largest", "ranges"]
