"""
Keyword rules, and then 100 trusted labels
==========================================

Some support tickets are simulated, and labelled by keyword rules, each of which names one topic or
stays silent. A classifier learns the words that no rule mentions. Then 100 tickets are checked,
which shows that one of the rules is poor.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from sklearn_llp import NoisyLabelClassifier, annotation_targets, infer_labels

WORDS = {
    "billing": "refund invoice charged card receipt price account",
    "delivery": "parcel late courier address tracking box account",
    "login": "password locked reset username code browser account",
}
rng = np.random.default_rng(0)
truth = rng.choice(list(WORDS), 4000)
any_word = " ".join(WORDS.values()).split()
texts = pd.Series(
    [" ".join([*rng.choice(WORDS[topic].split(), 4), *rng.choice(any_word, 2)]) for topic in truth]
)
X = CountVectorizer().fit_transform(texts)
train, test = slice(3000), slice(3000, None)

# %%
# A rule is a column that holds its topic where it fires, and nothing elsewhere. The word "account"
# is as common in every topic, but its rule takes it for a sign of "login".
RULES = {
    "refund": "billing",
    "invoice": "billing",
    "parcel": "delivery",
    "late": "delivery",
    "password": "login",
    "account": "login",
}
answers = pd.DataFrame(
    {word: np.where(texts[train].str.contains(word), topic, None) for word, topic in RULES.items()}
)
by_rules = NoisyLabelClassifier().fit(X[train], annotation_targets(answers))
print(f"Accuracy from the rules: {by_rules.score(X[test], truth[test]):.1%}")

# %%
# The checked tickets are a random sample, keyed by their rows.
checked = pd.Series(truth[train]).sample(100, random_state=0)
y = annotation_targets(answers, trusted=checked)
with_trusted = NoisyLabelClassifier().fit(X[train], y)
print(f"With 100 trusted labels: {with_trusted.score(X[test], truth[test]):.1%}")

reliability = {
    "rules alone": by_rules.annotator_reliability_,
    "with trusted labels": with_trusted.annotator_reliability_,
}
ax = pd.DataFrame(reliability, index=list(RULES)).plot.barh()
ax.set(xlabel="Estimated chance that the rule is right", xlim=(0, 1))
plt.tight_layout()
plt.show()

# %%
# The consensus needs no features. Its least sure rows are the ones to check next.
print(infer_labels(y).to_frame().nsmallest(5, "confidence").round(2))
