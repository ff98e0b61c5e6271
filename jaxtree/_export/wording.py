"""The text for a tree's splits, predictions and legend, which all exports share."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import TypeVar

import numpy as np

from jaxtree._data import Column, shortest
from jaxtree._export.arguments import Unwrapped, check_count, check_flags, check_names
from jaxtree._runtime.messages import printable, told_apart
from jaxtree._tree import FRACTIONAL, FittedModel, FittedTree, SplitKind, Tree

Bound = TypeVar("Bound")


IMPURITY_NAMES = {
    "gini": "gini",
    "poisson": "poisson",
    **dict.fromkeys(["entropy", "log_loss", "gain_ratio", "j48"], "entropy"),
    **dict.fromkeys(["squared_error", "friedman_mse"], "variance"),
}


MAX_STATED = 6  # costs or class weights in a legend


@dataclass(frozen=True, eq=False)
class FirstTree(FittedModel):
    """A forest's first tree. The exports take it in place of an estimator, and say what it is."""

    forest_size: int = 1

    @classmethod
    def of(cls, model: FittedModel) -> FirstTree:
        """Return the first tree of a forest, or a single tree as it is."""
        return cls(**vars(replace(model, trees=model.trees[:1])), forest_size=len(model.trees))

    @property
    def is_forest(self) -> bool:
        return False

    def __fitted_model__(self) -> FittedModel:
        return self


