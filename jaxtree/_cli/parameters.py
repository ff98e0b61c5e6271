"""Turn the flags of `jaxtree fit` into an estimator and its parameters."""

from __future__ import annotations

import ast
import csv
import math
import re
import sys
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import jaxtree
from jaxtree._data import Column
from jaxtree._estimators.base import Model
from jaxtree._estimators.steering import SplitSpec
from jaxtree._io.dataset import Dataset
from jaxtree._io.messages import UserError, did_you_mean, listed, quoted
from jaxtree._io.table import normalize_text
from jaxtree._io.training import TrainingData

MIN_SAMPLES_TO_PRUNE = 100  # by cross-validation, when no flag asks for it

CLASSIFIERS = {
    "cart": "DecisionTreeClassifier",
    "id3": "ID3Classifier",
    "c45": "C45Classifier",
    "j48": "J48Classifier",
    "forest": "RandomForestClassifier",
}
REGRESSORS = {"cart": "DecisionTreeRegressor", "forest": "RandomForestRegressor"}
VALIDATED_PRUNINGS = ("cost_complexity", "reduced_error", "pre")
PRUNINGS = (*VALIDATED_PRUNINGS, "pessimistic", "none")


@dataclass(frozen=True)
class EstimatorFlags:
    """The flags that choose an estimator and set its parameters."""

    algorithm: str
    max_depth: int | None
    lookahead: int | None
    pruning: str | None
    seed: int
    assignments: list[str]  # from --set
    class_weights: list[str]
    costs: list[str]
    forced: list[str]

    def parameters(self) -> dict[str, Any]:
        """Validate and return the parameters that the user set, but for class weights and costs."""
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
        if self.forced and (self.algorithm != "cart" or "forced_splits" in parameters):
            raise UserError(
                "--force is for a cart tree. Give no other --algorithm, and no --set forced_splits."
            )
        return parameters

    def estimator(self, data: TrainingData, has_validation: bool) -> Model:
        """Return an unfitted estimator with the user's parameters, and defaults that suit the data."""
        is_regression = data.dataset.classes is None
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
        parameters |= self._class_parameters(data.dataset, known)
        if self.forced:
            parameters["forced_splits"] = [_parse_split(text, data.columns) for text in self.forced]
        for name in parameters:
            if name not in known:
                hint = did_you_mean(name, known) or f"It has {', '.join(known)}."
                raise UserError(f"{type(model).__name__} has no parameter {quoted(name)}. {hint}")

        if self.algorithm == "cart":
            can_prune = len(data.dataset) >= MIN_SAMPLES_TO_PRUNE or has_validation
            if can_prune and "ccp_alpha" not in parameters:
                parameters.setdefault("pruning", "cost_complexity")
        if has_validation and parameters.get("pruning") not in VALIDATED_PRUNINGS:
            raise UserError(
                f"--validation is used only by --pruning {', '.join(VALIDATED_PRUNINGS)}, "
                "with cart, id3 or c45. To score on the file, give it to --test."
            )
        if "random_state" in known:
            parameters.setdefault("random_state", self.seed)
        parameters.setdefault("verbose", sys.stderr.isatty())
        model.set_params(**parameters)._check_parameters()
        return model

    def _class_parameters(self, dataset: Dataset, known: Collection[str]) -> dict[str, Any]:
        """Return `class_weight` and `cost_matrix`, as far as their own flags set them."""
        if not self.class_weights and not self.costs:
            return {}
        if dataset.classes is None:
            raise UserError(
                "--class-weight and --cost are for classes, and the task is regression. See --task."
            )
        if self.costs and "cost_matrix" not in known:
            raise UserError("--cost needs --algorithm cart or forest. The others take --class-weight.")
        classes = np.sort(dataset.classes[np.bincount(dataset.y, dataset.weights) > 0]).tolist()
        parameters: dict[str, Any] = {}
        if self.class_weights:
            parameters["class_weight"] = _parse_class_weights(self.class_weights, classes)
        if self.costs:
            parameters["cost_matrix"] = _parse_costs(self.costs, classes)
        if repeated := parameters.keys() & self.parameters().keys():
            raise UserError(f"{repeated.pop()} is given both by its own flag and by --set. Leave one out.")
        return parameters


