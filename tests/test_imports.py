"""Imports point one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import offbeat

ROOT = Path(offbeat.__file__).parent
#: From the bottom. The modules that are not named here form the model, between the detectors and evaluation.
BELOW = ["arrays errors context forking validation", "kernels", "io", "storage migrations", "encoders detectors"]
ABOVE = ["evaluation", "report", "serve cluster sklearn", "cli __main__"]
LEVELS = {name: i - len(BELOW) for i, names in enumerate([*BELOW, "", *ABOVE]) for name in names.split()}
#: Methods of `Model` that are there for convenience, and import what is above them when they are called.
CONVENIENCES = {("model", "evaluation.judging"), ("model", "evaluation.tuning"), ("model", "cluster")}
MODULES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_text("utf-8"))
    for path in ROOT.rglob("*.py")
}


def imported(node):
    if isinstance(node, ast.If) and getattr(node.test, "id", "") == "TYPE_CHECKING":
        return
    if isinstance(node, ast.ImportFrom) and node.module.partition(".")[0] == "offbeat":
        for alias in node.names:
            package = node.module.removeprefix("offbeat").lstrip(".")
            yield next(name for name in (f"{package}.{alias.name}".lstrip("."), package, "__init__") if name in MODULES)
    for child in ast.iter_child_nodes(node):
        yield from imported(child)


EDGES = {(name, other) for name, tree in MODULES.items() for other in imported(tree) if other != "__init__"}


def level(module):
    return LEVELS.get(module.partition(".")[0], 0)


def test_no_module_imports_from_a_higher_layer():
    assert len(EDGES) > 300
    assert {(name, other) for name, other in EDGES if level(other) > level(name)} == CONVENIENCES
    assert not {edge for edge in EDGES if {name.partition(".")[0] for name in edge} == {"encoders", "detectors"}}


def test_there_is_no_circle():
    needs = {name: {other for own, other in EDGES - CONVENIENCES if own == name} for name in MODULES}
    assert set(TopologicalSorter(needs).static_order()) == set(MODULES)
