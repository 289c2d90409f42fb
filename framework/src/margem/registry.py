"""The registry that users hold. It imports no NumPy until a component is used."""

from typing import TYPE_CHECKING, Any

from margem.plugins.discovery import PluginSet

if TYPE_CHECKING:
    from margem.model.model import Model


class Registry(PluginSet):
    """The components of a set of plugins. `Registry()` is empty; see `discover`."""

    def compose(self, task: Any, **keywords: Any) -> Model:
        """Build a model from this registry's components; see `margem.compose`."""
        from margem.model.model import compose

        return compose(task, registry=self, **keywords)
