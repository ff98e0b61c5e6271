"""Run scikit-learn's own tests of trees and forests, where they are installed, on jaxtree's classes.

    python -m tests.sklearn_suite [pytest's options]

It prints each failure, and fails if under 90% pass of the cases that use only public names and do not ask
for the absolute error, which jaxtree refuses.
"""

import ast
import inspect
import sys
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path

import pytest
import sklearn.ensemble
import sklearn.tree

import jaxtree
from jaxtree._estimators.base import Model

LEAST_SHARE = 0.9
REFUSED = "ask for the absolute error"
SKLEARN = Path(sklearn.__file__).parent
PATHS = [SKLEARN / "tree" / "tests", SKLEARN / "ensemble" / "tests" / "test_forest.py"]
TEST_TOOLS = ("sklearn.utils._testing", "sklearn.utils.fixes", "sklearn.utils._array_api")  # no part of trees


def with_defaults(name, base, **defaults):
    """scikit-learn's ExtraTree classes are its decision trees with other defaults."""

    def init(self, **parameters):
        base.__init__(self, **defaults | parameters)

    signature = inspect.signature(base.__init__)
    init.__signature__ = signature.replace(
        parameters=[
            own.replace(default=defaults.get(key, own.default)) for key, own in signature.parameters.items()
        ]
    )
    return type(name, (base,), {"__init__": init, "__module__": "sklearn.tree"})


def put_ours_in_place():
    for kind, max_features in ("Classifier", "sqrt"), ("Regressor", 1.0):
        tree = getattr(jaxtree, f"DecisionTree{kind}")
        extra = with_defaults(f"ExtraTree{kind}", tree, splitter="random", max_features=max_features)
        for own in tree, extra:
            setattr(sklearn.tree, own.__name__, own)
        for name in f"RandomForest{kind}", f"ExtraTrees{kind}":
            setattr(sklearn.ensemble, name, getattr(jaxtree, name))


@cache
def private_functions(path):
    """Those of a test module that use a private name, themselves or through another of its functions."""
    module = ast.parse(Path(path).read_text())
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef | ast.ClassDef)]
    private = {
        alias.asname or alias.name
        for node in ast.walk(module)
        if isinstance(node, ast.ImportFrom)
        and node.module.startswith("sklearn")
        and node.module not in TEST_TOOLS
        for alias in node.names
        if "._" in f"{node.module}.{alias.name}" and alias.name not in ("TREE_LEAF", "TREE_UNDEFINED")
    }

    def is_private(node):
        if isinstance(node, ast.Attribute):
            return node.attr.startswith("_") and not node.attr.endswith("__")
        return isinstance(node, ast.Name) and node.id in private

    while new := {own.name for own in functions if any(map(is_private, ast.walk(own)))} - private:
        private |= new
    return private


class Tally:
    """A pytest plugin."""

    def __init__(self):
        self.counts, self.failures, self.uses_ours = Counter(), Counter(), False
        check = Model._check_parameters

        def noting_use(model):
            self.uses_ours = True
            check(model)

        Model._check_parameters = noting_use

    def pytest_collection_modifyitems(self, items):
        public = [item for item in items if item.originalname not in private_functions(item.path)]
        self.counts["use private names"], items[:] = len(items) - len(public), public

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if report.failed and "not a sum over rows" in str(call.excinfo.value):
            self.counts[REFUSED] += 1
        elif report.failed:
            self.counts["fail"] += 1
            cause = str(call.excinfo.value).strip().partition("\n")[0]
            self.failures[f"{item.originalname}: {call.excinfo.typename}: {cause[:150]}"] += 1
        elif report.skipped:
            self.counts["are skipped"] += 1
        elif call.when == "call":
            self.counts["pass" if self.uses_ours else "pass, but fit none of our classes"] += 1
        if call.when == "teardown":
            self.uses_ours = False
        return report


def main(options):
    put_ours_in_place()
    tally = Tally()
    with tempfile.TemporaryDirectory() as empty:  # as the root, so that this project's settings do not apply
        settings = [
            "-q",
            "--tb=no",
            "-rN",
            "-p",
            "no:cacheprovider",
            "--disable-warnings",
            f"--rootdir={empty}",
        ]
        pytest.main([*settings, *options, *map(str, PATHS)], plugins=[tally])
    for failure, count in tally.failures.items():
        print(f"{count:4} × {failure}")
    for outcome, count in tally.counts.items():
        print(f"{count:4} {outcome}")
    passed, tried = tally.counts["pass"], max(tally.counts["pass"] + tally.counts["fail"], 1)
    print(
        f"scikit-learn {sklearn.__version__}: {passed / tried:.1%} of the public cases pass, "
        f"or {passed / (tried + tally.counts[REFUSED]):.1%} with those that {REFUSED}"
    )
    return passed / tried < LEAST_SHARE


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
