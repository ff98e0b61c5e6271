"""How much work a kernel takes at once on each platform."""

from typing import NamedTuple


class Capacity(NamedTuple):
    """The shapes that a kernel is compiled for. All are powers of two."""

    cells: int  # values of the table in one chunk
    entries: int  # rows, or fragments of rows, in one call
    tile: int  # entries that step down together


class Sizes(NamedTuple):
    capacities: tuple[Capacity, ...]  # ascending; a batch takes the first that holds it, else the last
    on_host: bool  # kernels are single native functions that read NumPy's memory in place


# A few dozen rows are enough for a core to overlap their cache misses, and few enough that they seldom wait
# long for the deepest of them. On a GPU every step is a launch, so a tile is the whole chunk.
CPU = Sizes((Capacity(2**12, 2**7, 16), Capacity(2**21, 2**16, 32)), on_host=True)
GPU = Sizes(tuple(Capacity(32 * 2**bits, 2**bits, 2**bits) for bits in (11, 14, 17, 20)), on_host=False)


def sizes_for(platform: str) -> Sizes:
    return CPU if platform == "cpu" else GPU
