"""The public exports' docstrings: their examples run, and they describe every parameter."""

import doctest
import inspect

import pytest
from matplotlib import pyplot

import jaxtree

EXPORTS = [name for name in jaxtree.__all__ if name.startswith(("export_", "plot_", "view"))]


@pytest.mark.parametrize("name", EXPORTS)
def test_the_example_runs(name):
    pyplot.switch_backend("agg")
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(getattr(jaxtree, name)), {}, name, None, 0)
    failed, attempted = doctest.DocTestRunner().run(example)
    pyplot.close("all")
    assert attempted and not failed


@pytest.mark.parametrize("name", EXPORTS)
def test_every_parameter_is_described(name):
    export = getattr(jaxtree, name)
    described = {line.split(" : ")[0].lstrip("*") for line in inspect.getdoc(export).splitlines()}
    assert set(inspect.signature(export).parameters) <= described
