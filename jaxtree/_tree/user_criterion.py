"""The base class for a user's own split criterion."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from types import ModuleType

import numpy as np


class Criterion(ABC):
    """Base class for a split criterion of your own.

    A criterion says what each sample adds to a few sums, and how to compute an impurity and a prediction
    from those sums. Pass an instance as the `criterion` of a CART tree or a forest. The gain of a split is
    the impurity of its node minus the weighted mean of its children's, and the highest gain wins.

    See Also
    --------
    DecisionTreeClassifier : A CART classifier.
    DecisionTreeRegressor : A CART regressor.

    Notes
    -----
    `impurity` and `value` receive the sums of many sets of samples at once. They must be elementwise, take
    their functions from `xp`, and depend only on their arguments and the instance's attributes.

    Examples
    --------
    >>> from jaxtree import Criterion, DecisionTreeRegressor
    >>> class Variance(Criterion):
    ...     def sums(self, y):
    ...         return [y**0, y, y**2]
    ...     def impurity(self, sums, xp):
    ...         return sums[2] / sums[0] - (sums[1] / sums[0]) ** 2
    ...     def value(self, sums, xp):
    ...         return sums[1] / sums[0]
    >>> model = DecisionTreeRegressor(criterion=Variance(), max_depth=1)
    >>> model.fit([[0], [1], [2], [3]], [1, 1, 5, 5]).predict([[0], [3]])
    array([1., 5.])
    """

    @abstractmethod
    def sums(self, y: np.ndarray) -> Sequence[np.ndarray] | np.ndarray:
        """Return what each sample adds to each sum. Sample weights are applied afterwards.

        Parameters
        ----------
        y : ndarray of shape (n_samples,) or (n_samples, n_columns)
            In a classifier, indices into `classes_`. In a regressor, the target as floats.

        Returns
        -------
        array-like of shape (n_sums, n_samples)
            One row for each sum.
        """

    @abstractmethod
    def impurity(self, sums: np.ndarray, xp: ModuleType) -> np.ndarray:
        """Return the impurity, per unit of weight, of each set of samples.

        Parameters
        ----------
        sums : array of shape (n_sums, n_sets)
            The weighted sums of each set.
        xp : module
            `numpy` or `jax.numpy`.

        Returns
        -------
        array of shape (n_sets,)
            At least 0, and 0 for a pure set. A split that gives a child NaN or infinity is not taken.
        """

    @abstractmethod
    def value(self, sums: np.ndarray, xp: ModuleType) -> Sequence[np.ndarray] | np.ndarray:
        """Return the prediction for each set of samples.

        Parameters
        ----------
        sums : array of shape (n_sums, n_sets)
            The weighted sums of each set.
        xp : module
            `numpy` or `jax.numpy`.

        Returns
        -------
        array-like of shape (n_sets,) or (n_values, n_sets)
            In a classifier, the probability of each class. In a regressor, one number or several.
        """

    def __repr__(self) -> str:
        attributes = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({attributes})"


class AbsentCriterion(Criterion):
    """A placeholder for a user's criterion in a model that was loaded from a file."""

    def __init__(self, name: str) -> None:
        self.name = name

    def sums(self, *_: object, **__: object) -> np.ndarray:
        raise ValueError(
            f"This model was grown with the criterion {self.name!r:.60}, and a model file does not store "
            "its code. It can still predict. To fit or score splits, call set_params(criterion=...) first."
        )

    impurity = value = sums
