"""Imports run one way."""

import ast

from tests.helpers import ROOT

LAYERS = [
    {"errors", "perplexity", "bars", "version"},
    {"files", "runtime"},
    {"config"},
    {"reader", "loss"},
    {"model"},
    {"run"},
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
