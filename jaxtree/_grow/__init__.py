"""The level-wise grower. Its rules stand here, once; `backends` holds the passes over entries."""

from .forest import grow
from .roots import Sample
from .rules import Rules
from .scores import ColumnScores
from .user_criterion import AbsentCriterion, Criterion

__all__ = ["AbsentCriterion", "ColumnScores", "Criterion", "Rules", "Sample", "grow"]
