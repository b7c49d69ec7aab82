"""
Who voted for whom
==================

Each of 80 made-up precincts reports its party votes and its candidate votes, but not who cast which
pair. The table between them is inferred from how the two vary together.
"""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import softmax

from sklearn_llp.ecological import infer_table

rng = np.random.default_rng(0)
habits = np.array([[85, 5, 10], [8, 80, 12], [45, 5, 50], [20, 55, 25]])
voters = rng.multinomial(rng.integers(200, 1200, 80), rng.dirichlet([5, 4, 2, 1], 80))
hidden = rng.multinomial(voters, softmax(np.log(habits) + rng.normal(0, 0.2, (80, 4, 3)), axis=2))
parties = pd.DataFrame(voters, columns=["Left", "Right", "Green", "Rural"])
candidates = pd.DataFrame(hidden.sum(axis=1), columns=["Candidate A", "Candidate B", "Candidate C"])

result = infer_table(parties, candidates)
result.plot()
plt.show()

# %%
# Since the data is made up, the true rates are known.
truth = hidden.sum(axis=0)
print(np.round(100 * truth / truth.sum(axis=1, keepdims=True)))

# %%
# With two groups, each precinct's margins confine its two rates to a line.
two = pd.DataFrame({"Left": parties["Left"], "the rest": parties.iloc[:, 1:].sum(axis=1)})
infer_table(two, candidates).plot_units("Candidate A")
plt.show()
