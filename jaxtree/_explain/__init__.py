"""Why a row got its prediction: in words, and as Shapley values."""
