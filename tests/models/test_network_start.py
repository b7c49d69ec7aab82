"""What helps a network on large or few bags: the start, augmentation and the trial."""

import numpy as np
import pytest
from bag_helpers import linear_data
from sklearn.datasets import load_digits
from sklearn.metrics import log_loss

from sklearn_llp import BagLikelihoodClassifier, PropMatchClassifier
from sklearn_llp.datasets import make_bags
from sklearn_llp.models import Network
from sklearn_llp.models._pilot import Pilot

pytest.importorskip("tensorflow")


def test_few_bags_of_images_start_from_smooth():
    digits = load_digits()
    images, labels = digits.images.astype(np.uint8), digits.target % 2
    bags = make_bags(labels, 40, random_state=0)
    started, cold = (
        BagLikelihoodClassifier(Network(hidden=32, epochs=15, **each))
        .fit(images, *bags)
        .score(images, labels)
        for each in ({}, {"start": None, "validation_fraction": 0})
    )
    assert started > max(0.93, cold + 0.03)


def test_a_start_that_the_bags_speak_against_is_dropped():
    rows = np.random.default_rng(0).normal(size=(580, 2))
    labels = rows[:, 0] > 0
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Pilot, "logits", lambda *_: 3 * rows[:, 1:])
        fitted = BagLikelihoodClassifier(Network(hidden=8)).fit(
            rows, *make_bags(labels, 2, random_state=0)
        )
    assert fitted.score(rows, labels) > 0.97


def test_few_bags_give_cautious_probabilities():
    rows, labels = linear_data(4000, 30, strength=1.5)
    bags = make_bags(labels[:800], 8, random_state=0)
    models = Network(start=None, weight_decay=0), Network(weight_decay=0, validation_fraction=0)
    fits = (BagLikelihoodClassifier(each).fit(rows[:800], *bags) for each in models)
    tried, untried = (log_loss(labels[800:], each.predict_proba(rows[800:])) for each in fits)
    assert tried < min(0.7, untried / 1.5)


def test_too_few_bags_for_a_trial_give_no_sure_probabilities():
    rows, labels = linear_data(3000, 30, strength=1.5)
    bags = make_bags(labels[:320], 32, random_state=0)
    fitted = BagLikelihoodClassifier(Network(hidden=32)).fit(rows[:320], *bags)
    assert fitted.best_epoch_ == 0
    assert log_loss(labels[320:], fitted.predict_proba(rows[320:])) < 0.75


def test_a_papers_method_has_a_start_only_if_asked(monkeypatch):
    rows, labels = linear_data(200)
    bags = make_bags(labels, 4, random_state=0)
    monkeypatch.setattr(Pilot, "logits", lambda *_: 1 / 0)
    PropMatchClassifier(Network(epochs=1)).fit(rows, *bags)
    with pytest.raises(ZeroDivisionError):
        PropMatchClassifier(Network(epochs=1, start="smooth")).fit(rows, *bags)


def test_a_forced_start_goes_on_to_the_estimators_own_objective():
    rows, labels = linear_data(200)
    model, bags = Network(epochs=1, start="smooth"), make_bags(labels, 4, random_state=0)
    fits = (cls(model).fit(rows, *bags) for cls in (BagLikelihoodClassifier, PropMatchClassifier))
    assert not np.allclose(*(each.network_.get_weights()[0] for each in fits))


def test_an_interruption_after_the_trial_keeps_its_network(monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    rows, labels = linear_data(200, strength=4)
    monkeypatch.setattr(Pilot, "logits", interrupt)
    with pytest.warns(UserWarning, match="interrupted"):
        fitted = BagLikelihoodClassifier(Network(epochs=12)).fit(
            rows, *make_bags(labels, 4, random_state=0)
        )
    assert fitted.n_iter_ == 12 and fitted.score(rows, labels) > 0.8


def test_augmentation_teaches_a_shift_that_the_rows_lack():
    rng = np.random.default_rng(0)
    labels, images = rng.integers(2, size=800), rng.normal(0, 0.1, (800, 8, 8))
    images[np.arange(800), 1 + 4 * labels, 4] += 1
    model = Network(hidden=16, epochs=20, augment="images", validation_fraction=0)
    fitted = BagLikelihoodClassifier(model).fit(images, *make_bags(labels, 4, random_state=0))
    assert fitted.score(np.roll(images, 1, axis=2), labels) > 0.97
