"""A regular package, so that a stray `tests` in site-packages cannot hide the shared helpers."""
