"""No file of the guard imports itself by way of others, even for types or inside a function."""

import ast
from graphlib import CycleError, TopologicalSorter

import pytest

from tests.guard.support import ROOT


def import_graph(package):
    paths = {
        ".".join(path.relative_to(package.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in package.rglob("*.py")
    }
    graph = {module: set() for module in paths}
    for module, path in paths.items():
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import):
                graph[module] |= {alias.name for alias in node.names}
            elif isinstance(node, ast.ImportFrom):
                assert not node.level, f"{module} has a relative import"
                names = (f"{node.module}.{alias.name}" for alias in node.names)
                graph[module] |= {name if name in paths else node.module for name in names}
    return graph


def test_there_is_no_import_circle():
    order = list(TopologicalSorter(import_graph(ROOT / "runtime_guard")).static_order())
    assert order.index("runtime_guard._core.call") < order.index("runtime_guard._hooks.mode")


def test_a_circle_through_a_type_only_import_would_be_seen(tmp_path):
    (tmp_path / "a.py").write_text(f"from {tmp_path.name} import b")
    (tmp_path / "b.py").write_text(f"if TYPE_CHECKING:\n    from {tmp_path.name}.a import A")
    with pytest.raises(CycleError):
        TopologicalSorter(import_graph(tmp_path)).prepare()


def test_the_core_and_the_checks_do_not_know_how_the_guard_gets_into_a_run():
    for module, imported in import_graph(ROOT / "runtime_guard").items():
        layers = {name.split(".")[1] for name in imported if name.startswith("runtime_guard.")}
        if module.startswith(("runtime_guard._core", "runtime_guard._report")):
            assert layers <= {"_core", "_report"}, module
        elif module.startswith("runtime_guard._checks"):
            assert layers <= {"_core", "_report", "_checks"}, module
