"""Tasks that split their examples and keep notes, shards, and upgrades of stored fields."""

import logging

import attrs
import numpy as np
import pytest

import margem
from margem import tables
from margem.model import shards
from tests.core import toy

X, y = toy.examples(6, noise=2.0)


class Splits(toy.Pick):
    """Drops the first example, and uses the last twice."""

    def prepare(self, data):
        margem.report_progress("splitting", 1, 1)
        origins = [*range(1, len(data.X)), len(data.X) - 1]
        X, y = ([side[k] for k in origins] for side in (data.X, data.y))
        notes = {"dropped": 1, "threads": margem.Threads().count}
        return attrs.evolve(data, X=X, y=y, notes=notes), origins


class Centred(toy.Columns):
    mean: margem.Floats = margem.learned()

    def fit(self, task, inputs, outputs):
        self.mean = np.mean(inputs, axis=(0, 1))
        return super().fit(task, inputs, outputs)


def write_shards(folder):
    paths = [folder / f"{number}.csv" for number in range(3)]
    for number, path in enumerate(paths):
        rows, chosen = np.concatenate(X[2 * number :][:2]), np.eye(4)[y[2 * number :][:2]].ravel()
        tables.write_table(path, {"a": rows[:, 0], "b": rows[:, 1], "chosen": chosen})
    return paths


def test_weights_follow_the_examples_that_a_task_splits(caplog):
    weights, kept, registry = np.arange(1.0, 7), [1, 2, 3, 4, 5, 5], toy.registry()
    split = [X[k] for k in kept], [y[k] for k in kept], weights[kept]
    plain = registry.compose("toy", max_passes=3).fit(*split)
    with caplog.at_level(logging.DEBUG, "margem"):
        model = registry.compose(Splits, max_passes=3, threads=5).fit(X, y, weights)
    assert (model.coef_ == plain.coef_).all()
    assert model.notes_ == {"dropped": 1, "threads": 5}
    assert "splitting: 1 of 1" in caplog.text
    assert model.score(X, y, weights) == plain.score(*split)
    assert model.evaluate(X, y) == model.evaluate(model.prepare(X, y)) == plain.evaluate(*split[:2])
    assert len(model.predict(X)) == 6


def test_every_shard_settles_the_features(tmp_path, monkeypatch):
    paths, model = write_shards(tmp_path), toy.registry().compose("toy", features=Centred)
    mean = model.fit(margem.Shards(paths)).composition_.features.mean
    assert mean == pytest.approx(np.mean(X, axis=(0, 1)))
    monkeypatch.setattr(shards, "_SURVEY_BYTES", 10)
    with pytest.raises(margem.InputError, match="survey=N"):
        model.fit(margem.Shards(paths))
    mean = model.fit(margem.Shards(paths, survey=1)).composition_.features.mean
    assert mean == pytest.approx(np.mean(X[:2], axis=(0, 1)))


def test_a_component_upgrades_its_stored_fields(tmp_path):
    class Renamed(toy.Columns):
        revision = 2
        centre: margem.Floats = margem.learned()

        @classmethod
        def upgrade(cls, stored):
            stored.learned["centre"] = stored.learned.pop("mean")

    def registry(features):
        hook = margem.hookimpl(lambda self: {"centred": features})
        (found := toy.registry()).register(type("Maps", (), {"margem_feature_maps": hook})())
        return found

    old = registry(Centred).compose("toy", features="centred").fit(X, y)
    old.save(path := tmp_path / "model")
    for _ in range(2):
        (new := margem.load(path, registry(Renamed))).save(path)
        assert (new.composition_.features.centre == old.composition_.features.mean).all()
    with pytest.raises(margem.ModelFileError, match="later version"):
        margem.load(path, registry(Centred))


@pytest.mark.parametrize("sharded", [False, True])
def test_partly_known_outputs_are_completed_for_any_learner(sharded, tmp_path):
    class Either(toy.Pick):
        """A record says only whether the choice was among the first two rows or the last two."""

        def allowed_parts(self, x, output):
            return np.array([output, output ^ 1])

    rows, truth = toy.examples(200)
    records = [choice ^ (number % 3 == 0) for number, choice in enumerate(truth)]
    table = np.concatenate(rows)
    columns = {"a": table[:, 0], "b": table[:, 1], "chosen": np.eye(4)[records].ravel()}
    tables.write_table(path := tmp_path / "picks.csv", columns)
    data = [margem.Shards([path])] if sharded else [rows, records]
    model = toy.registry().compose(Either, max_passes=10).fit(*data)
    assert model.score(rows, truth) > 0.97
    assert "completion" in model.report_.details["outputs"]
    assert toy.registry().compose("toy", max_passes=10).fit(*data).score(rows, truth) < 0.9


def test_trial_runs_count_towards_the_time_limit_and_cut_nothing_short(monkeypatch):
    class Slow(toy.Pick):
        def allowed_parts(self, x, output):
            return np.array([output])

    class Watched(toy.registry().get("learner", toy.Pick.defaults["learner"])):
        def step(self, problem, report):
            clock[0] += 1
            cut_short.append(problem.cut_short)

    clock, cut_short = [0.0], []
    monkeypatch.setattr("time.monotonic", lambda: clock[0])
    report = toy.registry().compose(Slow, learner=Watched, time_limit=9).fit(X, y).report_
    assert report.reason == "reached the time limit of 9 s"
    assert report.seconds == clock[0] == 10
    assert not any(cut_short)


@pytest.mark.parametrize("runner_up", [False, True])
def test_no_examples_have_no_rivals(runner_up):
    problem = toy.registry().compose("toy").fit(X, y).problem(X, y)
    found = problem.rivals(problem.feasible(), runner_up=runner_up, numbers=np.arange(0))
    assert len(found.examples) == len(found.losses) == len(found.differences.starts) - 1 == 0
