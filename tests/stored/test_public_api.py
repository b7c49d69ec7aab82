"""The public names and signatures may be added to, and never changed.

After adding one, pin it with `python -m tests.stored.write`.
"""

import json

import pytest

from stored import signatures


def test_no_pinned_name_or_signature_has_changed():
    pinned = json.loads(signatures.PINNED.read_text())
    assert pinned["sklearn_llp.DAClassifier.fit"][:3] == ["X", "y=None", "proportions=None"]
    assert signatures.all_breaks(pinned, signatures.current()) == []


def _original(X, y=None, *, tol=0.1, seed=None):
    pass


def _breaks(changed):
    old, new = ({"f": signatures.parameters(function)} for function in (_original, changed))
    return signatures.all_breaks(old, new)


@pytest.mark.parametrize(
    "changed",
    [
        lambda X, y=None, *, tol=0.1, seed=None: 0,
        lambda X, y=None, z=1, *, tol=0.1, seed=None: 0,
        lambda X, y=None, *, seed=None, new=1, tol=0.1: 0,
        lambda X, y=None, tol=0.1, *, seed=None, **more: 0,
    ],
)
def test_additions_are_allowed(changed):
    assert _breaks(changed) == []


@pytest.mark.parametrize(
    "changed",
    [
        pytest.param(lambda X, y=None, *, tol=0.1: 0, id="removed"),
        pytest.param(lambda X, y=None, *, tol=0.1, random_state=None: 0, id="renamed"),
        pytest.param(lambda X, z=1, y=None, *, tol=0.1, seed=None: 0, id="moved"),
        pytest.param(lambda X, *, y=None, tol=0.1, seed=None: 0, id="made keyword-only"),
        pytest.param(lambda X, y=None, *, tol=0.2, seed=None: 0, id="new default"),
        pytest.param(lambda X, y, *, tol=0.1, seed=None: 0, id="lost default"),
        pytest.param(lambda X, y=None, *, tol=0.1, seed=None, new: 0, id="newly required"),
    ],
)
def test_changes_are_caught(changed):
    assert _breaks(changed)


def test_a_removed_name_is_caught():
    assert signatures.all_breaks({"a": None, "b": []}, {"b": [], "c": []}) == ["a is gone"]
