"""The methods of an estimator that is one tree."""

from __future__ import annotations

import copy
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.utils import Bunch, check_random_state

from jaxtree._data import Dataset, Outputs, Rows, Schema, read_validation
from jaxtree._estimators import chance, strength_search
from jaxtree._estimators.base import Model
from jaxtree._estimators.held_out import make_folds
from jaxtree._estimators.progress import progress_bar
from jaxtree._estimators.pruning import Pruning, cost_complexity_path, grow_pruned, prune_fitted
from jaxtree._export import TreeView, as_marks
from jaxtree._tree import FittedTree


class TreeSeed(int):
    """The `random_state` of a forest's tree. It is used as it is, so that a refit draws the same columns."""


class SingleTree(Model):
    tree_: TreeView

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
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
            Weight 3 acts as three copies of a row, and weight 0 as none.
        X_val, y_val, sample_weight_val : optional
            Validation rows for `pruning`. Without them, it holds out training rows or cross-validates.

        Returns
        -------
        self
            If `fit` fails, an earlier fitted model stays as it was.
        """
        self._begin_fit(any(given is not None for given in (X_val, y_val, sample_weight_val)))
        training = self._read_training(X, y, sample_weight, self._class_weight_of_table())
        validation = self._read_validation(
            X_val,
            y_val,
            sample_weight_val,
            training.schema,
            Outputs(training.classes),
            training.class_weights,
        )
        return self._learn(training, validation)

    def _begin_fit(self, has_validation: bool = False) -> None:
        super()._begin_fit(has_validation)
        Pruning.of(self)  # checks them

    def _learn(self, training: Dataset, validation: Rows | None = None) -> Self:
        rules, outputs, seed = self._rules(training), self._outputs(training), 0
        pruning = Pruning.of(self, outputs)
        if rules.max_features is not None or rules.splitter == "random":
            state = vars(self)["random_state"]
            seed = int(state if isinstance(state, TreeSeed) else check_random_state(state).randint(2**31))
            seed = training.processes.gather(seed)[0]
        rows = Rows(training.matrix, training.targets, training.weights)
        strength, folds = vars(self).get("shrinkage", 0), None
        if strength == "auto":
            folds = make_folds(rows, pruning.cv, len(outputs.n_classes) == 1, pruning.random_state)
        grow_tree = partial(
            grow_pruned,
            bin_rows=lambda weights: training.bin(weights, self.max_bins, rules.criterion == "j48"),
            n_classes=training.n_classes,
            rules=rules,
            runtime=training.runtime,
            seed=seed,
        )
        with progress_bar(self.verbose, "Growing the tree", 1) as on_progress:
            fitted = grow_tree(rows, validation, pruning=pruning, on_progress=on_progress)
        if folds is not None:
            if fitted.ccp_alpha is not None:  # the folds' trees need not choose it again
                pruning, validation = replace(pruning, pruning=None, ccp_alpha=fitted.ccp_alpha), None
            strength = strength_search.by_folds(
                folds, lambda own: grow_tree(own, validation, pruning=pruning).tree, outputs
            )
        training.runtime.stop_timing()
        tree = FittedTree.of(fitted.tree, training.schema, outputs.classes, outputs.costs)
        chance.warn_of_luck([tree], self._settings, training)
        return self._set_fitted(
            [tree.shrunk(float(strength))],
            training.class_weights,
            backend_=training.runtime.backend,
            ccp_alpha_=fitted.ccp_alpha,
            pruning_path_=fitted.path,
        )

    def _count_trees(self) -> int:
        n_shrunk = Pruning.cv if vars(self).get("shrinkage") == "auto" else 0
        return 1 + Pruning.of(self).expected_folds + n_shrunk

    def _views_of(self, trees: list[FittedTree]) -> dict[str, Any]:
        return {"tree_": TreeView(trees[0])}

    @property
    def _trees(self) -> list[FittedTree]:
        self._check_fitted()
        return [self.tree_._fitted]

    def _read_validation(
        self,
        X_val: Any,
        y_val: Any,
        sample_weight_val: Any,
        schema: Schema,
        outputs: Outputs,
        class_weights: np.ndarray | None,
    ) -> Rows | None:
        return read_validation(
            X_val,
            y_val,
            sample_weight_val,
            schema,
            outputs,
            class_weights,
            self._runtime(),
            type(self).__name__,
        )

    def apply(self, X: Any) -> np.ndarray:
        """Give the `id` of the node where each row ends; for a divided row, the heaviest such node.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        predictor, matrix = self._prepare(X)
        return predictor.apply(matrix)[:, 0]

    def decision_path(self, X: Any) -> sparse.csr_matrix:
        """Mark every node that any part of each row reaches.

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
        """Give the most tests on any path from the root to a leaf."""
        return self._trees[0].max_depth

    def get_n_leaves(self) -> int:
        """Give the number of leaves."""
        return self._trees[0].n_leaves

    def cost_complexity_pruning_path(self, X: Any, y: Any, sample_weight: Any = None) -> Bunch:
        """Grow an unpruned tree, and give its cost-complexity sequence. This estimator is not changed.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.

        Returns
        -------
        Bunch
            `ccp_alphas`, rising, and `impurities`: the total cost of the leaves at each alpha.
        """
        unpruned = copy.copy(self)._set_own(pruning=None, ccp_alpha=0.0, shrinkage=0.0)
        (tree,) = unpruned.fit(X, y, sample_weight)._trees
        return cost_complexity_path(tree, Pruning.of(unpruned, tree.outputs))

    def prune(
        self,
        *,
        ccp_alpha: float | None = None,
        max_leaf_nodes: int | None = None,
        shrinkage: float | None = None,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """Give a pruned copy of the fitted model, without growing again. Pass one way to cut at most.

        Parameters
        ----------
        ccp_alpha : float, optional
            Cut by cost-complexity at this alpha.
        max_leaf_nodes : int, optional
            Take the largest tree of the cost-complexity sequence with at most this many leaves.
        shrinkage : float, optional
            Shrink the values by this strength, in place of any that the model has. 0 undoes that.
        X_val, y_val, sample_weight_val : optional
            Prune by reduced error on these rows.

        Returns
        -------
        estimator
            A new fitted estimator, with the same parameters apart from `shrinkage`.
        """
        ways_to_cut = ccp_alpha, max_leaf_nodes, X_val, y_val, sample_weight_val
        model = self if shrinkage is None else self._shrunk(shrinkage)
        if shrinkage is not None and all(way is None for way in ways_to_cut):
            return model
        whole = self._trees[0].shrunk(0)
        tree = prune_fitted(
            whole,
            Pruning.of(self, whole.outputs),
            sum(whole.outputs.n_classes),
            self._runtime(),
            ccp_alpha=ccp_alpha,
            max_leaf_nodes=max_leaf_nodes,
            validation=self._read_validation(
                X_val, y_val, sample_weight_val, whole.schema, whole.outputs, self._class_weights
            ),
        )
        pruned = FittedTree.of(tree, whole.schema, whole.classes, whole.costs).shrunk(model.shrinkage_)
        return copy.copy(model)._set_fitted([pruned], self._class_weights, _cli_settings=self._cli_settings)

    def _set_own(self, **parameters: Any) -> Self:
        """Set those of the parameters that this class has."""
        self.__dict__.update({name: parameters[name] for name in parameters.keys() & vars(self)})
        return self
