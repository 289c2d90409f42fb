"""The tutorial's plugin as an outsider installs it. tox runs these with it, then without."""

import json
import os

import pytest

import margem
from tests.core import toy

MODEL = os.environ.get("TREES_MODEL")
pytestmark = pytest.mark.skipif(not MODEL, reason="tox installs the example plugin for these")

REGISTRY = toy.registry()
SENTENCES = [
    [("the", "DET", 2), (noun, "NOUN", 3), (verb, "VERB", 0), ("here", "ADV", 3)][: 3 + long]
    for noun, verb in [("cat", "sleeps"), ("dog", "runs"), ("bird", "sings")]
    for long in (0, 1)
]


@pytest.fixture
def treebank(tmp_path):
    blocks = (
        "".join(
            f"{n}\t{w}\t_\t{tag}\t_\t_\t{head}\t_\t_\t_\n"
            for n, (w, tag, head) in enumerate(words, 1)
        )
        for words in SENTENCES
    )
    (path := tmp_path / "tiny.conllu").write_text("# a comment\n" + "\n".join(blocks))
    return path


@pytest.mark.parametrize("learner", margem.Registry.discover().names("learner"))
def test_its_task_trains_under_every_suitable_learner(cli, treebank, learner):
    trained = cli("train", "trees", treebank, "-o", MODEL, "--learner", learner, "--set", "bits=12")
    if "cvxopt" in trained.err.lower():
        pytest.skip("needs CVXOPT")
    if trained.status:
        assert "These would work: learner" in trained.err
        assert learner not in ("passive-aggressive", "perceptron", "cutting-plane", "subgradient")
    else:
        assert json.loads(cli("evaluate", MODEL, treebank, "--json").out)["score"] == 1


def test_its_learner_and_kernel_serve_other_tasks():
    X, y = toy.examples()
    model = REGISTRY.compose("toy", learner="passive-aggressive", kernel="laplacian")
    assert model.fit(X, y).score(X, y) > 0.9


@pytest.mark.parametrize("task", sorted(set(REGISTRY.names("task")) - {"trees", "toy", "markov"}))
def test_its_learner_runs_on_the_bundled_tasks(task):
    from tests.problems import PROBLEMS

    problem = PROBLEMS[task]
    model = margem.compose(task, learner="passive-aggressive", max_passes=20)
    assert model.fit(problem.X, problem.y).score(problem.X, problem.y) >= problem.good


def test_without_it_margem_works_and_names_the_package(cli):
    assert "trees" not in REGISTRY.names("task")
    assert REGISTRY.problems() == []
    assert "package margem-trees" in cli("inspect", MODEL).err
