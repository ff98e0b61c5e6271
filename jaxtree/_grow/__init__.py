"""The level-wise grower. Its rules stand here, once; `backends` holds the passes over entries."""

from jaxtree._grow.backends import open_backend
from jaxtree._grow.entries import Entries
from jaxtree._grow.forest import grow
from jaxtree._grow.roots import Bag
from jaxtree._grow.rules import GrowthParams
from jaxtree._grow.scores import FeatureScores

__all__ = ["Bag", "Entries", "FeatureScores", "GrowthParams", "grow", "open_backend"]