class Wording:
    """Formats the nodes of one tree, under the exports' options. All text that it returns is printable."""

    def __init__(
        self,
        source: Unwrapped,
        feature_names: Iterable[object] | None = None,
        class_names: Iterable[object] | bool | None = None,
        max_depth: int | None = None,
        decimals: int | None = None,
        target_class: object = None,
        missing_notes: bool = False,
    ) -> None:
        self.source = source
        if source.model.is_forest:
            raise TypeError("The model has many trees. Pass one of them, such as model.estimators_[0].")
        self.tree = tree = source.model.trees[0]
        self.forest_size = source.model.forest_size if isinstance(source.model, FirstTree) else 1
        self.target_names = told_apart(source.model.target_names or [])
        self.max_depth = check_count(max_depth, "max_depth")
        self.decimals = check_count(decimals, "decimals")
        check_flags(missing_notes=missing_notes)
        self._features_with_notes = set(tree.feature[(tree.saw_missing > 0) | missing_notes].tolist())
        self.names = told_apart(check_names(feature_names, source.names, "feature_names"))
        self.outcomes = make_outcomes(source, class_names, target_class, self.decimals)
        self.classes = self.outcomes[0].names if isinstance(self.outcomes[0], ClassOutcome) else None
        self.is_weighted = _is_weighted(tree, source.model.class_weights)
        self._category_labels = cache(_category_labels)
        # Nodes are in level order, so those within max_depth come first.
        self.n_shown = tree.levels[
            tree.max_depth if max_depth is None else min(max_depth, tree.max_depth)
        ].stop

    def children(self, node: int) -> range:
        """Return the node's children, or none at `max_depth`."""
        first = int(self.tree.first_child[node])
        return range(first, min(first + int(self.tree.n_children[node]), self.n_shown))

    def walk(self) -> Iterator[tuple[int, int]]:
        """Yield each shown node and its depth, depth first."""
        stack = [(0, 0)]
        while stack:
            node, depth = stack.pop()
            yield node, depth
            stack.extend((child, depth + 1) for child in reversed(self.children(node)))

    @cached_property
    def leaves_below(self) -> np.ndarray:
        """The number of leaves in each node's subtree."""
        return sum_over_leaves(self.tree, np.ones(self.tree.n_nodes, np.int64))

    def branch(self, node: int) -> tuple[int, Condition]:
        """Return the feature that the node's parent splits on, and the values that lead to the node."""
        tree = self.tree
        parent = tree.parent[node]
        branch, missing_branch = node - tree.first_child[parent], tree.missing_branch[parent]
        missing = None if missing_branch == FRACTIONAL else bool(missing_branch == branch)
        if self.separates_missing(parent):
            condition = Condition(takes_known=bool(branch == 0), takes_missing=missing)
        elif (threshold := self._threshold_of(parent)) is not None:
            if branch == 0:
                condition = Condition(at_most=threshold, takes_missing=missing)
            else:
                condition = Condition(above=threshold, takes_missing=missing)
        else:
            listed = slice(tree.first_listed[parent], tree.first_listed[parent] + tree.n_listed[parent])
            is_rest = tree.kind[parent] == SplitKind.ONE_VS_REST and branch == 1
            taken = tree.listed_branch[listed] == (0 if is_rest else branch)
            codes = frozenset(tree.listed_category[listed][taken].tolist())
            if is_rest:
                condition = Condition(excluded=codes, takes_missing=missing)
            else:
                condition = Condition(among=codes, takes_known=bool(codes), takes_missing=missing)
        return int(tree.feature[parent]), condition

    def separates_missing(self, node: int) -> bool:
        """Return whether the node splits the known values of its feature from the missing ones."""
        tree = self.tree
        if tree.kind[node] == SplitKind.SUBSET:
            return not tree.listed_branch[tree.first_listed[node] :][: tree.n_listed[node]].any()
        return bool(tree.threshold[node] == math.inf)

    def _threshold_of(self, node: int) -> float | None:
        """Return the split's threshold, or None if its feature is an unordered category.

        For an ordered category, it is the code of the last category that goes left.
        """
        tree = self.tree
        if tree.kind[node] == SplitKind.NUMERIC:
            return float(tree.threshold[node])
        if not (column := tree.schema.columns[tree.feature[node]]).is_ordered:
            return None
        return column.codes_of([tree.last_category(node)])[0]  # type: ignore[list-item]

    def comparison(
        self, feature: int, condition: Condition, max_listed: int | None = None, ellipsis: str = "…"
    ) -> str:
        """Return the text after the feature's name, such as `<= 2.5` or `in {a, b}`.

        Of a range, it has only the upper bound.
        """
        if not condition.takes_known:
            return "is missing"
        if condition.at_most is not None:
            return f"<= {self.threshold(feature, condition.at_most)}"
        if condition.above is not None:
            return f"> {self.threshold(feature, condition.above)}"
        if condition.among is not None:
            codes, one, several = condition.among - condition.excluded, "=", "in"
        elif condition.excluded:
            codes, one, several = condition.excluded, "!=", "not in"
        else:
            return "is not missing"
        label_of = self._category_labels(self.tree.schema.columns[feature])
        labels = [label_of[code] for code in sorted(codes)]
        if len(labels) == 1:
            return f"{one} {labels[0]}"
        if max_listed is not None and len(labels) > max_listed:
            n_more = len(labels) - max_listed + 1
            labels[-n_more:] = [f"{ellipsis} {n_more:,} more" if max_listed > 1 else f"{n_more:,} categories"]
        return f"{several} {{{', '.join(labels)}}}"

    def threshold(self, feature: int, threshold: float) -> str:
        """Format a threshold in the feature's own type."""
        column = self.tree.schema.columns[feature]
        if column.is_ordered:
            return self._category_labels(column)[int(threshold)]
        return column.threshold_label(threshold, self.decimals)

    def notes_missing(self, feature: int) -> bool:
        """Return whether to say where the feature's missing values go."""
        return feature in self._features_with_notes

    @cached_property
    def has_note(self) -> np.ndarray:
        """Whether each split says where missing values go. It does not if an earlier one took them all."""
        tree = self.tree
        has_note = ~tree.is_leaf & np.isin(tree.feature, list(self._features_with_notes))
        split = below = np.flatnonzero(has_note)
        while len(split := split[below > 0]):
            below = below[below > 0]
            above = tree.parent[below]
            branch = tree.missing_branch[above]
            went_elsewhere = (branch != FRACTIONAL) & (tree.first_child[above] + branch != below)
            has_note[split[went_elsewhere & (tree.feature[above] == tree.feature[split])]] = False
            below = above
        return has_note

    def missing(self, node: int, condition: Condition) -> str:
        """Return the note on the missing values that reach this node, or "" if none do."""
        if not self.has_note[self.tree.parent[node]]:
            return ""
        if condition.takes_missing is None:
            return f"if missing: {percent(self.tree.share[node], 0)} go here"
        return "or missing" if condition.takes_missing and condition.takes_known else ""

    def describe_branch(self, node: int, max_listed: int | None = None) -> str:
        """Return the condition that leads to the node, with its note on missing values."""
        feature, condition = self.branch(node)
        missing = self.missing(node, condition)
        text = f"{self.names[feature]} {self.comparison(feature, condition, max_listed)}"
        return f"{text} [{missing}]" if missing else text

    def prediction(self, node: int) -> str:
        """Return the node's prediction for every output."""
        return " / ".join(outcome.prediction(node) for outcome in self.outcomes)

    def summary(self, node: int, between: str = " / ") -> str:
        """Return the probability or the mean, for a node whose prediction is not shown."""
        return self._by_weight(between.join(outcome.summary(node) for outcome in self.outcomes))

    def support(self, node: int) -> tuple[str, str]:
        """Return the node's number of samples, and its probability or standard deviation."""
        spread = " / ".join(filter(None, (outcome.spread(node) for outcome in self.outcomes)))
        return format_row_count(self.tree.n_samples[node]), self._by_weight(spread)

    def _by_weight(self, measure: str) -> str:
        return measure + " by weight" if measure and self.is_weighted else measure


