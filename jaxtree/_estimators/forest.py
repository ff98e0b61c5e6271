"""The methods of an estimator that is a forest."""

from __future__ import annotations

import copy
from collections.abc import Hashable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import check_random_state

from jaxtree._data import Column, Outputs, Schema, column_title
from jaxtree._estimators.base import Batches, Model, TableLike
from jaxtree._estimators.bootstrap import Bootstrap, TreeBootstrap
from jaxtree._estimators.config import FitConfig
from jaxtree._estimators.fitting import FitTask, progress_bar
from jaxtree._estimators.out_of_bag import find_kept_bootstraps, judge_out_of_bag
from jaxtree._estimators.quantiles import with_leaf_targets
from jaxtree._estimators.shrinkage import choose_out_of_bag
from jaxtree._estimators.steering import resolve_split_points
from jaxtree._estimators.tree import BaseDecisionTree, TreeSeed
from jaxtree._estimators.validation import resolve_monotonic_cst
from jaxtree._export import as_marks
from jaxtree._prune import prune_at_alpha
from jaxtree._runtime.messages import warn
from jaxtree._tree import FittedTree, Tree, with_categories_restored


class BaseForest(Model):
    """Base class of the forests."""

    _tree_class: ClassVar[type[BaseDecisionTree]]

    warm_start: bool
    estimators_: list[BaseDecisionTree]

    def fit(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            NumPy, JAX, pandas, Polars, Arrow, nested lists, or SciPy sparse. It may hold text, dates
            and missing values, and is never changed.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target.
        sample_weight : array-like of shape (n_samples,), optional
            Samples are drawn with probabilities in proportion to it. With `bootstrap=False`, it weighs them.

        Returns
        -------
        self
            If `fit` fails, an earlier fitted model stays as it was.

        See Also
        --------
        fit_batches : Fit a table that is larger than memory.
        """
        return self._fit(self._read(self._begin_fit(), X, y, sample_weight))

    def fit_batches(
        self, batches: Batches, target: Hashable | list[Hashable], weight: Hashable | None = None
    ) -> Self:
        """Fit a table that arrives in batches, keeping about a byte for each value in memory.

        The forest is the one that `fit` gives on the whole table.

        Parameters
        ----------
        batches : callable
            Returns a fresh iterator of DataFrames or Arrow batches. It is called three times, and must give
            the same rows in the same order.
        target : column name, or a list of them
            The column to predict. Every column but this and `weight` is a feature.
        weight : column name, optional
            The column that holds `sample_weight`.

        Returns
        -------
        self
            If it fails, an earlier fitted model stays as it was.
        """
        return self._fit(self._read_batches(self._begin_fit(), batches, target, weight))

    def _begin_fit(self, has_validation: bool = False) -> FitConfig:
        config, n_kept = super()._begin_fit(has_validation), len(self._kept_trees)
        if config.n_trees_grown < n_kept:
            raise ValueError(
                f"n_estimators={config.n_estimators} must be larger or equal to len(estimators_)={n_kept} "
                "when warm_start==True. Raise it, or turn warm_start off to begin anew."
            )
        if config.n_trees_grown == n_kept:
            warn("Warm-start fitting without increasing n_estimators does not fit new trees.")
        return config

    @property
    def _kept_trees(self) -> list[FittedTree]:
        """The trees that the next fit begins with."""
        return self._trees if self.warm_start and getattr(self, "estimators_", None) else []

    def _n_trees_to_grow(self, config: FitConfig) -> int:
        return max(config.n_trees_grown - len(self._kept_trees), 1)

    def _fit(self, task: FitTask) -> Self:
        config, data, outputs, kept = task.config, task.data, task.outputs, self._kept_trees
        is_judged = config.oob_score or config.oob_importances
        if kept:
            _check_kept_parameters(self.estimators_[0], task)
        is_unchanged = len(kept) == config.n_estimators and config.shrinkage == self.shrinkage_
        if is_unchanged and not is_judged and config.quantiles == bool(kept[0].targets):
            return self
        if config.oob_score and len(outputs.n_classes) > 1 and set(outputs.n_classes) != {2}:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several outputs, "
                "oob_score needs two classes in each. Turn it off, and score on held-out rows."
            )
        schema = _warm_start_schema(kept[0], data.schema, outputs) if kept else data.schema
        seeds = check_random_state(config.random_state).randint(2**31, size=config.n_estimators).tolist()
        seeds = data.processes.gather(seeds)[0][len(kept) :]
        bootstrap, drawn = Bootstrap(data, config), self._bootstraps if kept else []
        if is_judged:
            drawn = [*find_kept_bootstraps(kept, drawn, bootstrap)]
        drawn += [TreeBootstrap(bootstrap.sampler, seed) for seed in seeds]
        trees = [replace(tree.shrunk(0), schema=schema) for tree in kept]
        for tree in _grow_trees(task, bootstrap, seeds) if seeds else []:
            trees.append(FittedTree.from_tree(tree, schema, outputs.classes, outputs.costs))
        if len({tree.value.shape[1] for tree in trees}) > 1:
            raise _warm_start_error("the number of outputs")
        strength = config.shrinkage
        if strength == "auto":
            strength = choose_out_of_bag(trees, seeds, bootstrap, outputs)
        trees = [tree.shrunk(float(strength)) for tree in trees]
        if config.quantiles:
            trees = with_leaf_targets(trees, data)
        elif trees[0].targets:
            trees = [replace(tree, targets=None) for tree in trees]
        results = (
            judge_out_of_bag(trees, [*filter(None, drawn)], len(kept), config, data) if is_judged else {}
        )
        self._set_fitted(trees, data.class_weights, backend_=data.runtime.backend, **results)
        return self._set_bootstraps(drawn)

    @property
    def _bootstraps(self) -> list[TreeBootstrap | None]:
        """Each tree's bootstrap; None for a tree from a model file."""
        return [getattr(estimator, "_bootstrap", None) for estimator in self]

    def _set_bootstraps(self, drawn: list[TreeBootstrap | None]) -> Self:
        for estimator, bootstrap in zip(self.estimators_, drawn, strict=True):
            if bootstrap:
                estimator.__dict__.update(random_state=TreeSeed(bootstrap.seed), _bootstrap=bootstrap)
        return self

    def prune(self, *, shrinkage: float) -> Self:
        """Return a copy of the fitted forest with shrunk values, without growing it again.

        Parameters
        ----------
        shrinkage : float
            The strength, in place of any that the forest has. 0 undoes shrinkage.

        Returns
        -------
        estimator
            A new fitted estimator, without out-of-bag scores or importances.
        """
        return self._with_shrinkage(shrinkage)._set_bootstraps(self._bootstraps)

    def _tree_attributes(self, trees: list[FittedTree]) -> dict[str, Any]:
        # A tree's weights and seed came from the forest, so it does not share those parameters.
        settings = {**self._parameters(), **self._preset, "shrinkage": trees[0].shrinkage}
        settings |= {"class_weight": None, "random_state": None, "verbose": False}
        template = self._tree_class()
        template.__dict__.update({name: settings[name] for name in settings.keys() & template._parameters()})
        return {"estimators_": [copy.copy(template)._set_fitted([tree], None) for tree in trees]}

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """The indices of the samples that each tree drew, in order and with repeats."""
        drawn = self._bootstraps
        if not all(bootstrap and bootstrap.sampler for bootstrap in drawn):
            raise AttributeError(
                "estimators_samples_ is known only for trees that this forest grew. A model file does not "
                "keep it, and nor does a pickle if the samples had weights. Fit again."
            )
        return [bootstrap.indices() for bootstrap in drawn if bootstrap]

    @property
    def _trees(self) -> list[FittedTree]:
        self._check_fitted()
        trees = [estimator.tree_._fitted for estimator in self.estimators_]  # users shorten that list
        if len({tree.schema for tree in trees}) != 1:
            raise ValueError(
                "estimators_ must hold trees from one fit, since each fit numbers categories and classes in "
                "its own way. To combine forests, average their predictions."
            )
        return trees

    @property
    def _schema(self) -> Schema:
        self._check_fitted()
        return self.estimators_[0]._schema

    def _pickled_state(self, trees: list[FittedTree]) -> dict[str, Any]:
        # Pickled one by one, the trees would each leave out other categories, and share no schema.
        states = [(type(one), one._pickled_state([tree])) for one, tree in zip(self, trees, strict=True)]
        return self._state() | {"estimators_": states}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        if "estimators_" in state:
            self.estimators_ = [object.__new__(kind) for kind, _ in state["estimators_"]]
            for estimator, (_, its_state) in zip(self.estimators_, state["estimators_"], strict=True):
                estimator.__dict__.update(its_state)

    def __len__(self) -> int:
        self._check_fitted()
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True  # or `__len__` would decide, and fail before `fit`

    def __getitem__(self, index: int) -> BaseDecisionTree:
        self._check_fitted()
        return self.estimators_[index]

    def __iter__(self) -> Iterator[BaseDecisionTree]:
        self._check_fitted()
        return iter(self.estimators_)

    def apply(self, X: TableLike) -> np.ndarray:
        """Return the `id` of the node where each sample ends in each tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
        """
        predictor, matrix = self._prepare(X)
        return predictor.apply(matrix)

    def decision_path(self, X: TableLike) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Return a matrix that marks the nodes that each sample goes through, in every tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree `i` has the columns from `n_nodes_ptr[i]` to `n_nodes_ptr[i + 1]`.
        """
        (predictor, matrix), trees = self._prepare(X), self._trees
        paths = [as_marks(predictor.visits(matrix, index)) for index in range(len(trees))]
        return sparse.hstack(paths, format="csr"), np.cumsum([0, *(tree.n_nodes for tree in trees)])


def _grow_trees(task: FitTask, bootstrap: Bootstrap, seeds: list[int]) -> list[Tree]:
    with progress_bar(task.config.verbose, f"Growing {len(seeds):,} trees", len(seeds)) as on_progress:
        grown = task.grow(task.data.weights, [partial(bootstrap.bag, seed) for seed in seeds], on_progress)
    return [prune_at_alpha(tree, task.config.ccp_alpha) for tree in grown]


def _check_kept_parameters(kept: BaseDecisionTree, task: FitTask) -> None:
    """Refuse a parameter that promises something of every tree, if the kept trees grew without it."""
    config, before = task.config, kept._parameters()
    if (directions := task.params.monotonic_cst) is not None:
        held = resolve_monotonic_cst(before["monotonic_cst"], config.criterion, task.data)
        if held is None or any(new not in (0, old) for new, old in zip(directions, held, strict=True)):
            raise _unmet_promise("monotonic_cst")
    if config.split_points:
        now, then = (
            resolve_split_points(p, task.data.schema) for p in (config.split_points, before["split_points"])
        )
        if not all(j in then and np.isin(then[j], points).all() for j, points in now.items()):
            raise _unmet_promise("split_points")
    if config.quantiles and not kept._trees[0].targets:
        raise _unmet_promise("quantiles")


def _unmet_promise(parameter: str) -> ValueError:
    return ValueError(
        f"warm_start=True keeps trees that grew without this {parameter}, so it would not hold for the whole "
        f"forest. Set {parameter} as it was, or turn warm_start off to begin anew."
    )


def _warm_start_schema(kept: FittedTree, schema: Schema, outputs: Outputs) -> Schema:
    """Return one schema for the kept trees and the new ones, which must encode the data alike."""
    if len(kept.schema.columns) != len(schema.columns):
        raise _warm_start_error("the number of columns")
    pairs = list(zip(with_categories_restored(kept.schema, schema).columns, schema.columns, strict=True))
    for j, (old, new) in enumerate(pairs):
        if _encoding(old) != _encoding(new):
            raise _warm_start_error(f"the name, type or categories of {column_title(old.name, j)}")
    if [old.tolist() for old in kept.outputs.classes_per_output] != [
        new.tolist() for new in outputs.classes_per_output
    ]:
        raise _warm_start_error("the classes")
    if not np.array_equal(np.array(kept.costs), np.array(outputs.costs)):
        raise _warm_start_error("cost_matrix")
    return replace(
        schema,
        columns=tuple(
            replace(
                old,
                is_float32=old.is_float32 and new.is_float32,
                is_blank=old.is_blank and new.is_blank,
                has_nanoseconds=old.has_nanoseconds or new.has_nanoseconds,
            )
            for old, new in pairs
        ),
    )


def _encoding(column: Column) -> tuple[object, ...]:
    categories = None if column.categories is None else column.categories.tolist()
    is_naive = column.time_zone is None
    return column.name, column.kind, is_naive, categories, column.codes.tolist(), column.is_ordered


def _warm_start_error(difference: str) -> ValueError:
    return ValueError(
        f"warm_start=True adds trees to those of the last fit, but this fit differs from it in {difference}. "
        "Pass data of the same kind, or turn warm_start off to begin anew."
    )
