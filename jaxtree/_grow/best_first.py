"""max_leaf_nodes: the splits that best-first growth would take, found while growing level by level."""

import heapq

import numpy as np

from .._tree import TOLERANCE, Tree


def priorities(decrease: np.ndarray, root_impurity: np.ndarray) -> np.ndarray:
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
        """Which of a level's splits may be taken. From here on the nodes are the splits, until `descend`."""
        self.weakest = np.minimum(self.weakest[node], priority)
        self.is_sure = self.is_sure[node] & (n_branches == 2)
        least = np.full(len(self.ahead), -np.inf)
        for index in np.unique(tree):
            ahead = np.concatenate([self.ahead[index], self.weakest[self.is_sure & (tree == index)]])
            self.ahead[index] = np.sort(ahead)[-self.most_splits :]
            if len(ahead) >= self.most_splits:
                least[index] = self.ahead[index][0]
        return self.weakest >= least[tree]

    def descend(self, split_of_child: np.ndarray) -> None:
        self.weakest, self.is_sure = self.weakest[split_of_child], self.is_sure[split_of_child]


def keep_best_splits(tree: Tree, priority: np.ndarray, max_leaf_nodes: int) -> Tree:
    as_leaf, n_leaves = np.ones(tree.n_nodes, bool), 1
    first_child, n_children, cost = tree.first_child.tolist(), tree.n_children.tolist(), (-priority).tolist()
    waiting = [(cost[0], 0)] if n_children[0] else []
    while waiting and n_leaves < max_leaf_nodes:
        _, node = heapq.heappop(waiting)
        if n_leaves + n_children[node] - 1 <= max_leaf_nodes:
            as_leaf[node] = False
            n_leaves += n_children[node] - 1
            for child in range(first_child[node], first_child[node] + n_children[node]):
                if n_children[child]:
                    heapq.heappush(waiting, (cost[child], child))
    return tree.cut(as_leaf)
