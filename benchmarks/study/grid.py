"""Which fits the study consists of."""

from collections.abc import Iterator
from itertools import product
from typing import Any, NamedTuple

SUPERVISED = "all_labels"
METHODS = {
    "easyllp": "EasyLLP, log",
    "easyllp_squared": "EasyLLP, squared",
    "easyllp_double_hinge": "EasyLLP, double hinge",
    "propmatch": "PropMatch",
    "da": "DA",
    "likelihood": "Likelihood",
}
DATA = {
    "adult": "Adult",
    "higgs": "Higgs",
    "mnist": "MNIST even–odd",
    "cifar10": "CIFAR-10 animal–machine",
}
#: The estimators as they come, with `Linear()`. Every other model is trained as in the paper.
DEFAULT = "default_linear"
_FOR_IMAGES = ("linear", "mlp", "small_convnet", "large_convnet", "resnet11")
MODELS = {
    "adult": (DEFAULT, "linear", "adult_nn"),
    "higgs": (DEFAULT, "linear", "higgs_dnn"),
    "mnist": _FOR_IMAGES,
    "cifar10": _FOR_IMAGES,
}


class Fit(NamedTuple):
    """All that decides one fit's result. A setting that does not apply is None."""

    data: str
    model: str
    rows: int | None
    method: str
    bag_size: int
    seed: int
    epochs: int | None
    batch_size: int | None
    learning_rate: float | None
    alpha: float | None


class Panel(NamedTuple):
    """One data set and one model. The appendix lists no grids, so these are the project's own."""

    data: str
    model: str
    methods: tuple[str, ...] = tuple(METHODS)
    bag_sizes: tuple[int, ...] = tuple(2**power for power in range(1, 11))
    learning_rates: tuple[float, ...] = (1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1)
    alphas: tuple[float, ...] = (0.01, 0.1, 0.5, 0.9)
    epochs: int = 40
    batch_size: int = 1024
    rows: int | None = None
    seeds: int = 3

    @property
    def title(self) -> str:
        return f"{DATA[self.data]}, {'Linear()' if self.model == DEFAULT else self.model}"

    def fits(self) -> Iterator[Fit]:
        for method, bag_size in [(SUPERVISED, 1), *product(self.methods, self.bag_sizes)]:
            for seed, settings in product(range(self.seeds), self._candidates(method)):
                yield Fit(self.data, self.model, self.rows, method, bag_size, seed, *settings)

    def _candidates(self, method: str) -> list[tuple]:
        if self.model == DEFAULT:
            return [(None,) * 4]
        alphas = self.alphas if method == "da" else (None,)
        return list(product([self.epochs], [self.batch_size], self.learning_rates, alphas))


def _reduced(data: str, model: str, **settings: Any) -> Panel:
    small = {"bag_sizes": (8, 32, 128, 512), "learning_rates": (1e-3, 1e-2), "alphas": (0.01, 0.5)}
    return Panel(data, model, **(small | {"epochs": 10, "batch_size": 512, "seeds": 2} | settings))


PRESETS = {
    "full": [Panel(data, model) for data, models in MODELS.items() for model in models],
    "reduced": [
        _reduced("adult", "linear", learning_rates=(1e-2, 1e-1)),
        _reduced("mnist", "linear", rows=30_000),
        _reduced("adult", DEFAULT, bag_sizes=(2, 8, 32, 128, 512), seeds=3),
        _reduced("higgs", "higgs_dnn", bag_sizes=(32,), learning_rates=(1e-3,), epochs=6),
        _reduced("mnist", "mlp", rows=30_000),
        _reduced("higgs", "linear", learning_rates=(1e-2, 1e-1)),
        _reduced("adult", "adult_nn"),
    ],
}
