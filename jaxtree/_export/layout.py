"""Where the boxes of a drawn tree go."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np


def place_across(parents: Sequence[int], widths: Sequence[float]) -> np.ndarray:
    """The centre of each box, from a left edge of 0. Parents come before their children.

    Neighbouring subtrees are pushed together until they touch at some depth, and a parent is
    centred over its children.
    """
    children: list[list[int]] = [[] for _ in parents]
    for box, parent in enumerate(parents[1:], 1):
        children[parent].append(box)
    centres = np.zeros(len(parents))  # at first, relative to the parent
    outlines: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # a subtree's left and right ends at each depth
    for box in reversed(range(len(parents))):
        left = right = np.empty(0)
        for child in children[box]:
            child_left, child_right = outlines.pop(child)
            shared = min(len(right), len(child_left))
            centres[child] = shift = (right[:shared] - child_left[:shared]).max() if shared else 0.0
            left = np.concatenate([left, child_left[shared:] + shift])
            right = np.concatenate([child_right + shift, right[shared:]])
        middle = centres[children[box][-1]] / 2 if children[box] else 0.0
        centres[children[box]] -= middle
        outlines[box] = np.append(-widths[box] / 2, left - middle), np.append(widths[box] / 2, right - middle)
    centres[0] = -outlines[0][0].min()
    for box, parent in enumerate(parents[1:], 1):
        centres[box] += centres[parent]
    return centres
