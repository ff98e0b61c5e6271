"""The methods of an estimator that is one tree."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.utils import Bunch, check_random_state

from jaxtree._data import Outputs, Rows, Schema, read_validation
from jaxtree._estimators.base import Batches, Model, TableLike
from jaxtree._estimators.cross_validation import Folds, make_folds
from jaxtree._estimators.fitting import FitTask, progress_bar
from jaxtree._estimators.pruning import PrunedTree, Pruner, grow_and_prune
from jaxtree._estimators.shrinkage import choose_by_folds
from jaxtree._estimators.validation import NONE, NOT_NEGATIVE, check_parameters, integer
from jaxtree._export import TreeView, as_marks
from jaxtree._tree import FittedTree

ValidationArgs = tuple[TableLike | None, ArrayLike | None, ArrayLike | None]  # X, y and the weights


class TreeSeed(int):
    """The `random_state` of a forest's tree. It is used as it is, so that a refit draws the same features."""


class BaseDecisionTree(Model):
    """Base class of the estimators that are one tree."""

    tree_: TreeView

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: TableLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Grow the tree, and prune it as the parameters say.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            NumPy, JAX, pandas, Polars, Arrow, nested lists, or SciPy sparse. It may hold text, dates
            and missing values, and is never changed.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target. Only CART takes several outputs.
        sample_weight : array-like of shape (n_samples,), optional
            A weight of 3 acts as three copies of a sample, and a weight of 0 as none.
        X_val, y_val, sample_weight_val : optional
            Validation data for `pruning`. Without it, training samples are held out or cross-validated.

        Returns
        -------
        self
            If `fit` fails, an earlier fitted model stays as it was.

        See Also
        --------
        fit_batches : Fit a table that is larger than memory.
        """
        validation = X_val, y_val, sample_weight_val
        config = self._begin_fit(_is_given(validation))
        return self._fit(self._read(config, X, y, sample_weight), validation)

    def fit_batches(
        self,
        batches: Batches,
        target: Hashable | list[Hashable],
        weight: Hashable | None = None,
        *,
        X_val: TableLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Fit a table that arrives in batches, keeping about a byte for each value in memory.

        The tree is the one that `fit` gives on the whole table.

        Parameters
        ----------
        batches : callable
            Returns a fresh iterator of DataFrames or Arrow batches. It is called three times, and must give
            the same rows in the same order.
        target : column name, or a list of them
            The column to predict. Every column but this and `weight` is a feature.
        weight : column name, optional
            The column that holds `sample_weight`.
        X_val, y_val, sample_weight_val : optional
            As in `fit`. They are whole tables, not batches.

        Returns
        -------
        self
            If it fails, an earlier fitted model stays as it was.
        """
        validation = X_val, y_val, sample_weight_val
        config = self._begin_fit(_is_given(validation))
        return self._fit(self._read_batches(config, batches, target, weight), validation)

    def _fit(self, task: FitTask, validation_args: ValidationArgs) -> Self:
        config, data, outputs = task.config, task.data, task.outputs
        validation = self._read_validation(validation_args, data.schema, outputs, data.class_weights)
        seed, rows, folds = _draw_seed(task), Rows(data.matrix, data.targets, data.weights), None
        if config.shrinkage == "auto":
            folds = make_folds(rows, config.cv, len(outputs.n_classes) == 1, config.random_state)
        with progress_bar(config.verbose, "Growing the tree", 1) as on_progress:
            pruned = grow_and_prune(task, rows, validation, seed, on_progress)
        strength = (
            config.shrinkage if folds is None else _choose_shrinkage(task, pruned, folds, validation, seed)
        )
        tree = FittedTree.from_tree(pruned.tree, data.schema, outputs.classes, outputs.costs)
        return self._set_fitted(
            [tree.shrunk(float(strength))],
            data.class_weights,
            backend_=data.runtime.backend,
            ccp_alpha_=pruned.ccp_alpha,
            pruning_path_=pruned.path,
        )

    def _read_validation(
        self, args: ValidationArgs, schema: Schema, outputs: Outputs, class_weights: np.ndarray | None
    ) -> Rows | None:
        return read_validation(*args, schema, outputs, class_weights, self._runtime(), type(self).__name__)

    def _tree_attributes(self, trees: list[FittedTree]) -> dict[str, Any]:
        return {"tree_": TreeView(trees[0])}

    @property
    def _trees(self) -> list[FittedTree]:
        self._check_fitted()
        return [self.tree_._fitted]

    def apply(self, X: TableLike) -> np.ndarray:
        """Return the `id` of the node where each sample ends.

        A sample that a missing value sends down several branches gets the node with most of its weight.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        predictor, matrix = self._prepare(X)
        return predictor.apply(matrix)[:, 0]

    def decision_path(self, X: TableLike) -> sparse.csr_matrix:
        """Return a matrix that marks the nodes that each sample, or any fraction of it, goes through.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        sparse matrix of shape (n_samples, n_nodes)
        """
        predictor, matrix = self._prepare(X)
        return as_marks(predictor.visits(matrix))

    def get_depth(self) -> int:
        """Return the depth of the tree."""
        return self._trees[0].max_depth

    def get_n_leaves(self) -> int:
        """Return the number of leaves."""
        return self._trees[0].n_leaves

    def cost_complexity_pruning_path(
        self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> Bunch:
        """Grow an unpruned tree, and return its cost-complexity path. This estimator is not changed.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        Bunch
            `ccp_alphas`, in rising order, and `impurities`: the total cost of the leaves at each alpha.
        """
        off = {"pruning": None, "ccp_alpha": 0.0, "shrinkage": 0.0}
        unpruned = self.__copy__()
        unpruned.__dict__.update({name: off[name] for name in off.keys() & self._parameters()})
        (tree,) = unpruned.fit(X, y, sample_weight)._trees
        path = Pruner(unpruned._config(), tree.outputs, self._runtime()).path(tree)
        return Bunch(ccp_alphas=path.alphas, impurities=path.costs)

    def prune(
        self,
        *,
        ccp_alpha: float | None = None,
        max_leaf_nodes: int | None = None,
        shrinkage: float | None = None,
        X_val: TableLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Return a pruned copy of the fitted tree, without growing it again.

        Pass one way to prune, or `shrinkage`, or both.

        Parameters
        ----------
        ccp_alpha : float, optional
            Prune by cost-complexity at this alpha.
        max_leaf_nodes : int, optional
            Take the largest tree of the cost-complexity sequence with at most this many leaves.
        shrinkage : float, optional
            Shrink the values by this strength, in place of any that the model has. 0 undoes shrinkage.
        X_val, y_val, sample_weight_val : optional
            Prune by reduced error on these samples.

        Returns
        -------
        estimator
            A new fitted estimator, with the same parameters apart from `shrinkage`.

        Examples
        --------
        >>> from jaxtree import DecisionTreeClassifier
        >>> from jaxtree.datasets import load_watermelon
        >>> model = DecisionTreeClassifier().fit(*load_watermelon())
        >>> model.prune(max_leaf_nodes=2).get_n_leaves()
        2
        """
        model = self if shrinkage is None else self._with_shrinkage(shrinkage)
        grown = self._trees[0].shrunk(0)
        validation = self._read_validation(
            (X_val, y_val, sample_weight_val), grown.schema, grown.outputs, self._class_weights
        )
        ways = {"ccp_alpha": ccp_alpha, "max_leaf_nodes": max_leaf_nodes, "X_val": validation}
        given = [name for name, value in ways.items() if value is not None]
        if not given and shrinkage is not None:
            return model
        if len(given) != 1:
            raise ValueError(
                "prune takes exactly one of ccp_alpha, max_leaf_nodes, and X_val with y_val, "
                f"but got {' and '.join(given) or 'none'}. To combine them, chain the calls."
            )
        check_parameters(
            "prune", ways, {"ccp_alpha": [NONE, NOT_NEGATIVE], "max_leaf_nodes": [NONE, integer(1)]}
        )
        pruner = Pruner(self._config(), grown.outputs, self._runtime())
        if ccp_alpha is not None:
            tree = pruner.prune_at_alpha(grown, ccp_alpha)
        elif max_leaf_nodes is not None:
            tree = pruner.prune_to_size(grown, max_leaf_nodes)
        else:
            assert validation is not None
            tree = pruner.reduce_error(grown, validation)
            if grown.n_nodes > 1:
                pruner.warn_of_rare_class(tree)
        pruned = FittedTree.from_tree(tree, grown.schema, grown.classes, grown.costs)
        return model._with_trees([pruned.shrunk(model.shrinkage_)])


def _is_given(validation: ValidationArgs) -> bool:
    return any(argument is not None for argument in validation)


def _draw_seed(task: FitTask) -> int:
    """Return the seed for feature subsampling and random thresholds. Without them, none is drawn."""
    if task.params.max_features is None and task.params.splitter != "random":
        return 0
    state = task.config.random_state
    seed = int(state if isinstance(state, TreeSeed) else check_random_state(state).randint(2**31))
    return task.data.processes.gather(seed)[0]


def _choose_shrinkage(
    task: FitTask, pruned: PrunedTree, folds: Folds, validation: Rows | None, seed: int
) -> float:
    if pruned.ccp_alpha is not None:  # the folds' trees need not choose it again
        task = replace(task, config=replace(task.config, pruning=None, ccp_alpha=pruned.ccp_alpha))
        validation = None
    return choose_by_folds(
        folds, lambda rows: grow_and_prune(task, rows, validation, seed).tree, task.outputs
    )
