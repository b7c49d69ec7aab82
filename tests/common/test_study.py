"""The EasyLLP study's command, on a small made-up stand-in for the Higgs data."""

import csv
import json

import numpy as np
import pytest

for package in ("matplotlib", "pandas", "tqdm"):
    pytest.importorskip(package)

from benchmarks.study import journal  # noqa: E402
from benchmarks.study.__main__ import main  # noqa: E402
from benchmarks.study.grid import PRESETS, Panel  # noqa: E402
from benchmarks.study.scores import Scores  # noqa: E402


@pytest.fixture
def study(tmp_path):
    X = np.random.default_rng(0).normal(size=(1600, 28))
    np.savez(tmp_path / "higgs.npz", x=X, y=(X[:, 0] + X[:, 1] > 0).astype(int))

    def run(options):
        common = "--datasets higgs --seeds 1 --jobs 1"
        main([str(tmp_path), "--output", str(tmp_path), *f"{common} {options}".split()])
        return journal.read(tmp_path / "fits.jsonl")

    return run


def test_it_resumes_and_runs_only_what_is_missing(study, tmp_path, monkeypatch):
    options = "--models default_linear --methods propmatch likelihood --bag-sizes 4"
    first = study(options)
    assert len(first) == 3
    assert all(result["accuracy"] > 0.9 for result in first.values())

    path, calls, run_fit = tmp_path / "fits.jsonl", [], journal.run_fit
    path.write_text(path.read_text()[:-20])  # as if killed while writing
    monkeypatch.setattr(
        journal, "run_fit", lambda folder, fit: calls.append(fit) or run_fit(folder, fit)
    )
    second = study(f"{options} 8")
    assert [(fit.method, fit.bag_size) for fit in calls] == [
        ("propmatch", 8),
        ("likelihood", 4),
        ("likelihood", 8),
    ]
    assert all(second[fit]["auc"] == result["auc"] for fit, result in first.items())
    assert study(f"{options} 8") == second
    assert len(calls) == 3
    assert f"{100 * second[calls[-1]]['accuracy']:.1f}" in (tmp_path / "tables.rst").read_text()


def test_a_network_run_tracks_the_true_loss_and_plots(study, tmp_path):
    pytest.importorskip("tensorflow")
    results = study(
        "--models higgs_dnn --methods da --bag-sizes 32 --epochs 2 --learning-rates 0.001 "
        "--alphas 0.01 0.5 --batch-size 512"
    )
    supervised, *candidates = results.items()
    # With all labels, the loss minimised is the true one.
    np.testing.assert_allclose(supervised[1]["objective"], supervised[1]["true_loss"], rtol=1e-4)
    best = min(candidates, key=lambda pair: pair[1]["held_out_loss"])[0]
    rows = list(csv.DictReader((tmp_path / "chosen.csv").read_text().splitlines()))
    assert [row["alpha"] for row in rows] == ["", json.dumps(best.alpha)]
    for name in ("study_accuracy.png", "study_loss_tracking.png"):
        assert (tmp_path / name).read_bytes().startswith(b"\x89PNG")


def test_settings_are_chosen_on_held_out_bags_and_never_on_the_test_set():
    panel = Panel("adult", "linear", ("propmatch",), (8,), learning_rates=(0.1, 0.2), seeds=2)
    results = {
        fit: {"held_out_loss": fit.learning_rate, "accuracy": fit.learning_rate + fit.seed / 2}
        for fit in panel.fits()
    }
    assert Scores(panel, results).accuracy("propmatch", 8) == pytest.approx(35)


def test_the_full_preset_has_every_architecture_of_the_appendix():
    named = {"small_convnet", "large_convnet", "resnet11", "higgs_dnn", "adult_nn", "linear"}
    assert named <= {panel.model for panel in PRESETS["full"]}
