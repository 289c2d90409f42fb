import itertools
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import margem
from tests.core import toy

REGISTRY = toy.registry()
X, y = toy.examples(noise=1.0)

KILLED_RUN = """
import os, signal, sys
from tests.core import toy
calls, when = iter(range(10**6)), int(sys.argv[2])
real = os.replace
def replace(*paths):  # Dies with a new checkpoint written, but not yet in place.
    if next(calls) == when:
        os.kill(os.getpid(), signal.SIGKILL)
    real(*paths)
os.replace = replace
model = toy.registry().compose("toy", max_passes=12, checkpoint=sys.argv[1], checkpoint_seconds=0)
model.fit(*toy.examples(noise=1.0))
"""


def interrupting(passes):
    def callback(report):
        if report.passes == passes:
            raise KeyboardInterrupt

    return callback


def test_a_callback_sees_each_pass_and_can_stop():
    model = REGISTRY.compose("toy", callback=lambda report: np.int64(report.passes) == 3).fit(X, y)
    assert (model.report_.passes, model.report_.converged) == (3, False)
    assert "callback" in model.report_.reason


def test_the_time_limit_ends_a_pass(monkeypatch):
    monkeypatch.setattr("time.monotonic", itertools.count().__next__)
    report = REGISTRY.compose("toy", time_limit=30, threads=1).fit(X, y).report_
    assert "time limit" in report.reason
    assert 0 < report.passes < 10


def test_early_stopping_keeps_the_best_pass():
    held_out = toy.examples(200, seed=1, noise=1.0)
    model = REGISTRY.compose("toy", patience=4).fit(X, y, validation=held_out)
    scores = [point["validation"] for point in model.report_.curve]
    assert model.score(*held_out) == max(scores) == model.report_.validation
    assert len(scores) == np.argmax(scores) + 1 + 4


def test_ctrl_c_keeps_the_model_so_far():
    model = REGISTRY.compose("toy", callback=interrupting(3))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert (model.coef_ == REGISTRY.compose("toy", max_passes=3).fit(X, y).coef_).all()
    assert model.report_.reason == "interrupted"


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_run_resumes_to_the_same_weights(tmp_path):
    checkpoint = tmp_path / "run.checkpoint"
    run = subprocess.run(
        [sys.executable, "-c", KILLED_RUN, checkpoint, "5"], cwd=Path(__file__).parents[2]
    )
    assert run.returncode == -signal.SIGKILL
    passes = []
    resumed = REGISTRY.compose(
        "toy", max_passes=12, checkpoint=checkpoint, callback=lambda r: passes.append(r.passes)
    ).fit(X, y)
    assert 1 < passes[0] <= 6
    assert (resumed.coef_ == REGISTRY.compose("toy", max_passes=12).fit(X, y).coef_).all()
    assert not list(tmp_path.iterdir())  # Nor the temporary file that the kill left.


def test_a_checkpoint_of_other_data_or_settings_is_refused(tmp_path):
    model = REGISTRY.compose("toy", checkpoint=tmp_path / "c", callback=interrupting(2))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    with pytest.raises(margem.ModelFileError, match="other data or settings"):
        model.fit([2 * x for x in X], y)
    with pytest.raises(margem.ModelFileError, match="other data or settings"):
        model.set_params(rate=2).fit(X, y)


def test_a_checkpoint_is_not_for_other_validation_data_or_for_partial_fit(tmp_path):
    model = REGISTRY.compose("toy", checkpoint=tmp_path / "c", callback=interrupting(2))
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, validation=(X[:10], y[:10]))
    with pytest.raises(margem.ModelFileError, match="other data"):
        model.fit(X, y, validation=(X[10:], y[10:]))
    assert model.set_params(callback=None).partial_fit(X, y).report_.passes == 1
    assert (tmp_path / "c").exists()


def test_a_checkpoint_sees_all_of_a_large_setting(tmp_path):
    rows, floors = np.ones((1001, 2)), np.full(1001, -9.0)
    model = REGISTRY.compose("toy", checkpoint=tmp_path / "c", callback=interrupting(2))
    with pytest.raises(KeyboardInterrupt):
        model.set_params(inequalities=(rows, floors)).fit(X, y)
    floors[500] = 0
    with pytest.raises(margem.ModelFileError, match="other data or settings"):
        model.fit(X, y)


def test_runs_under_a_time_limit_keep_most_of_their_passes(tmp_path, monkeypatch):
    now, passes = [0], []

    def tick(report):
        now[0] += 1
        passes.append(report.passes)

    monkeypatch.setattr("time.monotonic", lambda: now[0])
    model = REGISTRY.compose("toy", max_passes=18, checkpoint=tmp_path / "c")
    for _ in range(2):
        model.set_params(time_limit=9.5, callback=tick).fit(X, y)
    assert passes == list(range(1, 19))
    assert (model.coef_ == REGISTRY.compose("toy", max_passes=18).fit(X, y).coef_).all()


def test_ctrl_c_in_mid_pass_goes_back_to_the_best_validated_one():
    class Spoilt(toy.Steps):
        def step(self, problem, report):
            if report.passes:
                self.weights = -self.weights
                raise KeyboardInterrupt
            super().step(problem, report)

    model = REGISTRY.compose("toy", learner=Spoilt)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y, validation=(X, y))
    assert model.score(X, y) == model.report_.validation > 0.5


def test_ctrl_c_in_the_last_checks_keeps_the_model():
    class Thorough(toy.Steps):
        def finish(self, problem, report):
            if not problem.cut_short:
                raise KeyboardInterrupt

    model = REGISTRY.compose("toy", learner=Thorough, max_passes=2)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X, y)
    assert model.score(X, y) > 0.5


def test_going_on_heeds_new_settings_unless_they_change_what_the_weights_mean():
    model = REGISTRY.compose("toy").partial_fit(X, y)
    weights = model.coef_
    assert model.set_params(rate=1e-9).partial_fit(X, y).coef_ == pytest.approx(weights)
    with pytest.raises(margem.CompositionError, match="change of task"):
        model.set_params(sense="cost", warm_start=True).fit(X, y)


def test_warm_start_and_partial_fit_go_on_from_the_weights():
    clean = toy.examples()
    model = REGISTRY.compose("toy", warm_start=True).fit(*clean)
    weights = model.coef_
    assert model.report_.passes > 1 == model.fit(*clean).report_.passes
    assert (model.partial_fit(*clean).coef_ == weights).all()
