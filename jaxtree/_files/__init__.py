"""Model files. They hold data only, and know nothing of the estimators."""
