"""Turn names and keywords into a set of components that fit together."""

import contextlib
from collections import Counter
from collections.abc import Mapping
from typing import Any

import attrs

from margem import component
from margem.component import CAPABILITIES, Component
from margem.errors import CompositionError, PluginError, nearest
from margem.executors import Executor
from margem.features import FeatureMap
from margem.kernel import Kernel
from margem.kernel_costs import KernelCosts
from margem.kernel_features import KernelFeatures, KernelForm
from margem.learner import Learner
from margem.loss import Loss
from margem.options import ProblemOptions, RunOptions
from margem.oracle import Oracle
from margem.registry import Registry
from margem.task import Task

BASES: dict[str, type[Component]] = {
    "task": Task,
    "features": FeatureMap,
    "loss": Loss,
    "oracle": Oracle,
    "learner": Learner,
    "kernel": Kernel,
}

_SCIKIT_LEARN_NAMES = {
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
    lift: KernelForm | None = None
    """The feature map's kernel form, unless the learner applies the kernel itself."""
    capabilities: frozenset[str] = frozenset()

    @property
    def feature_map(self) -> FeatureMap:
        """The map that the learner sees."""
        return self.lift or self.features

    def components(self) -> dict[str, Any]:
        kinds = (*BASES, "lift", "problem", "run")
        return {kind: part for kind in kinds if (part := getattr(self, kind)) is not None}

    def label(self, kind: str) -> str:
        if kind not in BASES:
            return "the kernel" if kind == "lift" else f"the {kind} options"
        return f"{kind} {self.names.get(kind, type(getattr(self, kind)).__name__)!r}"

    def settings(self, changed: bool = False) -> dict[str, Any]:
        """Return every setting by its keyword, or only those `changed` from their defaults."""
        parts = self.components()
        owners = Counter(name for part in parts.values() for name in component.rules(part))
        found = {}
        for kind, part in parts.items():
            presets = {} if kind == "task" else self.task.presets.get(self.names.get(kind, ""), {})
            default = type(part)(**presets)
            for name, value in component.values(part, "setting").items():
                if not changed or repr(value) != repr(getattr(default, name)):
                    found[name if owners[name] == 1 else f"{kind}__{name}"] = value
        return found

    def take_run_options(self, settings: Mapping[str, Any]) -> bool:
        """Apply those of the settings that are run options, and say whether all were."""
        named = {keyword.removeprefix("run__"): value for keyword, value in settings.items()}
        own = {name: named[name] for name in component.rules(self.run) if name in named}
        run = RunOptions(**component.values(self.run, "setting") | own)
        component.check_settings(run, self.label("run"))
        self.run = run
        if self.lift:
            self.lift.attach(self)
        return len(own) == len(settings)

    def executor(self) -> Executor | None:
        """Return the executor that `cluster` asks for, if any."""
        cluster = self.run.cluster
        if isinstance(cluster, str) or hasattr(cluster, "scatter"):
            from margem.cluster import Cluster

            return Cluster(cluster)
        return cluster

    def owner(self, keyword: str) -> tuple[str, str]:
        """Return the kind of component that a keyword goes to, and the setting's name."""
        prefix, _, name = keyword.rpartition("__")
        known = {kind: component.rules(part) for kind, part in self.components().items()}
        owners = [kind for kind in known if name in known[kind] and prefix in ("", kind)]
        if len(owners) == 1:
            return owners[0], name
        if owners:
            options = " or ".join(f"{kind}__{name}" for kind in owners)
            raise CompositionError(f"setting {name!r} is ambiguous here; write {options}")
        names = {f"{kind}__{key}" if prefix else key for kind in known for key in known[kind]}
        chosen = ", ".join(self.label(kind) for kind in BASES if kind in known)
        advice = nearest(_SCIKIT_LEARN_NAMES.get(keyword, keyword), names | set(BASES))
        raise CompositionError(f"unknown setting {keyword!r} for {chosen}. {advice}")


def assemble(
    registry: Registry, choices: Mapping[str, Any], settings: Mapping[str, Any]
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
    last = [key for key in settings if key.rpartition("__")[2] in component.rules(KernelForm)]
    first = {key: value for key, value in settings.items() if key not in last}
    try:
        _apply(composition, first)
    except CompositionError:
        _refuse_kernel_settings(registry, composition, first)
        raise
    composition = _lifted(composition)
    _apply(composition, {key: settings[key] for key in last})
    return composition


def _apply(composition: Composition, settings: Mapping[str, Any]) -> None:
    for keyword, value in settings.items():
        kind, name = composition.owner(keyword)
        setattr(getattr(composition, kind), name, value)


def _refuse_kernel_settings(
    registry: Registry, composition: Composition, settings: Mapping[str, Any]
) -> None:
    """If a setting belongs only to kernels that were not chosen, name them."""
    kernels, parts = registry.usable("kernel"), composition.components().values()
    for name in sorted(set(settings).difference(*map(component.rules, parts))):
        if owners := [
            kernel for kernel, found in kernels.items() if name in component.rules(found)
        ]:
            raise CompositionError(
                f"{name!r} is a setting of a kernel; choose one that has it: {', '.join(owners)}"
            ) from None


def _lifted(composition: Composition) -> Composition:
    direct = "dual" in composition.learner.given() and "samples" in composition.task.given()
    composition.lift = None
    if composition.kernel and not direct:
        positive = "positive-costs" in composition.features.given()
        composition.lift = KernelCosts() if positive else KernelFeatures()
        composition.lift.attach(composition)
    return composition


def check(registry: Registry, composition: Composition) -> None:
    """Refuse bad settings and components that do not fit, naming the choices that would."""
    for kind, part in composition.components().items():
        component.check_settings(part, composition.label(kind))
    if fault := _fault(composition):
        raise CompositionError(f"{fault}. {_alternatives(registry, composition)}")
    composition.capabilities = frozenset().union(*_given(composition).values())
    composition.task.composed_with = composition.capabilities


def _installed(registry: Registry, task: Task, kind: str, name: str | None) -> str | None:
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


def _instance(registry: Registry, kind: str, choice: Any, presets: Mapping[str, Any]) -> Any:
    base = BASES[kind]
    if isinstance(choice, base):
        return type(choice)(**component.values(choice, "setting"))
    found = registry.get(kind, choice) if isinstance(choice, str) else choice
    if not (isinstance(found, type) and issubclass(found, base)):
        raise CompositionError(f"{kind} must be a name or a margem.{base.__name__}, not {found!r}")
    return found(**presets.get(choice, {}))


def _given(composition: Composition) -> dict[str, set[str]]:
    given = {kind: set(part.given()) for kind, part in composition.components().items()}
    for kind in given.keys() & {"loss", "kernel"}:
        given[kind].add(kind)
    return given


def _fault(composition: Composition) -> str | None:
    """Describe the first thing that stops these components from working together."""
    given = _given(composition)
    available = set().union(*given.values())
    task = composition.label("task")
    for kind, part in composition.components().items():
        label, needs = composition.label(kind), set(part.needed())
        if part.structure not in (None, composition.task.structure):
            return f"{label} works on the {part.structure} structure, which {task} does not have"
        for need in sorted(needs - available):
            return f"{label} needs {CAPABILITIES.get(need, need)}, which {task} lacks as composed"
        for other in given.keys() - {kind}:
            for clash in sorted(part.refuses & given[other]):
                what = CAPABILITIES.get(clash, clash)
                return f"{label} cannot work with {what}, from {composition.label(other)}"
    return None


def _alternatives(registry: Registry, composition: Composition) -> str:
    """List the single changes that would make a composition work."""

    def works(**change: Any) -> bool:
        return not _fault(_lifted(attrs.evolve(composition, **change)))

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
