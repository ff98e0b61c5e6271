"""The level-wise grower. `kernels` run on the device; the rest plans their calls on the host."""

from .driver import grow
from .roots import Sample
from .rules import Rules
from .scores import score_columns

__all__ = ["Rules", "Sample", "grow", "score_columns"]
