"""The level-wise grower. Its rules stand here, once; `backends` holds the passes over entries."""

from .forest import grow
from .roots import Sample
from .rules import Rules
from .scores import score_columns

__all__ = ["Rules", "Sample", "grow", "score_columns"]
