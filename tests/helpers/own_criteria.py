"""Criteria as a user would write them."""

import jaxtree


class Gini(jaxtree.Criterion):
    def sums(self, y):
        return [y == label for label in range(y.max() + 1)]

    def value(self, sums, xp):
        return sums / sums.sum(axis=0)

    def impurity(self, sums, xp):
        return 1 - (self.value(sums, xp) ** 2).sum(axis=0)


class Variance(jaxtree.Criterion):
    def sums(self, y):
        return [y**0, y, y**2]

    def value(self, sums, xp):
        return sums[1] / sums[0]

    def impurity(self, sums, xp):
        return sums[2] / sums[0] - self.value(sums, xp) ** 2


class Uplift(jaxtree.Criterion):
    """y has two columns of 0 and 1: whether the sample was treated, and its outcome."""

    def __init__(self, least=5):
        self.least = least

    def sums(self, y):
        treated, outcome = y.T
        return [treated, treated * outcome, 1 - treated, (1 - treated) * outcome]

    def value(self, sums, xp):
        return sums[1] / sums[0] - sums[3] / sums[2]

    def impurity(self, sums, xp):
        return xp.where(xp.minimum(sums[0], sums[2]) >= self.least, 1 - self.value(sums, xp) ** 2, xp.nan)
