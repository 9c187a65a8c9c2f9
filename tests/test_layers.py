"""Imports point only downward, and only the command line prints."""

import ast
from pathlib import Path

import fem_relu

PACKAGE = Path(fem_relu.__file__).parent
LAYERS = [
    "arrays errors",
    "memory parallel",
    "expressions",
    "basis",
    "approximation",
    "assembly",
    "solvers",
    "physics",
    "problem",
    "export",
    "studies forms",
    "distributed",
    "cli",
    "__init__ __main__",
]
HEIGHT = {name: height for height, names in enumerate(LAYERS) for name in names.split()}
# So that `field.plot()` works in a notebook, these methods may call up to the pictures.
CONVENIENCES = {"plot", "_repr_png_", "_repr_html_", "_repr_mimebundle_"}


def nodes(tree):
    for node in ast.iter_child_nodes(tree):
        if getattr(node, "name", None) not in CONVENIENCES:
            yield node
            yield from nodes(node)


def modules():
    for path in PACKAGE.rglob("*.py"):
        layer = path.relative_to(PACKAGE).parts[0].removesuffix(".py")
        yield path, layer, list(nodes(ast.parse(path.read_text(encoding="utf-8"))))


def imported(node):
    if isinstance(node, ast.ImportFrom):
        return [f"{node.module}.{alias.name}" for alias in node.names]
    return [alias.name for alias in node.names] if isinstance(node, ast.Import) else []


def test_imports_point_downward():
    upward = [
        f"{path.relative_to(PACKAGE)} imports {name}"
        for path, layer, tree in modules()
        for node in tree
        for name in imported(node)
        if name.startswith("fem_relu.")
        and (target := name.split(".")[1]) != layer
        and HEIGHT.get(target, len(LAYERS)) >= HEIGHT[layer]
    ]
    assert upward == []


def test_only_the_command_line_prints():
    printing = [
        str(path.relative_to(PACKAGE))
        for path, layer, tree in modules()
        for node in tree
        if layer != "cli" and isinstance(node, ast.Call) and getattr(node.func, "id", "") == "print"
    ]
    assert printing == []
