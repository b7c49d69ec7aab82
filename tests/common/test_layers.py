"""The package's structure: imports go one way, and each layer keeps to its own business."""

import ast
import re
from collections import Counter
from pathlib import Path

import pytest

import sklearn_llp
from sklearn_llp._bags.observation import Observation
from sklearn_llp._objectives.base import Objective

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
    "torch",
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
        pytest.param("_fitting", r"\.counts\b|\.prior\b|\bCounts\b", id="fitting-reads-counts"),
    ],
)
def test_a_layer_keeps_to_its_own_business(layer, forbidden):
    inside = {module: source for module, source in SOURCES.items() if module.parts[0] == layer}
    assert inside
    assert [module for module, source in inside.items() if re.search(forbidden, source)] == []


def subclass_names(cls):
    return {cls.__name__}.union(*map(subclass_names, cls.__subclasses__()))


def test_training_asks_an_observation_or_a_likelihood_and_not_its_class():
    kinds = "|".join(subclass_names(Observation) | subclass_names(Objective))
    of_value = r"(isinstance|[gh]\w\wattr|type)\([\w.]*(observed|likelihood|objective)[,)]"
    pattern = re.compile(rf"{of_value}|isinstance\(.*\b({kinds})\b")
    layers = {"_estimators", "_fitting", "_training", "_inference", "_noise_rates", "ecological"}
    found = [
        f"{module}: {match[0]}"
        for module, source in SOURCES.items()
        if module.parts[0] in layers | {"models"} and module.parts[1] not in {"_linear", "_smooth"}
        for match in pattern.finditer(source)
    ]
    assert found == []


def test_the_base_estimator_knows_no_classes():
    code = SOURCES[Path("_estimators/base")]
    assert re.findall(r"\.n_classes|\.classes_|\.prior\b|\blink\b|proba", code) == []


def test_nothing_asks_an_observation_for_its_class():
    asks = re.compile(r"\b(isinstance|getattr|hasattr)\([\w.]*observed\b")
    assert [module for module, source in SOURCES.items() if asks.search(source)] == []


def test_no_class_name_means_two_things():
    names = Counter(
        name for source in SOURCES.values() for name in re.findall(r"(?m)^class _?(\w+)", source)
    )
    assert [name for name, count in names.items() if count > 1] == []


def test_nothing_changes_the_warning_filters():
    """All threads share them, so even `catch_warnings` can leave a warning ignored for good."""
    pattern = r"\b(catch_warnings|simplefilter|filterwarnings|ignore_warnings)\("
    assert [module for module, source in SOURCES.items() if re.search(pattern, source)] == []
