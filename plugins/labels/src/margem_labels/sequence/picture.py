"""A tagger's picture: a few tagged sentences, and the weights of the transitions."""

from typing import Any

import numpy as np
from matplotlib import colormaps

from margem import Data, Floats, Model
from margem_labels.sequence import chunks, report
from margem_labels.sequence.sentence import Sentence

_SENTENCES, _LINE, _MOST_TAGS, _LONGEST = 8, 84, 30, 14
_FONT = {"family": "monospace", "size": 8, "va": "center"}


def draw(figure: Any, model: Model, data: Data, predictions: Any) -> None:
    task: Any = model.composition_.task
    links, classes = report.link_scores(model), task.part_labels()
    left = figure.subplots() if links is None else None
    if links is not None:
        left, right = figure.subplots(1, 2, width_ratios=[3, 2])
        _transitions(right, links, classes)
    truth = None if data.y is None else list(data.y)
    _sentences(left, task.inputs(data.X), truth, predictions, classes, task.form == "words")


def _sentences(
    axes: Any, inputs: list[Sentence], truth: Any, predictions: Any, classes: list[Any], words: bool
) -> None:
    """Write the first sentences, and the first two with a mistake, with a tag under each token."""
    wrong = [n for n, tags in enumerate(truth or ()) if list(tags) != list(predictions[n])][:2]
    colours = _colours(classes)
    others = [n for n, x in enumerate(inputs) if x.length and n not in wrong]
    for row, number in enumerate([*others[: _SENTENCES - len(wrong)], *wrong]):
        at, true_tags = 0, list((truth or predictions)[number])
        for place, (tag, true) in enumerate(zip(predictions[number], true_tags, strict=True)):
            token = inputs[number].tokens[place] if words else str(place + 1)
            word, name, due = map(
                _short, (token if isinstance(token, str) else token[0], tag, true)
            )
            if at + (width := max(len(word), len(name), len(due))) > _LINE:
                axes.text(at, row, "…", **_FONT)
                break
            colour = colours[classes.index(tag)]
            box = {"facecolor": colour, "edgecolor": "none" if tag == true else "red", "pad": 1.5}
            axes.text(at, row, word, **_FONT)
            axes.text(at, row + 0.28, name, bbox=box, **_FONT)
            if tag != true:
                axes.text(at, row + 0.56, due, color="red", **_FONT)
            at += width + 2
    title = "Predicted tags" + ("; the true one in red where it differs" if wrong else "")
    axes.set(xlim=(-1, _LINE + 1), ylim=(_SENTENCES - 0.2, -0.4), title=title)
    axes.set_axis_off()


def _colours(classes: list[Any]) -> list[Any]:
    """Give each tag a colour, or each type of chunk, with none outside chunks."""
    if scheme := chunks.scheme_of(classes):
        return [colormaps["tab10"](n % 10, 0.4) if n >= 0 else "white" for n in scheme.types]
    return [colormaps["tab20"](n % 20, 0.45) for n in range(len(classes))]


def _transitions(axes: Any, links: Floats, classes: list[Any]) -> None:
    """Show the links among the tags with the strongest ones."""
    sizes = np.abs(np.where(np.isfinite(links), links, 0.0))
    strongest = (-(sizes.sum(axis=0) + sizes.sum(axis=1))[:-1]).argsort(kind="stable")[:_MOST_TAGS]
    shown, reach = [*np.sort(strongest), len(classes)], sizes.max() or 1.0
    names = [_short(classes[number]) for number in shown[:-1]]
    colours = colormaps["RdBu"].with_extremes(bad="0.45")
    image = axes.imshow(links[np.ix_(shown, shown)], cmap=colours, vmin=-reach, vmax=reach)
    axes.set_xticks(range(len(shown)), [*names, "(end)"], rotation=90, size=7)
    axes.set_yticks(range(len(shown)), [*names, "(start)"], size=7)
    title = "Transitions" + ("; grey is forbidden" if np.isinf(links).any() else "")
    axes.set(title=title, xlabel="to", ylabel="from")
    axes.figure.colorbar(image, ax=axes, location="bottom", label="weight", shrink=0.8)


def _short(value: Any) -> str:
    text = "".join(char if char.isprintable() else "?" for char in str(value))
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 1]}…"
