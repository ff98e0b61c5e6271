"""Whole subtrees, each grown by one compiled routine. `scheduler.py` hands them to threads."""

from jaxtree._grow.subtrees.scheduler import Subtrees, suits_subtrees

__all__ = ["Subtrees", "suits_subtrees"]
