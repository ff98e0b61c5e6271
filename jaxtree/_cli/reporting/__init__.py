"""What `fit` and `evaluate` find, and its three forms: a screen of text, JSON and a page."""
