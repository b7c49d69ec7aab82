"""The package's structure: imports go one way, and each layer keeps to its own business."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

import sklearn_llp

ROOT = Path(sklearn_llp.__file__).parent
SOURCES = {path.relative_to(ROOT).with_suffix(""): path.read_text() for path in ROOT.rglob("*.py")}
#: Each may import from those before it. Single private modules, and exceptions, come before all.
LAYERS = [
    "_storage",
    "_bags",
    "_objectives",
    "_validation",
    "_targets",
    "_training",
    "_statistics",
    "_glm",
    "models",
    "_fitting",
    "_noise_rates",
    "_inference",
    "_dask",
    "_estimators",
    "metrics",
    "model_selection",
    "diagnostics",
    "ecological",
    "datasets",
    "_storage_v1",
]


def rank(name):
    assert name in LAYERS or not (ROOT / name).is_dir(), f"add {name} to LAYERS"
    return LAYERS.index(name) if name in LAYERS else -1


def imported_layers(source):
    for node in ast.walk(ast.parse(source)):
        names = []
        if isinstance(node, ast.Import):
            names = [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            names = [f"{node.module}.{each.name}" for each in node.names]
        yield from (name.split(".")[1] for name in names if name.startswith("sklearn_llp."))


def test_imports_go_one_way():
    upward = [
        f"{module} imports {name}"
        for module, source in SOURCES.items()
        for name in imported_layers(source)
        if module != Path("__init__") and rank(name) > rank(module.parts[0])
    ]
    assert upward == []


@pytest.mark.parametrize(
    ("layer", "forbidden"),
    [
        pytest.param("models", r"\.observed\b|\.proportions\b|\bCounts\b", id="models-read-counts"),
        pytest.param(
            "models",
            r"_objectives\.(?!base\b|link\b)|_objectives import (?!link\b)",
            id="models-know-an-objective",
        ),
        pytest.param(
            "_estimators",
            r"is_dask|isinstance\([^)]*(Linear|Trees|Network|Smooth|Data)\b",
            id="estimators-branch",
        ),
        pytest.param(
            "_estimators",
            r"isinstance\([^)]*(observed|Likelihood)\b",
            id="estimators-test-a-kind",
        ),
    ],
)
def test_a_layer_keeps_to_its_own_business(layer, forbidden):
    inside = {module: source for module, source in SOURCES.items() if module.parts[0] == layer}
    assert inside
    assert [module for module, source in inside.items() if re.search(forbidden, source)] == []


def test_no_class_name_means_two_things():
    names = Counter(
        name for source in SOURCES.values() for name in re.findall(r"(?m)^class _?(\w+)", source)
    )
    assert [name for name, count in names.items() if count > 1] == []
