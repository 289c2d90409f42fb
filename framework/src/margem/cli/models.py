"""Build, open and train models from what was typed on the command line."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from margem import files
from margem.cli.display import progress
from margem.registry import Registry

if TYPE_CHECKING:
    from margem.contracts.data import Data
    from margem.model.model import Model
    from margem.model.shards import Shards
    from margem.training.learner import Report


def compose(
    registry: Registry, task: str, assignments: Sequence[str] = (), **keywords: Any
) -> Model:
    """Compose a model from keywords, of which None means the default, and `--set` texts."""
    from margem.contracts.fields import literal
    from margem.model.model import Model
    from margem.plugins.kinds import BASES

    given = {key: value for key, value in keywords.items() if value is not None}
    texts = _pairs(assignments)
    given |= {kind: texts.pop(kind) for kind in BASES if kind in texts and kind != "task"}
    # The settings may decide which learner is chosen, and its rules how they are read.
    given |= {key: literal(text) for key, text in texts.items()}
    choices = {kind: given.pop(kind) for kind in BASES if kind in given and kind != "task"}
    model = Model(task, **choices, settings=given, registry=registry)
    model.set_params(**_parsed(model, texts)).composition()
    return model


def open_model(registry: Registry, path: files.PathLike, **run_options: Any) -> Model:
    """Load a model, with any run options that are not None."""
    from margem.model.model import load

    given = {key: value for key, value in run_options.items() if value is not None}
    return load(path, registry).set_params(**given)


def fit(model: Model, data: Data | Shards, validation: Shards | None = None) -> None:
    """Train under a progress bar."""
    with progress("training", model.composition().learner.max_passes) as update:

        def advance(report: Report) -> None:
            figures = report.curve[-1].items()
            update(report.passes, "  ".join(f"{k} {v:.4g}" for k, v in figures if k != "seconds"))

        model.set_params(callback=advance).fit(data, validation=validation)


def summary(model: Model) -> dict[str, Any]:
    """Return a fitted model's report as plain values."""
    import attrs

    report = attrs.asdict(model.report_, filter=attrs.filters.exclude("curve", "details"))
    if report.pop("completed") and not report["converged"]:
        del report["converged"]  # The reason says how it ended, and "no" would read as a failure.
    return report | model.report_.details


def ability(task: Any, name: str) -> Any:
    """Return one of a task's optional methods, or refuse the command that needs it."""
    if not hasattr(task, name):
        raise click.UsageError(f"this task has no {name} method, which the command needs")
    return getattr(task, name)


def findings(model: Model) -> dict[str, Any]:
    """Return the task's short verdict on a fitted model, if it gives one."""
    verdict = getattr(model.composition_.task, "verdict", None)
    return verdict(model) if verdict else {}


def _pairs(assignments: Sequence[str]) -> dict[str, str]:
    for assignment in assignments:
        if "=" not in assignment:
            raise click.UsageError(f"--set takes KEY=VALUE, not {assignment!r}")
    return {key.strip(): text for key, text in (item.split("=", 1) for item in assignments)}


def _parsed(model: Model, texts: Mapping[str, str]) -> dict[str, Any]:
    from margem.contracts.fields import rules

    composition = model.unchecked()
    owners = {keyword: composition.owner(keyword) for keyword in texts}
    return {
        keyword: rules(getattr(composition, kind))[name].parse(texts[keyword])
        for keyword, (kind, name) in owners.items()
    }
