"""Read a table that arrives in batches, keeping no more of it than a fit needs."""

from jaxtree._batches.outline import Outline
from jaxtree._batches.room import memory_limit, require_room
from jaxtree._batches.source import Source

__all__ = ["Outline", "Source", "memory_limit", "require_room"]
