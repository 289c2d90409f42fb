"""Models saved by a released margem must always load and predict the same.

Never rewrite a file in tests/data/models. To add one for a new case, name it in CASES and run
`python -m tests.test_saved_models`, which writes only those that are missing.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import margem
from margem_markov import random_graph
from margem_planning import Grid, Network, Trip
from tests.problems import PROBLEMS

FOLDER = Path(__file__).parent / "data" / "models"

WAVES = np.sin(np.arange(1, 136.0) ** 1.5)
TERRAIN = Grid(
    (2.4 * WAVES[:81] + 2.5).astype(int).reshape(9, 9),
    names=["terrain"],
    categories={"terrain": {}},
)
ROADS = Network(
    [0, 1, 1, 2, 2, 3], [1, 2, 2, 3, 3, 4], [5, 4, 6, 6, 4, 5], attributes={"kind": list("ababab")}
)
WORDS = [
    [{"word": word, "long": len(word) > 3} for word in text.split()]
    for text in ("the cat sleeps", "a dog runs")
]

# The name, the keywords, the training data, and inputs that depend on no random generator.
CASES = {
    "classify": (
        {"task": "classify", "kernel": "rbf"},
        PROBLEMS["classify"][:2],
        WAVES.reshape(-1, 3),
    ),
    "classify-perceptron": (
        {"task": "classify", "learner": "perceptron"},
        PROBLEMS["classify"][:2],
        WAVES.reshape(-1, 3),
    ),
    "multilabel": ({"task": "multilabel"}, PROBLEMS["multilabel"][:2], WAVES.reshape(-1, 3)),
    "sequence": (
        {"task": "sequence", "kernel": "rbf"},
        PROBLEMS["sequence"][:2],
        list(WAVES.reshape(-1, 5, 3)),
    ),
    "sequence-words": (
        {"task": "sequence"},
        (WORDS, [list("DNV")] * 2),
        [WORDS[0][::-1], WORDS[1]],
    ),
    "choice": ({"task": "choice"}, PROBLEMS["choice"][:2], list(WAVES.reshape(-1, 5, 3))),
    "matching": ({"task": "matching"}, PROBLEMS["matching"][:2], list(WAVES.reshape(-1, 3, 3, 3))),
    "route": ({"task": "route"}, PROBLEMS["route"][:2], [Trip(TERRAIN, (0, 0), (8, 7))]),
    "route-boosting": (
        {"task": "route", "learner": "boosting", "max_passes": 4},
        PROBLEMS["route"][:2],
        [Trip(TERRAIN, (0, 0), (8, 7))],
    ),
    "route-kernel": (
        {"task": "route", "kernel": "rbf"},
        PROBLEMS["route"][:2],
        [Trip(TERRAIN, (0, 0), (8, 7))],
    ),
    "route-network": (
        {"task": "route"},
        ([Trip(ROADS, 0, 5)], [[0, 1, 3, 5]]),
        [Trip(ROADS, 0, 5)],
    ),
    "markov": ({"task": "markov"}, PROBLEMS["markov"][:2], [random_graph(3, 1)]),
}


def behaviour(model, inputs):
    """Return the first input's part scores, and the predictions.

    A simulator's are draws, so they are left out. Routes tie, so their costs stand in for them.
    """
    scores = model.part_scores(inputs[0])
    found = [] if model.task == "markov" else model.predict(inputs)
    if model.task == "route":
        found = [margem.sparse.dot(scores, *inputs[0].map.parts(found[0]))]
    return [np.asarray(each).ravel().tolist() for each in (scores, *found)]


@pytest.mark.parametrize("name", CASES)
def test_a_released_model_predicts_the_same(name):
    model = margem.load(FOLDER / f"{name}.margem")
    stored = json.loads((FOLDER / f"{name}.json").read_text())
    for found, wanted in zip(behaviour(model, CASES[name][2]), stored, strict=True):
        near = isinstance(wanted[0], float)
        assert found == (pytest.approx(wanted, rel=1e-4, abs=1e-5) if near else wanted)
    assert isinstance(model.describe(), dict)


def test_every_task_has_a_saved_model():
    assert {keywords["task"] for keywords, _, _ in CASES.values()} == set(PROBLEMS)


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    for name, (keywords, examples, inputs) in CASES.items():
        if not (path := FOLDER / f"{name}.margem").exists():
            model = margem.compose(**keywords).fit(*examples)
            model.save(path)
            path.with_suffix(".json").write_text(json.dumps(behaviour(model, inputs)) + "\n")
