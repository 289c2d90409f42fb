import itertools

import margem
from margem.testing import Case, parametrize

X = [
    [("the", "DET"), ("cat", "NOUN"), ("sleeps", "VERB")],
    [("dogs", "NOUN"), ("chase", "VERB"), ("a", "DET"), ("ball", "NOUN")],
    [("run", "VERB")],
]
y = [[2, 3, 0], [2, 0, 4, 2], [0]]


def every_tree(sentence):
    for heads in itertools.product(range(len(sentence) + 1), repeat=len(sentence)):
        ancestors = heads
        for _ in sentence:
            ancestors = [word and heads[word - 1] for word in ancestors]
        if not any(ancestors):
            yield heads


@parametrize(Case(margem.compose("trees", bits=10), X, y, every_tree, name="trees"))
def test_conforms(case, check):
    check(case)


def test_it_learns_the_examples():
    assert margem.compose("trees", bits=10).fit(X, y).score(X, y) == 1