def _parse_value(text: str) -> Any:
    """Parse a Python literal, where true, false and none may be in any case. Anything else is text."""
    try:
        return ast.literal_eval(text.capitalize() if text.lower() in ("true", "false", "none") else text)
    except (ValueError, SyntaxError):
        return text


def _parse_split(text: str, columns: Sequence[Column]) -> SplitSpec:
    """Return an item of `forced_splits` from COL, COL=THRESHOLD or COL=A,B. `<=` may stand for `=`."""
    by_name = {str(column.name): column for column in columns}
    if text in by_name:
        return text
    sides = ((text[: sign.start()], text[sign.end() :]) for sign in re.finditer(" *<?= *", text))
    name, value = next(((name, value) for name, value in sides if name in by_name), (None, ""))
    if name is None:
        hint = did_you_mean(re.split(" *<?=", text)[0], by_name) or f"They are {listed(list(by_name))}."
        raise UserError(
            f"--force takes COL, COL=THRESHOLD or COL=A,B, and {quoted(text)} names no feature. {hint}"
        )
    if (categories := by_name[name].categories) is None:
        return name, _parse_value(value) if by_name[name].kind == "number" else value
    known = categories.tolist()
    words = (
        [value] if _index_of(value, known) is not None else next(csv.reader([value], skipinitialspace=True))
    )
    # The estimator refuses an unknown category, and takes a single one as an ordered feature's threshold.
    found = [word if (index := _index_of(word, known)) is None else known[index] for word in words]
    return name, found[0] if len(found) == 1 else found


# Flags that name classes, which may be numbers or booleans and may hold any character


def parse_class(text: str, classes: Sequence[object], flag: str) -> object:
    """Return the class that the value of a flag names."""
    if (index := _index_of(text, classes)) is None:
        raise UserError(f"{flag} names {quoted(text)}, which is not a class. They are {listed(classes)}.")
    return classes[index]


def _parse_class_weights(given: list[str], classes: Sequence[object]) -> str | dict[object, float]:
    if len(given) == 1 and given[0] in ("balanced", "balanced_subsample"):
        return given[0]
    usage = "--class-weight takes balanced, or CLASS=N with a number of 0 or more"
    pairs = (_split_number(text, usage) for text in given)
    return {parse_class(name, classes, "--class-weight"): weight for name, weight in pairs}


def _parse_costs(given: list[str], classes: Sequence[object]) -> list[list[float]]:
    """Return the cost matrix, with a row for each true class. Errors that are not named cost 1."""
    costs, usage = 1 - np.eye(len(classes)), "--cost takes TRUE:PREDICTED=N with a number of 0 or more"
    for text in given:
        pair, cost = _split_number(text, usage)
        sides = ((pair[:at], pair[at + 1 :]) for at, mark in enumerate(pair) if mark == ":")
        cells = ((_index_of(true, classes), _index_of(predicted, classes)) for true, predicted in sides)
        true, predicted = next((cell for cell in cells if None not in cell), (None, None))
        if true == predicted:
            raise UserError(
                f"--cost takes two different classes, as TRUE:PREDICTED=N, not {quoted(text)}. "
                f"The classes are {listed(classes)}."
            )
        costs[true, predicted] = cost
    return costs.tolist()


def _split_number(text: str, usage: str) -> tuple[str, float]:
    """Split NAME=N into the name and a finite number of 0 or more."""
    name, equals, written = text.rpartition("=")
    try:
        number = float(written)
    except ValueError:
        number = math.nan
    if not equals or not 0 <= number < math.inf:
        raise UserError(f"{usage}, not {quoted(text)}.")
    return name, number


def _index_of(text: str, classes: Sequence[object]) -> int | None:
    """Return the index of the class spelt exactly so, or of the only one spelt nearly so, or None."""
    spellings = [str(label) for label in classes]
    if text in spellings:
        return spellings.index(text)
    folded = [normalize_text(spelling).casefold().removesuffix(".0") for spelling in spellings]
    key = normalize_text(text).casefold().removesuffix(".0")
    return folded.index(key) if folded.count(key) == 1 else None
