"""Send rows through trees."""

from jaxtree._predict.function import as_jax_function
from jaxtree._predict.predictor import Predictor

__all__ = ["Predictor", "as_jax_function"]
