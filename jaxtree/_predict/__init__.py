"""Sending samples through fitted trees. Only `compiled`, `loops`, `arrays` and `function` import JAX."""

from jaxtree._predict.predictor import Predictor
from jaxtree._predict.router import HostRouter, Samples
from jaxtree._predict.walker import HostTable, Nodes

__all__ = ["HostRouter", "HostTable", "Nodes", "Predictor", "Samples"]
