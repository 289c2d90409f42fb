"""Turn names and keywords into a set of components that fit together."""

import contextlib
import itertools
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import attrs
import numpy as np

from margem.arrays import Floats
from margem.contracts import fields
from margem.contracts.capabilities import CAPABILITIES, capabilities
from margem.contracts.features import FeatureMap
from margem.contracts.kernel import Kernel
from margem.contracts.loss import Loss
from margem.contracts.oracle import Oracle
from margem.contracts.rows import RowKernel
from margem.contracts.task import Task
from margem.errors import CompositionError, PluginError, nearest
from margem.kernelize.features import KernelFeatures, KernelForm
from margem.parallel.threads import Threads
from margem.plugins.discovery import PluginSet
from margem.plugins.kinds import BASES
from margem.training.learner import Learner
from margem.training.options import ProblemOptions, RunOptions
from margem.training.problem import Problem

SCIKIT_LEARN_NAMES = {
    "random_state": "seed",
    "max_iter": "max_passes",
    "max_iterations": "max_passes",
    "min_freq": "min_count",
    "algorithm": "learner",
    "eta0": "rate",
    "n_jobs": "threads",
}


@attrs.define(eq=False)
class Composition:
    """One component of each kind, with the name of each that was given by name."""

    task: Task
    features: FeatureMap
    oracle: Oracle
    learner: Learner
    problem: ProblemOptions
    run: RunOptions
    names: dict[str, str]
    loss: Loss | None = None
    kernel: Kernel | None = None
    kernel_map: KernelForm | None = None
    """The feature map's kernel form, unless the learner applies the kernel itself."""
    capabilities: frozenset[str] = frozenset()

    @property
    def feature_map(self) -> FeatureMap:
        """The map that the learner sees."""
        return self.kernel_map or self.features

    def components(self) -> dict[str, Any]:
        kinds = (*BASES, "kernel_map", "problem", "run")
        return {kind: part for kind in kinds if (part := getattr(self, kind)) is not None}

    def label(self, kind: str) -> str:
        if kind not in BASES:
            return "the kernel" if kind == "kernel_map" else f"the {kind} options"
        return f"{kind} {self.names.get(kind, type(getattr(self, kind)).__name__)!r}"

    def settings(self, changed: bool = False) -> dict[str, Any]:
        """Return every setting by its keyword, or only those `changed` from their defaults."""
        parts = self.components()
        owners = Counter(name for part in parts.values() for name in fields.rules(part))
        found = {}
        for kind, part in parts.items():
            presets = {} if kind == "task" else self.task.presets.get(self.names.get(kind, ""), {})
            default = type(part)(**presets)
            for name, value in fields.values(part, "setting").items():
                if not changed or repr(value) != repr(getattr(default, name)):
                    found[name if owners[name] == 1 else f"{kind}__{name}"] = value
        return found

    def take_run_options(self, settings: Mapping[str, Any]) -> bool:
        """Apply those of the settings that are run options, and say whether all were."""
        named = {keyword.removeprefix("run__"): value for keyword, value in settings.items()}
        own = {name: named[name] for name in fields.rules(self.run) if name in named}
        run = RunOptions(**fields.values(self.run, "setting") | own)
        fields.check_settings(run, self.label("run"))
        self.run = run
        if self.kernel_map and self.kernel:
            self.kernel_map.attach(self.features, self.kernel, self.problem, run)
        return len(own) == len(settings)

    def problem_on(
        self, inputs: Sequence[Any] = (), outputs: Sequence[Any] = (), weights: Floats | None = None
    ) -> Problem:
        """Return the problem that these fitted components make of checked examples."""
        task: Any = self.task
        threads, executor = Threads(self.run.threads), self.run.cluster
        if isinstance(executor, str) or hasattr(executor, "scatter"):
            from margem.parallel.cluster import Cluster

            executor = Cluster(executor)
        weights = np.ones(len(outputs)) if weights is None else weights
        adjusts = len(outputs) and hasattr(task, "example_weights")
        return Problem(
            task=task,
            features=self.feature_map,
            oracle=self.oracle,
            loss=self.loss,
            kernel=RowKernel.of(self.kernel) if self.kernel else None,
            options=self.problem,
            capabilities=self.capabilities,
            seed=self.run.seed,
            threads=threads,
            executor=executor or threads,
            inputs=inputs,
            outputs=outputs,
            sample_weights=weights,
            example_weights=task.example_weights(outputs, weights) if adjusts else weights,
        )

    def owner(self, keyword: str) -> tuple[str, str]:
        """Return the kind of component that a keyword goes to, and the setting's name."""
        prefix, _, name = keyword.rpartition("__")
        known = {kind: fields.rules(part) for kind, part in self.components().items()}
        owners = [kind for kind in known if name in known[kind] and prefix in ("", kind)]
        if len(owners) == 1:
            return owners[0], name
        if owners:
            options = " or ".join(f"{kind}__{name}" for kind in owners)
            raise CompositionError(f"setting {name!r} is ambiguous here; write {options}")
        names = {f"{kind}__{key}" if prefix else key for kind in known for key in known[kind]}
        chosen = ", ".join(self.label(kind) for kind in BASES if kind in known)
        advice = nearest(SCIKIT_LEARN_NAMES.get(keyword, keyword), names | set(BASES))
        raise CompositionError(f"unknown setting {keyword!r} for {chosen}. {advice}")


