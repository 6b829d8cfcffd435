"""Imports a script's own modules, and says why another import cannot work."""

import builtins
import sys
from collections.abc import Mapping, Sequence
from importlib.machinery import ModuleSpec
from types import CodeType, ModuleType

_NO_NETWORK = "the sandbox has no sockets; use cx.http"
_NO_PROCESSES = "the sandbox has no processes; ensure a Job"
_REASONS = {
    **dict.fromkeys(["ftplib", "http.client", "httpx", "requests", "smtplib", "socket", "ssl"], _NO_NETWORK),
    **dict.fromkeys(["urllib.request", "urllib3"], _NO_NETWORK),
    **dict.fromkeys(["multiprocessing", "subprocess"], _NO_PROCESSES),
    **dict.fromkeys(["asyncio", "concurrent"], "a run has one thread and no event loop; make one call at a time"),
    **dict.fromkeys(["kopf", "kubernetes"], "a script reaches the cluster through cx"),
    "ctypes": "the sandbox loads no native code",
}

_code: dict[str, CodeType] = {}
# Only the script's own imports are checked: the standard library imports `socket` in places that never use it.
_builtins: dict[str, object] = {}


def install() -> None:
    _builtins.update(vars(builtins), __import__=_import)
    sys.meta_path.insert(0, _Finder())


def add(code: Mapping[str, CodeType]) -> None:
    for file, compiled in code.items():
        name = file.removesuffix(".py")
        _code[name] = compiled
        # As anywhere else, a file hides the standard module of its name.
        sys.modules.pop(name, None)


def run(file: str) -> ModuleType:
    name = file.removesuffix(".py")
    module = sys.modules[name] = ModuleType(name)
    _Finder().exec_module(module)
    return module


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in _code else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        code = _code[module.__name__]
        vars(module).update(__file__=code.co_filename, __builtins__=_builtins)
        exec(code, vars(module))  # noqa: S102


def _import(
    name: str,
    globals: Mapping[str, object] | None = None,
    locals: Mapping[str, object] | None = None,
    fromlist: Sequence[str] | None = (),
    level: int = 0,
) -> ModuleType:
    if level:
        raise ImportError("a script's files are no package; leave out the dot, as in `from words import WORD`")
    top = name.partition(".")[0]
    for wanted in (top, name, *(f"{name}.{it}" for it in fromlist or ())):
        if wanted in _REASONS and top not in _code:
            raise ImportError(f"cannot import {wanted}: {_REASONS[wanted]}", name=wanted)
    try:
        return __import__(name, globals, locals, fromlist or ())
    except ModuleNotFoundError as error:
        if top in _code or error.name != top and top not in sys.stdlib_module_names:
            raise
        why = (
            "that part of the standard library is not built for the sandbox"
            if top in sys.stdlib_module_names
            else f"a script has the standard library, yaml, trimtab and its own files; add {top}.py, or compile it"
        )
        raise ModuleNotFoundError(f"cannot import {name}: {why}", name=error.name) from None
