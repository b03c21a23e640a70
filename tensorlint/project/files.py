"""Writing files safely, and telling whether they or this package have changed."""

from __future__ import annotations

import hashlib
import os
import stat
import sys
from contextlib import suppress
from functools import cache
from importlib.util import find_spec

import tensorlint

TEMPORARY_PREFIX = ".tensorlint-"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:32]


def text_digest(text: str) -> str:
    return digest(text.encode(errors="surrogatepass"))


def atomic_write(
    path: str | os.PathLike[str], data: bytes, *, follow_symlinks: bool = True
) -> None:
    """Leave the file whole, old or new, whatever happens. Keeps its mode and, if allowed, owner.

    Caches pass `follow_symlinks=False`: a link that came with a checkout must not steer a write.
    """
    target = os.path.realpath(path) if follow_symlinks else os.fspath(path)
    temporary = os.path.join(os.path.dirname(target), f"{TEMPORARY_PREFIX}{os.urandom(8).hex()}")
    try:
        with open(temporary, "xb") as file:
            _copy_permissions(target, temporary)
            file.write(data)
        os.replace(temporary, target)
    except BaseException:
        with suppress(OSError):
            os.unlink(temporary)
        raise


def _copy_permissions(original: str, copy: str) -> None:
    with suppress(OSError):  # a new file, or a file system without permissions
        status = os.lstat(original)
        if stat.S_ISREG(status.st_mode):
            os.chmod(copy, stat.S_IMODE(status.st_mode))
            if sys.platform != "win32":
                os.chown(copy, status.st_uid, status.st_gid)


@cache
def code_fingerprint() -> str:
    """Changes with anything that decides what is cached: this package, libcst and Python."""
    paths = [
        os.path.join(folder, name)
        for folder, _, names in os.walk(os.path.dirname(tensorlint.__file__))
        for name in names
        if name.endswith(".py")
    ]
    parser = find_spec("libcst")
    if parser is not None and parser.origin is not None:
        paths.append(parser.origin)
    parts = [tensorlint.__version__, sys.version]
    for path in sorted(paths):
        with suppress(OSError):
            status = os.stat(path)
            parts.append(f"{os.path.basename(path)} {status.st_size} {status.st_mtime_ns}")
    return digest("\n".join(parts).encode(errors="replace"))


def canonical(path: str) -> str:
    """One name for a file however its folder is reached.

    A file that is itself a link keeps its place, as it does for Python's relative imports.
    """
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name)