@dataclass(frozen=True)
class Condition:
    """The values of one feature that take a branch, or a whole path."""

    above: float | None = None
    at_most: float | None = None
    among: frozenset[int] | None = None  # category codes
    excluded: frozenset[int] = frozenset()
    takes_known: bool = True
    takes_missing: bool | None = None  # None: missing values go down every branch, with fractional weights

    def __and__(self, later: Condition) -> Condition:
        """Merge this condition with one further down the path, on the same feature."""

        def tighter(
            pick: Callable[[Bound, Bound], Bound], first: Bound | None, second: Bound | None
        ) -> Bound | None:
            return second if first is None else first if second is None else pick(first, second)

        return Condition(
            above=tighter(max, self.above, later.above),
            at_most=tighter(min, self.at_most, later.at_most),
            among=tighter(frozenset.intersection, self.among, later.among),
            excluded=self.excluded | later.excluded,
            takes_known=self.takes_known and later.takes_known,
            takes_missing=later.takes_missing is not False and self.takes_missing and later.takes_missing,
        )


def sum_over_leaves(tree: Tree, values: np.ndarray) -> np.ndarray:
    """Return, for each node, the sum of `values` over the leaves of its subtree."""
    return sum_over_subtrees(tree, np.where(tree.is_leaf, values, 0))


def sum_over_subtrees(tree: Tree, values: np.ndarray) -> np.ndarray:
    """Return, for each node, the sum of `values` over itself and the nodes below it."""
    sums = values.copy()
    for level in reversed(tree.levels[1:]):
        np.add.at(sums, tree.parent[level], sums[level].copy())
    return sums


def format_row_count(n_rows: float) -> str:
    """Format a number of samples, which may be fractional."""
    count = f"{n_rows:.2g}" if n_rows < 0.95 else f"{n_rows:,.1f}".removesuffix(".0")
    return count + (" row" if count == "1" else " rows")


def _category_labels(column: Column) -> list[str]:
    """Return the label of each category code, in quotes where it would be ambiguous."""
    groups = [column.values_of(code) for code in range(column.n_codes)]
    sizes = np.bincount(column.all_codes).tolist()  # with the categories that a saved model left out
    values = [g[0] if len(g) == n == 1 else _RareCategories(n) for g, n in zip(groups, sizes, strict=True)]
    return told_apart(values, needs_quotes)


