"""Find plugins and look their components up by name."""

import functools
import inspect
import logging
import pkgutil
from collections.abc import Iterable
from importlib import metadata
from typing import Any, NamedTuple, Self

import pluggy

from margem.errors import CompositionError, PluginError, nearest
from margem.plugins import hookspecs
from margem.plugins.hookspecs import HOOKS

log = logging.getLogger("margem")

_resolve = functools.cache(pkgutil.resolve_name)


class Plugin(NamedTuple):
    """Where components come from. `package` is empty for a plugin registered by hand."""

    name: str
    package: str = ""
    version: str = ""

    def __str__(self) -> str:
        return f"plugin {self.name!r}" + (f" (package {self.package})" if self.package else "")


class Entry(NamedTuple):
    """One plugin's offer for a name: the object itself, or where to import it from."""

    plugin: Plugin
    target: Any


class PluginSet:
    """The components of a set of plugins."""

    def __init__(self, blocked: Iterable[str] = ()) -> None:
        self.blocked = set(blocked)
        self.plugins: list[Plugin] = []
        self.broken: dict[Plugin, str] = {}
        self._entries: dict[str, dict[str, list[Entry]]] = {kind: {} for kind in HOOKS}

    @classmethod
    def discover(cls, blocked: Iterable[str] = ()) -> Self:
        """Load the installed plugins. One that is `blocked`, by name or package, is not imported.

        A plugin that fails to load is logged and listed in `broken`; the others still work.
        """
        registry = cls(blocked)
        unmatched = set(registry.blocked)
        for point in sorted(metadata.entry_points(group="margem"), key=lambda p: (p.name, p.value)):
            details = point.dist and point.dist.metadata
            package = (details["Name"], details["Version"]) if details else ()
            plugin = Plugin(point.name, *package)
            if registry._is_blocked(plugin):
                unmatched -= {plugin.name, plugin.package}
                continue
            try:
                registry._add(plugin, point.load())
            except (Exception, SystemExit) as error:
                registry.broken[plugin] = f"{type(error).__name__}: {error}"
                log.warning("%s is broken and was left out: %s", plugin, registry.broken[plugin])
        for name in sorted(unmatched):
            log.info("no installed plugin or package is called %r, so none was blocked", name)
        return registry

    def register(self, implementation: object, name: str | None = None) -> None:
        """Add a module or object that implements hooks, with no packaging."""
        default = getattr(implementation, "__name__", type(implementation).__name__)
        plugin = Plugin(name or str(default))
        if self._is_blocked(plugin):
            raise PluginError(f"{plugin} is blocked in this registry")
        if plugin in self.plugins:
            raise PluginError(f"{plugin} is already registered; give this one another name")
        try:
            self._add(plugin, implementation)
        except Exception as error:
            raise PluginError(f"{plugin} cannot be registered: {error}") from error

    def block(self, name: str) -> None:
        """Remove a plugin's components, given its name or its package's."""
        self.blocked.add(name)
        self.plugins = [plugin for plugin in self.plugins if not self._is_blocked(plugin)]
        for names in self._entries.values():
            for entries in names.values():
                entries[:] = [entry for entry in entries if entry.plugin in self.plugins]

    def names(self, kind: str) -> list[str]:
        """List the names of one kind: task, features, loss, oracle, learner, kernel or command."""
        if kind not in HOOKS:
            raise CompositionError(f"unknown kind {kind!r}. {nearest(kind, HOOKS)}")
        return sorted(name for name, entries in self._entries[kind].items() if entries)

    def get(self, kind: str, name: str) -> Any:
        """Return the class registered under a name, importing it if need be."""
        plugin, target = self._entry(kind, name)
        try:
            return _checked(kind, _resolve(target) if isinstance(target, str) else target)
        except (Exception, SystemExit) as error:
            raise PluginError(
                f"{kind} {name!r} of {plugin} is broken: {type(error).__name__}: {error}"
            ) from error

    def plugin_of(self, kind: str, name: str) -> Plugin:
        """Return the plugin that provides a name."""
        return self._entry(kind, name).plugin

    def name_of(self, kind: str, component: type) -> str | None:
        """Return the name under which a class is registered, if it is."""
        path = f"{component.__module__}:{component.__qualname__}"
        for name, entries in self._entries[kind].items():
            if any(entry.target in (component, path) for entry in entries):
                return name
        return next((name for name, found in self.usable(kind).items() if found is component), None)

    def usable(self, kind: str) -> dict[str, Any]:
        """Import every component of a kind, and return those that work."""
        found = {name: self._attempt(kind, name) for name in self.names(kind)}
        return {name: item for name, item in found.items() if not isinstance(item, PluginError)}

    def problems(self) -> list[str]:
        """Import everything, and describe each broken plugin, broken component and name clash."""
        found = [self._attempt(kind, name) for kind in HOOKS for name in self.names(kind)]
        return [f"{plugin} is broken: {reason}" for plugin, reason in self.broken.items()] + [
            str(item) for item in found if isinstance(item, PluginError)
        ]

    def _is_blocked(self, plugin: Plugin) -> bool:
        return plugin.name in self.blocked or plugin.package in self.blocked

    def _attempt(self, kind: str, name: str) -> Any:
        try:
            return self.get(kind, name)
        except PluginError as error:
            return error

    def _entry(self, kind: str, name: str) -> Entry:
        entries = self._entries.get(kind, {}).get(name)
        if not entries:
            notes = "".join(
                f" The {plugin} is broken: {why}." for plugin, why in self.broken.items()
            )
            raise CompositionError(
                f"unknown {kind} {name!r}. {nearest(name, self.names(kind))}{notes}"
            )
        if len(entries) > 1:
            sides = " and ".join(str(entry.plugin) for entry in entries)
            raise PluginError(
                f"{kind} {name!r} is provided by both {sides}. "
                "Block one with Registry.discover(blocked=[NAME]) or margem --block NAME."
            )
        return entries[0]

    def _add(self, plugin: Plugin, implementation: object) -> None:
        offers = _call_hooks(implementation)
        if not offers:
            log.warning("%s implements no hook; is @margem.hookimpl missing?", plugin)
        self.plugins.append(plugin)
        for kind, name, target in offers:
            self._entries[kind].setdefault(name, []).append(Entry(plugin, target))


def _checked(kind: str, found: Any) -> Any:
    if kind == "command":
        fits, wanted = hasattr(found, "make_context"), "a click.Command"
    else:
        from margem.plugins.kinds import BASES

        fits = isinstance(found, type) and issubclass(found, BASES[kind])
        wanted = f"a subclass of margem.{BASES[kind].__name__}"
    if not fits:
        raise TypeError(f"it must be {wanted}, not {found!r}")
    return found


def _call_hooks(implementation: object) -> list[tuple[str, str, Any]]:
    """Ask one plugin for its components.

    Each plugin gets a manager of its own, so a failure leaves nothing half registered, and a
    registry holds no manager, which could not be pickled.
    """
    if inspect.isclass(implementation):
        raise TypeError("register an instance or a module, not a class")
    manager = pluggy.PluginManager("margem")
    manager.add_hookspecs(hookspecs)
    manager.register(implementation)
    manager.check_pending()
    offers = []
    for kind, hook in HOOKS.items():
        for offer in getattr(manager.hook, hook)():
            if not hasattr(offer, "items") or not all(isinstance(name, str) for name in offer):
                raise TypeError(f"{hook} must return a dict from names to classes")
            offers += [(kind, name, target) for name, target in offer.items()]
    return offers
