"""The task: X[i] is a list of (word, tag), and y[i] is each word's head, with 0 for the root."""

import re

import numpy as np

import margem
from margem import files, sparse


class Trees(margem.Task):
    """Find the head of each word in a sentence."""

    structure = "tree"
    defaults = {
        "features": "arcs",
        "loss": "attachment",
        "oracle": "spanning-tree",
        "learner": "passive-aggressive",
    }

    def outputs(self, inputs, y):
        for number, (words, heads) in enumerate(zip(inputs, y, strict=True), 1):
            if len(heads) != len(words) or not all(0 <= head <= len(words) for head in heads):
                raise margem.InputError(f"sentence {number} needs one of its words as each head")
        return [np.array(heads, np.int64) for heads in y]

    def parts(self, x, output):
        """Part `word * (n + 1) + head` is an arc."""
        return sparse.indicator(np.arange(len(x)) * (len(x) + 1) + output)

    def score(self, inputs, y, predictions, weights=None):
        """The attachment score: the share of words that get the right head."""
        return float(np.mean(np.concatenate(y) == np.concatenate(predictions)))

    def read(self, paths, layout, answers):
        X, y = [], []
        for path in paths:
            for block in re.split(r"\n\s*\n", files.read_text(path)):
                rows = [line.split("\t") for line in re.findall(r"(?m)^\d+\t.*", block)]
                if any(len(row) < 7 or (answers and not row[6].isdecimal()) for row in rows):
                    raise margem.InputError(f"{path}: sentence {len(X) + 1} lacks a HEAD; add it")
                if rows:
                    X.append([(row[1], row[3]) for row in rows])
                    y.append([int(row[6]) for row in rows] if answers else None)
        return margem.Data(X, y)

    def write(self, path, data, predictions):
        text = ""
        for words, heads in zip(data.X, predictions, strict=True):
            for number, ((word, tag), head) in enumerate(zip(words, heads, strict=True), 1):
                text += f"{number}\t{word}\t_\t{tag}\t_\t_\t{head}\t_\t_\t_\n"
            text += "\n"
        files.write_text(path, text)
