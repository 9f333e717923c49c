"""Telling from a test's source, and that of the fixtures and helpers it names, whether it is slow."""

import ast
import re
from functools import cache
from pathlib import Path

SHARED_FILES = [Path(__file__).with_name(name) for name in ("conftest.py", "builders.py")]
TRAINS = r"""\b(train|cross_validate|study|train_on_batch|fit)\(|["'](train|cv|study)["'],"""
STARTS_BROWSER_OR_CLUSTER = r"chromium|--cluster|LocalCluster"
RUNS_THE_DOCS = r"\bexec\(|README\.md"  # whose examples train


@cache
def _functions(path):
    """The source of each function in a file, with its decorators."""
    nodes = ast.parse(path.read_text()).body
    return {node.name: ast.unparse(node) for node in nodes if isinstance(node, ast.FunctionDef)}


def is_slow(path, name):
    functions = {}
    for file in [*SHARED_FILES, path]:
        functions |= _functions(file)
    waiting = [name]
    while waiting:
        source = functions.pop(waiting.pop(), "")
        if re.search(f"{TRAINS}|{STARTS_BROWSER_OR_CLUSTER}|{RUNS_THE_DOCS}", source):
            return True
        waiting += re.findall(r"\w+", source)
    return False
