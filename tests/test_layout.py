"""Layers import only lower layers, and only the interface prints or draws."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[1] / "src"
# A layer may import from itself and from lower levels, so theory and simulation never import each other.
LEVELS = {
    "runtime": 0,
    "model": 1,
    **dict.fromkeys(("storage", "dynamics", "statics", "simulation"), 2),
    "studies": 3,
    "interface": 4,
}
LAYERS = sorted(path.parent.name for path in SOURCE.glob("softcommittee/*/__init__.py"))


def iterate_nodes(layer):
    for path in (SOURCE / "softcommittee" / layer).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            yield path, node


def iterate_imports(layer):
    """Yield each file with the parts of each name that it imports."""
    for path, node in iterate_nodes(layer):
        if isinstance(node, ast.Import):
            yield from ((path, alias.name.split(".")) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = ".".join(path.parent.relative_to(SOURCE).parts)
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from ((path, [*module.split("."), alias.name]) for alias in node.names)


@pytest.mark.parametrize("layer", LAYERS)
def test_layers_import_only_lower_layers(layer):
    for path, (top, *rest) in iterate_imports(layer):
        if top == "softcommittee" and rest[:1] != [layer] and layer != "interface":
            # The package's own names belong to the interface.
            assert LEVELS.get(next(iter(rest), None), 4) < LEVELS[layer], f"{path} imports {rest}"


@pytest.mark.parametrize("layer", [layer for layer in LAYERS if layer != "interface"])
def test_only_the_interface_prints_or_draws(layer):
    assert not [path for path, name in iterate_imports(layer) if name[0] == "matplotlib"]
    assert not [
        path for path, node in iterate_nodes(layer) if isinstance(node, ast.Name) and node.id == "print"
    ]
