"""Lets a script read its files as if they were in a folder. The sandbox has no file system."""

import builtins
import errno
import io
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, Any, Self

FOLDER = "/app"
FILES: dict[str, bytes] = {}


def install() -> None:
    for module, name, function in [
        (builtins, "open", _open),
        (io, "open", _open),
        (os, "stat", _stat),
        (os, "lstat", _stat),
        (os, "listdir", _listdir),
        (os, "scandir", _Scan),
        (os, "getcwd", lambda: FOLDER),
    ]:
        setattr(module, name, function)


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))


def _content(path: Any) -> bytes:
    folder, name = os.path.split(_absolute(path))
    if folder != FOLDER or name not in FILES:
        raise FileNotFoundError(errno.ENOENT, f"the script's only files are {', '.join(FILES)}", os.fsdecode(path))
    return FILES[name]


def _open(
    file: Any,
    mode: str = "r",
    buffering: int = -1,
    encoding: str | None = None,
    errors: str | None = None,
    newline: str | None = None,
) -> IO[Any]:
    if set(mode) - set("rbt"):
        raise OSError(errno.EROFS, "a script cannot write files; keep state in an object", os.fsdecode(file))
    content = io.BytesIO(_content(file))
    if "b" in mode:
        return content
    # An editor may have put a byte order mark first.
    is_utf8 = (encoding or "utf8").lower().replace("-", "") in ("utf8", "locale")
    return io.TextIOWrapper(content, "utf-8-sig" if is_utf8 else encoding, errors, newline)


def _stat(path: Any, **_: Any) -> os.stat_result:
    kind, size = (stat.S_IFDIR, 0) if _absolute(path) == FOLDER else (stat.S_IFREG, len(_content(path)))
    return os.stat_result((kind | 0o444, 0, 0, 1, 0, 0, size, 0, 0, 0))


def _listdir(path: Any = ".") -> list[str]:
    if not stat.S_ISDIR(_stat(path).st_mode):
        raise NotADirectoryError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), os.fsdecode(path))
    return list(FILES)


@dataclass(frozen=True)
class _Entry:
    name: str
    path: str

    def __fspath__(self) -> str:
        return self.path

    def stat(self, **_: Any) -> os.stat_result:
        return _stat(self.path)

    def is_file(self, **_: Any) -> bool:
        return True

    def is_dir(self, **_: Any) -> bool:
        return False

    is_symlink = is_junction = is_dir


class _Scan(Iterator[_Entry]):
    """`glob` and `os.walk` would take a failure for an empty folder."""

    def __init__(self, path: Any = ".") -> None:
        self._entries = iter([_Entry(name, os.path.join(path, name)) for name in _listdir(path)])

    def __next__(self) -> _Entry:
        return next(self._entries)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    close = __exit__
