"""The Python interpreter: a guest that becomes whichever script the host opens in it."""

import gc
import inspect
import logging
import marshal
import random
from collections.abc import Callable
from pathlib import PurePosixPath
from types import CodeType, ModuleType
from typing import Any

import script_files
import script_imports
import standard_library
from componentize_py_types import Err
from trimtab import Cause, Context, Controller, Kind, Module, Object, Outcome, progressing
from trimtab_hooks import Hooks
from wit_world import exports
from wit_world.imports import report

_WEBHOOKS = ("mutate", "validate", "validate_delete", "convert")

_entry = ""


class _KindlessController(Controller):
    """Its kind is the Reconciler's, and its rights are whatever the ServiceAccount has."""

    def describe(self) -> Object:
        return super().describe() | {"rules": []}


class Guest(Hooks):
    def begin(self) -> None:
        """`open` has seeded `random`, before the script's top level could."""

    def module(self, config: Object) -> Module:
        script = script_imports.run(_entry)
        if callable(module := getattr(script, "module", None)):
            defined: Module = module(config)
            return defined
        if config:
            raise ValueError(f"{_entry} takes no config; define module(config) in it to take one")
        name = PurePosixPath(_entry).stem.replace("_", "-").lower()
        hooks: dict[str, Any] = {it: hook for it in _WEBHOOKS if callable(hook := getattr(script, it, None))}
        hooks["finalize"] = _finalize_of(script)
        controller = _KindlessController(name, Kind("", "", ""), getattr(script, "reconcile", _rest), **hooks)
        return Module(name, "", [controller])

    def shows(self, file: str) -> bool:
        return file.startswith(f"{script_files.FOLDER}/")


Webhooks = Guest


def _rest(_cx: Context, _object: Object) -> Outcome:
    """For a script of webhooks alone. It does not converge, which would prune what an earlier revision has made."""
    return progressing()


def _finalize_of(script: ModuleType) -> Callable[[Context, Object, Cause], Outcome] | None:
    """It may leave out `cause`."""
    finalize: Any = getattr(script, "finalize", None)
    if hasattr(finalize, "__code__") and finalize.__code__.co_argcount == 2:
        return lambda cx, object, _: finalize(cx, object)
    return finalize  # type: ignore[no-any-return]


class Script(exports.Script):
    def compile(self, entry: str, files: list[tuple[str, bytes]]) -> str:
        code = {name: _compile(name, content) for name, content in files if name.endswith(".py")}
        compiled = marshal.dumps((entry, dict(files), code)).decode("latin-1")
        self.open(compiled)
        try:
            script = script_imports.run(entry)
        except BaseException as error:  # noqa: BLE001
            raise Err(Guest().trace(error)) from None
        if hasattr(script, "validateDelete"):
            raise Err(f"{entry}: nothing calls validateDelete; name it validate_delete")
        if not any(callable(getattr(script, name, None)) for name in ("module", "reconcile", *_WEBHOOKS)):
            raise Err(f"{entry} defines neither reconcile(cx, object) nor module(config)")
        return compiled

    def open(self, compiled: str) -> None:
        global _entry
        _entry, files, code = marshal.loads(compiled.encode("latin-1"))
        script_files.FILES.update(files)
        script_imports.add(code)
        random.seed()


def _compile(name: str, content: bytes) -> CodeType:
    if b"\0" in content:
        raise Err(f"{name}:1: it is not UTF-8 text; save it as UTF-8")
    try:
        code = compile(content, f"{script_files.FOLDER}/{name}", "exec", dont_inherit=True)
    except SyntaxError as error:
        raise Err(f"{name}:{error.lineno or 1}: {type(error).__name__}: {error.msg}") from None
    except (MemoryError, RecursionError, ValueError) as error:
        raise Err(f"{name}:1: {type(error).__name__}: {error}") from None
    _refuse_async(name, code)
    return code


def _refuse_async(name: str, code: CodeType) -> None:
    """Nothing would run a coroutine, so the children that it ensures would be pruned."""
    if code.co_flags & (inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR):
        raise Err(f"{name}:{code.co_firstlineno}: every call is synchronous; take out `async` and `await`")
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            _refuse_async(name, inner)


class _HostLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = [report.Level.DEBUG, report.Level.INFO, report.Level.WARN, report.Level.ERROR]
        report.log(level[min(max(record.levelno // 10, 1), 4) - 1], self.format(record), "")


logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[_HostLog()])
standard_library.install()
script_files.install()
script_imports.install()
# A collection would write to every page of the snapshot.
gc.collect()
gc.freeze()
