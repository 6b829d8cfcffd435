"""Keeps the standard library in memory, since its files are there only while the interpreter is built.

What controllers commonly use is imported already, and costs a run nothing. The rest is compressed bytecode, which keeps
down the memory that each instance is charged.
"""

import io
import json
import marshal
import sys
import zlib
from importlib import import_module
from importlib.machinery import BuiltinImporter, FrozenImporter, ModuleSpec
from pathlib import Path
from types import ModuleType

_IMPORTED = """
    _strptime base64 bisect calendar collections contextlib copy csv dataclasses datetime decimal encodings.latin_1
    encodings.utf_8_sig enum fnmatch functools glob hashlib heapq hmac ipaddress itertools json logging math operator
    pathlib random re secrets shlex string struct textwrap time tomllib typing urllib.parse uuid yaml zoneinfo
"""
_LEFT_OUT = """
    _pyrepl antigravity curses ensurepip idlelib pydoc_data site-packages test this tkinter turtle turtledemo venv
"""

# For each module, whether it is a package, and its code.
_modules: dict[str, tuple[bool, bytes]] = {}


def install() -> None:
    for name in _IMPORTED.split():
        import_module(name)
    root, left_out = Path(json.__file__).parent.parent, _LEFT_OUT.split()
    for path in sorted(root.rglob("*.py")):
        parts = path.relative_to(root).with_suffix("").parts
        is_package = parts[-1] == "__init__"
        name = ".".join(parts[:-1] if is_package else parts)
        if parts[0] not in left_out and name not in sys.modules:
            code = compile(path.read_bytes(), str(path), "exec", dont_inherit=True)
            _modules[name] = (is_package, zlib.compress(marshal.dumps(code)))
    _keep_time_zones()
    sys.meta_path[:] = [BuiltinImporter, FrozenImporter, _Finder()]


def _keep_time_zones() -> None:
    root = Path(import_module("tzdata").__path__[0], "zoneinfo")
    zones = {name: zlib.compress((root / name).read_bytes()) for name in root.with_name("zones").read_text().split()}

    def load(name: str) -> io.BytesIO:
        if name not in zones:
            raise import_module("zoneinfo").ZoneInfoNotFoundError(f"there is no time zone {name}")
        return io.BytesIO(zlib.decompress(zones[name]))

    vars(import_module("zoneinfo._common"))["load_tzdata"] = load


class _Finder:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _modules:
            return None
        return ModuleSpec(name, self, is_package=_modules[name][0])  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(marshal.loads(zlib.decompress(_modules[module.__name__][1])), vars(module))  # noqa: S102
