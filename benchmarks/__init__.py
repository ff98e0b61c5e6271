"""jaxtree's benchmarks. `python -m benchmarks --help` lists them.

To add a benchmark, add one module to this package. It is found without being registered:

- A module that defines `main()` is run by `python -m benchmarks <module>`, and parses its own arguments.
  The first line of its docstring appears in the list. `features.py` is an example.
- A module that defines `SUITES`, a list of functions that take a `Bench`, adds timing suites. They run each
  learner in its own process, and are named after the functions. `suites.py` is an example.

The shared code is in `tables` (data), `learners` (jaxtree and its peers), `race` (timing learners in turn),
`bench` (what a suite is written with) and `report` (Markdown).
"""
