"""
Every method beside supervised learning
=======================================

Train on two data sets that scikit-learn ships, knowing only each bag's class proportions. The
labels serve only to make the bags, to train the baseline and to test.
"""

from sklearn.datasets import load_breast_cancer, load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler

from sklearn_llp import (
    BagLikelihoodClassifier,
    DAClassifier,
    EasyLLPClassifier,
    NoisyLabelClassifier,
    PropMatchClassifier,
)
from sklearn_llp.datasets import flip_labels, make_bags
from sklearn_llp.models import Smooth

BAG_SIZE = 8

for name, load in (("Breast cancer", load_breast_cancer), ("Digits, even or odd", load_digits)):
    X, classes = load(return_X_y=True)
    X, X_test, labels, test_labels = train_test_split(X, classes % 2, random_state=0)
    scaler = StandardScaler().fit(X)
    X, X_test = scaler.transform(X), scaler.transform(X_test)
    bags = make_bags(labels, BAG_SIZE, random_state=0)
    noisy_bags = make_bags(flip_labels(labels, 0.1, random_state=0), BAG_SIZE, random_state=0)

    print(f"{name}: test accuracy, from {len(bags[1])} bags of {BAG_SIZE} rows")
    for estimator, supervision, note in [
        (LogisticRegression(max_iter=1000), [labels], "given every label"),
        (BagLikelihoodClassifier(), bags, ""),
        (BagLikelihoodClassifier(Smooth()), bags, "with model=Smooth()"),
        (PropMatchClassifier(), bags, ""),
        (EasyLLPClassifier(), bags, ""),
        (DAClassifier(), bags, ""),
        (NoisyLabelClassifier(noise_rates=0.1), noisy_bags, "a tenth of the labels flipped"),
    ]:
        accuracy = estimator.fit(X, *supervision).score(X_test, test_labels)
        print(f"  {type(estimator).__name__:25}{accuracy:.3f}  {note}".rstrip(), flush=True)
