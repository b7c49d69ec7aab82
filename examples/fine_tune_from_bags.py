"""
Fine-tuning a language model from bags, in PyTorch
==================================================

A help desk kept its messages, but of their topics only each day's counts. A pretrained sentence
encoder learns from those counts to route single messages, also about things it was not trained on.

This needs ``pip install ".[torch]" transformers``, and downloads a model of 90 MB. It takes under a
minute on a CPU. It is not run when the manual is built.
"""

# %%
import numpy as np
import torch
from transformers import AutoModel, AutoTokenizer

from sklearn_llp import bag_targets
from sklearn_llp.datasets import make_bags
from sklearn_llp.torch import BagBatchSampler, BagLoss

# The last two subjects of each topic occur only in the test messages.
SUBJECTS = {
    "billing": ["invoice", "payment", "refund", "credit card", "monthly fee", "bill", "charge"],
    "delivery": ["parcel", "courier", "shipment", "tracking number", "driver", "package", "box"],
    "login": ["password", "username", "sign-in page", "security code", "app", "passcode", "login"],
}
OPENINGS = ["a question about the", "something is wrong with my", "please check the", "where is my"]
rng = np.random.default_rng(0)


def messages(n_rows, part):
    topics = rng.choice(list(SUBJECTS), n_rows)
    texts = [f"{rng.choice(OPENINGS)} {rng.choice(SUBJECTS[topic][part])}" for topic in topics]
    return np.array(texts), topics


texts, topics = messages(480, slice(-2))
test_texts, test_topics = messages(100, slice(-2, None))
days, shares = make_bags(topics, 8, random_state=0)  # all that is kept of the topics
y = bag_targets(days, shares, classes=sorted(SUBJECTS))

# %%
# The network is the encoder's mean token, under a linear head.
NAME = "sentence-transformers/all-MiniLM-L6-v2"
torch.manual_seed(0)
device = "cuda" if torch.cuda.is_available() else "cpu"
tokenizer, encoder = AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(NAME).to(device)
loss = BagLoss(y)
head = torch.nn.Linear(encoder.config.hidden_size, loss.n_outputs, device=device)


def logits_of(texts):
    tokens = tokenizer(texts.tolist(), padding=True, return_tensors="pt").to(device)
    mask = tokens["attention_mask"][:, :, None]
    return head((encoder(**tokens).last_hidden_state * mask).sum(dim=1) / mask.sum(dim=1))


# %%
# The loop is the usual one, with batches of whole bags.
groups = [{"params": encoder.parameters(), "lr": 5e-5}, {"params": head.parameters(), "lr": 3e-3}]
optimizer = torch.optim.AdamW(groups)
sampler = BagBatchSampler(y, batch_size=32)
for epoch in range(2):
    encoder.train()
    for rows in sampler:
        optimizer.zero_grad()
        loss(logits_of(texts[rows]), rows).backward()
        optimizer.step()

    encoder.eval()
    with torch.no_grad():
        predicted = loss.classes[logits_of(test_texts).argmax(dim=1).cpu().numpy()]
    print(f"Accuracy after epoch {epoch + 1}: {np.mean(predicted == test_topics):.2f}")
