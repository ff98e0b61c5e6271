"""The level-wise grower. Its rules stand here, once; `backends` holds the passes over entries."""

from .criteria.user import AbsentCriterion, Criterion
from .forest import grow
from .roots import Sample
from .rules import Rules
from .scores import ColumnScores

__all__ = ["AbsentCriterion", "ColumnScores", "Criterion", "Rules", "Sample", "grow"]
