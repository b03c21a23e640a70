"""What strings and paths usually are, as far as they are made of literals and options.

A path is only its text. Each function takes the result that the call has without this knowledge.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

from tensorlint.facts.arguments import Arguments
from tensorlint.facts.options import usual, usual_text
from tensorlint.facts.values import Const, Scalar, Seq, Value, evidence_among

_LONGEST = 1000


class Contents(Value):
    """An open file, or its text."""

    def __init__(self, path: Value) -> None:
        self.path = path


def _joined(*parts: str) -> str:
    return os.path.join(*parts) if parts else "."


def _parent(path: str) -> str:
    return os.path.dirname(os.path.normpath(path)) or "."


# A relative path stays relative: where it starts is decided when the file is read.
_FUNCTIONS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(("os.path.join", "pathlib.Path", "pathlib.PurePath"), _joined),
    **dict.fromkeys(("os.getcwd", "pathlib.Path.cwd", "hydra.utils.get_original_cwd"), _joined),
    **dict.fromkeys(("os.path.abspath", "os.path.realpath", "os.path.normpath"), os.path.normpath),
    **dict.fromkeys(("os.path.expanduser", "os.fspath", "hydra.utils.to_absolute_path"), str),
    "os.path.dirname": os.path.dirname,
}
_METHODS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(("resolve", "absolute", "expanduser", "as_posix"), os.path.normpath),
    **{name: getattr(str, name) for name in ("lower", "upper", "strip", "capitalize", "title")},
    "replace": str.replace,
    "joinpath": _joined,
    "with_name": lambda path, name: _joined(_parent(path), name),
    "with_suffix": lambda path, suffix: os.path.splitext(path)[0] + suffix,
    "format": lambda text, *parts: _filled(text, "{}", parts),
}
_TESTS: dict[str, Callable[..., bool]] = {"startswith": str.startswith, "endswith": str.endswith}
_OPERATORS: dict[str, Callable[..., str]] = {
    "+": str.__add__,
    "/": _joined,
    "%": lambda text, part: _filled(text, "%s", (part,)),
}
_OPENERS = frozenset({"builtins.open", "io.open", "codecs.open"})


def _filled(text: str, hole: str, parts: Sequence[object]) -> str:
    first, *rest = text.split(hole)
    return first + "".join(f"{part}{after}" for part, after in zip(parts, rest, strict=True))


def computed(result: Value, compute: Callable[..., Any], given: Sequence[Value]) -> Value:
    """`result`, which must be fresh, learns what it usually is."""
    known = [usual(value) for value in given]
    if None not in known and not isinstance(result, Const):
        try:
            text = compute(*(constant.value for constant in known if constant))
        except (TypeError, ValueError):
            return result
        if isinstance(text, bool) or (isinstance(text, str) and len(text) <= _LONGEST):
            result.usually = Const(text, evidence_among(known))
    return result


def of_call(result: Value, name: str, arguments: Arguments) -> Value:
    if name in _FUNCTIONS and arguments.more_positional is None:
        return computed(result, _FUNCTIONS[name], arguments.positional)
    if name in ("os.getenv", "os.environ.get") and (text := usual_text(arguments.get(1))):
        result.usually = Const(text)
    if name in _OPENERS and (path := arguments.get(0, "file")) is not None:
        result.usually = Contents(path)
    return result


def of_method(result: Value, receiver: Value, name: str, arguments: Arguments) -> Value:
    if isinstance(receiver.usually, Contents) and name == "read":
        result.usually = receiver.usually
    elif usual_text(receiver) is not None:
        if name in ("open", "read_text", "read_bytes"):
            result.usually = Contents(receiver)
        elif name == "rsplit" and [getattr(v, "value", 0) for v in arguments.values()] == [".", 1]:
            return _module_and_member(receiver) or result
        elif compute := _METHODS.get(name) or _TESTS.get(name):
            computed(result, compute, (receiver, *arguments.positional))
    return result


def _module_and_member(name: Value) -> Value | None:
    if "." not in (usual_text(name) or ""):
        return None
    module = computed(Scalar("str"), lambda text: text.rpartition(".")[0], (name,))
    member = computed(Scalar("str"), lambda text: text.rpartition(".")[2], (name,))
    return Seq("list", (module, member))


def of_operator(result: Value, op: str, left: Value, right: Value) -> Value:
    is_text = op in _OPERATORS and usual_text(left) is not None
    return computed(result, _OPERATORS[op], (left, right)) if is_text else result


def of_attribute(path: Value, name: str, fresh: Callable[[], Value]) -> Value | None:
    if usual_text(path) is None or name not in ("parent", "parents"):
        return None
    parents = [computed(fresh(), _parent, (path,))]
    while len(parents) < 6:
        parents.append(computed(fresh(), _parent, parents[-1:]))
    return parents[0] if name == "parent" else Seq("tuple", tuple(parents))