@dataclass(frozen=True)
class _RareCategories:
    """The label of the code that all rare categories share."""

    count: int

    def __str__(self) -> str:
        return f"({self.count:,} rare values)"


def needs_quotes(text: str) -> bool:
    """Return whether a category could be misread as several categories, or as none."""
    return not text or text != text.strip() or any(mark in text for mark in (", ", "{", "}"))


def _is_weighted(tree: FittedTree, class_weights: np.ndarray | None) -> bool:
    """Return whether sample or class weights went into the nodes' probabilities and means."""
    if class_weights is not None and np.ptp(class_weights) > 0:
        return True
    if not np.allclose(tree.weight, tree.n_samples, rtol=1e-4, atol=1e-4):
        return True
    in_each_class = tree.value[0] * tree.n_samples[0]  # weights may average 1; counts are integers
    return tree.classes is not None and not np.allclose(in_each_class, in_each_class.round(), 0, 1e-3)


@dataclass(frozen=True)
class ClassOutcome:
    """What each node predicts for one classification output, as numbers and as text."""

    names: list[object]
    probabilities: np.ndarray  # [node, class]
    predicted: np.ndarray  # [node]: a class index
    target: int | None = None  # the class whose probability every node shows

    @cached_property
    def labels(self) -> list[str]:
        return told_apart(self.names)

    @cached_property
    def nouns(self) -> list[str]:
        """The labels for use in a sentence, with "class" before a bare number."""
        return [f"class {label}" if re.fullmatch(r"-?[\d.]+", label) else label for label in self.labels]

    @cached_property
    def rates(self) -> np.ndarray:
        """Each node's probability of the target class, or else of its predicted class."""
        return self.probabilities[
            np.arange(len(self.predicted)), self.predicted if self.target is None else self.target
        ]

    def prediction(self, node: int) -> str:
        return self.labels[self.predicted[node]]

    def summary(self, node: int) -> str:
        """Return the probability and its class, for a node whose prediction is not shown."""
        noun = self.nouns[self.predicted[node] if self.target is None else self.target]
        return f"{percent(self.rates[node], 1)} {noun}"

    def spread(self, node: int) -> str:
        """Return the probability that is shown beside the node's prediction."""
        return percent(self.rates[node], 1) if self.target is None else self.summary(node)


@dataclass(frozen=True)
class RegressionOutcome:
    """What each node predicts for one regression output. Its text methods match `ClassOutcome`'s."""

    means: np.ndarray  # [node]
    deviations: np.ndarray | None  # known only where the impurity is this one output's variance
    decimals: int | None
    noun: str = "mean"

    def prediction(self, node: int) -> str:
        return self.quantity(self.means[node])

    def summary(self, node: int) -> str:
        return f"{self.noun} {self.prediction(node)}"

    def spread(self, node: int) -> str:
        return "" if self.deviations is None else f"std {self.quantity(self.deviations[node])}"

    @cached_property
    def unit(self) -> float:
        """The smallest difference between values that their text must show."""
        scale = np.ptp(self.means / 4) if self.deviations is None else self.deviations[0]
        return min(float(scale) / 100, 1.0)

    def quantity(self, value: float) -> str:
        """Format a value with four digits, or as many as tell the leaves apart when it is far from zero."""
        if self.decimals is not None:
            return shortest(round(float(value), self.decimals))
        digits = 15
        if self.unit and value and math.isfinite(value):
            needed = math.floor(math.log10(abs(value))) - math.floor(math.log10(self.unit)) + 1
            digits = min(max(needed, 4), 15)
        return f"{float(f'{value:.{digits}g}') + 0.0:.15g}"


Outcome = ClassOutcome | RegressionOutcome


