"""The exports of a compiled guest, which call the `module` function of its `app.py`."""

from collections.abc import Callable
from importlib import import_module

from trimtab import Module, Object
from trimtab_hooks import Hooks

_module: Callable[[Object], Module] = import_module("app").module


class Guest(Hooks):
    def module(self, config: Object) -> Module:
        return _module(config)

    def shows(self, file: str) -> bool:
        return not file.endswith(("trimtab_entry.py", "trimtab_hooks.py"))


Webhooks = Guest
