"""From flags to an estimator."""

from __future__ import annotations

import ast
import sys
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

import jaxtree
from jaxtree._cli.class_flags import read_class_weights, read_costs
from jaxtree._cli.messages import UserError, listed, nearest, note, quoted
from jaxtree._cli.rows import Rows
from jaxtree._cli.training_data import TrainingData
from jaxtree._estimators.base import Model
from jaxtree._estimators.chance import can_be_corrected, has_few_rows_each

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
    lookahead: int | None
    pruning: str | None
    seed: int
    assignments: list[str]
    class_weights: list[str]
    costs: list[str]

    def parameters(self) -> dict[str, Any]:
        """Those that the user asked for."""
        counts = {"max_depth": self.max_depth, "lookahead": self.lookahead}
        parameters: dict[str, Any] = {name: count for name, count in counts.items() if count is not None}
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
        if self.lookahead and (self.algorithm != "cart" or parameters.get("max_depth") is None):
            raise UserError(
                "--lookahead compares the subtrees of a cart tree of limited depth. "
                "Give it with --max-depth, such as 3, and with no other --algorithm."
            )
        return parameters

    def estimator(self, data: TrainingData, has_validation: bool) -> Model:
        is_regression = data.rows.labels is None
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
        parameters |= self._favours(data.rows, known)
        for name in parameters:
            if name not in known:
                hint = nearest(name, known) or f"It has {', '.join(known)}."
                raise UserError(f"{type(model).__name__} has no parameter {quoted(name)}. {hint}")

        if self.algorithm == "cart":
            if (len(data.rows) >= ENOUGH_ROWS or has_validation) and "ccp_alpha" not in parameters:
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
        model.set_params(**parameters)._check_parameters()
        if "correct_for_chance" not in parameters and can_be_corrected(settings := model.get_params()):
            model.set_params(correct_for_chance=_calls_for_correction(data, settings))
        return model

    def _favours(self, rows: Rows, known: Collection[str]) -> dict[str, Any]:
        """The parameters that make some classes count for more."""
        if not self.class_weights and not self.costs:
            return {}
        if rows.labels is None:
            raise UserError(
                "--class-weight and --cost are for classes, and the task is regression. See --task."
            )
        if self.costs and "cost_matrix" not in known:
            raise UserError("--cost needs --algorithm cart or forest. The others take --class-weight.")
        classes = np.sort(rows.labels[np.bincount(rows.y, rows.weights) > 0]).tolist()
        favours: dict[str, Any] = {}
        if self.class_weights:
            favours["class_weight"] = read_class_weights(self.class_weights, classes)
        if self.costs:
            favours["cost_matrix"] = read_costs(self.costs, classes)
        if twice := favours.keys() & self.parameters().keys():
            raise UserError(f"{twice.pop()} is given both by its own flag and by --set. Leave one out.")
        return favours


def _calls_for_correction(data: TrainingData, settings: dict[str, Any]) -> bool:
    """Whether a column is likely to win tests by luck. If so, a note says which."""
    ordered = settings["ordered_features"] if isinstance(settings["ordered_features"], dict) else {}
    lucky = [
        tally.name
        for tally in data.tallies
        if tally.name not in ordered
        and has_few_rows_each(min(len(tally.categories), settings["max_categories"]), data.rows.n_counted)
    ]
    if lucky:
        note(
            f"correct_for_chance is on, since there are few rows for each category of {listed(lucky)}, "
            "and tests there can look good by luck. Turn it off with --set correct_for_chance=false"
        )
    return bool(lucky)


def _parse_value(text: str) -> Any:
    """A Python literal, in which true, false and none may be in any case; anything else is text."""
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text
