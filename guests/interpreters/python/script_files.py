"""Lets a script read its files as if they were in a folder. The sandbox has no file system."""

import builtins
import errno
import io
import os
import stat
from typing import IO, Any

FOLDER = "/app"
FILES: dict[str, bytes] = {}


def install() -> None:
    for module, name, function in [
        (builtins, "open", _open),
        (io, "open", _open),
        (os, "stat", _stat),
        (os, "listdir", _listdir),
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
