"""From flags to an estimator."""

from __future__ import annotations

import ast
import sys
from dataclasses import dataclass
from typing import Any

import jaxtree
from jaxtree._cli.messages import UserError, nearest, quoted

ENOUGH_ROWS = 100  # to prune by cross-validation, and to hold rows out for a score

CLASSIFIERS = {
    "cart": "DecisionTreeClassifier",
    "id3": "ID3Classifier",
    "c45": "C45Classifier",
    "j48": "J48Classifier",
    "forest": "RandomForestClassifier",
}
REGRESSORS = {"cart": "DecisionTreeRegressor", "forest": "RandomForestRegressor"}
VALIDATED = ("cost_complexity", "reduced_error", "pre")
PRUNINGS = (*VALIDATED, "pessimistic", "none")


@dataclass(frozen=True)
class Recipe:
    algorithm: str
    task: str | None
    max_depth: int | None
    pruning: str | None
    seed: int
    assignments: list[str]

    def parameters(self) -> dict[str, Any]:
        """Those that the user asked for."""
        parameters: dict[str, Any] = {} if self.max_depth is None else {"max_depth": self.max_depth}
        if self.pruning is not None:
            kind = self.pruning.lower().replace("-", "_")
            if kind not in PRUNINGS:
                raise UserError(f"--pruning takes one of {', '.join(PRUNINGS)}, not {quoted(self.pruning)}.")
            parameters["pruning"] = None if kind == "none" else kind
        for assignment in self.assignments:
            name, equals, text = (part.strip() for part in assignment.partition("="))
            if not equals:
                raise UserError(
                    f"--set takes NAME=VALUE, such as min_samples_leaf=5, not {quoted(assignment)}."
                )
            if name == "categorical_features":
                raise UserError(
                    "Name the categorical columns with --categorical, so that they are read as text."
                )
            parameters[name] = _parse_value(text)
        return parameters

    def estimator(self, is_regression: bool, n_rows: int, has_validation: bool) -> Any:
        if is_regression and self.algorithm not in REGRESSORS:
            raise UserError(
                f"--algorithm {self.algorithm} only classifies, and the task is regression. "
                "Give --task classify, or --algorithm cart or forest."
            )
        model = getattr(jaxtree, (REGRESSORS if is_regression else CLASSIFIERS)[self.algorithm])()
        known, parameters = model.get_params(), self.parameters()
        if self.algorithm == "forest" and parameters.pop("pruning", None) is not None:
            raise UserError(
                "A forest takes no --pruning. Limit it with --max-depth or --set ccp_alpha=0.001."
            )
        for name in parameters:
            if name not in known:
                hint = nearest(name, known) or f"It has {', '.join(known)}."
                raise UserError(f"{type(model).__name__} has no parameter {quoted(name)}. {hint}")

        if self.algorithm == "cart":
            if (n_rows >= ENOUGH_ROWS or has_validation) and "ccp_alpha" not in parameters:
                parameters.setdefault("pruning", "cost_complexity")
            if parameters.get("pruning") == "cost_complexity" and not is_regression:
                parameters.setdefault("pruning_loss", "brier")  # the error rate would prune a rare class away
        if has_validation and parameters.get("pruning") not in VALIDATED:
            raise UserError(
                f"--validation is used only by --pruning {', '.join(VALIDATED)}, with cart, id3 or c45. "
                "To score on the file, give it to --test."
            )
        if "random_state" in known:
            parameters.setdefault("random_state", self.seed)
        parameters.setdefault("verbose", sys.stderr.isatty())
        return model.set_params(**parameters)


def _parse_value(text: str) -> Any:
    """A Python literal, in which true, false and none may be in any case; anything else is text."""
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text
