"""The declared dependencies, the two locks and the code agree."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from packaging.version import Version

from tests.support.needs import ROOT

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
CORE = [Requirement(each) for each in PROJECT["dependencies"]]
EXTRAS = [
    Requirement(line) for lines in PROJECT["optional-dependencies"].values() for line in lines
]
# Each is part of the interface of a declared package, which decides its version.
COME_WITH_OTHERS = {"ipython", "traitlets", "numpy", "pydantic-core", "starlette"}
COME_WITH_OTHERS |= {"typing-extensions", "opentelemetry-api"}


def pins(lock):
    lines = (ROOT / lock).read_text(encoding="utf-8").splitlines()
    return {name: Version(pin) for name, pin in (line.split()[0].split("==") for line in lines)}


def test_no_dependency_shuts_out_a_later_release():
    assert {rule.operator for each in CORE + EXTRAS for rule in each.specifier} <= {">=", ">"}


def test_the_lock_has_every_dependency():
    locked = pins("requirements.lock")
    for each in CORE + EXTRAS:
        assert each.name == PROJECT["name"] or locked[each.name] in each.specifier, each


@pytest.mark.parametrize("requirement", CORE, ids=str)
def test_the_oldest_lock_is_at_each_lower_bound(requirement):
    locked = pins("requirements-oldest.lock")[requirement.name]
    (bound,) = (Version(rule.version) for rule in requirement.specifier)
    assert locked in requirement.specifier
    assert (locked.major, locked.minor) == (bound.major, bound.minor)


def test_whatever_the_package_imports_is_declared():
    imported = set()
    for file in (ROOT / "workbench").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                imported |= {alias.name.partition(".")[0] for alias in node.names}
            elif isinstance(node, ast.ImportFrom) and not node.level:
                imported.add(node.module.partition(".")[0])
    declared = {each.name for each in CORE + EXTRAS} | COME_WITH_OTHERS
    installed = packages_distributions()
    for module in (imported - sys.stdlib_module_names - {"workbench"}) & installed.keys():
        assert declared & set(map(canonicalize_name, installed[module])), module