def make_outcomes(
    source: Unwrapped, class_names: Iterable[object] | bool | None, target_class: object, decimals: int | None
) -> list[Outcome]:
    """Return an outcome for each output of the tree, after checking the options on classes."""
    trees = source.model.trees[0].each_output()
    if isinstance(class_names, bool):  # scikit-learn's way to ask for labels, which are always shown here
        class_names = None
    if len(trees) > 1 or trees[0].classes is None:
        reason = "is a regressor" if trees[0].classes is None else "has several outputs"
        for parameter, value in {"class_names": class_names, "target_class": target_class}.items():
            if value is not None:
                raise ValueError(f"{parameter} was given, but the model {reason}. Leave it out.")

    def outcome(tree: FittedTree) -> Outcome:
        if tree.classes is None:
            impurity = impurity_name(source.model)
            deviations = (
                np.sqrt(tree.impurity.clip(0)) if impurity == "variance" and len(trees) == 1 else None
            )
            return RegressionOutcome(
                tree.value[:, 0], deviations, decimals, "value" if impurity == "impurity" else "mean"
            )
        classes = tree.classes.tolist()
        names = check_names(class_names, classes, "class_names")
        predicted = (source.cutoff or tree).choose(tree.value)
        return ClassOutcome(names, tree.value, predicted, _find_class(target_class, classes, names))

    return [outcome(tree) for tree in trees]


def impurity_name(model: FittedModel) -> str:
    """Return the name under which a node's impurity is shown."""
    criterion = model.settings["criterion"]
    is_plain = isinstance(criterion, str) and model.outputs.costs is None
    return IMPURITY_NAMES.get(criterion, "impurity") if is_plain else "impurity"


def _find_class(wanted: object, classes: list[object], names: list[object]) -> int | None:
    """Return the index of `target_class`, given as a class or as one of `class_names`."""
    if wanted is None:
        return None
    for labels in (classes, names):
        if np.ndim(wanted) == 0 and wanted in labels:  # type: ignore[arg-type]
            return labels.index(wanted)
    choices = ", ".join(map(repr, classes[:10])) + (
        f" and {len(classes) - 10:,} more" if len(classes) > 10 else ""
    )
    raise ValueError(f"target_class is {wanted!r}, which is not a class of the model. Pass one of {choices}.")


def percent(fraction: float, decimals: int) -> str:
    """Format a fraction as a percentage, without rounding it to 0% or 100%."""
    step = 10.0**-decimals
    rounded = round(100 * float(fraction), decimals)
    if rounded == 100 and fraction < 1 - 1e-12:
        return f">{100 - step:g}%"
    return f"<{step:g}%" if rounded == 0 and fraction > 0 else f"{rounded:g}%"


def describe_measure(wording: Wording) -> str:
    """Return the legend's phrase for the number that is shown beside a node's sample count."""
    outcome = wording.outcomes[0]
    if not isinstance(outcome, ClassOutcome):
        return f"their {outcome.noun}" + " or standard deviation (std)" * (outcome.deviations is not None)
    if outcome.target is None:
        return "the probability of the predicted class"
    return f"the probability of {outcome.nouns[outcome.target]}"


def describe_boxes(wording: Wording) -> str:
    """Return the legend's sentences on how to read a picture's boxes."""
    return (
        "A box with a light edge splits on a column, and one with a dark edge predicts. "
        f"Each gives its training rows, and {describe_measure(wording)}."
    )


def caveats(wording: Wording, splits: Sequence[int]) -> list[str]:
    """Return the legend's notes on what a reader of these split nodes could not guess."""
    tree, notes = wording.tree, model_caveats(wording)
    if any(tree.missing_branch[node] == FRACTIONAL and wording.has_note[node] for node in splits):
        notes.append(
            "If missing: a row that lacks the value goes down every branch in these proportions. "
            "Its prediction is the mix of the leaves that it reaches, and can differ from any one of them."
        )
    if any(tree.kind[node] == SplitKind.SUBSET and wording.separates_missing(node) for node in splits):
        notes.append("A category that a split did not see in training counts as missing there.")
    return notes