def assemble(
    registry: PluginSet, choices: Mapping[str, Any], settings: Mapping[str, Any]
) -> Composition:
    """Make fresh components and hand each its settings. Nothing is checked but the names."""
    task = _instance(registry, "task", choices["task"], {})
    if choices.get("learner") is None:
        for name in task.specialists:
            with contextlib.suppress(CompositionError):  # A setting that this learner lacks.
                if not _fault(found := assemble(registry, {**choices, "learner": name}, settings)):
                    return found
    parts: dict[str, Any] = {"task": task}
    names = {}
    for kind in BASES:
        choice = choices.get(kind)
        if choice is None or (isinstance(choice, str) and choice in task.packages):
            choice = _installed(registry, task, kind, choice or task.defaults.get(kind))
        if isinstance(choice, str):
            names[kind] = choice
        if choice is not None and kind != "task":
            parts[kind] = _instance(registry, kind, choice, task.presets)
    composition = Composition(**parts, problem=ProblemOptions(), run=RunOptions(), names=names)
    # Whether there is a kernel form depends on the other settings, so its own come last.
    last = [key for key in settings if key.rpartition("__")[2] in fields.rules(KernelForm)]
    first = {key: value for key, value in settings.items() if key not in last}
    try:
        _apply(composition, first)
    except CompositionError:
        _refuse_kernel_settings(registry, composition, first)
        raise
    composition = _kernelized(composition)
    _apply(composition, {key: settings[key] for key in last})
    return composition


def _apply(composition: Composition, settings: Mapping[str, Any]) -> None:
    for keyword, value in settings.items():
        kind, name = composition.owner(keyword)
        setattr(getattr(composition, kind), name, value)


def _refuse_kernel_settings(
    registry: PluginSet, composition: Composition, settings: Mapping[str, Any]
) -> None:
    """If a setting belongs only to kernels that were not chosen, name them."""
    kernels, parts = registry.usable("kernel"), composition.components().values()
    for name in sorted(set(settings).difference(*map(fields.rules, parts))):
        if owners := [kernel for kernel, found in kernels.items() if name in fields.rules(found)]:
            raise CompositionError(
                f"{name!r} is a setting of a kernel; choose one that has it: {', '.join(owners)}"
            ) from None


def _kernelized(composition: Composition) -> Composition:
    features, kernel = composition.features, composition.kernel
    direct = "dual" in composition.learner.given() and "samples" in capabilities(composition.task)
    composition.kernel_map = None
    if kernel and not direct:
        composition.kernel_map = form = getattr(features, "kernel_form", KernelFeatures)()
        form.attach(features, kernel, composition.problem, composition.run)
    return composition


def check(registry: PluginSet, composition: Composition) -> None:
    """Refuse bad settings and components that do not fit, naming the choices that would."""
    for kind, part in composition.components().items():
        fields.check_settings(part, composition.label(kind))
    if fault := _fault(composition, given := _given(composition)):
        raise CompositionError(f"{fault}. {_alternatives(registry, composition)}")
    composition.capabilities = frozenset().union(*given.values())
    composition.task.composed_with = composition.capabilities


def _installed(registry: PluginSet, task: Task, kind: str, name: str | None) -> str | None:
    """Return a name that the task counts on, or say where to get it."""
    if name is None and kind in ("loss", "kernel"):
        return None
    if name not in (installed := registry.names(kind)):
        role = f"this task's default {kind}" if name == task.defaults.get(kind) else f"the {kind}"
        missing = f"{role} {name!r} is not installed"
        if name and name in task.packages:
            missing += f"; it is in the package {task.packages[name]}"
        others = f" Or choose a {kind} from: {', '.join(installed)}." if installed else ""
        raise PluginError(f"{missing if name else f'this task has no default {kind}'}.{others}")
    return name


def _instance(registry: PluginSet, kind: str, choice: Any, presets: Mapping[str, Any]) -> Any:
    base = BASES[kind]
    if isinstance(choice, base):
        return type(choice)(**fields.values(choice, "setting"))
    found = registry.get(kind, choice) if isinstance(choice, str) else choice
    if not (isinstance(found, type) and issubclass(found, base)):
        raise CompositionError(f"{kind} must be a name or a margem.{base.__name__}, not {found!r}")
    return found(**presets.get(choice, {}))


def _given(composition: Composition) -> dict[str, set[str]]:
    return {kind: capabilities(part) for kind, part in composition.components().items()}


def _fault(composition: Composition, given: Mapping[str, set[str]] | None = None) -> str | None:
    """Describe the first thing that stops these components from working together."""
    given = given or _given(composition)
    available = set().union(*given.values())
    label, task = composition.label, composition.label("task")
    if composition.loss and not any(hasattr(composition.loss, m) for m in ("penalties", "search")):
        return f"{label('loss')} defines neither penalties nor search"
    for kind, part in composition.components().items():
        if part.structure not in (None, composition.task.structure):
            what = f"the {part.structure} structure"
            return f"{label(kind)} works on {what}, which {task} does not have"
        if missing := set(part.needed()) - available:
            what = " and ".join(CAPABILITIES.get(need, need) for need in sorted(missing))
            return f"{label(kind)} needs {what}, which {task} and its components do not provide"
        for clash, other in itertools.product(sorted(part.refuses), given):
            if other != kind and clash in given[other]:
                what = CAPABILITIES.get(clash, clash)
                return f"{label(kind)} cannot work with {what}, from {label(other)}"
    return None


def _alternatives(registry: PluginSet, composition: Composition) -> str:
    """List the single changes that would make a composition work."""

    def works(**change: Any) -> bool:
        return not _fault(_kernelized(attrs.evolve(composition, **change)))

    options = []
    for kind in ("learner", "oracle", "loss", "features"):
        names = [
            name
            for name, found in registry.usable(kind).items()
            if works(**{kind: found(**composition.task.presets.get(name, {}))})
        ]
        if names:
            options.append(f"{kind} {', '.join(names)}")
    if composition.kernel and works(kernel=None):
        options.append("no kernel")
    return f"These would work: {'; '.join(options)}." if options else "No single change fixes it."
