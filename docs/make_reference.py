"""Write docs/reference.md from the installed code. With --check, fail if it is out of date."""

import inspect
import itertools
import sys
from importlib import import_module
from pathlib import Path

import margem
from margem import limits, testing
from margem.cli import catalogue
from margem.contracts import abilities
from margem.contracts.capabilities import CAPABILITIES
from margem.kernelize.features import KernelForm
from margem.plugins import hookspecs
from margem.plugins.kinds import BASES
from margem.training.options import ProblemOptions, RunOptions

HEADINGS = {
    "task": "Tasks",
    "features": "Feature maps",
    "loss": "Losses",
    "oracle": "Oracles",
    "learner": "Learners",
    "kernel": "Kernels",
}


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    cells = ([" ".join(str(cell).split()).replace("|", r"\|") for cell in line] for line in lines)
    return "\n".join(f"| {' | '.join(line)} |" for line in cells)


def first_paragraph(thing):
    return inspect.getdoc(thing).split("\n\n")[0]


def component(title, found):
    described = catalogue.describe(found)
    facts = [f"Structure: {described['structure']}."] if described["structure"] else []
    for key in "needs", "gives", "refuses":
        facts += [f"{key.title()}: {', '.join(described[key])}."] if described[key] else []
    if defaults := described["defaults"]:
        facts.append(f"Defaults: {', '.join(f'{k} `{v}`' for k, v in defaults.items())}.")
    yield f"### {title}"
    yield " ".join([described["summary"], *facts])
    if settings := described["settings"]:
        rows = [(f"`{s['name']}`", f"`{s['default']}`", s["takes"], s["help"]) for s in settings]
        yield table(["Setting", "Default", "Takes", "Meaning"], rows)


def arguments(method):
    return [name for name in inspect.signature(method).parameters if name != "self"]


def contract(base, prefix="margem."):
    members = {name: getattr(base, name, None) for name in vars(base) if name[0] != "_"}
    methods = [(name, at) for name, at in members.items() if callable(at) and at.__doc__]
    rows = [
        (
            f"`{name}({', '.join(arguments(method))})`",
            first_paragraph(method),
        )
        for name, method in methods
    ]
    yield from (
        f"### {prefix}{base.__name__}",
        inspect.getdoc(base),
        table(["Method", "Job"], rows),
    )


def grid(registry):
    def asked(error):
        return str(error).partition(" needs ")[2].partition(", which task")[0]

    def cell(task, learner):
        try:
            registry.compose(task, learner=learner)
        except margem.CompositionError as error:
            needs = [name for name, text in CAPABILITIES.items() if text in asked(error)]
            return f"needs {needs[0]}" if needs else "no"
        return "yes"

    tasks = registry.names("task")
    rows = [
        (f"`{name}`", *(cell(task, name) for task in tasks)) for name in registry.names("learner")
    ]
    return table(["Learner", *tasks], rows)


def size_limits():
    """List the core's limits, and those that a plugin keeps in a module of the same name."""
    sources = Path(__file__).parents[1].glob("plugins/*/src/*/limits.py")
    for module in limits, *(import_module(f"{p.parent.name}.limits") for p in sorted(sources)):
        for line, following in itertools.pairwise(inspect.getsource(module).splitlines()):
            if " = " in line and following.startswith('"""'):
                yield following.strip('"'), f"{getattr(module, line.split()[0]):,}"


def sections():
    registry = margem.Registry.discover(blocked=["trees"])
    yield "# Reference"
    yield "Generated from the code by `make docs`. See also `margem plugins NAME`."
    yield "## Learners by task"
    yield "With each task's default components. A test fits every cell marked yes."
    yield grid(registry)
    yield "## Size limits"
    yield "Input past a limit is refused before its memory is allocated. File sizes are in bytes."
    yield table(["What", "Limit"], size_limits())
    yield "## Settings of every model"
    yield from component("problem", ProblemOptions)
    yield from component("run", RunOptions)
    yield from component("kernel on parts", KernelForm)
    for kind, heading in HEADINGS.items():
        yield f"## {heading}"
        for name, found in registry.usable(kind).items():
            yield from component(name, found)
    yield "## Hooks"
    yield hookspecs.__doc__.split("\n\n")[1].strip()
    hooks = [
        (f"`{hook}`", inspect.getdoc(getattr(hookspecs, hook))) for hook in hookspecs.HOOKS.values()
    ]
    yield table(["Hook", "Returns"], hooks)
    yield "## Capabilities"
    yield table(["Name", "Means"], CAPABILITIES.items())
    yield "## Contracts"
    for base in *BASES.values(), margem.RowKernel, margem.Problem, margem.Decoder:
        yield from contract(base)
    yield "## Optional methods"
    yield "A component may define any of these. Composition checks their signatures."
    for base, protocols in abilities.OPTIONAL.items():
        for protocol in protocols:
            yield from contract(protocol, f"{base.__name__}: ")
    yield "## Checks in margem.testing"
    yield table(["Check", "Passes if"], [(f"`{c.__name__}`", c.__doc__) for c in testing.CHECKS])


if __name__ == "__main__":
    page, text = Path(__file__).with_name("reference.md"), "\n\n".join(sections()) + "\n"
    if "--check" not in sys.argv:
        page.write_text(text, encoding="utf-8")
    elif page.read_text(encoding="utf-8") != text:
        sys.exit("docs/reference.md is out of date; run `make docs`")
