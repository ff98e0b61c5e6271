"""The class that a user extends to write a criterion."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from types import ModuleType

import numpy as np


class Criterion(ABC):
    """A criterion of your own: what each row adds to some sums, and an impurity and a value from those sums.

    Pass an instance as the `criterion` of a CART tree or a forest. A test's gain is its node's impurity
    less the weighted mean of its branches', and the highest gain wins.

    `impurity` and `value` are given the sums of many sets of rows at once. They must be elementwise, take
    their functions from `xp`, which is `numpy` or `jax.numpy`, and depend on nothing but their arguments
    and the instance's attributes.

    Examples
    --------
    >>> class Variance(Criterion):
    ...     def sums(self, y):
    ...         return [y**0, y, y**2]
    ...     def impurity(self, sums, xp):
    ...         return sums[2] / sums[0] - (sums[1] / sums[0]) ** 2
    ...     def value(self, sums, xp):
    ...         return sums[1] / sums[0]
    """

    @abstractmethod
    def sums(self, y: np.ndarray) -> Sequence[np.ndarray] | np.ndarray:
        """Give, for each sum, what every row adds to it. The rows' weights are applied afterwards.

        Parameters
        ----------
        y : ndarray of shape (n_samples,) or (n_samples, n_columns)
            In a classifier, indices into `classes_`. In a regressor, the target as floats.
        """

    @abstractmethod
    def impurity(self, sums: np.ndarray, xp: ModuleType) -> np.ndarray:
        """Give the impurity for each unit of weight: at least 0, and 0 where nothing is left to learn.

        A test is not taken if it gives a branch NaN or infinity.

        Parameters
        ----------
        sums : array of shape (n_sums, n_sets)
        xp : module
        """

    @abstractmethod
    def value(self, sums: np.ndarray, xp: ModuleType) -> Sequence[np.ndarray] | np.ndarray:
        """Give the prediction: each class's share in a classifier; one number or several in a regressor."""

    def __repr__(self) -> str:
        attributes = ", ".join(f"{name}={value!r}" for name, value in vars(self).items())
        return f"{type(self).__name__}({attributes})"


class AbsentCriterion(Criterion):
    """Stands for a user's criterion in a model that was loaded from a file."""

    def __init__(self, name: str) -> None:
        self.name = name

    def sums(self, *_: object, **__: object) -> np.ndarray:
        raise ValueError(
            f"This model was grown with the criterion {self.name!r:.60}, whose code a model file does not "
            "hold. It can predict as it is. To fit or score tests, call set_params(criterion=...) first."
        )

    impurity = value = sums
