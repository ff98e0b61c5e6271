"""max_leaf_nodes: the splits that best-first growth would take, found while growing level by level."""

import heapq

import numpy as np

from jaxtree._runtime.arrays import TOLERANCE
from jaxtree._tree import Tree


def priorities(decrease: np.ndarray, root_impurity: np.ndarray | float) -> np.ndarray:
    """Rounded, so that decreases within the tolerance tie."""
    return np.rint(decrease / (TOLERANCE * root_impurity))


class Contenders:
    """Stops growth where best-first growth cannot get to.

    A split is reached no later than the weakest one on its path. So it is out once enough others are
    ahead of that. Only splits on wholly two-way paths count as ahead: a multiway one may be passed over.
    """

    def __init__(self, n_trees: int, max_leaf_nodes: int):
        self.most_splits = max_leaf_nodes - 1
        self.ahead = [np.empty(0) for _ in range(n_trees)]
        self.weakest = np.full(n_trees, np.inf)
        self.is_sure = np.ones(n_trees, bool)

    def admit(
        self, node: np.ndarray, tree: np.ndarray, priority: np.ndarray, n_branches: np.ndarray
    ) -> np.ndarray:
        """Which of a level's splits may be taken. Their children are the next call's level."""
        self.weakest = np.minimum(self.weakest[node], priority)
        self.is_sure = self.is_sure[node] & (n_branches == 2)
        least = np.full(len(self.ahead), -np.inf)
        for index in np.unique(tree):
            ahead = np.concatenate([self.ahead[index], self.weakest[self.is_sure & (tree == index)]])
            self.ahead[index] = np.sort(ahead)[-self.most_splits :]
            if len(ahead) >= self.most_splits:
                least[index] = self.ahead[index][0]
        is_admitted = self.weakest >= least[tree]
        self.weakest, self.is_sure = (
            own.repeat(n_branches * is_admitted) for own in (self.weakest, self.is_sure)
        )
        return is_admitted


def keep_best_splits(tree: Tree, gain: np.ndarray, root_impurity: float, max_leaf_nodes: int) -> Tree:
    if tree.n_nodes == 1:
        return tree
    priority = priorities(gain * (tree.weight / tree.weight[0]), root_impurity)
    as_leaf, n_leaves = np.ones(tree.n_nodes, bool), 1
    first_child, n_children, cost = tree.first_child.tolist(), tree.n_children.tolist(), (-priority).tolist()
    waiting = [(cost[0], 0)]
    while waiting and n_leaves < max_leaf_nodes:
        _, node = heapq.heappop(waiting)
        if n_leaves + n_children[node] - 1 <= max_leaf_nodes:
            as_leaf[node] = False
            n_leaves += n_children[node] - 1
            for child in range(first_child[node], first_child[node] + n_children[node]):
                if n_children[child]:
                    heapq.heappush(waiting, (cost[child], child))
    return tree.cut(as_leaf)
