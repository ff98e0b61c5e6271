"""The methods of an estimator that is one tree."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from pandas.api.types import is_list_like
from scipy import sparse
from sklearn.utils import Bunch, check_random_state

from jaxtree._data import Outputs, Rows, Schema, read_validation
from jaxtree._distributed.processes import Processes
from jaxtree._estimators import editing
from jaxtree._estimators.base import Batches, Model, TableLike
from jaxtree._estimators.config import FitConfig
from jaxtree._estimators.cross_validation import Folds, make_folds
from jaxtree._estimators.fitting import FitTask, progress_bar
from jaxtree._estimators.pruning import PrunedTree, Pruner, grow_and_prune
from jaxtree._estimators.shrinkage import choose_by_folds
from jaxtree._estimators.steering import SplitSpec, splits_to_keep
from jaxtree._estimators.validation import (
    NONE,
    NOT_NEGATIVE,
    SPLIT,
    Accepts,
    check_parameters,
    check_poisson_targets,
    integer,
)
from jaxtree._export import TreeView, as_marks
from jaxtree._grow import refit
from jaxtree._tree import FittedTree, Node

_ACCEPTED_BY_PRUNE = {
    "ccp_alpha": [NONE, NOT_NEGATIVE],
    "max_leaf_nodes": [NONE, integer(1)],
    "max_depth": [NONE, integer(0)],
    "nodes": [NONE, Accepts("a list of nodes or of their ids", is_list_like)],
}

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
        seed, rows, folds = _draw_seed(task), task.rows, None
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
        path = unpruned._pruner().path(tree)
        return Bunch(ccp_alphas=path.alphas, impurities=path.costs)

    def prune(
        self,
        *,
        ccp_alpha: float | None = None,
        max_leaf_nodes: int | None = None,
        max_depth: int | None = None,
        nodes: Sequence[Node | int] | None = None,
        shrinkage: float | None = None,
        X_val: TableLike | None = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Return a pruned copy of the fitted tree, without growing it again.

        Pass one way to prune, or `shrinkage`, or both. Only `max_depth` and `nodes` remove a forced split.

        Parameters
        ----------
        ccp_alpha : float, optional
            Prune by cost-complexity at this alpha.
        max_leaf_nodes : int, optional
            Take the largest tree of the cost-complexity sequence with at most this many leaves.
        max_depth : int, optional
            Turn the nodes at this depth into leaves.
        nodes : list of nodes or of their ids, optional
            Turn these nodes into leaves.
        shrinkage : float, optional
            Shrink the values by this strength, in place of any that the model has. 0 undoes shrinkage.
        X_val, y_val, sample_weight_val : optional
            Prune by reduced error on these samples.

        Returns
        -------
        estimator
            A new fitted estimator, with the same parameters apart from `shrinkage`. Its nodes are renumbered.

        See Also
        --------
        regrow : Change the split at a node.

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
        ways = {
            "ccp_alpha": ccp_alpha,
            "max_leaf_nodes": max_leaf_nodes,
            "max_depth": max_depth,
            "nodes": nodes,
        }
        given = [name for name, value in {**ways, "X_val": validation}.items() if value is not None]
        if not given and shrinkage is not None:
            return model
        if len(given) != 1:
            raise ValueError(
                "prune takes exactly one of ccp_alpha, max_leaf_nodes, max_depth, nodes, and X_val with "
                f"y_val, but got {' and '.join(given) or 'none'}. To combine them, chain the calls."
            )
        check_parameters("prune", ways, _ACCEPTED_BY_PRUNE)
        pruner = self._pruner()
        if nodes is not None:
            tree = grown.prune_at(editing.mark_nodes(nodes, self._trees[0]))
        elif max_depth is not None:
            tree = grown.prune_at(editing.depths(grown) >= max_depth)
        elif ccp_alpha is not None:
            tree = pruner.prune_at_alpha(grown, ccp_alpha)
        elif max_leaf_nodes is not None:
            tree = pruner.prune_to_size(grown, max_leaf_nodes)
        else:
            assert validation is not None
            tree = pruner.reduce_error(grown, validation)
            if grown.n_nodes > 1:
                pruner.warn_of_rare_class(tree)
        return model._with_trees([editing.fitted_like(tree, grown).shrunk(model.shrinkage_)])

    def _pruner(self) -> Pruner:
        config, (tree,) = self._config(), self._trees
        return Pruner(config, tree.outputs, self._runtime(), splits_to_keep(config.forced_splits, tree))

    def regrow(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        node: Node | int,
        split: SplitSpec | None = None,
    ) -> Self:
        """Return a copy with the given split at a node, and a new subtree below it.

        The subtree is grown and pruned by the model's own parameters. The rest of the tree stays as it is.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`. Pass all the training samples: those that reach the node are used.
        node : node or int
            One of the model's nodes, or its `id`. It may be a leaf.
        split : feature, (feature, threshold) or (feature, categories), optional
            As an item of `forced_splits`. By default, the node takes its best split.

        Returns
        -------
        estimator
            A new fitted estimator with the same parameters. The nodes after `node` are numbered anew.

        See Also
        --------
        prune : Turn nodes into leaves.
        jaxtree.split_scores : Each feature's best split at a node.

        Examples
        --------
        >>> from jaxtree import DecisionTreeClassifier
        >>> from jaxtree.datasets import load_watermelon
        >>> X, y = load_watermelon()
        >>> model = DecisionTreeClassifier(max_depth=2).fit(X, y)
        >>> model.regrow(X, y, node=1, split=("sugar", 0.1)).tree_.root.children[0].threshold
        0.1
        """
        config, runtime = self._editing_config("regrow"), self._runtime()
        check_parameters("regrow", {"split": split}, {"split": [NONE, SPLIT]})
        index, tree = editing.index_of(node, self._trees[0]), self._trees[0].shrunk(0)
        if (ccp_alpha := getattr(self, "ccp_alpha_", None)) is not None:  # it need not be chosen again
            config = replace(config, pruning=None, ccp_alpha=ccp_alpha)
        tree = editing.fitted_like(tree.prune_at(np.arange(tree.n_nodes) == index), tree)
        tree = editing.with_new_categories(
            tree, editing.relearn_schema(X, sample_weight, tree.schema, config, runtime)
        )
        predictor, matrix = self._with_trees([tree])._prepare(X)
        data = editing.read_labelled(tree, matrix, y, sample_weight, self._class_weights, runtime)
        fractions = predictor.visits(matrix)[:, index].toarray()[:, 0]
        tree = editing.regrow(tree, index, split, config, data, fractions, _draw_seed)
        return self._with_trees([tree.shrunk(self.shrinkage_)])

    def refit_leaves(self, X: TableLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Return a copy with the same splits, and with values and counts from these samples.

        This calibrates a tree, so that it can still be exported. `class_weight` is therefore not applied.
        Monotonic constraints and shrinkage are. A node that no sample reaches takes its parent's value.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        estimator
            A new fitted estimator, with the same parameters and node ids.

        See Also
        --------
        jaxtree.export_rules : Compare each leaf on later samples with its training figures.

        Examples
        --------
        >>> from jaxtree import DecisionTreeRegressor
        >>> model = DecisionTreeRegressor().fit([[1], [2]], [10, 20])
        >>> model.refit_leaves([[1], [2], [3]], [11, 20, 30]).predict([[1], [2]])
        array([11., 25.])
        """
        config, tree = self._editing_config("refit_leaves"), self._trees[0].shrunk(0)
        predictor, matrix = self._prepare(X)
        data = editing.read_labelled(tree, matrix, y, sample_weight, None, self._runtime())
        if config.criterion == "poisson":
            check_poisson_targets(data)
        params = replace(config, forced_splits=None, split_points=None).growth_params(data)
        visits = predictor.visits(matrix)
        refitted = refit(tree, visits, data.targets, data.weights, data.n_classes, params, data.processes)
        model = self._with_trees([editing.fitted_like(refitted, tree).shrunk(self.shrinkage_)])
        model._class_weights = None
        return model

    def _editing_config(self, method: str) -> FitConfig:
        if Processes.from_runtime(self._runtime()).size > 1:
            raise ValueError(
                f"{method} runs in one process, but device lists those of several. Set device=None."
            )
        return self._config()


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
