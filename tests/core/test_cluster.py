"""Training and prediction on a real cluster of two processes, bound to the loopback address."""

import os
import pickle
import time
from pathlib import Path
from unittest import mock

import numpy as np
import pytest

import margem
from margem import tables
from tests.core import toy

distributed = pytest.importorskip("distributed")

REGISTRY = toy.registry()
X, y = toy.examples(noise=1.0)


class DiesOnce(toy.Largest):
    """Kills its process in mid-search, the first time that it finds the marker file."""

    marker: str = margem.setting("", "The marker file.")

    def best(self, x, scores):
        try:
            os.unlink(self.marker)
        except FileNotFoundError:
            return super().best(x, scores)
        os._exit(1)


class Logged(toy.Pick):
    """Notes which process reads each file."""

    def read(self, paths, layout, answers):
        with open(f"{paths[0]}.readers", "a") as readers:
            readers.write(f"{os.getpid()}\n")
        return super().read(paths, layout, answers)


@pytest.fixture(scope="module")
def client():
    loopback = {"host": "127.0.0.1", "dashboard_address": None}
    with (
        mock.patch.dict(os.environ),
        distributed.LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=True,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
            silence_logs=50,
            **loopback,
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


def fitted(*examples, task="toy", **keywords):
    return REGISTRY.compose(task, max_passes=4, **keywords).fit(*(examples or (X, y)))


def test_the_cluster_learns_and_predicts_as_the_threads_do(client):
    local, remote = fitted(), fitted(cluster=client.scheduler.address)
    assert (remote.coef_ == local.coef_).all()
    assert remote.predict(X) == local.predict(X)


def test_workers_read_the_shards_and_the_driver_only_its_survey(client, tmp_path):
    paths = [tmp_path / f"{number}.csv" for number in range(4)]
    for number, path in enumerate(paths):
        rows = np.concatenate(X[10 * number :][:10])
        chosen = np.eye(4)[y[10 * number :][:10]].ravel()
        tables.write_table(path, {"a": rows[:, 0], "b": rows[:, 1], "chosen": chosen})
    shards = margem.Shards(paths, survey=1)
    remote = fitted(shards, task=Logged, cluster=client, checkpoint=tmp_path / "c")
    readers = [Path(f"{path}.readers").read_text().split() for path in paths]
    assert [str(os.getpid()) in found for found in readers] == [True, False, False, False]
    assert (remote.coef_ == fitted(margem.Shards(paths)).coef_).all()
    assert remote.coef_ == pytest.approx(fitted().coef_)


def test_a_worker_killed_in_mid_fit_loses_nothing(client, tmp_path):
    marker = tmp_path / "marker"

    def arm(report):
        if report.passes == 2:
            marker.touch()

    remote = fitted(cluster=client, oracle=DiesOnce(marker=str(marker)), callback=arm)
    assert not marker.exists()
    assert (remote.coef_ == fitted().coef_).all()


def test_a_model_fitted_on_a_cluster_can_be_pickled(client):
    model = fitted(cluster=client)
    assert pickle.loads(pickle.dumps(model)).predict(X) == model.predict(X)


def test_losing_every_worker_keeps_the_model(client):
    """This comes last, since it leaves the cluster empty."""

    def retire(report):
        if report.passes == 2:
            client.cluster.scale(0)
            while client.nthreads():
                time.sleep(0.05)

    expected = REGISTRY.compose("toy", max_passes=2).fit(X, y).coef_
    model = REGISTRY.compose("toy", cluster=client, callback=retire)
    with mock.patch("margem.parallel.cluster._WAIT_SECONDS", 0), pytest.raises(margem.WorkersLost):
        model.fit(X, y)
    assert (model.coef_ == expected).all()
    assert "time limit" in model.set_params(time_limit=0.2).fit(X, y).report_.reason
