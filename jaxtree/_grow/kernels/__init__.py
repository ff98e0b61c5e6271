"""The jitted half of the grower: pure functions of fixed-shape arrays."""
