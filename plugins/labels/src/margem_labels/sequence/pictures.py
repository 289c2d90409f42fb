"""A tagger's picture: a few tagged sentences, and the weights of the transitions."""

from typing import Any

import numpy as np
from matplotlib import colormaps

from margem import Data, Floats, Model
from margem_labels.sequence import chunks, report

_SENTENCES, _LINE, _MOST_TAGS, _LONGEST = 8, 84, 30, 14
_FONT = {"family": "monospace", "size": 8, "va": "center"}


def draw(figure: Any, model: Model, data: Data, predictions: Any) -> None:
    """Show the first sentences and the first two with a mistake, beside the transitions."""
    task: Any = model.composition_.task
    links, classes, inputs = report.link_scores(model), task.part_labels(), task.inputs(data.X)
    if links is None:
        axes = figure.subplots()
    else:
        axes, right = figure.subplots(1, 2, width_ratios=[3, 2])
        _transitions(right, links, classes)
    truth = list(map(list, predictions if data.y is None else data.y))
    wrong = [n for n, tags in enumerate(truth) if tags != predictions[n]][:2]
    others = [n for n, tags in enumerate(truth) if tags and n not in wrong]
    colours = dict(zip(classes, _colours(classes), strict=False))
    for row, number in enumerate([*others[: _SENTENCES - len(wrong)], *wrong]):
        x = inputs[number]
        tokens = x.tokens if task.form == "words" else map(str, range(1, x.length + 1))
        words = [token if isinstance(token, str) else token[0] for token in tokens]
        tagged = list(zip(words, predictions[number], truth[number], strict=True))
        _sentence(axes, row, tagged, colours)
    title = "Predicted tags" + ("; the true one in red where it differs" if wrong else "")
    axes.set(xlim=(-1, _LINE + 1), ylim=(_SENTENCES - 0.2, -0.4), title=title)
    axes.set_axis_off()


def _sentence(axes: Any, row: int, tagged: list[Any], colours: dict[Any, Any]) -> None:
    """Write each word over its tag, from shortly before the first mistake, while there is room."""
    first = max(0, next((n for n, (_, tag, true) in enumerate(tagged) if tag != true), 0) - 4)
    at = 2 if first else 0
    axes.text(0, row, "…" if first else "", **_FONT)
    for token, tag, true in tagged[first:]:
        word, name, due = map(_short, (token, tag, true))
        if at + (width := max(len(word), len(name), len(due))) > _LINE:
            axes.text(at, row, "…", **_FONT)
            return
        box = {"facecolor": colours[tag], "edgecolor": "none" if tag == true else "red", "pad": 1.5}
        axes.text(at, row, word, **_FONT)
        axes.text(at, row + 0.28, name, bbox=box, **_FONT)
        if tag != true:
            axes.text(at, row + 0.56, due, color="red", **_FONT)
        at += width + 2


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
