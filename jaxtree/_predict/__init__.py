"""Send rows through trees. Only the compiled back ends' modules, and `function`, import JAX."""

from jaxtree._predict.predictor import Predictor

__all__ = ["Predictor"]