def model_caveats(wording: Wording) -> list[str]:
    """Return the legend's notes on the settings that bear on every node's figures."""
    tree, source, notes = wording.tree, wording.source, []
    if wording.forest_size > 1:
        notes.append(
            f"This is the first of the forest's {wording.forest_size:,} trees. "
            "The forest averages them all, so its prediction can differ from this tree's."
        )
    if weights := describe_class_weights(source.model):
        notes.append(f"Probabilities are by weight, with these class weights: {weights}.")
    if not tree.n_samples.all():
        notes.append("A node of 0 rows takes the value of the node above it.")
    if tree.shrinkage:
        what = "Values" if tree.classes is None else "Probabilities"
        notes.append(
            f"{what} are shrunk towards those of the nodes above (shrinkage {tree.shrinkage:g}), "
            "so they differ from what a node's own training rows give."
        )
    if source.cutoff is not None and isinstance(outcome := wording.outcomes[0], ClassOutcome):
        noun, threshold = outcome.nouns[source.cutoff.positive], 100 * source.cutoff.threshold
        notes.append(f"The prediction is {noun} where its probability is {threshold:.6g}% or more.")
    elif tree.costs is not None:
        notes.append(
            "The prediction is the class of least expected cost, which need not be the commonest. "
            f"Costs: {describe_costs(source.model)}."
        )
    if source.model.settings.get("monotonic_cst") is not None:
        notes.append("Probabilities and means are clipped where that keeps the predictions monotonic.")
    if tree.n_outputs > 1:
        names = f": {' / '.join(wording.target_names)}" if wording.target_names else ""
        notes.append(f"The {tree.n_outputs} outputs are given in their order{names}.")
    if source.steps:
        steps = printable(", ".join(name for name, _ in source.steps))
        notes.append(f"Columns and values are those that come out of the pipeline's steps: {steps}.")
    return notes


def describe_costs(model: FittedModel) -> str:
    """Return the costs of the model's errors in words, the highest first, or "" if it has none."""
    if (costs := model.outputs.costs) is None:
        return ""
    labels, is_error = told_apart(model.trees[0].classes.tolist()), ~np.eye(len(costs), dtype=bool)
    cells = sorted(np.argwhere(costs != is_error).tolist(), key=lambda cell: -costs[cell[0], cell[1]])
    stated = [
        f"predicting {labels[j]} where it is {labels[i]} costs {shortest(costs[i, j])}" for i, j in cells
    ]
    others = ["any other error costs 1" if cells else "every error costs 1"] * bool(
        (costs[is_error] == 1).any()
    )
    return "; ".join([*_first_few(stated), *others])


def describe_class_weights(model: FittedModel) -> str:
    """Return the weight that training gave each class, the highest first, or "" if they are equal."""
    given, weights = model.settings.get("class_weight"), model.class_weights
    if weights is None:
        return "balanced in each tree's sample" if given == "balanced_subsample" else ""
    stated = [
        (weight, f"{label} {plain_number(weight, 3)}")
        for classes, row in zip(model.outputs.classes_per_output, np.atleast_2d(weights), strict=True)
        for label, weight in zip(told_apart(classes.tolist()), row, strict=False)
    ]
    texts = [text for _, text in sorted(stated, reverse=True)]
    return ", ".join(_first_few(texts)) if np.ptp(weights) else ""


def _first_few(items: list[str]) -> list[str]:
    return (
        [*items[:MAX_STATED], f"and {len(items) - MAX_STATED:,} more"] if len(items) > MAX_STATED else items
    )


def plain_number(value: float, digits: int = 6) -> str:
    """Format a number to some significant digits, with an exponent only if it is huge or tiny."""
    rounded = float(f"{value:.{digits}g}") + 0.0
    if 1e-9 <= abs(rounded) < 1e-4:
        return np.format_float_positional(rounded)
    return f"{rounded:,.15g}" if abs(rounded) >= 1e4 else f"{rounded:.15g}"
