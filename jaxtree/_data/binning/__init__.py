"""Replace each value of a float matrix by its bin index, once, before any tree is grown.

`table` is the entry. `sketch` counts each column's values, `bins` turns the counts into bin edges, and
`encode` writes the bin indices. Index 0 means missing, so a known value's index is its bin plus one.
`thresholds` places a split's threshold between two bins.
"""
