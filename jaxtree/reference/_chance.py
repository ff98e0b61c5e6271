"""The hashes that stand for chance under splitter="random". A node has one from the seed and its path."""


def mix(value: int) -> int:
    """SplitMix64. The root has `mix(seed)`, and a child `mix(its parent's + its branch)`."""
    value = (value + 0x9E3779B97F4A7C15) % 2**64
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB):
        value = (value ^ value >> shift) * factor % 2**64
    return value ^ value >> 31


def draw(index: int, salt: int) -> int:
    """A whole number below 2³²."""
    value = (index * 0x9E3779B1 + salt) % 2**32
    for factor in 0x85EBCA6B, 0xC2B2AE35:
        value = (value ^ value >> 15) * factor % 2**32
    return value ^ value >> 16
