"""The public docstrings: they list every parameter with its default, and their examples run."""

import doctest
import inspect

import pytest
from sklearn.base import BaseEstimator

import jaxtree

PUBLIC = {name: value for name in jaxtree.__all__ if callable(value := getattr(jaxtree, name))}
ESTIMATORS = [one for one in PUBLIC.values() if isinstance(one, type) and issubclass(one, BaseEstimator)]


@pytest.mark.parametrize("estimator", ESTIMATORS)
def test_an_estimators_docstring_lists_its_parameters_in_order_with_their_defaults(estimator):
    section = inspect.getdoc(estimator).partition("----------\n")[2].partition("\n\n")[0]
    lines = [line for line in section.splitlines() if not line.startswith(" ")]
    listed = [(line.partition(" : ")[0], eval(line.rpartition("default=")[2])) for line in lines]
    assert listed == [(one.name, one.default) for one in inspect.signature(estimator).parameters.values()]


@pytest.mark.parametrize("name", PUBLIC)
def test_a_public_name_has_examples_that_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    assert "See Also" in PUBLIC[name].__doc__
    owners = PUBLIC[name].__mro__ if isinstance(PUBLIC[name], type) else [PUBLIC[name]]
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    for owner in owners:
        if owner.__module__.startswith("jaxtree"):
            for example in doctest.DocTestFinder().find(owner):
                runner.run(example)
    assert runner.tries and not runner.failures


@pytest.mark.parametrize("name", [name for name, value in PUBLIC.items() if not isinstance(value, type)])
def test_a_function_describes_every_parameter(name):
    lines = inspect.getdoc(PUBLIC[name]).splitlines()
    described = {one.lstrip("*") for line in lines for one in line.split(" : ")[0].split(", ")}
    assert set(inspect.signature(PUBLIC[name]).parameters) <= described
