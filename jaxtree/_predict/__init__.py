"""Send rows through trees. Only the compiled back ends' modules, and `function`, import JAX."""

from jaxtree._predict.chunks import Link
from jaxtree._predict.nodes import Nodes
from jaxtree._predict.predictor import Predictor

__all__ = ["Link", "Nodes", "Predictor"]
