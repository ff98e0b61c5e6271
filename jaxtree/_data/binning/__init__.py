"""Replace each value by the index of its bin, once."""
