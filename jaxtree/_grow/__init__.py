"""The tree grower: from a binned table to trees, one level at a time.

`grower.py` has the loop. The rules are written once, against an array namespace, so that NumPy runs them
and JAX compiles them. `backends` has the passes over the samples.
"""

from jaxtree._grow.forest import grow
from jaxtree._grow.params import Bag, ForcedSplit, GrowthParams
from jaxtree._grow.refit import keep_monotonic, refit
from jaxtree._grow.scores import FeatureScores

__all__ = ["Bag", "FeatureScores", "ForcedSplit", "GrowthParams", "grow", "keep_monotonic", "refit"]
