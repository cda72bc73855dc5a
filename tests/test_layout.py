"""Imports run one way."""

import ast

import pytest

from tests.helpers import ROOT

LAYERS = [
    {"errors", "perplexity", "bars", "version"},
    {"files", "runtime"},
    {"config"},
    {"reader", "loss"},
    {"model"},
    {"graph"},
    {"backends", "run"},
    {"inference", "figures"},
    {"training", "interop"},
    {"cli"},
    {"__init__", "__main__"},
]


def test_a_part_imports_only_from_layers_below():
    level = {part: number for number, parts in enumerate(LAYERS) for part in parts}
    for path in (ROOT / "ptb").rglob("*.py"):
        part = path.relative_to(ROOT / "ptb").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom):
                assert node.module != "ptb" or part == "__init__", f"{path} imports from the top"
            if isinstance(node, ast.ImportFrom) and node.module.startswith("ptb."):
                other = node.module.split(".")[1]
                assert other == part or level[other] < level[part], f"{path} imports {node.module}"


@pytest.mark.parametrize("part", ["model", "reader", "run"])
def test_the_equations_the_reader_and_runs_import_no_tensorflow(part):
    for path in (ROOT / "ptb" / part).glob("*.py"):
        imports = [
            node for node in ast.parse(path.read_bytes()).body if isinstance(node, ast.Import)
        ]
        assert "tensorflow" not in [name.name for node in imports for name in node.names], path
