"""
Fine-tuning a language model from bags, in PyTorch
==================================================

Each restaurant reports only the share of its reviews that praise the service. A pretrained sentence
encoder learns from those shares which single reviews do.

This needs ``pip install ".[torch]" transformers``, and downloads a model of 90 MB. It takes about a
minute on a CPU. It is not run when the manual is built.
"""

# %%
# Every review judges both the food and the service, so its words alone don't give its class.
import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from sklearn_llp import BagLikelihoodClassifier, bag_targets
from sklearn_llp.datasets import make_bags
from sklearn_llp.torch import BagBatchSampler, BagLoss

WORDS = [["awful", "poor", "terrible", "bad"], ["great", "superb", "lovely", "good"]]
rng = np.random.default_rng(0)


def review(likes_service):
    parts = [
        f"{rng.choice(['service', 'staff', 'waiter'])} was {rng.choice(WORDS[likes_service])}",
        f"{rng.choice(['food', 'pasta', 'dessert'])} was {rng.choice(WORDS[rng.integers(2)])}",
    ]
    return ", ".join(rng.permutation(parts))


labels, test_labels = rng.integers(2, size=960), rng.integers(2, size=200)
texts, test_texts = (np.array([review(each) for each in part]) for part in (labels, test_labels))
y = bag_targets(*make_bags(labels, 8, random_state=0))  # all that is kept of the labels

# %%
# The network is the encoder's mean token, under a linear head.
NAME = "sentence-transformers/all-MiniLM-L6-v2"
device = "cuda" if torch.cuda.is_available() else "cpu"
tokenizer, encoder = AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(NAME).to(device)
loss = BagLoss(y)
head = torch.nn.Linear(encoder.config.hidden_size, loss.n_outputs, device=device)


def embed(texts):
    tokens = tokenizer(texts.tolist(), padding=True, return_tensors="pt").to(device)
    states = encoder(**tokens).last_hidden_state * tokens["attention_mask"][:, :, None]
    return torch.nn.functional.normalize(states.sum(dim=1))


@torch.no_grad()
def accuracy():
    encoder.eval()
    return np.mean((head(embed(test_texts))[:, 0] > 0).cpu().numpy() == test_labels)


# %%
# Bags tell little, so the head starts from a fit to the frozen embeddings. A few of this encoder's
# outputs hardly vary. They are zeroed, since their huge weights would wreck the fine-tuning.
with torch.no_grad():
    X = embed(texts).cpu().numpy()
X[:, X.std(axis=0) < 1e-4] = 0
frozen = BagLikelihoodClassifier().fit(X, y)
head.load_state_dict(
    {"weight": torch.tensor(frozen.coef_), "bias": torch.tensor(frozen.intercept_)}
)
print(f"Frozen embeddings: {accuracy():.3f}")

# %%
# The loop is the usual one, with batches of whole bags.
torch.manual_seed(0)
optimizer = torch.optim.AdamW([*encoder.parameters(), *head.parameters()], lr=5e-5)
sampler = BagBatchSampler(y, batch_size=32)
for epoch in range(2):
    encoder.train()
    for rows in sampler:
        optimizer.zero_grad()
        loss(head(embed(texts[rows])), rows).backward()
        optimizer.step()
    print(f"After epoch {epoch + 1}: {accuracy():.3f}")
