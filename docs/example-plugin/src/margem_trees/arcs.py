"""The three steps: a score for each arc, a loss on arcs, and the best tree."""

import zlib

import numpy as np

import margem


class ArcFeatures(margem.FeatureMap):
    """Hashed words and tags at and beside both ends of an arc, with its direction and length."""

    structure = "tree"
    bits: int = margem.setting(20, "Use 2 ** bits weights.", low=4, high=26)

    def fit(self, task, inputs, outputs):
        self.size = 2**self.bits
        return self.encode(inputs)

    def encode(self, inputs):
        return [self._arcs(sentence) for sentence in inputs]

    def _arcs(self, sentence):
        """Return a row of weight numbers for each arc."""
        tokens = [("<root>", "<root>"), *sentence]
        word, tag = np.array([[zlib.crc32(s.lower().encode()) for s in pair] for pair in tokens]).T
        before, after = np.roll(tag, 1), np.roll(tag, -1)
        child, head = np.indices((len(tokens), len(tokens)))[:, 1:].reshape(2, -1)
        reach = np.digitize(head - child, [-10, -5, -3, -2, -1, 0, 2, 3, 4, 6, 11])
        ends = tag[head] * 31 + tag[child]
        beside = [
            ends * 37 + a[head] * 41 + b[child] for a in (before, after) for b in (before, after)
        ]
        lexical = [word[head] * 31 + tag[child], tag[head] * 31 + word[child]]
        keys = np.column_stack([ends, word[head] * 31 + word[child], *lexical, *beside])
        keys = np.hstack([keys * 43 + (head < child)[:, None], keys * 47 + reach[:, None]])
        return (keys * 53 + np.arange(keys.shape[1])) % (self.size - 1)

    def scores(self, x, weights):
        return weights[x].sum(axis=1)

    def features(self, x, parts):
        arcs, amounts = parts
        return x[arcs].ravel(), np.repeat(amounts, x.shape[1])


class Attachment(margem.Loss):
    """One for each wrong head, and more for a wrong root."""

    structure = "tree"
    root: float = margem.setting(2.0, "The loss of making the wrong word the root.", low=0)

    def penalties(self, task, example, count):
        penalties = np.ones(count)
        penalties[:: len(example.input) + 1] = self.root
        penalties[example.parts[0]] = 0
        return penalties


class SpanningTree(margem.Oracle):
    """The maximum spanning arborescence, by Chu, Liu and Edmonds."""

    structure = "tree"
    gives = {"exact"}

    def best(self, x, scores):
        table = np.vstack([np.zeros(len(x) + 1), scores.reshape(len(x), len(x) + 1)])
        return _heads(table)[1:]


def _heads(table):
    """Give each word its best head; contract a cycle if there is one, and solve the rest."""
    np.fill_diagonal(table[1:, 1:], -np.inf)
    heads = table.argmax(axis=1)
    heads[0] = 0
    ancestors = heads
    for _ in range(len(heads).bit_length()):
        ancestors = ancestors[ancestors]
    if not ancestors.any():
        return heads
    cycle = [ancestors.max()]
    while heads[cycle[-1]] != cycle[0]:
        cycle.append(heads[cycle[-1]])
    rest = np.delete(np.arange(len(heads)), cycle)
    leaving = table[np.ix_(rest, cycle)]
    entering = table[np.ix_(cycle, rest)] - table[cycle, heads[cycle]][:, None]
    top = np.column_stack([table[np.ix_(rest, rest)], leaving.max(axis=1)])
    *outer, entry = _heads(np.vstack([top, np.append(entering.max(axis=0), 0)]))
    for word, head, inside in zip(rest, outer, leaving.argmax(axis=1), strict=True):
        heads[word] = rest[head] if head < len(rest) else cycle[inside]
    heads[cycle[entering[:, entry].argmax()]] = rest[entry]
    return heads
