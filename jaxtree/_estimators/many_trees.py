"""The methods of an estimator that is a forest."""

from __future__ import annotations

import copy
from collections.abc import Iterator
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse
from sklearn.utils import check_random_state

from jaxtree._data import Dataset
from jaxtree._estimators import chance, strength_search, warm_start
from jaxtree._estimators.base import Model
from jaxtree._estimators.bootstrap import Bootstrap, Draws
from jaxtree._estimators.progress import progress_bar
from jaxtree._estimators.single_tree import SingleTree, TreeSeed
from jaxtree._export import as_marks
from jaxtree._grow import grow
from jaxtree._prune import cut_at_alpha
from jaxtree._tree import FittedTree, Tree


class Forest(Model):
    _member: ClassVar[type[SingleTree]]

    n_estimators: int
    bootstrap: bool
    max_samples: float | None
    oob_score: Any
    warm_start: bool
    shrinkage: float | str
    ccp_alpha: float
    random_state: Any
    estimators_: list[SingleTree]
    _samples: dict[FittedTree, tuple[Draws, int] | None]  # what each tree drew, where that is known

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)
            NumPy, JAX, pandas, Polars, Arrow, nested lists, or SciPy sparse. It may hold text, dates
            and missing values, and is never changed.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            The target.
        sample_weight : array-like of shape (n_samples,), optional
            Rows are drawn with chances in proportion to it. With `bootstrap=False`, it weighs the rows.

        Returns
        -------
        self
            If `fit` fails, an earlier fitted model stays as it was.
        """
        self._begin_fit()
        return self._learn(self._read_training(X, y, sample_weight, self._class_weight_of_table()))

    def _begin_fit(self, has_validation: bool = False) -> None:
        super()._begin_fit(has_validation)
        if not self.bootstrap and (self.oob_score or self.max_samples is not None):
            name = "oob_score" if self.oob_score else "max_samples"
            known = "Out of bag estimation only available if bootstrap=True. " * bool(self.oob_score)
            raise ValueError(
                f"{known}{name} needs bootstrap=True. Turn that on, or leave {name} at its default."
            )
        if kept := self._kept_trees:
            warm_start.check_count(len(kept), self.n_estimators)

    @property
    def _balances_each_sample(self) -> bool:
        return vars(self).get("class_weight") == "balanced_subsample"

    def _class_weight_of_table(self) -> Any:
        if self._balances_each_sample:
            return None if self.bootstrap else "balanced"
        return super()._class_weight_of_table()

    @property
    def _kept_trees(self) -> list[FittedTree]:
        """Those that the next fit begins with."""
        return self._trees if self.warm_start and vars(self).get("estimators_") else []

    def _count_trees(self) -> int:
        return max(self.n_estimators - len(self._kept_trees), 1)

    def _learn(self, training: Dataset) -> Self:
        kept, outputs = self._kept_trees, self._outputs(training)
        if len(kept) == self.n_estimators and not self.oob_score and self.shrinkage == self.shrinkage_:
            return self
        if self.oob_score and len(outputs.n_classes) > 1 and set(outputs.n_classes) != {2}:
            raise ValueError(
                "The type of target cannot be used to compute OOB estimates: with several outputs, "
                "oob_score needs two classes in each. Turn it off, and score on held-out rows."
            )
        schema = warm_start.shared_schema(kept[0], training.schema, outputs) if kept else training.schema
        seeds = check_random_state(self.random_state).randint(2**31, size=self.n_estimators).tolist()
        seeds = training.processes.gather(seeds)[0][len(kept) :]
        bootstrap = Bootstrap(training, self.bootstrap, self.max_samples, self._balances_each_sample)
        samples = [vars(self).get("_samples", {}).get(tree) for tree in kept]
        if self.oob_score and None in samples:
            raise ValueError(
                "oob_score needs the rows that each tree drew, and a model file does not keep them. "
                "Turn oob_score or warm_start off."
            )
        samples += [(bootstrap.draws, seed) for seed in seeds]

        grown = self._grow(training, bootstrap, seeds) if seeds else []
        grown = [*(tree.shrunk(0) for tree in kept), *grown]
        trees = [FittedTree.of(tree, schema, outputs.classes, outputs.costs) for tree in grown]
        warm_start.check_width(trees)
        chance.warn_of_luck(trees, self._settings, training)
        strength = self.shrinkage
        if strength == "auto":
            strength = strength_search.out_of_bag(trees, seeds, bootstrap, outputs)
        trees = [tree.shrunk(float(strength)) for tree in trees]
        results: dict[str, Any] = {"_samples": dict(zip(trees, samples, strict=True))}
        if self.oob_score:
            results |= bootstrap.out_of_bag(trees, [seed for _, seed in samples], self.oob_score, bool(kept))
        self._set_fitted(trees, training.class_weights, backend_=training.runtime.backend, **results)
        return self._seed_members(samples)

    def _seed_members(self, samples: list[tuple[Draws, int] | None]) -> Self:
        for member, sample in zip(self.estimators_, samples, strict=True):
            member._set_own(random_state=sample and TreeSeed(sample[1]))
        return self

    def prune(self, *, shrinkage: float) -> Self:
        """Give a copy of the fitted forest with shrunk values, without growing again.

        Parameters
        ----------
        shrinkage : float
            The strength, in place of any that the forest has. 0 undoes that.

        Returns
        -------
        estimator
            A new fitted estimator, without out-of-bag scores.
        """
        samples = [vars(self).get("_samples", {}).get(tree) for tree in self._trees]
        shrunk = self._shrunk(shrinkage)
        shrunk._samples = dict(zip(shrunk._trees, samples, strict=True))
        return shrunk._seed_members(samples)

    def _grow(self, training: Dataset, bootstrap: Bootstrap, seeds: list[int]) -> list[Tree]:
        with progress_bar(self.verbose, f"Growing {len(seeds):,} trees", len(seeds)) as on_progress:
            grown = grow(
                training.bin(training.weights, self.max_bins),
                training.targets,
                training.n_classes,
                self._rules(training),
                [partial(bootstrap.sample, seed) for seed in seeds],
                training.runtime,
                on_progress=on_progress,
            )
        training.runtime.stop_timing()
        return [cut_at_alpha(tree, self.ccp_alpha) for tree in grown]

    def _views_of(self, trees: list[FittedTree]) -> dict[str, Any]:
        # A member's weights and seed came from the forest, so it does not share those parameters.
        shared = {**self._settings, "class_weight": None, "random_state": None, "verbose": False}
        member = self._member()._set_own(**shared | {"shrinkage": trees[0].shrinkage})
        return {"estimators_": [copy.copy(member)._set_fitted([tree], None) for tree in trees]}

    @property
    def estimators_samples_(self) -> list[np.ndarray]:
        """For each tree, the indices of the rows that it drew, in order and with repeats."""
        samples = [vars(self).get("_samples", {}).get(tree) for tree in self._trees]
        if None in samples:
            raise AttributeError(
                "estimators_samples_ is known only for trees that this forest grew, and a model file does "
                "not keep it. Fit again, or pickle the forest."
            )
        return [draws.rows(seed) for draws, seed in samples]

    @property
    def _trees(self) -> list[FittedTree]:
        self._check_fitted()
        trees = [member.tree_._fitted for member in self.estimators_]  # users shorten that list
        if len({tree.schema for tree in trees}) != 1:
            raise ValueError(
                "estimators_ must hold trees from one fit, since each fit numbers categories and classes in "
                "its own way. To combine forests, average their predictions."
            )
        return trees

    def __len__(self) -> int:
        self._check_fitted()
        return len(self.estimators_)

    def __bool__(self) -> bool:
        return True  # or `__len__` would decide, and fail before `fit`

    def __getitem__(self, index: int) -> SingleTree:
        self._check_fitted()
        return self.estimators_[index]

    def __iter__(self) -> Iterator[SingleTree]:
        self._check_fitted()
        return iter(self.estimators_)

    def apply(self, X: Any) -> np.ndarray:
        """Give the `id` of the node where each row ends in each tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        ndarray of shape (n_samples, n_estimators)
        """
        predictor, matrix = self._prepare(X)
        return predictor.apply(matrix)

    def decision_path(self, X: Any) -> tuple[sparse.csr_matrix, np.ndarray]:
        """Mark every node that any part of each row reaches, in every tree.

        Parameters
        ----------
        X : table of shape (n_samples, n_features)

        Returns
        -------
        indicator : sparse matrix of shape (n_samples, n_nodes)
        n_nodes_ptr : ndarray of shape (n_estimators + 1,)
            Tree `i` has the columns from `n_nodes_ptr[i]` to `n_nodes_ptr[i + 1]`.
        """
        predictor, matrix = self._prepare(X)
        paths = [as_marks(predictor.visits(matrix, tree)) for tree in range(len(self._trees))]
        return sparse.hstack(paths, format="csr"), np.cumsum([0, *(tree.n_nodes for tree in self._trees)])
