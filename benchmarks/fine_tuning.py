"""Fine-tune a sentence encoder on TREC's questions from bags, with `BagLoss`.

Each method first fits a linear head to the frozen embeddings, by its own objective. The encoder
and that head are then trained together, with the same batches and settings for all.
It needs the ``transformers`` package, and downloads the model.
"""

import time
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from transformers import AutoModel, AutoTokenizer

from benchmarks.common import median_seconds, parser, print_table
from sklearn_llp import BagLikelihoodClassifier, PropMatchClassifier, bag_targets
from sklearn_llp.datasets import make_bags
from sklearn_llp.torch import BagBatchSampler, BagLoss

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
BATCH_SIZE, LEARNING_RATE, MOST_TOKENS = 64, 5e-5, 16
#: Rows of like length go through the encoder together, this many at a time, to spare padding.
CHUNK_SIZE = 32


class Classifier(torch.nn.Module):
    """The encoder's mean token, of unit length, under a linear head."""

    def __init__(self, texts: Sequence[str], n_classes: int) -> None:
        super().__init__()
        tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.tokens = tokenizer(
            list(texts), padding=True, truncation=True, max_length=MOST_TOKENS, return_tensors="pt"
        )
        self.encoder = AutoModel.from_pretrained(MODEL, add_pooling_layer=False)
        self.encoder.embeddings.requires_grad_(False)
        self.head = torch.nn.Linear(self.encoder.config.hidden_size, n_classes)

    def embed(self, rows: Any) -> torch.Tensor:
        rows, parts = torch.as_tensor(rows), []
        order = self.tokens["attention_mask"][rows].sum(dim=1).argsort()
        for chunk in rows[order].split(CHUNK_SIZE):
            width = self.tokens["attention_mask"][chunk[-1]].sum()
            tokens = {
                name: values[chunk, :width].to(self.encoder.device)
                for name, values in self.tokens.items()
            }
            states = self.encoder(**tokens).last_hidden_state
            parts.append((states * tokens["attention_mask"][:, :, None]).sum(dim=1))
        return torch.nn.functional.normalize(torch.cat(parts)[order.argsort()])

    def forward(self, rows: Any) -> torch.Tensor:
        return self.head(self.embed(rows))


def fine_tune(
    network: Classifier, y: Any, loss: BagLoss, epochs: int, seed: int, now: Callable[[], float]
) -> tuple[float, float]:
    """Train, and give the seconds of a mean step and of the loss with its gradient alone."""
    sampler = BagBatchSampler(y, BATCH_SIZE, seed=seed)
    n_steps = epochs * len(sampler)
    optimizer = torch.optim.AdamW(network.parameters(), LEARNING_RATE, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda step: min((step + 1) / (0.1 * n_steps), (1 - step / n_steps) / 0.9)
    )
    network.train()
    start = now()
    for _ in range(epochs):
        for rows in sampler:
            optimizer.zero_grad()
            logits = network(rows)
            loss(logits, rows).backward()
            optimizer.step()
            schedule.step()
    logits = logits.detach().requires_grad_()
    logits.sum().item()  # waits for a GPU
    step = (now() - start) / n_steps
    alone = median_seconds(
        lambda: torch.autograd.grad(loss(logits, rows), logits)[0].sum().item(),
        repeats=21,
        clock=now,
    )
    return step, alone[0]


def scores(logits: Any, truth: np.ndarray) -> list[str]:
    logits, labels = torch.as_tensor(logits).cpu(), torch.tensor(truth)
    accuracy = (logits.argmax(dim=1) == labels).double().mean()
    return [f"{accuracy:.3f}", f"{torch.nn.functional.cross_entropy(logits, labels):.2f}"]


def main() -> None:
    command = parser(__doc__)
    command.add_argument("--sizes", nargs="+", type=int, default=[16, 64, 1], help="1 is labels")
    command.add_argument("--epochs", type=int, default=2)
    command.add_argument("--seed", type=int, default=0)
    command.add_argument("--cpu-time", action="store_true", help="for a busy machine, one thread")
    options = command.parse_args()
    warnings.simplefilter("ignore")
    now = time.process_time if options.cpu_time else time.perf_counter

    table = pd.read_csv(options.data / "answers" / "trec_rules.csv.gz")
    table = table.sort_values("split", key=lambda split: split != "train", kind="stable")
    train, test = np.split(np.arange(len(table)), [(table["split"] == "train").sum()])
    truth = table["truth"].to_numpy()
    network = Classifier(table["text"], truth.max() + 1)
    network.to(torch.accelerator.current_accelerator(check_available=True) or "cpu")
    pretrained = {name: values.clone() for name, values in network.state_dict().items()}
    with torch.no_grad():
        X = network.eval().embed(np.arange(len(table))).cpu().numpy()
    # A few of its outputs hardly vary. They would get huge weights, which wreck the fine-tuning.
    X[:, X.std(axis=0) < 1e-4] = 0

    results = []
    methods = {"likelihood": BagLikelihoodClassifier, "proportion matching": PropMatchClassifier}
    for size in options.sizes:
        y = truth[train]
        if size > 1:
            y = bag_targets(*make_bags(y, size, random_state=options.seed))
        for name, kind in (methods if size > 1 else {"labels": BagLikelihoodClassifier}).items():
            frozen = kind().fit(X[train], y)
            head = {"head.weight": frozen.coef_, "head.bias": frozen.intercept_}
            network.load_state_dict(pretrained | {k: torch.tensor(v) for k, v in head.items()})
            torch.manual_seed(options.seed)
            loss = BagLoss(y, kind())
            step, alone = fine_tune(network, y, loss, options.epochs, options.seed, now)
            with torch.no_grad():
                tuned = scores(network.eval()(test), truth[test])
            before = scores(frozen.decision_function(X[test]), truth[test])
            results.append([size, name, *before, *tuned, f"{step:.2f}", f"{alone / step:.2%}"])
            print(*results[-1], flush=True)
    header = ["k", "Loss", "Frozen", "log loss", "Fine-tuned", "log loss", "Step, s", "In the loss"]
    print_table(header, results)


if __name__ == "__main__":
    main()
