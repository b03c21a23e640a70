"""Each package imports only what the architecture page allows, and never in a circle."""

import ast
from functools import cache
from graphlib import CycleError, TopologicalSorter

import pytest

from tests.analysis.support import ROOT

BASE = {"conventions", "device_mixes", "diagnostics", "ir", "mentions"}
ALLOWED = {
    "facts": BASE,
    "events": {*BASE, "facts"},
    "syntax": BASE,
    "project": {*BASE, "syntax", "__version__"},
    "recorded": {*BASE, "project"},
    "ops": {*BASE, "facts"},
    "library": {*BASE, "facts", "events", "ops"},
    "interpreter": {*BASE, "facts", "events", "ops", "library", "project", "recorded"},
    "rules": {*BASE, "facts", "events"},
}
# A value has an origin, whose inputs are values. An unknown may be a tensor, whose device and
# dtype are values.
VALUE_TYPES = {
    f"tensorlint.facts.{name}" for name in ("values", "lineage", "tensor", "devices", "dtypes")
}


@cache
def imports_in(text):
    return [*_imports_in(text)]


def _imports_in(text):
    """Also those inside functions and under `TYPE_CHECKING`."""
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def imports_of(package):
    folder = ROOT / "tensorlint" / package
    for path in folder.rglob("*.py") if folder.is_dir() else [folder.with_suffix(".py")]:
        yield from imports_in(path.read_text(encoding="utf-8"))


def circle_among(modules):
    def node(name):
        name = name if name in modules else name.rpartition(".")[0]
        return "value types" if name in VALUE_TYPES else name

    graph = {}
    for name, text in modules.items():
        graph.setdefault(node(name), set()).update({*map(node, imports_in(text))} - {node(name)})
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        return error.args[1]
    return None


@pytest.mark.parametrize("package", ALLOWED)
def test_imports_point_downward(package):
    names = [name.split(".") for name in imports_of(package)]
    assert {parts[1] for parts in names if parts[0] == "tensorlint" and parts[1:]} <= {
        package,
        *ALLOWED[package],
    }
    outside = {parts[0] for parts in names}
    assert outside.isdisjoint({"torch", "numpy"})
    assert ("libcst" in outside) == (package == "syntax")


def test_no_imports_form_a_circle():
    modules = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): (
            path.read_text(encoding="utf-8")
        )
        for path in (ROOT / "tensorlint").rglob("*.py")
    }
    assert circle_among(modules) is None


def test_a_circle_of_type_only_imports_counts():
    modules = {"p.a": "from p import b", "p.b": "if TYPE_CHECKING:\n    from p.a import A"}
    assert set(circle_among(modules)) == {"p.a", "p.b"}
